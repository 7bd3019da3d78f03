"""Follows a call that the server has turned into a task.

In 2025-11-25 the result comes from `tasks/result`. In the 2026-07-28 extension it is part of the
task's last state, which comes from `tasks/get` or in a `notifications/tasks`.
"""

from collections.abc import Callable

import anyio

from pev.adapters.mcp import _wire as wire
from pev.adapters.mcp._upstream import NoReply, Reply, RpcClient
from pev.adapters.mcp._wire import Message

_ENDED = ("completed", "failed", "cancelled")
_DEFAULT_POLL_MS, _MIN_POLL_MS, _MAX_POLL_MS = 1000, 50, 3_600_000
_MAX_FAILED_POLLS = 5
_SHUTDOWN_SECONDS = 5


def task_id(result: Message, call_params: Message) -> str | None:
    """The id of the task that a `tools/call` result stands for, if it is a handle."""
    if result.get("resultType") == "task":
        found = result.get("taskId")
    else:
        found = wire.fields(result.get("task")).get("taskId") if "task" in call_params else None
    return found if isinstance(found, str) else None


class Task:
    """The client gets the task's result only after the checks, and with their finding."""

    def __init__(
        self,
        id: str,
        handle: Reply,
        envelope: Message,
        rpc: RpcClient,
        to_client: Callable[[bytes], None],
    ) -> None:
        self.id = id
        self.handle = handle
        self._params = {**envelope, "taskId": id}
        self._rpc, self._to_client = rpc, to_client
        self._waiting = anyio.CancelScope()
        self._reply: Reply | NoReply | None = None
        self._held: list[tuple[str, bytes, Message]] | None = []
        """Messages for the client that wait for the verdict. None once there is one."""
        self._finding: str | None = None

    async def result(self) -> Reply:
        """The reply that the call would have had without a task. Raises `NoReply`."""
        try:
            with self._waiting:
                if self.handle.result.get("resultType") == "task":
                    await self._poll()
                else:
                    self._reply = await self._request("tasks/result")
        except anyio.get_cancelled_exc_class():  # an operator's cancel, or the tool's timeout
            self._rpc.request_without_waiting({"method": "tasks/cancel", "params": self._params})
            raise
        if isinstance(self._reply, Reply):
            return self._reply
        raise self._reply or NoReply("The proxy was closed before the server's task ended.")

    def close(self) -> None:
        """The proxy is shutting down, so wait only a little longer."""
        self._waiting.deadline = anyio.current_time() + _SHUTDOWN_SECONDS

    def fail(self, error: NoReply) -> None:
        self._reply = self._reply or error
        self._waiting.cancel()

    def intercept(self, method: str, raw: bytes, message: Message) -> bool:
        """Take a message that is on its way to the client, if it holds the task's ending."""
        if method != "tasks/result":
            state = wire.fields(message.get(_state_key(method)))
            if self.handle.result.get("resultType") != "task" or state.get("status") not in _ENDED:
                return False
            self._end(state)
        if self._held is None:
            self._forward(method, raw, message)
        else:
            self._held.append((method, raw, message))
        return True

    def release(self, finding: str | None) -> None:
        """Pass on what was held. With a `finding`, the result becomes an error that gives it."""
        held, self._held, self._finding, self._reply = self._held or [], None, finding, None
        for method, raw, message in held:
            self._forward(method, raw, message)

    def _forward(self, method: str, raw: bytes, message: Message) -> None:
        key = _state_key(method)
        body = wire.fields(message.get(key))
        if self._finding and body and method == "tasks/result":
            raw = wire.encode({**message, key: wire.error_result(self._finding, body)})
        elif self._finding and body.get("status") == "completed":
            result = wire.error_result(self._finding, wire.fields(body.get("result")))
            raw = wire.encode({**message, key: {**body, "result": result}})
        self._to_client(raw)

    async def _poll(self) -> None:
        """The proxy polls for itself, since the client may never ask."""
        state, failures = self.handle.result, 0
        while True:
            if state.get("status") not in _ENDED:  # an ended handle holds no result, so ask now
                await anyio.sleep(_poll_seconds(state))
            try:
                reply = await self._request("tasks/get")
                if not isinstance(reply.result.get("status"), str):
                    error = wire.fields(reply.message.get("error")).get("message", "")
                    raise NoReply(f"The server did not give the state of its task. {error}")
            except NoReply:
                if (failures := failures + 1) == _MAX_FAILED_POLLS:
                    raise
                continue
            state, failures = reply.result, 0
            if state["status"] in _ENDED:
                self._end(state)
                return

    def _end(self, state: Message) -> None:
        if self._held is None or self._reply is not None:
            return
        message: Message = {"jsonrpc": "2.0", "id": None}
        if state["status"] == "cancelled":
            self._reply = NoReply("The server's task was cancelled, perhaps after some effect.")
        else:
            if state["status"] == "failed":
                message["error"] = state.get("error")
            elif isinstance(result := state.get("result"), dict):
                message["result"] = {"resultType": "complete", **result}
            self._reply = Reply(wire.encode(message), message)
        self._waiting.cancel()

    async def _request(self, method: str) -> Reply:
        with self._rpc.request({"method": method, "params": self._params}) as pending:
            return await pending.reply()


def _state_key(method: str) -> str:
    return "params" if method.startswith("notifications/") else "result"


def _poll_seconds(state: Message) -> float:
    asked = state.get("pollIntervalMs")
    interval = asked if isinstance(asked, int | float) and asked >= 0 else _DEFAULT_POLL_MS
    return min(max(interval, _MIN_POLL_MS), _MAX_POLL_MS) / 1000
