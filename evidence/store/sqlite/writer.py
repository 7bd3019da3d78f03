"""Group commit: everything that is waiting to be written shares one transaction and one fsync."""

import sqlite3
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pev.evidence.errors import Conflict
from pev.evidence.store.sqlite.connection import Connection
from pev.evidence.store.tables import Row

_BATCH = 256


@dataclass(slots=True)
class _Write:
    statements: Sequence[tuple[str, Row]]
    guarded: int
    done: bool = False
    error: Exception | None = None


class Writer:
    """Each caller queues its write, then asks the connection's thread to see it through.

    The first to be served commits the whole queue, and the others find their work done.
    """

    def __init__(self, connection: Connection, check_file: Callable[[], None]) -> None:
        self._connection = connection
        self._check_file = check_file
        self._queue: deque[_Write] = deque()

    async def write(self, statements: Sequence[tuple[str, Row]], *, guarded: int = 0) -> None:
        """Commit all the statements or none. The first `guarded` must each change a row."""
        write = _Write(statements, guarded)
        self._queue.append(write)
        await self._connection.run(self._see_through, write)
        if write.error is not None:
            raise write.error

    async def flush(self) -> None:
        await self._connection.run(lambda _: None)

    def _see_through(self, db: sqlite3.Connection, write: _Write) -> None:
        while not write.done:
            self._commit(db, [self._queue.popleft() for _ in range(min(len(self._queue), _BATCH))])

    def _commit(self, db: sqlite3.Connection, batch: list[_Write]) -> None:
        try:
            self._check_file()
            db.execute("BEGIN IMMEDIATE")
            for write in batch:
                _apply(db, write)
            db.execute("COMMIT")
        except Exception as error:
            for write in batch:
                write.error = error
            if db.in_transaction:
                db.execute("ROLLBACK")
        finally:
            for write in batch:
                write.done = True


def _apply(db: sqlite3.Connection, write: _Write) -> None:
    """Run one write inside a savepoint, so that its failure spoils no other."""
    db.execute("SAVEPOINT write")
    try:
        for index, (sql, row) in enumerate(write.statements):
            if not db.execute(sql, row).rowcount and index < write.guarded:
                raise Conflict(f"{row.get('id')} was written by someone else first.")
    except Exception as error:
        if not db.in_transaction:  # SQLite gave up the whole transaction, as on a full disk
            raise
        write.error = error
        db.execute("ROLLBACK TO write")
    db.execute("RELEASE write")
