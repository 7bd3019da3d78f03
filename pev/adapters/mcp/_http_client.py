"""The client's side of Streamable HTTP, in all protocol versions."""

import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import aiohttp
import anyio
from anyio.abc import TaskGroup

from pev.adapters.mcp import _wire as wire
from pev.adapters.mcp._pipes import BoundedBuffer
from pev.adapters.mcp._routing import VERSION, Routing, version_of
from pev.adapters.mcp._sse import Events
from pev.adapters.mcp._upstream import Listener, NoReply, NotDelivered
from pev.adapters.mcp._wire import Message, Oversized
from pev.evidence.proxies import proxy_for

log = logging.getLogger("pev")

_SESSION = "Mcp-Session-Id"
_STREAM = "text/event-stream"
_INITIALIZED = wire.encode({"jsonrpc": "2.0", "method": "notifications/initialized"})
_CONNECT_SECONDS = 10
_ORDER_SECONDS = 30
_CLOSE_SECONDS = 1
_RESUMPTIONS = 3
_BROKEN = (aiohttp.ClientError, OSError)
_UNREACHED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.InvalidURL)
_ADVICE = {
    401: "Give its credentials with --header.",
    403: "Check the credentials in --header.",
    404: "Check --url.",
    405: "Check --url: it must be a Streamable HTTP endpoint.",
}


@dataclass(slots=True)
class _Post:
    raw: bytes
    message: Message
    """Empty for a batch."""
    unanswered: dict[bytes, Any]
    silent: bool = False
    """Its reply is not for the client."""
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    done: anyio.Event = field(default_factory=anyio.Event)

    @classmethod
    def of(cls, raw: bytes, value: Any) -> "_Post":
        ids = [message["id"] for message in wire.members(value) if wire.is_request(message)]
        return cls(raw, wire.fields(value), {wire.key(id): id for id in ids})

    @property
    def opens_session(self) -> bool:
        return self.message.get("method") == "initialize"


@asynccontextmanager
async def connect(
    url: str, headers: Mapping[str, str], listener: Listener, limit: int
) -> AsyncIterator["Connection"]:
    async with (
        aiohttp.ClientSession(
            headers=headers,
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
            # A call that is written to a connection gone stale would have an unknown outcome.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2),
        ) as client,
        anyio.create_task_group() as tasks,
    ):
        connection = Connection(client, url, tasks, listener, limit)
        try:
            yield connection
        finally:
            tasks.cancel_scope.cancel()
            await connection.close()


