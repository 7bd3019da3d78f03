"""A server that is reached over Streamable HTTP."""

import math
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from typing import Any
from urllib.parse import urlsplit

import anyio
from anyio.abc import TaskStatus

from pev.adapters.mcp._routing import HEADER_NAME
from pev.adapters.mcp._upstream import Listener
from pev.evidence.errors import InvalidInput


class Endpoint:
    """A server at this URL. `headers` go with each request, and are never recorded."""

    shares_directory = False

    def __init__(self, url: str, headers: Mapping[str, str] | None = None) -> None:
        host = None
        with suppress(ValueError):
            parts = urlsplit(url)
            if parts.scheme in ("http", "https") and parts.port != 0:
                host = (parts.hostname or "").encode("idna").decode()
        if not host:
            raise InvalidInput("url: Give an http:// or https:// URL.")
        if parts.username is not None:
            raise InvalidInput("url: Give the credentials in a header, not in the URL.")
        self._url, self._host, self._headers = url, host, dict(headers or {})
        for name, value in self._headers.items():
            if not (HEADER_NAME.fullmatch(name) and value.isprintable()):
                raise InvalidInput("headers: Give a name without spaces, and a value of one line.")
        self._in, self._out = anyio.create_memory_object_stream[tuple[bytes, Any]](math.inf)

    @property
    def session(self) -> str:
        digest = sha256(self._url.encode(errors="replace")).hexdigest()
        return f"mcp:{self._host[:40]}:{digest[:12]}"

    def send(self, raw: bytes, value: Any) -> None:
        with suppress(anyio.ClosedResourceError):
            self._in.send_nowait((raw, value))

    def finish(self) -> None:
        self._in.close()

    async def run(self, listener: Listener, limit: int, *, task_status: TaskStatus[None]) -> str:
        # Only here, since importing aiohttp would slow the start of every other proxy.
        from pev.adapters.mcp._http_client import connect

        with self._in, self._out:
            async with connect(self._url, self._headers, listener, limit) as connection:
                task_status.started()
                async for raw, value in self._out:
                    await connection.dispatch(raw, value)
        return "The connection to the MCP server was closed."
