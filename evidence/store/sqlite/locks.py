"""Locks on a store's files that nothing else in the process can drop.

SQLite uses POSIX locks, and a process loses all of those on a file when it closes any descriptor
of that file, as a tool does that searches or archives its folder. An open file description (OFD)
lock lasts until its own descriptor is closed, and it conflicts with POSIX locks. So each connection
backs SQLite's locks with OFD locks on the same bytes, which every SQLite program respects.

The bytes are part of the file format: https://www.sqlite.org/walformat.html#locks
"""

import errno
import os
import sqlite3
import struct
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple


class Bytes(NamedTuple):
    start: int
    length: int = 1


# In the database file.
IN_USE = Bytes(0x4000_0002, 510)
"""Shared by all connections. One that can lock it alone deletes the log when it closes."""
OPENING = Bytes(0x4000_0200)
"""Not SQLite's: held by the connection of pev that is opening or closing."""
WRITING = Bytes(0x4000_0201)
"""Not SQLite's: held by the connection of pev that is writing, or about to."""

# In the log's index, the -shm file.
LOG_WRITER = Bytes(120)
"""Held for a write transaction."""
BACKFILL = Bytes(123)
"""While it is shared, no checkpoint changes the database file, nor frees the log for reuse."""
INDEX_IN_USE = Bytes(128)
"""The dead-man switch. A connection that finds it unlocked truncates the index."""

_ALL = Bytes(0, 0)
_DARWIN = sys.platform == "darwin"

if sys.platform == "win32":  # where a lock belongs to its handle already
    _SET = _GET = None
else:
    import fcntl

    # macOS has had them for longer than its headers have named them.
    _SET = getattr(fcntl, "F_OFD_SETLK", 90 if _DARWIN else None)
    _GET = getattr(fcntl, "F_OFD_GETLK", 92 if _DARWIN else None)

_FLOCK = struct.Struct("qqihh" if _DARWIN else "hhqqi0q")


def _fcntl(descriptor: int, command: int, kind: int, where: Bytes) -> tuple[int, int]:
    """The kind and the process of the lock in the reply."""
    if _DARWIN:
        reply = fcntl.fcntl(descriptor, command, _FLOCK.pack(*where, 0, kind, os.SEEK_SET))
        _, _, process, kind, _ = _FLOCK.unpack(reply)
    else:
        reply = fcntl.fcntl(descriptor, command, _FLOCK.pack(kind, os.SEEK_SET, *where, 0))
        kind, _, _, _, process = _FLOCK.unpack(reply)
    return kind, process


class LockFile:
    """A descriptor for one connection's locks. Without OFD locks in the system, it takes none."""

    def __init__(self, path: str, patience: float) -> None:
        self._patience = patience
        self._writable = os.access(path, os.W_OK, effective_ids=sys.platform != "win32")
        self._key = (identity(os.stat(path)), self._writable)
        with _registry:
            spare = next((number for number, key in _spare.items() if key == self._key), None)
            if spare is None:
                self._descriptor = os.open(path, os.O_RDWR if self._writable else os.O_RDONLY)
            else:
                self._descriptor = spare
                del _spare[spare]
            _in_use.add(self)

    def head(self, size: int) -> bytes:
        return os.pread(self._descriptor, size, 0) if _SET else bytes(size)

    def share(self, where: Bytes) -> None:
        if _SET:
            self._set(_SET, fcntl.F_RDLCK, where)

    def take(self, where: Bytes) -> None:
        """Hold it alone; or, if this user may only read, keep out those who would."""
        if _SET:
            self._set(_SET, fcntl.F_WRLCK if self._writable else fcntl.F_RDLCK, where)

    def take_over(self, where: Bytes) -> None:
        """Keep others from a lock that SQLite holds alone, without freeing it in between."""
        if not _SET:
            return
        try:
            _fcntl(self._descriptor, fcntl.F_SETLK, fcntl.F_RDLCK, where)
        except (BlockingIOError, PermissionError):
            if _fcntl(self._descriptor, fcntl.F_GETLK, fcntl.F_RDLCK, where) == (fcntl.F_WRLCK, -1):
                return  # this build of SQLite uses OFD locks itself
        self.share(where)

    def release(self, where: Bytes) -> None:
        if _SET and self in _in_use:
            self._set(_SET, fcntl.F_UNLCK, where)

    @contextmanager
    def taken(self, where: Bytes) -> Iterator[None]:
        self.take(where)
        try:
            yield
        finally:
            self.release(where)

    def close(self) -> None:
        """The descriptor is kept for reuse while closing it could drop someone's POSIX locks."""
        self.release(_ALL)
        with _registry:
            if self in _in_use:
                _in_use.remove(self)
                _spare[self._descriptor] = self._key
            for descriptor in [number for number in _spare if not _is_locked(number)]:
                del _spare[descriptor]
                os.close(descriptor)

    def _set(self, command: int, kind: int, where: Bytes) -> None:
        deadline, pause = time.monotonic() + self._patience, 0.0005
        while True:
            try:
                _fcntl(self._descriptor, command, kind, where)
                return
            except OSError as error:
                if error.errno == errno.EINVAL:  # a kernel without OFD locks
                    return
                if error.errno not in (errno.EAGAIN, errno.EACCES):
                    raise
            if time.monotonic() > deadline:
                raise busy()
            time.sleep(pause)
            pause = min(pause * 2, 0.01)


def identity(file: os.stat_result) -> tuple[int, int]:
    return file.st_dev, file.st_ino


def busy() -> sqlite3.OperationalError:
    error = sqlite3.OperationalError("database is locked")
    error.sqlite_errorcode = sqlite3.SQLITE_BUSY
    return error


def _is_locked(descriptor: int) -> bool:
    if _GET:
        with suppress(OSError):
            return _fcntl(descriptor, _GET, fcntl.F_WRLCK, _ALL)[0] != fcntl.F_UNLCK
    return sys.platform != "win32" and os.fstat(descriptor).st_nlink > 0


def _forget_in_child() -> None:
    """A forked child shares these descriptors, and would keep the locks of a killed parent."""
    for file in _in_use:
        os.close(file._descriptor)
        file._descriptor = -1
    for descriptor in _spare:
        os.close(descriptor)
    _in_use.clear()
    _spare.clear()
    _registry.release()


_registry = threading.Lock()
_in_use: set[LockFile] = set()
_spare: dict[int, tuple[tuple[int, int], bool]] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_registry.acquire, after_in_parent=_registry.release, after_in_child=_forget_in_child
    )
