"""Passes messages between the client and the server, and hands tool calls to the dispatcher."""

import logging
from typing import Any

import anyio
from anyio.abc import TaskGroup, TaskStatus

from pev import Harness, PevError
from pev.adapters.mcp import _wire as wire
from pev.adapters.mcp._call import CallRequest
from pev.adapters.mcp._catalog import Catalog
from pev.adapters.mcp._dispatcher import Connections, Dispatcher
from pev.adapters.mcp._pipes import LineWriter, lines, protocol_streams
from pev.adapters.mcp._upstream import NoReply, NotDelivered, Reply, RpcClient, Upstream
from pev.adapters.mcp._validation import InvalidMessage, validate
from pev.adapters.mcp._wire import Message, Oversized
from pev.evidence import limits
from pev.evidence.intake import check_name
from pev.evidence.redaction import redact

log = logging.getLogger("pev")

_SHUTDOWN_SECONDS = 10
_SHUTDOWN_POLL_SECONDS = 0.02


async def serve(
    harness: Harness,
    upstream: Upstream,
    *,
    session: str | None,
    wait: float,
    max_message_bytes: int,
) -> None:
    """Stand in for `upstream` on this process's standard streams, until the client closes them.

    A call waits `wait` seconds for approval before it is answered as pending. If the server ends
    first, each open request is answered and then a `PevError` is raised.
    """
    session = upstream.session if session is None else check_name(session, "session")
    with protocol_streams() as (source, sink):
        writer = LineWriter(sink)
        try:
            async with anyio.create_task_group() as output:
                async with anyio.create_task_group() as tasks:
                    relay = _Relay(harness, upstream, writer, tasks, session, wait)
                    output.start_soon(writer.run)
                    ending = await relay.run(source, max_message_bytes)
                    tasks.cancel_scope.cancel()
                writer.close()
                output.cancel_scope.deadline = anyio.current_time() + _SHUTDOWN_SECONDS
        except* PevError as errors:
            error: BaseException = errors
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            raise error from None
    if ending is not None:
        raise PevError(f"{ending} See what it wrote to standard error, then start it again.")


