"""The program that reads files for `reading.Reader`. It imports little, so that it starts quickly.

A request is a length, a question and a path. Its answer is any number of chunks, each after its
length, and then 0 or a negated error number.
"""

import errno
import os
import stat
import struct
import sys
from collections.abc import Iterator

CHUNK = 1024 * 1024
NUMBER = struct.Struct("q")
READ, LOCKED = b"r", b"l"

# These keep a path that has just become a link, a pipe or a terminal from doing any harm.
_FLAGS = os.O_RDONLY | sum(
    getattr(os, name, 0) for name in ("O_NOFOLLOW", "O_NONBLOCK", "O_NOCTTY", "O_BINARY")
)


def direct_chunks(path: str | bytes | os.PathLike[str]) -> Iterator[bytes]:
    """Read in this process, which thereby loses any lock that it has on the file."""
    descriptor = os.open(path, _FLAGS)
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "it is not a regular file")
        while chunk := os.read(descriptor, CHUNK):
            yield chunk
    finally:
        os.close(descriptor)


def _lock_on(path: bytes) -> Iterator[bytes]:
    """One chunk if another process has a lock on any part of the file. No lock is taken."""
    if sys.platform == "win32":
        return
    import fcntl

    # `struct flock` starts with the lock's type on Linux, and ends with it on BSD and macOS.
    layout, at = ("hhqqi4x", 0) if sys.platform == "linux" else ("qqihh8x", 3)
    query = [fcntl.F_WRLCK if index == at else 0 for index in range(5)]
    descriptor = os.open(path, _FLAGS)
    try:
        answer = fcntl.fcntl(descriptor, fcntl.F_GETLK, struct.pack(layout, *query))
    finally:
        os.close(descriptor)
    if struct.unpack(layout, answer)[at] != fcntl.F_UNLCK:
        yield b"locked"


def _serve() -> None:
    requests, answers = sys.stdin.buffer, sys.stdout.buffer
    while head := requests.read(NUMBER.size):
        request = requests.read(NUMBER.unpack(head)[0])
        try:
            for chunk in (direct_chunks if request[:1] == READ else _lock_on)(request[1:]):
                answers.write(NUMBER.pack(len(chunk)) + chunk)
            answers.write(NUMBER.pack(0))
        except OSError as error:
            answers.write(NUMBER.pack(-(error.errno or errno.EIO)))
        answers.flush()


if __name__ == "__main__":
    _serve()
