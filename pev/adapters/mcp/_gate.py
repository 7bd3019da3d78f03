"""Takes each `tools/call` through the harness, and sees that its ending reaches the client."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import anyio
from anyio.abc import TaskGroup

import pev
from pev.adapters.mcp import _paths
from pev.adapters.mcp import _wire as wire
from pev.adapters.mcp._catalog import Catalog
from pev.adapters.mcp._flight import Call, Flight, ToolError
from pev.adapters.mcp._upstream import Link, NotDelivered
from pev.adapters.mcp._wire import Message

log = logging.getLogger("pev")

_POLL_SECONDS = 0.2
_CROSSING_ANSWERS = 16


@dataclass(frozen=True, slots=True)
class _Answer:
    likeness: bytes
    raw: bytes
    good_until: float


@dataclass(frozen=True, slots=True)
class Wiring:
    tasks: TaskGroup
    link: Link
    catalog: Catalog
    to_client: Callable[[bytes], None]
    to_server: Callable[[bytes, Any], None]


class Gate:
    def __init__(self, harness: pev.Harness, wiring: Wiring, session: str, wait: float) -> None:
        self._harness, self._wiring, self._session, self._wait = harness, wiring, session, wait
        self.flights: list[Flight] = []
        self.shares_directory = False
        self._closing = False
        self._unheard: list[_Answer] = []
        self._recent: dict[bytes, _Answer] = {}
        """The latest answers by request, in case a cancellation is crossing one."""

    def take(self, call: Call) -> None:
        if any(flight.adopts(call) for flight in self.flights):
            return
        self._unheard = [old for old in self._unheard if old.good_until > anyio.current_time()]
        seconds = self._harness.settings.timeouts.hosted_seconds
        flight = Flight(call, self._wiring.link, self._wiring.to_client, seconds)
        if answer := next((old for old in self._unheard if old.likeness == call.likeness), None):
            self._unheard.remove(answer)
            self._conclude(flight, answer.raw)
        else:
            self.flights.append(flight)
            self._wiring.tasks.start_soon(self._fly, flight)

    def cancels(self, cancellation: Message) -> bool:
        """Act on a cancellation, if it is of a request that the server does not know by that id."""
        key = wire.key(cancellation.get("requestId"))
        for flight in self.flights:
            if flight.asker is not None and wire.key(flight.asker.id) == key:
                flight.abandon(cancellation)
                return True
        if crossed := self._recent.pop(key, None):  # the client will have thrown it away
            self._unheard.append(crossed)
        return crossed is not None

    def note_request(self, id: Any) -> None:
        """A client that uses an id again has heard the last answer to it."""
        self._recent.pop(wire.key(id), None)

    def close(self) -> None:
        """Calls that wait for approval stay parked, for the next proxy to pick up."""
        self._closing = True
        for flight in self.flights:
            flight.close()

    async def _fly(self, flight: Flight) -> None:
        call = flight.call
        try:
            with flight.scope, pev.context(self._session, call.client, "mcp", wait=False):
                try:
                    await self._judge(flight)
                except Exception as error:
                    self._conclude(flight, _ending(flight, error))
            if flight.scope.cancel_called and not flight.sent:
                await self._withdraw(flight)
        finally:
            self.flights.remove(flight)
            flight.past_gate.set()

    async def _judge(self, flight: Flight) -> None:
        call, harness = flight.call, self._harness
        deadline = anyio.current_time() + self._wait
        if not isinstance(call.args, dict | None):
            raise pev.InvalidInput("The arguments must be an object of names and values.")
        if text := _paths.complaint(
            harness.settings, call.name, call.args or {}, self.shares_directory
        ):
            flight.tell(wire.tool_error(text))
            return
        hints = await self._wiring.catalog.hints(call.name, call.message)
        if self._wiring.link.gone is not None:
            raise NotDelivered(self._wiring.link.gone)
        if (await harness.explain(call.name, call.args, hints=hints)).outcome == "ungoverned":
            if flight.asker is not None:
                flight.asker = None
                self._wiring.to_server(call.raw, call.message)
            return
        try:
            result = await self._govern(flight, hints, deadline)
        except pev.ApprovalPending as pending:
            flight.tell(wire.tool_error(str(pending)))
        else:
            self._conclude(flight, flight.reply.raw if flight.reply else wire.reply(result))

    async def _govern(self, flight: Flight, hints: dict[str, Any], deadline: float) -> Any:
        """The request is parked from the start, so that it outlives the wait and the proxy."""
        call, harness = flight.call, self._harness
        # Like calls ask in turn: the harness cannot tell whose a parked request is.
        like = self._like(flight)
        for earlier in like[: like.index(flight)]:
            await earlier.past_gate.wait()
        while True:
            with anyio.CancelScope(shield=True):  # or a request could open and not be withdrawn
                if run := await harness.request(call.name, call.args, hints=hints):
                    flight.run_id = run.id
            left = 0 if self._closing else deadline - anyio.current_time()
            if run is not None and left > 0:
                await anyio.sleep(min(left, _POLL_SECONDS))
                continue
            try:
                return await harness.execute(call.name, call.args, flight.perform, hints=hints)
            except pev.ApprovalPending as pending:
                flight.run_id = pending.run.id
                if left <= 0:
                    raise
                await anyio.sleep(min(left, _POLL_SECONDS))

    async def _withdraw(self, flight: Flight) -> None:
        if flight.run_id is None:
            return
        if heir := next((f for f in self._like(flight) if f.asker and not f.sent), None):
            heir.run_id = flight.run_id  # the client still wants this call
            return
        try:
            with anyio.CancelScope(shield=True):
                await self._harness.withdraw(flight.run_id)
        except pev.PevError as error:
            log.warning("Run %s could not be withdrawn. %s", flight.run_id, error)

    def _like(self, flight: Flight) -> list[Flight]:
        return [other for other in self.flights if other.call.likeness == flight.call.likeness]

    def _conclude(self, flight: Flight, raw: bytes) -> None:
        """Give the client the ending or, if it has stopped listening, keep it for a repeat."""
        seconds = self._harness.settings.approvals.timeout_seconds
        answer = _Answer(flight.call.likeness, raw, anyio.current_time() + seconds)
        if asker := flight.tell(raw):
            self._recent[wire.key(asker.id)] = answer
            if len(self._recent) > _CROSSING_ANSWERS:
                del self._recent[next(iter(self._recent))]
        elif flight.sent and not flight.handed_over:
            self._unheard.append(answer)


def _ending(flight: Flight, error: Exception) -> bytes:
    """What the model is told of a call that did not end well."""
    name, reply = flight.call.name, flight.reply
    if isinstance(error, ToolError) and reply is not None:
        return reply.raw
    if isinstance(error, pev.RunError) or getattr(error, "tool_ran", False):
        text = f"{error} {flight.doubt}" if flight.doubt else str(error)
        said = reply.result.get("content") if reply else None
        if said and isinstance(said, list):
            return wire.tool_error(f"{text} The tool's own answer follows.", said)
        return wire.tool_error(text)
    if not isinstance(error, pev.PevError):
        log.error("A fault in pev stopped the call to %s", name, exc_info=error)
    if flight.sent and not isinstance(error, NotDelivered):
        return wire.tool_error(f"The call to {name} may have run. Do not repeat it. {error}")
    return wire.tool_error(f"The call to {name} did not run. {error}")
