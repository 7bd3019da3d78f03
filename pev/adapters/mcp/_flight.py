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
from pev.adapters.mcp._upstream import Exchange, Link, NoReply, NotDelivered, Reply
from pev.adapters.mcp._wire import Message

_STOP_SECONDS = 5
_TIMED_OUT = re.compile(r"timed?[ _-]?out|deadline", re.IGNORECASE)


class ToolError(Exception):
    """The server says that the call failed."""


@dataclass(frozen=True)
class Call:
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
    def likeness(self) -> bytes:
        """What a repeat of it has too."""
        return sha256(json.dumps([self.name, self.args], sort_keys=True).encode()).digest()


class Flight:
    def __init__(
        self, call: Call, link: Link, write: Callable[[bytes], None], input_seconds: float
    ) -> None:
        self.call = call
        self.asker: Call | None = call
        """The request that is waiting for an answer, if any is."""
        self.scope = anyio.CancelScope()
        self.run_id: str | None = None
        """The request for approval that it waits on."""
        self.sent = False
        self.past_gate = anyio.Event()
        """It has been sent, or never will be."""
        self.handed_over = False
        """The client has been given a handle, and fetches the result by that."""
        self.reply: Reply | None = None
        self.doubt: str | None = None
        """Why its outcome is unknown."""
        self._link, self._write, self._input_seconds = link, write, input_seconds
        self._exchange: Exchange | None = None
        self._question: Reply | None = None
        self._continuation: Call | None = None
        self._awake = anyio.Event()
        self._patience = anyio.CancelScope()
        self._closing = False

    def adopts(self, call: Call) -> bool:
        """Take a request for this flight's own, if it repeats or continues it."""
        if self.asker or self.handed_over or not self.sent or call.likeness != self.call.likeness:
            return False
        if self._question is None:
            self.asker = call
        elif not call.continues:  # the client has lost the question
            self._write(wire.with_id(self._question.raw, call.id))
        elif call.params.get("requestState") == self._question.result.get("requestState"):
            self.asker = self._continuation = call
            self._question = None
            self._awake.set()
        else:
            return False
        return True

    def abandon(self, cancellation: Message) -> None:
        """The client has cancelled its request."""
        self.asker = None
        if not self.sent:
            self.scope.cancel()
        elif self._exchange and not _TIMED_OUT.search(str(cancellation.get("reason"))):
            # A client that only ran out of time will ask again, and stopping the tool midway
            # would leave its outcome unknown. Anyone else wants it stopped.
            self._exchange.cancel(cancellation)
            self._patience.deadline = anyio.current_time() + _STOP_SECONDS

    def close(self) -> None:
        """No more requests will come."""
        self._closing = True
        self._awake.set()

    def tell(self, raw: bytes) -> Call | None:
        """Answer the request that is waiting, and return it."""
        asker, self.asker = self.asker, None
        if asker is not None:
            self._write(wire.with_id(raw, asker.id))
        return asker

    async def perform(self, /, **approved: Any) -> Any:
        """The tool's body, as the harness sees it."""
        if self.scope.cancel_called:
            raise NotDelivered("The client cancelled the call before it was sent.")
        self.sent = True
        self.past_gate.set()
        reply = await self._call(self.call, approved)
        while reply.result.get("resultType") == "input_required":
            reply = await self._call(await self._input(reply), approved)
        kind = reply.result.get("resultType", "complete")
        task = wire.fields(reply.result.get("task")).get("taskId")
        if kind != "complete" or (task is not None and "task" in self.call.params):
            self.handed_over = self.tell(reply.raw) is not None
            if kind != "complete":
                raise self._unknown(
                    f"The server's result is of a type that pev cannot follow: {kind}."
                )
            params = {**envelope_of(self.call.message), "taskId": task}
            reply = await self._ask({"method": "tasks/result", "params": params}, begun=True)
        self.reply = reply
        if reply.message.get("error") is not None:
            raise ToolError(wire.fields(reply.message["error"]).get("message", "No reason given."))
        if not isinstance(reply.message.get("result"), dict):
            raise self._unknown("The server's reply holds no result.")
        if reply.result.get("isError"):
            texts = (block.get("text") for block in wire.members(reply.result.get("content")))
            raise ToolError("\n".join(text for text in texts if isinstance(text, str)))
        return reply.result

    async def _call(self, call: Call, approved: Message) -> Reply:
        # Written anew from the approved values, so that no parser can read others in it.
        params = (
            {**call.params, "arguments": approved} if "arguments" in call.params else call.params
        )
        return await self._ask({**call.message, "params": params}, begun=call is not self.call)

    async def _ask(self, message: Message, *, begun: bool) -> Reply:
        try:
            with anyio.CancelScope() as self._patience, self._link.request(message) as exchange:
                self._exchange = exchange
                reply = await exchange.reply()
                # An error that follows a cancellation does not say how far the tool had got.
                if not (exchange.cancelled and reply.message.get("error") is not None):
                    return reply
        except NoReply as error:
            if isinstance(error, NotDelivered) and not begun:
                raise
            raise self._unknown(str(error)) from None
        finally:
            self._exchange = None
        raise self._unknown("The client cancelled the call while the server worked on it.")

    async def _input(self, question: Reply) -> Call:
        """Pass the server's question on, and wait for the request that answers it."""
        self._question, self._continuation, self._awake = question, None, anyio.Event()
        self.tell(question.raw)
        try:
            if not self._closing:
                with anyio.move_on_after(self._input_seconds):
                    await self._awake.wait()
        finally:
            self._question = None
        if self._continuation is None:
            raise self._unknown("The server asked for input, and the client gave none.")
        return self._continuation

    def _unknown(self, why: str) -> OutcomeUnknown:
        self.doubt = why
        return OutcomeUnknown(why)
