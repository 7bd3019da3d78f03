"""Reads a stream of server-sent events."""

import re
from codecs import BOM_UTF8
from collections.abc import AsyncIterable, AsyncIterator

from pev.adapters.mcp._pipes import BoundedBuffer
from pev.adapters.mcp._wire import Oversized

_LINE_END = re.compile(rb"\r\n|\r|\n")
_FIELD_BYTES = len(b"data: ")


class Events:
    """Parses a stream, and keeps the last event id so that a new connection can resume it."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.last_id: str | None = None
        self.retry_seconds = 1.0

    async def messages(self, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes | Oversized]:
        data, kind, id = BoundedBuffer(self._limit), b"", self.last_id
        separator = b""
        lost: Oversized | None = None
        mark = BOM_UTF8
        async for line in self._lines(chunks):
            if isinstance(line, Oversized):
                lost = Oversized(line.head.partition(b":")[2], line.tail, self._limit)
                continue
            line, mark = line.removeprefix(mark), b""
            name, _, value = line.partition(b":")
            value = value.removeprefix(b" ")
            if not line:
                message, self.last_id = lost or data.take(), id
                if message and kind in (b"", b"message"):
                    yield message
                data, kind, separator, lost = BoundedBuffer(self._limit), b"", b"", None
            elif name == b"data":
                data.add(separator + value)
                separator = b"\n"
            elif name == b"event":
                kind = value
            elif name == b"id" and (text := value.decode(errors="replace")).isprintable():
                id = text or None
            elif name == b"retry" and value.isdigit() and len(value) < 8:
                self.retry_seconds = max(int(value) / 1000, 0.05)

    async def _lines(self, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes | Oversized]:
        line = BoundedBuffer(self._limit + _FIELD_BYTES)
        after_return = False
        async for chunk in chunks:
            *ended, rest = _LINE_END.split(chunk.removeprefix(b"\n") if after_return else chunk)
            after_return = chunk.endswith(b"\r")
            for piece in ended:
                line.add(piece)
                yield line.take()
            line.add(rest)
