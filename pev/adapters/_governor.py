"""What every framework's adapter does with a tool call, between its seam and the harness."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import pev
from pev.adapters._body import Body, Invoke, Ran, TimedOut, ToolPaused
from pev.adapters._replies import Reply, reply_to
from pev.adapters._values import jsonable


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    function: Any = None
    """The Python function behind the tool, in case it is decorated."""
    args: Mapping[str, Any] | str = "{}"
    session_id: str | None = None
    id: str | None = None
    batch_size: int = 1
    can_pause: bool = True
    """If not, a call that would park waits: nobody would ever come back for it."""

    def entry_id(self, entry: int) -> str:
        """A tool that pauses its agent is entered again, and each entry is a run of its own."""
        return f"{self.id}#{entry}" if self.id and entry > 1 else self.id or ""

    def has_entry(self, id: str) -> bool:
        first, _, entry = id.rpartition("#")
        return id == self.id or (first == self.id and entry.isdigit())


@dataclass(frozen=True, slots=True)
class Replayed:
    """The call ran before, and this is the JSON of its result."""

    recorded: Any


@dataclass(frozen=True, slots=True)
class Parked:
    run: pev.Run
    text: str

    @property
    def request(self) -> dict[str, Any]:
        """For the host to show. The arguments are those on record, so secrets are masked."""
        run = self.run
        return {
            "run_id": run.id,
            "tool": run.tool_name,
            "arguments": run.arguments,
            "risk": run.risk_level,
            "why": run.approval_reason,
            "warnings": run.warnings,
        }


Ending = Ran | Replayed | Parked | Reply


def is_request(run: pev.Run) -> bool:
    """Whether the run asked for approval, and got no further."""
    return run.approval_required and run.tool_ran == "no"


def is_cleared(run: pev.Run) -> bool:
    """Whether the run's tool may start, or already has."""
    return run.tool_ran != "no" or (run.approved and run.status == "awaiting_approval")


class Governor:
    def __init__(self, harness: pev.Harness, wait: bool) -> None:
        if not isinstance(harness, pev.Harness):
            raise TypeError(f"Give a pev.Harness, not {type(harness).__name__}.")
        if not isinstance(wait, bool):
            raise TypeError(f"wait must be True or False, not {wait!r}.")
        self.harness = harness
        self.wait = wait
        self.enabled = harness.settings.enabled

    def __deepcopy__(self, memo: Any) -> "Governor":
        return self  # frameworks copy their agents, and a harness owns a thread and a store

    async def run(
        self,
        call: ToolCall,
        invoke: Invoke,
        answer: pev.Decision | None = None,
        to_json: Callable[[Any], Any] = jsonable,
    ) -> Ending:
        """Govern the call. `answer` is what the host replied to the framework's pause."""
        body = Body(invoke)
        try:
            if answer is not None and not answer.approved:
                if reply := await self.refusal(call, answer):
                    return reply
                answer = None
            recorded = await self._execute(call, body, answer, to_json)
        except (Exception, TimedOut) as error:
            return _ending(error, body.ran)
        return body.ran or Replayed(recorded)

    async def request(self, call: ToolCall) -> bool:
        """Park the call if it needs a decision, and say whether it does. Nothing is run."""
        with self._context(call, 1):
            return await self.harness.request(self._name(call), call.args) is not None

    async def refusal(self, call: ToolCall, answer: pev.Decision | None) -> Reply | None:
        """Enter a "no", unless someone decided first. Returns why the call is off, if it is."""
        runs = await self.runs(call)
        if not runs or not is_request(runs[0]):
            return None
        if answer is not None and not answer.approved:
            with suppress(pev.InvalidTransition):
                await self.harness.reject(runs[0].id, by=answer.by, reason=answer.reason)
        run = await self.harness.run(runs[0].id)
        if is_cleared(run) or run.status == "awaiting_approval":
            return None
        objection = self.harness.objection(run)
        return None if objection is None else reply_to(objection)

    async def runs(self, call: ToolCall) -> list[pev.Run]:
        """The runs under this call's id, whatever their arguments, newest first."""
        found: list[pev.Run] = []
        cursor = None
        with self._context(call, 1) as session_id:
            while call.id and not any(run.call_id == call.id for run in found):
                page = await self.harness.runs(
                    tool_name=self._name(call), source_session_id=session_id, cursor=cursor
                )
                found += (
                    run
                    for run in page
                    if run.source_session_id == session_id and call.has_entry(run.call_id or "")
                )
                if (cursor := page.next_cursor) is None:
                    break
        return found

    async def _execute(
        self,
        call: ToolCall,
        body: Body,
        approval: pev.Decision | None,
        to_json: Callable[[Any], Any],
    ) -> Any:
        earlier = await self.runs(call) if approval else []
        entry, wait = 1, self.wait
        while True:
            try:
                with self._context(call, entry), pev.context(wait=wait):
                    return await self.harness.execute(
                        self._name(call), call.args, body.function, to_json=to_json
                    )
            except pev.AlreadyRan as repeat:
                if body.ran or not ToolPaused.ended(repeat.run):
                    raise
                entry += 1
            except pev.ApprovalPending as pending:
                if body.ran or wait:
                    raise
                if approval is not None and _answers(pending.run, earlier):
                    with suppress(pev.InvalidTransition):
                        await self.harness.approve(
                            pending.run.id, by=approval.by, reason=approval.reason
                        )
                    approval = None
                elif call.can_pause:
                    raise
                else:
                    wait = True

    def _name(self, call: ToolCall) -> str:
        return (call.function and self.harness.name_of(call.function)) or call.name

    @contextmanager
    def _context(self, call: ToolCall, entry: int) -> Iterator[str | None]:
        with pev.context(
            session_id=call.session_id,
            call_id=call.entry_id(entry),
            tool_call_count=max(call.batch_size, 1),
        ) as context:
            yield context.session_id


def _answers(request: pev.Run, earlier: list[pev.Run]) -> bool:
    """Whether a "yes" that came with a call was given to this request of it.

    One that was opened only now has other arguments than the host was shown, or replaces one that
    lapsed. If it is the call's first, the framework asked on its own account, and that counts for
    as much as a grant does.
    """
    shown = [run.id for run in earlier if run.call_id == request.call_id]
    if shown:
        return request.id in shown
    return not request.needs_person and request.risk_level != "critical"


def _ending(error: BaseException, ran: Ran | None) -> Ending:
    if isinstance(error, pev.ApprovalPending) and ran is None:
        return Parked(error.run, str(error))
    if ran is not None and error is ran.error and not isinstance(error, pev.RunError):
        return ran
    if isinstance(error, pev.PevError):  # the call's own, or that of a call inside its tool
        return reply_to(error, tool_ran=ran is not None)
    raise error