class Connection:
    def __init__(
        self,
        client: aiohttp.ClientSession,
        url: str,
        tasks: TaskGroup,
        listener: Listener,
        limit: int,
    ) -> None:
        self._client, self._url, self._tasks = client, url, tasks
        self._listener, self._limit = listener, limit
        self._proxy = proxy_for(url)
        self._routing = Routing()
        self._session: dict[str, str] = {}
        """The headers that `initialize` settled. 2026-07-28 has no such handshake."""
        self._handshake: _Post | None = None
        self._renewing = anyio.Lock()
        self._listening = anyio.CancelScope()
        self._posts: dict[bytes, _Post] = {}

    async def dispatch(self, raw: bytes, value: Any) -> None:
        """Requests overlap, but none overtakes the handshake or a notification."""
        post = _Post.of(raw, value)
        if post.message.get("method") == wire.CANCELLED and self._handshake is None:
            # In 2026-07-28, closing the stream is the cancellation.
            if target := self._posts.get(wire.key(wire.params(post.message).get("requestId"))):
                target.scope.cancel()
            return
        in_order = post.opens_session or not post.unanswered
        self._posts.update(dict.fromkeys(post.unanswered, post))
        self._tasks.start_soon(self._send, post)
        if in_order:
            with anyio.move_on_after(_ORDER_SECONDS):
                await post.done.wait()

    async def close(self) -> None:
        if _SESSION in self._session:
            with anyio.move_on_after(_CLOSE_SECONDS, shield=True), suppress(*_BROKEN):
                async with self._request("DELETE", self._session):
                    pass

    async def _send(self, post: _Post) -> None:
        keys = list(post.unanswered)
        failure = NoReply("The request was cancelled before the MCP server replied.")
        try:
            with post.scope:
                await self._deliver(post)
        except NoReply as error:
            failure = error
            if not keys:
                log.warning("A notification or reply was lost. %s", error)
        for key in keys:
            self._posts.pop(key, None)
        for id in post.unanswered.values():
            self._listener.failed(id, failure)
        post.done.set()

    async def _deliver(self, post: _Post, *, may_renew: bool = True) -> None:
        events = Events(self._limit)
        session = {} if post.opens_session or version_of(post.message) else self._session
        headers = {"Content-Type": "application/json", **session}
        headers |= self._routing.headers(post.message)
        forgotten = False
        try:
            async with self._request("POST", headers, post.raw) as response:
                forgotten = response.status == 404 and _SESSION in session and may_renew
                if not forgotten:
                    await self._read(post, response, events)
        except _UNREACHED as error:
            # The error's own text may hold the URL, and so a token.
            cause = getattr(error, "os_error", None) or type(error).__name__
            raise NotDelivered(
                f"The MCP server cannot be reached: {cause}. Check --url, and that it is running."
            ) from None
        except _BROKEN:
            if not post.unanswered:
                raise NoReply("The connection to the MCP server broke.") from None
        if forgotten:
            # A server that has forgotten the session has not looked at the request.
            await self._renew(session)
            if post.unanswered:
                await self._deliver(post, may_renew=False)
            return
        await self._resume(post, events)
        if post.message.get("method") == "notifications/initialized":
            self._listening.cancel()
            self._listening = anyio.CancelScope()
            self._tasks.start_soon(self._listen, self._listening)

    async def _read(self, post: _Post, response: aiohttp.ClientResponse, events: Events) -> None:
        if response.status >= 300:
            await self._refused(post, response)
            return
        if post.opens_session:
            found = response.headers.get(_SESSION)
            self._session, self._handshake = {_SESSION: found} if found else {}, post
        if not post.unanswered:
            return
        if response.content_type == _STREAM:
            await self._drain(post, response, events)
        elif body := await self._body(response):
            self._take(post, body)

    async def _refused(self, post: _Post, response: aiohttp.ClientResponse) -> None:
        body = await self._body(response)
        found = wire.fields(wire.parse(body)) if isinstance(body, bytes) else {}
        if isinstance(body, bytes) and "code" in wire.fields(found.get("error")):
            # Its id may be null, if the server refused before it read that far.
            ids = list(post.unanswered.values()) if "jsonrpc" in found else []
            for id in ids:
                self._take(post, wire.with_id(body, id))
            if ids:
                return
        status = response.status
        advice = "Give --url the address that it redirects to." if status < 400 else ""
        text = f"The MCP server answered HTTP {status}. {_ADVICE.get(status, advice)}".strip()
        # A gateway's failure says nothing of what the server behind it did.
        raise NoReply(text) if status >= 500 or status in (303, 408) else NotDelivered(text)

    async def _body(self, response: aiohttp.ClientResponse) -> bytes | Oversized:
        body = BoundedBuffer(self._limit)
        async for chunk in response.content.iter_any():
            body.add(chunk)
        return body.take()

    async def _drain(self, post: _Post, response: aiohttp.ClientResponse, events: Events) -> None:
        async for raw in events.messages(response.content.iter_any()):
            self._take(post, raw)
            if not post.unanswered:
                return

    def _take(self, post: _Post, raw: bytes | Oversized) -> None:
        if isinstance(raw, Oversized):
            if "method" not in raw.envelope():
                raise NoReply(raw.error_text("server"))
        else:
            for message in filter(wire.is_reply, wire.members(wire.parse(raw))):
                post.unanswered.pop(wire.key(message["id"]), None)
                result = wire.fields(message.get("result"))
                version = result.get("protocolVersion")
                if post.opens_session and isinstance(version, str) and version.isprintable():
                    self._session[VERSION] = version
                if post.message.get("method") == "tools/list":
                    self._routing.learn(result)
        if not post.silent:
            self._listener.received(raw)

    async def _resume(self, post: _Post, events: Events) -> None:
        """Take a stream up where it broke off. The request itself is never sent again."""
        failures = 0
        while post.unanswered and events.last_id is not None and failures < _RESUMPTIONS:
            await anyio.sleep(events.retry_seconds)
            failures += 1
            with suppress(*_BROKEN):
                async with self._stream(events) as response:
                    if response.status == 200 and response.content_type == _STREAM:
                        failures = 0
                        await self._drain(post, response, events)
        if post.unanswered:
            raise NoReply("The connection to the MCP server ended without a reply.")

    async def _renew(self, stale: dict[str, str]) -> None:
        """Repeat the client's handshake, since a client on stdio has no way to learn of this."""
        async with self._renewing:
            if self._session is not stale or self._handshake is None:
                return
            post = _Post.of(self._handshake.raw, self._handshake.message)
            post.silent = True
            try:
                await self._deliver(post, may_renew=False)
                await self._deliver(
                    _Post.of(_INITIALIZED, wire.parse(_INITIALIZED)), may_renew=False
                )
            except NoReply as error:
                raise NotDelivered(f"The session ended, and no new one began. {error}") from None
            self._listener.restarted()

    async def _listen(self, scope: anyio.CancelScope) -> None:
        """Before 2026-07-28, the server's own requests and notifications have a separate stream."""
        events, failures = Events(self._limit), 0
        with scope:
            while True:
                failures += 1
                with suppress(*_BROKEN):
                    async with self._stream(events) as response:
                        if response.status == 200 and response.content_type == _STREAM:
                            failures = 0
                            async for raw in events.messages(response.content.iter_any()):
                                self._listener.received(raw)
                        elif response.status < 500 and response.status not in (409, 429):
                            return
                self._listener.restarted()  # a `list_changed` may fall into the gap
                await anyio.sleep(min(events.retry_seconds * 2 ** min(failures, 10), 30))

    def _stream(self, events: Events) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        position = {} if events.last_id is None else {"Last-Event-ID": events.last_id}
        return self._request("GET", self._session | position)

    def _request(
        self, method: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        # A redirect would take the credentials to an address that the user never gave.
        return self._client.request(
            method,
            self._url,
            headers={"Accept": f"application/json, {_STREAM}", **headers},
            data=body,
            allow_redirects=False,
            proxy=self._proxy,
        )