class _Relay:
    def __init__(
        self,
        harness: Harness,
        upstream: Upstream,
        writer: LineWriter,
        tasks: TaskGroup,
        session: str,
        wait: float,
    ) -> None:
        self._upstream, self._tasks, self._to_client = upstream, tasks, writer.send
        self._governs, self._observes = harness.settings.enabled, harness.settings.observe
        self._rpc = RpcClient(upstream)
        self._catalog = Catalog(self._rpc)
        io = Connections(tasks, self._rpc, self._catalog, self._to_client, self._to_server)
        self._dispatcher = Dispatcher(harness, io, session, wait)
        self._dispatcher.shares_directory = upstream.shares_directory
        self._open_requests: dict[bytes, Message] = {}
        """The client's requests that the server has yet to answer."""
        self._client: str | None = None
        self._reading = anyio.CancelScope()
        self._server_ended = anyio.Event()

    async def run(self, source: int, limit: int) -> str | None:
        """How the server ended, if it did so before the client."""
        await self._tasks.start(self._run_server, limit)
        with self._reading:
            async for line in lines(source, limit):
                self._from_client(line)
        ending = self._rpc.closed_reason
        self._dispatcher.close()
        with anyio.move_on_after(_SHUTDOWN_SECONDS):
            while self._dispatcher.calls or any(
                asked["method"] != "subscriptions/listen" for asked in self._open_requests.values()
            ):
                await anyio.sleep(_SHUTDOWN_POLL_SECONDS)
        self._upstream.finish()
        await self._server_ended.wait()
        return ending

    async def _run_server(self, limit: int, *, task_status: TaskStatus[None]) -> None:
        self._rpc.closed_reason = await self._upstream.run(self, limit, task_status=task_status)
        self._fail_all(NoReply(self._rpc.closed_reason))
        self._dispatcher.server_ended(NoReply(self._rpc.closed_reason))
        self._reading.cancel()
        self._server_ended.set()

    def _from_client(self, raw: bytes | Oversized) -> None:
        if isinstance(raw, Oversized):
            envelope = raw.envelope()
            if wire.is_reply(envelope):
                envelope["result"] = None
            self._refuse(envelope, wire.INVALID_REQUEST, raw.error_text("client"))
            return
        if not self._governs:
            self._to_server(raw, wire.parse(raw))
            return
        try:
            value = validate(raw)
        except InvalidMessage as invalid:
            if self._observes:
                log.warning("Not enforced: a message would be refused. %s", invalid)
                self._to_server(raw, wire.parse(raw))
            else:
                self._refuse(wire.parse(raw), invalid.code, str(invalid))
            return
        raw, taken = wire.one_line(raw), False
        for message in wire.members(value):
            method, params = message.get("method"), wire.params(message)
            info = params.get("clientInfo") if method == "initialize" else None
            name = wire.fields(info or wire.meta(message).get(f"{wire.META}clientInfo")).get("name")
            if isinstance(name, str) and name.isprintable():
                self._client = name[: limits.NAME_CHARS]
            if wire.is_request(message):
                self._dispatcher.note_request(message["id"])
            if method == wire.CALL:
                self._dispatcher.dispatch(CallRequest(raw, message, self._client))
                return
            if method == wire.CANCELLED:
                taken = self._dispatcher.cancel(params)
            elif method in ("initialize", "tools/list"):
                self._catalog.invalidate()
        if not taken or isinstance(value, list):
            self._to_server(raw, value)

    def _refuse(self, value: Any, code: int, text: str) -> None:
        """Send an error to the side that waits for an answer to the refused message."""
        log.warning("%s", text)
        messages = wire.members(value)
        errors = []
        for message in messages:
            if wire.is_reply(message) and ("result" in message or "error" in message):
                self._rpc.send({"id": message["id"], "error": {"code": code, "message": text}})
            elif "id" in message:
                errors.append(wire.error(message["id"], code, text))
        if errors:
            self._to_client(b"[%b]" % b",".join(errors) if isinstance(value, list) else errors[0])
        elif not any("id" in message or "method" in message for message in messages):
            self._to_client(wire.error(None, code, text))

    def _to_server(self, raw: bytes, value: Any) -> None:
        for message in wire.members(value):
            if wire.is_request(message):
                self._open_requests[wire.key(message["id"])] = {
                    "id": message["id"],
                    "method": message["method"],
                    "taskId": wire.params(message).get("taskId"),
                }
            elif message.get("method") == wire.CANCELLED:
                self._open_requests.pop(wire.key(wire.params(message).get("requestId")), None)
        if self._rpc.closed_reason is None:
            self._upstream.send(raw, value)
        else:
            self._fail_all(NotDelivered(self._rpc.closed_reason))

    def received(self, raw: bytes | Oversized) -> None:
        if isinstance(raw, Oversized):
            self._drop(raw)
            return
        value = wire.parse(raw)
        messages = wire.members(value)
        if not any("jsonrpc" in m or wire.is_reply(m) for m in messages):
            text = redact(raw.decode(errors="replace"))[: limits.PREVIEW_CHARS]
            log.warning("The MCP server wrote something that is not a message: %s", text)
            if wire.is_reply(envelope := wire.envelope(raw, raw)):
                self.failed(envelope["id"], NoReply("The MCP server's reply is not valid JSON."))
            return
        raw = wire.one_line(raw)
        if isinstance(value, dict):
            if not self._intercept(raw, value):
                self._to_client(raw)
        elif left := [m for m in messages if not self._intercept(wire.encode(m), m)]:
            self._to_client(raw if len(left) == len(messages) else wire.encode(left))

    def _intercept(self, raw: bytes, message: Message) -> bool:
        """Note a message of the server's. True if it must not be passed on to the client."""
        if wire.is_reply(message):
            asked = self._open_requests.pop(wire.key(message["id"]), {})
            if asked.get("method") in ("tasks/get", "tasks/result"):
                task = self._dispatcher.task(asked["taskId"])
                return task is not None and task.intercept(asked["method"], raw, message)
            return self._rpc.resolve(message["id"], Reply(raw, message))
        if message.get("method") == "notifications/tasks":
            task = self._dispatcher.task(wire.params(message).get("taskId"))
            return task is not None and task.intercept(message["method"], raw, message)
        if message.get("method") == "notifications/tools/list_changed":
            self._catalog.invalidate()
        elif message.get("method") == "roots/list":
            self._dispatcher.shares_directory = False
        return False

    def _drop(self, message: Oversized) -> None:
        text, envelope = message.error_text("server"), message.envelope()
        log.warning("%s", text)
        if wire.is_request(envelope):
            error = {"code": wire.INVALID_REQUEST, "message": text}
            self._rpc.send({"id": envelope["id"], "error": error})
        elif wire.is_reply(envelope):
            self.failed(envelope["id"], NoReply(text))
        elif "method" not in envelope and message.head.lstrip()[:1] in (b"{", b"["):
            self._fail_all(NoReply(text))  # it could be the reply to any of them

    def failed(self, id: Any, failure: NoReply) -> None:
        asked = self._open_requests.pop(wire.key(id), None)
        if not self._rpc.resolve(id, failure) and asked is not None:
            self._to_client(wire.error(id, wire.INTERNAL_ERROR, str(failure)))

    def restarted(self) -> None:
        self._catalog.invalidate()

    def _fail_all(self, failure: NoReply) -> None:
        for id in [*self._rpc.open, *(asked["id"] for asked in self._open_requests.values())]:
            self.failed(id, failure)
