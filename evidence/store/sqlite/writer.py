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
    unless: tuple[str, Row] | None = None
    """A query that must find no row."""


def commit_together(db: Database, writes: Sequence[Write]) -> list[Exception | None]:
    """The error of each write that failed alone. If the transaction fails, this raises."""
    # Savepoints cost a copy of each page that a write touches, so the first try goes without.
    try:
        with db.transaction():
            return [_apply(db, write) for write in writes]
    except (sqlite3.OperationalError, OSError):  # locked, full or gone, for one write as for all
        raise
    except Exception:
        with db.transaction():
            return [_try(db, write) for write in writes]


def _try(db: Database, write: Write) -> Exception | None:
    db.execute("SAVEPOINT write")
    try:
        failure = _apply(db, write)
    except Exception as error:
        if not db.in_transaction:  # SQLite gave up the whole transaction, as on a full disk
            raise
        failure = error
        db.execute("ROLLBACK TO write")
    db.execute("RELEASE write")
    return failure


def _apply(db: Database, write: Write) -> Exception | None:
    """A failure is returned if it has changed nothing, and raised if it needs a rollback."""
    if write.unless and db.execute(*write.unless).fetchall():
        return Conflict("The store holds a row that this write does not expect.")
    for index, (sql, row) in enumerate(write.statements):
        if not db.execute(sql, row).rowcount and index < write.guarded:
            raise Conflict(f"{row.get('id')} was written by someone else first.")
    return None
