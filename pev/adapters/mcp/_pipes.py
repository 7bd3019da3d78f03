"""Lines over file descriptors. Threads do the I/O, so that a file works as well as a pipe."""

import asyncio
import math
import os
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import anyio

from pev.adapters.mcp._wire import END_BYTES, Oversized

T = TypeVar("T")

_CHUNK_BYTES = 256 * 1024


async def blocking(function: Callable[..., T], *args: Any) -> T:
    """Run `function` on a daemon thread. anyio's threads would delay the interpreter's exit."""
    future: Future[T] = Future()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(*args))
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=work, name="pev-mcp", daemon=True).start()
    return await asyncio.wrap_future(future)


class BoundedBuffer:
    """Collects one message. Past `limit` it keeps only the two ends."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._kept = bytearray()
        self._head: bytes | None = None

    def add(self, piece: bytes) -> None:
        self._kept += piece
        if self._head is None and len(self._kept) > self._limit:
            self._head = bytes(self._kept[:END_BYTES])
        if self._head is not None:
            del self._kept[:-END_BYTES]

    def take(self) -> bytes | Oversized:
        kept, head = bytes(self._kept), self._head
        self._kept, self._head = bytearray(), None
        return kept if head is None else Oversized(head, kept, self._limit)


async def lines(descriptor: int, limit: int) -> AsyncIterator[bytes | Oversized]:
    """Each line that is not blank, until the other end closes."""
    line = BoundedBuffer(limit)
    while True:
        chunk = await blocking(_read, descriptor)
        *ended, rest = (chunk or b"\n").split(b"\n")
        for piece in ended:
            line.add(piece)
            if isinstance(whole := line.take(), Oversized) or whole.strip():
                yield whole
        if not chunk:
            return
        line.add(rest)


def _read(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, _CHUNK_BYTES)
    except ConnectionError:  # Node gives its children sockets for pipes
        return b""


class LineWriter:
    """Writes lines whole and in order. Sending never waits, so cancelling cannot cut one short."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._in, self._out = anyio.create_memory_object_stream[bytes](math.inf)

    def send(self, line: bytes) -> None:
        with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            self._in.send_nowait(line)

    def close(self) -> None:
        self._in.close()

    async def run(self) -> None:
        """Return when it is closed and all is written, or when nobody reads any more."""
        with self._in, self._out, suppress(OSError):
            async for line in self._out:
                await blocking(self._write, line + b"\n")

    def _write(self, data: bytes) -> None:
        left = memoryview(data)
        while left:
            left = left[os.write(self._descriptor, left) :]


@contextmanager
def protocol_streams() -> Iterator[tuple[int, int]]:
    """Private copies of standard input and output, so no other code can read or write them."""
    source, sink = os.dup(0), os.dup(1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    try:
        yield source, sink
    finally:
        os.dup2(source, 0)
        os.dup2(sink, 1)
