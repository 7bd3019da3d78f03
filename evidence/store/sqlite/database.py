"""A sqlite3 connection whose reads and writes hold, whatever else handles the store's files."""

import os
import sqlite3
import struct
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

from pev.evidence.store.sql import positional
from pev.evidence.store.sqlite import locks
from pev.evidence.store.sqlite.locks import LockFile, identity

CALL = "-- call"
"""Not SQL: executing it calls its one parameter with the connection."""

_INDEX_HEADER = struct.Struct("=16xI12x8s56xI28xI")


class Replaced(OSError):
    """One of the store's files is no longer the one that was opened."""


class _Log(NamedTuple):
    """The state of the write-ahead log, from the header of its index."""

    frames: int
    salt: bytes
    """It changes whenever the log starts over."""
    backfilled: int
    backfill_target: int


class Database(sqlite3.Connection):
    _lost: str | None = None
    _file: LockFile | None = None

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        if sql is CALL:
            parameters[0](self)
            return self.cursor()
        if isinstance(parameters, dict):  # the driver would give up the GIL to read each name
            sql, names = positional(sql)
            parameters = [parameters[name] for name in names]
        return super().execute(sql, parameters)

    def guard(self, path: str, file: LockFile, patience: float) -> None:
        """Back SQLite's locks from here on. The caller holds `OPENING`, and hands over `file`."""
        file.share(locks.IN_USE)
        # SQLite must open the index first: it alone can tell if that was left by a power cut.
        self.execute("PRAGMA user_version").fetchone()
        self._identities = {
            name: identity(os.stat(name)) for name in (f"{path}-wal", f"{path}-shm", path)
        }
        self._path, self._patience = path, patience
        self._index = LockFile(f"{path}-shm", patience)
        self._file = file
        self._index.share(locks.INDEX_IN_USE)
        self._seen = self._log(), os.stat(path).st_mtime_ns

    def close(self) -> None:
        file, self._file = self._file, None
        with ExitStack() as stack:
            if file is not None:
                stack.callback(file.close)
                stack.callback(self._index.close)
                # If this fails, our own locks keep SQLite from deleting the log, which is safe.
                with suppress(sqlite3.OperationalError, OSError):
                    file.take(locks.OPENING)
                    file.release(locks.IN_USE)
                    self._index.release(locks.INDEX_IN_USE)
            super().close()

    def read(self, sql: str, *bindings: Any) -> list[list[Any]]:
        """The rows for each binding."""
        self._index.share(locks.BACKFILL)
        try:
            return [self.execute(sql, binding).fetchall() for binding in bindings]
        finally:
            self._index.release(locks.BACKFILL)

    def begin_reading(self) -> None:
        """See the store as of one moment, until the connection is closed."""
        self._index.share(locks.BACKFILL)
        self.execute("BEGIN")

    def empty_log(self) -> bool:
        """Whether it could be done within a second, for which writers wait."""
        assert self._file is not None
        self.execute("PRAGMA busy_timeout = 1000")
        with self._file.taken(locks.WRITING):
            (busy, _, _) = self.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        return not busy

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """A write transaction, which commits unless its body raises."""
        assert self._file is not None
        with self._file.taken(locks.WRITING):
            try:
                with self:
                    self._begin()
                    yield
            finally:
                self._index.release(locks.LOG_WRITER)

    def _begin(self) -> None:
        deadline = time.monotonic() + self._patience
        while True:
            before = self._log()
            modified = self._check_identities()
            self.execute("BEGIN IMMEDIATE")
            current = False
            try:
                self._index.take_over(locks.LOG_WRITER)
                now = self._log()
                # If SQLite's lock was dropped just after BEGIN, another program may have written.
                current = (now.frames, now.salt) == (before.frames, before.salt)
            finally:
                if not current:
                    self.commit()  # of nothing; a rollback would mark our stale cache as current
            if current:
                self._check_contents(now, modified)
                self._seen = before, modified
                return
            self._index.release(locks.LOG_WRITER)
            if time.monotonic() > deadline:
                raise locks.busy()

    def _log(self) -> _Log:
        size = _INDEX_HEADER.size
        return _Log(*_INDEX_HEADER.unpack(self._index.head(size).ljust(size, b"\0")))

    def _check_identities(self) -> int:
        """SQLite would go on writing to a deleted file. Returns the database file's mtime."""
        for name, opened in self._identities.items():
            try:
                found = os.stat(name)
            except FileNotFoundError:
                self._lost = self._lost or f"{os.path.basename(name)} was deleted"
            else:
                if identity(found) != opened:
                    self._lost = self._lost or f"{os.path.basename(name)} was replaced"
        if self._lost:
            if not os.path.exists(f"{self._path}-wal"):
                with suppress(sqlite3.Error):  # its commits can still be read through this process
                    self.execute("PRAGMA wal_checkpoint(FULL)").fetchone()
            raise Replaced(f"{self._lost} while it was open")
        return found.st_mtime_ns

    def _check_contents(self, now: _Log, modified: int) -> None:
        """Find a copy that was written over the files: only a checkpoint writes the database."""
        then, was_modified = self._seen
        if now.salt != then.salt:
            return
        no_checkpoint = len({*then[2:], *now[2:]}) == 1
        if now.frames < then.frames or (no_checkpoint and modified != was_modified):
            self._lost = f"{os.path.basename(self._path)} was overwritten"
            raise Replaced(f"{self._lost} while it was open")
