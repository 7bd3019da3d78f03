"""Group commit: everything that is waiting to be written shares one transaction and one fsync."""

import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from pev.evidence.errors import Conflict
from pev.evidence.store.sqlite.database import Database
from pev.evidence.store.tables import Row


class Write(NamedTuple):
    """All the statements count, or none. The first `guarded` must each change a row."""

    statements: Sequence[tuple[str, Row]]
    guarded: int


def commit_together(db: Database, writes: Sequence[Write]) -> list[Exception | None]:
    """The error of each write that failed alone. If the transaction fails, this raises."""
    # Savepoints cost a copy of each page that a write touches, so the first try goes without.
    try:
        with db.transaction():
            for write in writes:
                _apply(db, write)
            return [None] * len(writes)
    except (sqlite3.OperationalError, OSError):  # locked, full or gone, for one write as for all
        raise
    except Exception:
        with db.transaction():
            return [_try(db, write) for write in writes]


def _try(db: Database, write: Write) -> Exception | None:
    failure = None
    db.execute("SAVEPOINT write")
    try:
        _apply(db, write)
    except Exception as error:
        if not db.in_transaction:  # SQLite gave up the whole transaction, as on a full disk
            raise
        failure = error
        db.execute("ROLLBACK TO write")
    db.execute("RELEASE write")
    return failure


def _apply(db: Database, write: Write) -> None:
    for index, (sql, row) in enumerate(write.statements):
        if not db.execute(sql, row).rowcount and index < write.guarded:
            raise Conflict(f"{row.get('id')} was written by someone else first.")
