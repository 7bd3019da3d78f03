"""Reads the user's files without harming them.

When a process closes any descriptor of a file, it loses every POSIX lock that it holds on that
file, and a database that relied on those locks can be corrupted. So a file that this process has
open, or that may be a database which it is about to open, is read by a child process.
"""

import errno
import glob
import os
import stat
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Self

from pev.evidence.files import reading_child
from pev.evidence.files.reading_child import LOCKED, NUMBER, READ, direct_chunks

SQLITE_COMPANIONS = ("-wal", "-shm", "-journal")

_SMALLEST_PAGE = 512
_SQLITE_HEADER = b"SQLite format 3\0"


class Reader:
    """Reads any number of files, one at a time, with at most one child process."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_child()

    def chunks(self, path: str) -> Iterator[bytes]:
        """A regular file's content. A link is not followed, and a pipe or device is not opened."""
        info = os.lstat(path)
        if not stat.S_ISREG(info.st_mode):
            raise OSError(errno.EINVAL, "it is not a regular file", path)
        if self._may_be_locked_here(path, info):
            return self._ask_child(READ, path)
        # An empty file may be a lock file. On a disk it needs no reading, but in /proc it does.
        if info.st_size == 0:
            return iter(()) if _is_on_disk(path) else self._ask_child(READ, path)
        return direct_chunks(path)

    def is_in_use(self, path: str) -> bool:
        """Whether this is a database that a process has locked or, as far as can be seen, open."""
        try:
            info = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            return False
        if not stat.S_ISREG(info.st_mode) or not self._may_be_locked_here(path, info):
            return False
        if b"".join(self._ask_child(LOCKED, path)):
            return True
        is_open = (info.st_dev, info.st_ino) in self._open_here or path in self._open_anywhere
        return is_open and next(self.chunks(path), b"").startswith(_SQLITE_HEADER)

    def _may_be_locked_here(self, path: str, info: os.stat_result) -> bool:
        """Databases are made of whole pages, which tells them by something that needs no read."""
        paged = info.st_size > 0 and info.st_size % _SMALLEST_PAGE == 0
        return paged or path.endswith("-shm") or (info.st_dev, info.st_ino) in self._open_here

    @cached_property
    def _open_here(self) -> set[tuple[int, int]]:
        found = set()
        with suppress(FileNotFoundError):
            for name in os.listdir("/dev/fd"):
                with suppress(OSError):
                    info = os.fstat(int(name))
                    found.add((info.st_dev, info.st_ino))
        return found

    @cached_property
    def _open_anywhere(self) -> set[str]:
        found = set()
        for link in glob.iglob("/proc/[0-9]*/fd/*"):
            with suppress(OSError):
                found.add(os.readlink(link))
        return found

    def _ask_child(self, question: bytes, path: str) -> Iterator[bytes]:
        # While it answers, the child is this generator's alone, and ends if the answer is dropped.
        child, self._child = self._child or _start_child(), None
        assert child.stdin is not None and child.stdout is not None
        try:
            request = question + os.fsencode(os.path.abspath(path))
            child.stdin.write(NUMBER.pack(len(request)) + request)
            child.stdin.flush()
            while len(head := child.stdout.read(NUMBER.size)) == NUMBER.size:
                (size,) = NUMBER.unpack(head)
                if size <= 0:
                    break
                yield child.stdout.read(size)
            else:
                raise OSError(errno.EIO, "the process that was reading it ended", path)
        except BaseException:
            _stop(child)
            raise
        self._stop_child()
        self._child = child
        if size < 0:
            raise OSError(-size, os.strerror(-size), path)

    def _stop_child(self) -> None:
        if self._child is not None:
            _stop(self._child)
            self._child = None


def chunks_of(path: str | Path) -> Iterator[bytes]:
    """The content of one file, as `Reader.chunks` gives it."""
    with Reader() as reader:
        yield from reader.chunks(os.fspath(path))


def _is_on_disk(path: str) -> bool:
    return not hasattr(os, "statvfs") or os.statvfs(path).f_blocks > 0


def _start_child() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-I", "-S", reading_child.__file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl+C is for the tool, whose changes are still to be read
    )


def _stop(child: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError), child:
        child.kill()
