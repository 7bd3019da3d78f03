"""What the server says of its tools."""

import json
import logging
import math
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import anyio

from pev.adapters.mcp import _wire as wire
from pev.adapters.mcp._upstream import NoReply, RpcClient
from pev.adapters.mcp._wire import Message
from pev.evidence.records.base import RISKS

log = logging.getLogger("pev")

_LISTING_SECONDS = 10
_ENVELOPE = [wire.META + name for name in ("protocolVersion", "clientCapabilities", "clientInfo")]
_DEFINING = ("title", "description", "inputSchema", "outputSchema", "annotations")


@dataclass(frozen=True, slots=True)
class ListedTool:
    """What the server lists under one name: usually one definition, but maybe none or several."""

    definitions: list[Message]

    @property
    def hints(self) -> dict[str, Any]:
        """The keywords that its annotations suggest. Of several definitions the riskiest counts."""
        found = map(_hints_of, self.definitions or [{}])
        return max(found, key=lambda hints: RISKS.index(hints["risk"]))

    @property
    def version(self) -> str:
        """A digest that changes with anything that says what the tool does."""
        parts = [[tool.get(key) for key in _DEFINING] for tool in self.definitions]
        return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]

    @property
    def arguments(self) -> set[str]:
        """Empty if its schema does not name them."""
        schemas = (wire.fields(tool.get("inputSchema")) for tool in self.definitions)
        return {name for schema in schemas for name in wire.fields(schema.get("properties"))}


def _hints_of(tool: Message) -> dict[str, Any]:
    """MCP takes a tool for destructive unless it says otherwise."""
    annotations = wire.fields(tool.get("annotations"))
    if annotations.get("readOnlyHint") is True:
        return {"read_only": True, "risk": "low"}
    harmless = annotations.get("destructiveHint") is False
    return {"read_only": False, "risk": "medium" if harmless else "high"}


def envelope_of(message: Message) -> Message:
    """The params that a request of the proxy's needs, to use this message's protocol version."""
    found = {name: value for name, value in wire.meta(message).items() if name in _ENVELOPE}
    return {"_meta": found} if found else {}


class Catalog:
    """Lists the tools itself, since a client may call from its cache or read only one page."""

    def __init__(self, rpc: RpcClient) -> None:
        self._rpc = rpc
        self._lock = anyio.Lock()
        self._tools: dict[str, list[Message]] = {}
        self._envelope: Message = {}
        self._listed_at = self._expires_at = -math.inf

    def invalidate(self) -> None:
        self._expires_at = -math.inf

    async def tool(self, name: str, call: Message, *, fresh: bool = False) -> ListedTool:
        """With `fresh`, the answer comes from a listing that began after this call."""
        asked, envelope = anyio.current_time(), envelope_of(call)
        with anyio.move_on_after(_LISTING_SECONDS):
            async with self._lock:
                is_old = fresh and self._listed_at < asked
                if is_old or name not in self._tools or envelope != self._envelope:
                    self.invalidate()
                try:
                    while asked > self._expires_at:  # again, if the list changed meanwhile
                        await self._list(envelope)
                except NoReply as error:
                    log.warning("%s counts as destructive, as there is no listing. %s", name, error)
                    return ListedTool([])
                return ListedTool(self._tools.get(name, []))
        log.warning("%s counts as destructive: the server did not list its tools in time.", name)
        return ListedTool([])

    async def _list(self, envelope: Message) -> None:
        self._tools, self._envelope = {}, envelope
        self._listed_at, self._expires_at = anyio.current_time(), math.inf
        found: dict[str, list[Message]] = {}
        params, cursors = envelope, []
        while True:
            with self._rpc.request({"method": "tools/list", "params": params}) as pending:
                page = (await pending.reply()).result
            if not isinstance(page.get("tools"), list):
                raise NoReply("The server refused tools/list.")
            for tool in wire.members(page["tools"]):
                found.setdefault(str(tool.get("name")), []).append(tool)
            # 2026-07-28 announces changes only to subscribers, and gives each list a lifetime.
            if isinstance(lifetime := page.get("ttlMs"), int | float):
                seconds = max(0, min(lifetime, 86_400_000)) / 1000
                self._expires_at = min(self._expires_at, anyio.current_time() + seconds)
            if (cursor := page.get("nextCursor")) is None or cursor in cursors:
                self._tools = found
                return
            cursors.append(cursor)
            params = {**envelope, "cursor": cursor}
