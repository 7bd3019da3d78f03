"""One tool call on its way to the server and back. It can span several requests of the client."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Any

import anyio

from pev import OutcomeUnknown
from pev.adapters.mcp import _wire as wire
from pev.adapters.mcp._catalog import envelope_of
from pev.adapters.mcp._tasks import Task, task_id
from pev.adapters.mcp._upstream import NoReply, NotDelivered, PendingRequest, Reply, RpcClient
from pev.adapters.mcp._wire import Message
from pev.evidence.exit_codes import first_exit_code

_STOP_SECONDS = 5
_TIMED_OUT = re.compile(r"timed?[ _-]?out|deadline", re.IGNORECASE)


class ToolError(Exception):
    """The server says that the call failed."""

    def __init__(self, text: str, result: Any = None) -> None:
        super().__init__(text)
        self.exit_code = first_exit_code(result)


@dataclass(frozen=True)
class CallRequest:
    """A `tools/call` request of the client's."""

    raw: bytes
    message: Message
    client: str | None

    @property
    def id(self) -> Any:
        return self.message["id"]

    @property
    def params(self) -> Message:
        return wire.params(self.message)

    @property
    def name(self) -> str:
        return str(self.params["name"])

    @property
    def args(self) -> Any:
        return self.params.get("arguments", {})

    @property
    def continues(self) -> bool:
        """Whether it answers an `input_required`."""
        return any(self.params.get(name) is not None for name in ("requestState", "inputResponses"))

    @cached_property
    def digest(self) -> bytes:
        """Of the tool's name and arguments, so a repeat of the call has the same one."""
        return sha256(json.dumps([self.name, self.args], sort_keys=True).encode()).digest()


class ActiveCall:
    def __init__(
        self,
        request: CallRequest,
        rpc: RpcClient,
        to_client: Callable[[bytes], None],
        input_seconds: float,
    ) -> None:
        self.request = request
        """The request that started the call."""
        self.waiting: CallRequest | None = request
        """The request that is waiting for an answer, if any is."""
        self.scope = anyio.CancelScope()
        self.run_id: str | None = None
        """The run whose approval it waits for."""
        self.sent = False
        self.admitted = anyio.Event()
        """Set once it has been sent, or has ended without being sent."""
        self.client_has_handle = False
        """The client fetches the result by a handle, so it needs no further answer."""
        self.task: Task | None = None
        self.reply: Reply | None = None
        self.unknown_because: str | None = None
        self.note: str | None = None
        """What an approver has changed, in words for the model."""
        self._rpc, self._to_client, self._input_seconds = rpc, to_client, input_seconds
        self._pending: PendingRequest | None = None
        self._question: Reply | None = None
        self._continuation: CallRequest | None = None
        self._input_arrived = anyio.Event()
        self._awaiting_reply = anyio.CancelScope()
        self._closing = False

    def join(self, request: CallRequest) -> bool:
        """Attach a request that repeats or continues this call. False if it does neither."""
        if self.waiting or self.client_has_handle or not self.sent:
            return False
        if request.digest != self.request.digest:
            return False
        if self._question is None:
            self.waiting = request
            if self.task is not None:
                self._give_handle(self.task.handle)
        elif not request.continues:  # the client has lost the question
            self._to_client(wire.with_id(self._question.raw, request.id))
        elif request.params.get("requestState") == self._question.result.get("requestState"):
            self.waiting = self._continuation = request
            self._question = None
            self._input_arrived.set()
        else:
            return False
        return True

    def cancel(self, cancellation: Message) -> None:
        """The client has cancelled its request."""
        self.waiting = None
        if not self.sent:
            self.scope.cancel()
        elif self._pending and not _TIMED_OUT.search(str(cancellation.get("reason"))):
            # A time-out is not passed on: the client will ask again, and stopping the tool
            # midway would leave its outcome unknown.
            self._pending.cancel(cancellation)
            self._awaiting_reply.deadline = anyio.current_time() + _STOP_SECONDS

    def close(self) -> None:
        """No more requests will come."""
        self._closing = True
        self._input_arrived.set()
        if self.task is not None:
            self.task.close()

    def answer(self, raw: bytes) -> CallRequest | None:
        """Answer the request that is waiting, and return it."""
        request, self.waiting = self.waiting, None
        if request is not None:
            self._to_client(wire.with_id(raw, request.id))
        return request

    async def send(self, approved: Message) -> Any:
        """Send the call, and return its final result."""
        if self.scope.cancel_called:
            raise NotDelivered("The client cancelled the call before it was sent.")
        self.sent = True
        self.admitted.set()
        reply = await self._round(self.request, approved)
        while reply.result.get("resultType") == "input_required":
            reply = await self._round(await self._input(reply), approved)
        if (id := task_id(reply.result, self.request.params)) is not None:
            reply = await self._follow(id, reply)
        if (kind := reply.result.get("resultType", "complete")) != "complete":
            self._give_handle(reply)
            raise self._unknown(f"The server's result is of a type that pev cannot follow: {kind}.")
        self.reply = reply
        if reply.message.get("error") is not None:
            raise ToolError(wire.fields(reply.message["error"]).get("message", "No reason given."))
        if not isinstance(reply.message.get("result"), dict):
            raise self._unknown("The server's reply holds no result.")
        if reply.result.get("isError"):
            texts = (block.get("text") for block in wire.members(reply.result.get("content")))
            said = "\n".join(text for text in texts if isinstance(text, str))
            raise ToolError(said, reply.result)
        return reply.result

    async def _round(self, request: CallRequest, approved: Message) -> Reply:
        params = request.params
        if "arguments" in params:
            # Encoded again from the approved values, so the server's parser reads just those.
            params = {**params, "arguments": approved}
        message = {**request.message, "params": params}
        try:
            with anyio.CancelScope() as self._awaiting_reply, self._rpc.request(message) as pending:
                self._pending = pending
                reply = await pending.reply()
                # An error that follows a cancellation does not say how far the tool had got.
                if not (pending.cancelled and reply.message.get("error") is not None):
                    return reply
        except NoReply as error:
            if isinstance(error, NotDelivered) and request is self.request:
                raise
            raise self._unknown(str(error)) from None
        finally:
            self._pending = None
        raise self._unknown("The client cancelled the call while the server worked on it.")

    async def _follow(self, id: str, handle: Reply) -> Reply:
        envelope = envelope_of(self.request.message)
        self.task = Task(id, handle, envelope, self._rpc, self._to_client)
        if self._closing:
            self.task.close()
        self._give_handle(handle)
        try:
            return await self.task.result()
        except NoReply as error:
            raise self._unknown(str(error)) from None

    def _give_handle(self, handle: Reply) -> None:
        if self.answer(handle.raw):
            self.client_has_handle = True

    async def _input(self, question: Reply) -> CallRequest:
        """Pass the server's question on, and wait for the request that answers it."""
        self._question, self._continuation, self._input_arrived = question, None, anyio.Event()
        self.answer(question.raw)
        try:
            if not self._closing:
                with anyio.move_on_after(self._input_seconds):
                    await self._input_arrived.wait()
        finally:
            self._question = None
        if self._continuation is None:
            raise self._unknown("The server asked for input, and the client gave none.")
        return self._continuation

    def _unknown(self, why: str) -> OutcomeUnknown:
        self.unknown_because = why
        return OutcomeUnknown(why)
