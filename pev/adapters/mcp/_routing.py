"""The HTTP headers in which 2026-07-28 repeats parts of a request, for gateways to route by."""

import re
from base64 import b64encode
from collections.abc import Iterator
from typing import Any

from pev.adapters.mcp import _wire as wire
from pev.adapters.mcp._wire import Message

VERSION = "Mcp-Protocol-Version"
HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")

_NAMED_BY = {wire.CALL: "name", "prompts/get": "name", "resources/read": "uri"}


def version_of(message: Message) -> str | None:
    """The protocol version, which a request carries only since 2026-07-28."""
    version = wire.meta(message).get(f"{wire.META}protocolVersion")
    return version if isinstance(version, str) else None


class Routing:
    def __init__(self) -> None:
        self._schemas: dict[str, Any] = {}

    def learn(self, listing: Message) -> None:
        """A tool's schema says which of its arguments are headers too."""
        for tool in wire.members(listing.get("tools")):
            self._schemas[str(tool.get("name"))] = tool.get("inputSchema")

    def headers(self, message: Message) -> dict[str, str]:
        if (version := version_of(message)) is None:
            return {}
        method, params = str(message.get("method")), wire.params(message)
        found = {VERSION: version, "Mcp-Method": method}
        subject = "taskId" if method.startswith("tasks/") else _NAMED_BY.get(method)
        if subject and isinstance(params.get(subject), str):
            found["Mcp-Name"] = params[subject]
        if method == wire.CALL:
            schema = self._schemas.get(str(params.get("name")))
            found.update(_mirrored(schema, params.get("arguments")))
        return {name: _as_header(value) for name, value in found.items()}


def _mirrored(schema: Any, values: Any) -> Iterator[tuple[str, str]]:
    for name, part in wire.fields(wire.fields(schema).get("properties")).items():
        value, header = wire.fields(values).get(name), wire.fields(part).get("x-mcp-header")
        if isinstance(value, dict):
            yield from _mirrored(part, value)
        elif isinstance(value, str | int | float) and HEADER_NAME.fullmatch(str(header or "")):
            text = value if isinstance(value, str) else wire.encode(value).decode()
            yield f"Mcp-Param-{header}", text


def _as_header(text: str) -> str:
    plain = text.isascii() and text.isprintable() and text == text.strip()
    if plain and not (text.startswith("=?base64?") and text.endswith("?=")):
        return text
    return f"=?base64?{b64encode(text.encode(errors='replace')).decode()}?="
