"""What the proxy needs of a server, and the requests that it makes of one in its own name."""

import secrets
from dataclasses import dataclass
from itertools import count
from typing import Any, Protocol

import anyio
from anyio.abc import TaskStatus

from pev.adapters.mcp import _wire as wire
from pev.adapters.mcp._wire import Message, Oversized
from pev.evidence.errors import PevError


class NoReply(PevError):
    """A request will get no reply. The server may have acted on it."""


class NotDelivered(NoReply):
    """The server has certainly not acted on the request."""


class Listener(Protocol):
    def received(self, raw: bytes | Oversized) -> None: ...

    def failed(self, id: Any, failure: NoReply) -> None: ...

    def restarted(self) -> None:
        """The session is new or had a gap, so the server's tools may have changed."""


class Upstream(Protocol):
    @property
    def session(self) -> str:
        """A name that is the same after a restart, and differs from that of other servers."""

    @property
    def shares_directory(self) -> bool:
        """Whether the server can be taken to read a relative path as the proxy does."""

    async def run(self, listener: Listener, limit: int, *, task_status: TaskStatus[None]) -> str:
        """Relay until the server has ended, and return a sentence that says how it did."""

    def send(self, raw: bytes, value: Any) -> None:
        """Queue one message. `value` is its JSON."""

    def finish(self) -> None:
        """Nothing more will be sent, so `run` is to return soon."""


@dataclass(frozen=True, slots=True)
class Reply:
    raw: bytes
    message: Message

    @property
    def result(self) -> Message:
        return wire.fields(self.message.get("result"))


class PendingRequest:
    """One request of the proxy's. Leaving its block without the reply cancels it."""

    def __init__(self, rpc: "RpcClient", id: str) -> None:
        self._rpc = rpc
        self._id = id
        self._ended = anyio.Event()
        self._ending: Reply | NoReply | None = None
        self.cancelled = False

    def __enter__(self) -> "PendingRequest":
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel({"reason": "pev stopped waiting for it."})
        del self._rpc.open[self._id]

    def cancel(self, params: Message) -> None:
        if self._ending is None and not self.cancelled:
            self.cancelled = True
            self._rpc.send({"method": wire.CANCELLED, "params": {**params, "requestId": self._id}})

    def end(self, ending: Reply | NoReply) -> None:
        self._ending = self._ending or ending
        self._ended.set()

    async def reply(self) -> Reply:
        await self._ended.wait()
        if isinstance(self._ending, Reply):
            return self._ending
        raise self._ending or NoReply()


class RpcClient:
    """Makes the proxy's own requests. Their ids have a random prefix, unlike any client's."""

    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._prefix = f"pev-{secrets.token_hex(6)}-"
        self._numbers = count(1)
        self.open: dict[str, PendingRequest] = {}
        self.closed_reason: str | None = None
        """Why nothing more can be sent."""

    def send(self, message: Message) -> None:
        message = {"jsonrpc": "2.0", **message}
        self._upstream.send(wire.encode(message), message)

    def request(self, message: Message) -> PendingRequest:
        if self.closed_reason is not None:
            raise NotDelivered(self.closed_reason)
        id = f"{self._prefix}{next(self._numbers)}"
        self.open[id] = pending = PendingRequest(self, id)
        self.send({**message, "id": id})
        return pending

    def request_without_waiting(self, message: Message) -> None:
        """Send a request whose reply is dropped."""
        self.send({**message, "id": f"{self._prefix}{next(self._numbers)}"})

    def resolve(self, id: Any, ending: Reply | NoReply) -> bool:
        """End the request with this id. False if it is the client's request, not the proxy's."""
        if not (isinstance(id, str) and id.startswith(self._prefix)):
            return False
        if pending := self.open.get(id):
            pending.end(ending)
        return True
