"""What the server says of its tools."""

import logging
import math
from typing import Any

import anyio

from pev.adapters.mcp import _wire as wire
from pev.adapters.mcp._upstream import NoReply, RpcClient
from pev.adapters.mcp._wire import Message
from pev.evidence.records.base import RISKS

log = logging.getLogger("pev")

_LISTING_SECONDS = 10
_ENVELOPE = [wire.META + name for name in ("protocolVersion", "clientCapabilities", "clientInfo")]


def hints_of(tool: Message) -> dict[str, Any]:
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
        self._hints: dict[str, dict[str, Any]] = {}
        self._envelope: Message = {}
        self._expires_at = -math.inf

    def invalidate(self) -> None:
        self._expires_at = -math.inf

    async def hints(self, name: str, call: Message) -> dict[str, Any]:
        asked, envelope = anyio.current_time(), envelope_of(call)
        with anyio.move_on_after(_LISTING_SECONDS):
            async with self._lock:
                if name not in self._hints or envelope != self._envelope:
                    self.invalidate()
                try:
                    while asked > self._expires_at:  # again, if the list changed meanwhile
                        await self._list(envelope)
                except NoReply as error:
                    log.warning("%s counts as destructive, for want of a listing. %s", name, error)
                    return hints_of({})
                return self._hints.get(name) or hints_of({})
        log.warning("%s counts as destructive: the server did not list its tools in time.", name)
        return hints_of({})

    async def _list(self, envelope: Message) -> None:
        self._hints, self._envelope, self._expires_at = {}, envelope, math.inf
        found: dict[str, dict[str, Any]] = {}
        params, cursors = envelope, []
        while True:
            with self._rpc.request({"method": "tools/list", "params": params}) as pending:
                page = (await pending.reply()).result
            if not isinstance(page.get("tools"), list):
                raise NoReply("The server refused tools/list.")
            for tool in wire.members(page["tools"]):
                name, hints = str(tool.get("name")), hints_of(tool)
                found[name] = max(hints, found.get(name, hints), key=_risk_rank)
            # 2026-07-28 announces changes only to subscribers, and gives each list a lifetime.
            if isinstance(lifetime := page.get("ttlMs"), int | float):
                seconds = max(0, min(lifetime, 86_400_000)) / 1000
                self._expires_at = min(self._expires_at, anyio.current_time() + seconds)
            if (cursor := page.get("nextCursor")) is None or cursor in cursors:
                self._hints = found
                return
            cursors.append(cursor)
            params = {**envelope, "cursor": cursor}


def _risk_rank(hints: dict[str, Any]) -> int:
    return RISKS.index(hints["risk"])
