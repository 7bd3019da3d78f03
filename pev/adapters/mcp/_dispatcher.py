"""Takes each `tools/call` through the harness, and sees that its ending reaches the client."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import anyio
from anyio.abc import TaskGroup

import pev
from pev.adapters.mcp import _paths
from pev.adapters.mcp import _wire as wire
from pev.adapters.mcp._call import ActiveCall, CallRequest, ToolError
from pev.adapters.mcp._catalog import Catalog, ListedTool
from pev.adapters.mcp._edits import EditCheck
from pev.adapters.mcp._tasks import Task
from pev.adapters.mcp._upstream import NoReply, NotDelivered, RpcClient
from pev.adapters.mcp._wire import Message
from pev.settings.notices import unknown_arguments

log = logging.getLogger("pev")

_POLL_SECONDS = 0.2
_RECENT_ANSWERS = 16


@dataclass(frozen=True, slots=True)
class _Answer:
    digest: bytes
    raw: bytes
    expires_at: float


@dataclass(frozen=True, slots=True)
class Connections:
    """What the dispatcher uses of the relay."""

    tasks: TaskGroup
    rpc: RpcClient
    catalog: Catalog
    to_client: Callable[[bytes], None]
    to_server: Callable[[bytes, Any], None]


class Dispatcher:
    def __init__(self, harness: pev.Harness, io: Connections, session: str, wait: float) -> None:
        self._harness, self._io, self._session, self._wait = harness, io, session, wait
        self.calls: list[ActiveCall] = []
        self.shares_directory = False
        self._closing = False
        self._checked_tools: set[str] = set()
        self._undelivered: list[_Answer] = []
        """Answers that the client had stopped waiting for. Each is kept for one repeat."""
        self._recent: dict[bytes, _Answer] = {}
        """The latest answers by request id, in case the client cancels one as it is sent."""
        self._failed_tasks: dict[str, Task] = {}
        """Tasks whose run did not end well, and whose result the client may still fetch."""

    def dispatch(self, request: CallRequest) -> None:
        if any(call.join(request) for call in self.calls):
            return
        now = anyio.current_time()
        self._undelivered = [old for old in self._undelivered if old.expires_at > now]
        seconds = self._harness.settings.timeouts.hosted_seconds
        call = ActiveCall(request, self._io.rpc, self._io.to_client, seconds)
        if answer := next((old for old in self._undelivered if old.digest == request.digest), None):
            self._undelivered.remove(answer)
            self._deliver(call, answer.raw)
        else:
            self.calls.append(call)
            self._io.tasks.start_soon(self._run, call)

    def cancel(self, cancellation: Message) -> bool:
        """Act on the client's cancellation. False if it is for the server to handle."""
        key = wire.key(cancellation.get("requestId"))
        for call in self.calls:
            if call.waiting is not None and wire.key(call.waiting.id) == key:
                call.cancel(cancellation)
                return True
        if discarded := self._recent.pop(key, None):  # the client ignores an answer it cancelled
            self._undelivered.append(discarded)
        return discarded is not None

    def note_request(self, id: Any) -> None:
        """A client that uses an id again has received the last answer to it."""
        self._recent.pop(wire.key(id), None)

    def task(self, id: Any) -> Task | None:
        """The task with this id, if its result may not go straight to the client."""
        running = (call.task for call in self.calls if call.task and call.task.id == id)
        return next(running, self._failed_tasks.get(id)) if isinstance(id, str) else None

    def server_ended(self, error: NoReply) -> None:
        for call in self.calls:
            if call.task is not None:
                call.task.fail(error)

    def close(self) -> None:
        """Calls that wait for approval stay parked, for the next proxy to pick up."""
        self._closing = True
        for call in self.calls:
            call.close()

    async def _run(self, call: ActiveCall) -> None:
        finding = None
        try:
            with call.scope, pev.context(self._session, call.request.client, "mcp", wait=False):
                try:
                    await self._route(call)
                except Exception as error:
                    if isinstance(error, ToolError) and call.reply is not None:
                        self._deliver(call, _reply_of(call))
                    else:
                        finding = _describe(call, error)
                        result = call.reply.result if call.reply else {}
                        self._deliver(call, wire.reply(wire.error_result(finding, result)))
            if call.scope.cancel_called and not call.sent:
                await self._withdraw(call)
        finally:
            self.calls.remove(call)
            call.admitted.set()
            if call.task is not None:
                call.task.release(finding)
                if finding:
                    self._failed_tasks[call.task.id] = call.task

    async def _route(self, call: ActiveCall) -> None:
        """Relay an ungoverned call as it is, and govern any other."""
        request, harness = call.request, self._harness
        if harness.settings.observe:
            return await self._observe(call)
        deadline = anyio.current_time() + self._wait
        if not isinstance(request.args, dict | None):
            raise pev.InvalidInput("The arguments must be an object of names and values.")
        self._require_clear_paths(request)
        tool = await self._listed(request)
        self._warn_of_unknown_arguments(request.name, tool)
        outcome = (await harness.explain(request.name, request.args, hints=tool.hints)).outcome
        if outcome == "ungoverned":
            return self._pass_on(call)
        try:
            result = await self._govern(call, tool, deadline, asks=outcome == "ask")
        except pev.ApprovalPending as pending:
            call.answer(wire.reply(wire.error_result(str(pending))))
        else:
            self._deliver(call, _reply_of(call) if call.reply else wire.reply(result))

    async def _observe(self, call: ActiveCall) -> None:
        """The client gets the server's own reply, whatever pev makes of the call."""
        request, harness = call.request, self._harness
        try:
            tool = await self._listed(request)
            edit = EditCheck.of(harness.settings, request.name, request.args or {})
            verify = [edit.file_edited] if edit else []
            send = partial(self._send, call, edit)
            await harness.execute(request.name, request.args, send, hints=tool.hints, verify=verify)
        except Exception:
            if not call.sent:
                return self._pass_on(call)
            if call.reply is None:
                raise
        assert call.reply is not None
        self._deliver(call, call.reply.raw)

    def _pass_on(self, call: ActiveCall) -> None:
        if call.waiting is not None:
            call.waiting = None
            self._io.to_server(call.request.raw, call.request.message)

    def _require_clear_paths(self, request: CallRequest, approved: Message | None = None) -> None:
        settings, args = self._harness.settings, approved or request.args or {}
        if problem := _paths.ambiguity(settings, request.name, args, self.shares_directory):
            if not settings.observe:
                raise NotDelivered(problem)
            log.warning("Not enforced: a call of %s would be refused. %s", request.name, problem)

    def _warn_of_unknown_arguments(self, name: str, tool: ListedTool) -> None:
        if name not in self._checked_tools and tool.arguments:
            self._checked_tools.add(name)
            for warning in unknown_arguments(self._harness.settings, name, tool.arguments):
                log.warning("%s", warning)

    async def _listed(self, request: CallRequest, *, fresh: bool = False) -> ListedTool:
        tool = await self._io.catalog.tool(request.name, request.message, fresh=fresh)
        if self._io.rpc.closed_reason is not None:
            raise NotDelivered(self._io.rpc.closed_reason)
        return tool

    async def _govern(
        self, call: ActiveCall, tool: ListedTool, deadline: float, *, asks: bool
    ) -> Any:
        """A request for approval is parked at once, so that it outlives the wait and the proxy."""
        request, harness = call.request, self._harness
        name, args = request.name, request.args
        # Equal calls ask one after another, since they would share one parked request.
        equal = self._equal_calls(call)
        for earlier in equal[: equal.index(call)]:
            await earlier.admitted.wait()
        edit = EditCheck.of(harness.settings, name, args or {})
        verify = [edit.file_edited] if edit else []
        options: dict[str, Any] = {"hints": tool.hints, "version": tool.version, "verify": verify}
        while True:
            with anyio.CancelScope(shield=True):  # or a request could open and not be withdrawn
                if run := await harness.request(name, args, **options):
                    call.run_id = run.id
            left = 0 if self._closing else deadline - anyio.current_time()
            if run is not None and left > 0:
                await anyio.sleep(min(left, _POLL_SECONDS))
                continue
            if asks or call.run_id:
                # An approval is void if the tool has changed, and a server need not say so. The
                # hints stay, so that a tool which now claims to only read still needs approval.
                options["version"] = (await self._listed(request, fresh=True)).version
            try:
                return await harness.execute(name, args, partial(self._send, call, edit), **options)
            except pev.ApprovalPending as pending:
                call.run_id = pending.run.id
                if left <= 0:
                    raise
                await anyio.sleep(min(left, _POLL_SECONDS))

    async def _send(self, call: ActiveCall, edit: EditCheck | None, /, **approved: Any) -> Any:
        """The tool's body, as the harness sees it."""
        running = pev.current()
        if running is not None and running.edit is not None:
            call.note = str(running.edit)
        # Again, as the disk may have changed in the wait.
        self._require_clear_paths(call.request, approved)
        if edit is not None:
            await edit.read_file(approved)
        return await call.send(approved)

    async def _withdraw(self, call: ActiveCall) -> None:
        if call.run_id is None:
            return
        if other := next((c for c in self._equal_calls(call) if c.waiting and not c.sent), None):
            other.run_id = call.run_id  # the client still wants this call
            return
        try:
            with anyio.CancelScope(shield=True):
                await self._harness.withdraw(call.run_id)
        except pev.PevError as error:
            log.warning("Run %s could not be withdrawn. %s", call.run_id, error)

    def _equal_calls(self, call: ActiveCall) -> list[ActiveCall]:
        return [other for other in self.calls if other.request.digest == call.request.digest]

    def _deliver(self, call: ActiveCall, raw: bytes) -> None:
        """Give the client the ending or, if it has stopped waiting, keep it for a repeat."""
        seconds = self._harness.settings.approvals.timeout_seconds
        answer = _Answer(call.request.digest, raw, anyio.current_time() + seconds)
        if request := call.answer(raw):
            self._recent[wire.key(request.id)] = answer
            if len(self._recent) > _RECENT_ANSWERS:
                del self._recent[next(iter(self._recent))]
        elif call.sent and not call.client_has_handle:
            self._undelivered.append(answer)


def _reply_of(call: ActiveCall) -> bytes:
    """The server's own bytes, unless the model must be told that the call was changed."""
    assert call.reply is not None
    if call.note is None or not (result := call.reply.result):
        return call.reply.raw
    content = [*wire.members(result.get("content")), {"type": "text", "text": call.note}]
    return wire.reply({**result, "content": content})


def _describe(call: ActiveCall, error: Exception) -> str:
    """What the model is told of a call that did not end well."""
    name = call.request.name
    if isinstance(error, pev.RunError) or getattr(error, "tool_ran", False):
        return f"{error} {call.unknown_because}" if call.unknown_because else str(error)
    if not isinstance(error, pev.PevError):
        log.error("A fault in pev stopped the call to %s", name, exc_info=error)
    if call.sent and not isinstance(error, NotDelivered):
        return f"The call to {name} may have run. Do not repeat it. {error}"
    return f"The call to {name} did not run. {error}"
