"""The program that runs the query of a `sqlite_returns` check.

In the application's own process, closing the database could drop the locks of a connection that
another copy of SQLite has open on it.
"""

import marshal
import sqlite3
import sys

_READS = (
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
)


def _answer() -> None:
    """Writes the rows or, in their place, the class and text of an error."""
    uri, query, params, count = marshal.load(sys.stdin.buffer)
    try:
        db = sqlite3.connect(uri, uri=True)
        db.set_authorizer(lambda action, *_: 0 if action in _READS else sqlite3.SQLITE_DENY)
        rows = [list(row) for row in db.execute(query, params).fetchmany(count)]
        marshal.dump((rows, None), sys.stdout.buffer)
    except sqlite3.Error as error:
        marshal.dump(([], (type(error).__name__, str(error))), sys.stdout.buffer)


if __name__ == "__main__":
    _answer()
