"""What every framework's adapter does with a tool call: match it to its runs, and execute it."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import pev
from pev.adapters._body import Annotate, Body, Invoke, NotRun, Ran, TimedOut, ToolPaused
from pev.adapters._replies import Reply, log, reply_to
from pev.adapters._values import jsonable, pack_plain
from pev.evidence.records.approvals import lacks_name

_ASK_AGAIN = (
    "The call to {0.tool_name} did not run. {0.approval_reason} "
    "Make the call again to ask a person for approval."
)
_FOUND = (
    "This is the result of the earlier call that broke off, which was found to have succeeded. "
    "It was not made a second time."
)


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
    """False where the framework cannot pause. A call that needs approval then waits for it."""
    retry_can_pause: bool = False
    """True where it cannot pause now, but would if the model made the call again."""
    has_unique_id: bool = False
    """True if the conversation shows that the provider gave this id to no other call."""
    hints: Mapping[str, Any] | None = None
    """Keywords of `Harness.tool` that apply unless the tool's declaration says otherwise."""
    intent: str | None = None

    def entry_id(self, entry: int) -> str:
        """A tool that pauses its agent is entered again. Entry 2 has the call id `ID#2`."""
        return f"{self.id}#{entry}" if self.id and entry > 1 else self.id or ""

    def has_entry(self, id: str) -> bool:
        first, _, entry = id.rpartition("#")
        return id == self.id or (first == self.id and entry.isdigit())


@dataclass(frozen=True, slots=True)
class Replayed:
    """The call ran before, and this is the JSON of its result."""

    recorded: Any
    note: str | None = None

    def deliver(
        self, annotate: Annotate, restore: Callable[[Any], Any] = lambda plain: plain
    ) -> Any:
        reply = restore(self.recorded)
        return reply if self.note is None else annotate(reply, self.note)


@dataclass(frozen=True, slots=True)
class Parked:
    """The call awaits approval, and the adapter must pause the agent."""

    run: pev.Run
    text: str

    @property
    def request(self) -> dict[str, Any]:
        """For the host to show. The arguments are those on record, so secrets are masked."""
        run, needs = self.run, self.run.still_needs
        return {
            "run_id": run.id,
            "tool": run.tool_name,
            "arguments": run.arguments,
            "risk": run.risk_level,
            "why": run.approval_reason,
            "warnings": [*run.warnings, f"It needs {needs}."] if needs else run.warnings,
        }


Ending = Ran | Replayed | Parked | Reply


def is_request(run: pev.Run) -> bool:
    """Whether the run asked for approval, and got no further."""
    return run.approval_required and run.tool_ran == "no"


def is_cleared(run: pev.Run) -> bool:
    """Whether the run's tool may start, or already has."""
    return run.tool_ran != "no" or (run.approved and run.status == "awaiting_approval")


class Governor:
    """Runs a framework's tool calls through one harness."""

    def __init__(self, harness: pev.Harness, wait: bool) -> None:
        if not isinstance(harness, pev.Harness):
            raise TypeError(f"Give a pev.Harness, not {type(harness).__name__}.")
        if not isinstance(wait, bool):
            raise TypeError(f"wait must be True or False, not {wait!r}.")
        self.harness = harness
        self.observes = harness.settings.observe
        self.wait = wait or self.observes  # an observed call is never parked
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
        body = Body(invoke, strict=not self.observes)
        if self.observes:
            return await self._observe(call, body, to_json)
        try:
            if answer is not None and not answer.approved:
                if reply := await self.refusal(call, answer):
                    return reply
                answer = None
            earlier = await self._earlier_runs(call, answer)
            if reply := await self._replace_other_versions(call, earlier, answer):
                return reply
            if answer and not earlier and (reply := await self._rejection_elsewhere(call)):
                return reply
            recorded = await self._execute(call, body, answer, earlier, to_json)
        except (Exception, TimedOut) as error:
            return _ending(error, body.ran)
        return body.ran or Replayed(recorded, await self._note_on(call))

    async def _note_on(self, call: ToolCall) -> str | None:
        """What a replay would hide. A store that fails now must not cost the call its result."""
        with suppress(pev.StoreError):
            if run := await self._find(call):
                notes = (run.edit, run.reconciled == "found" and run.call_id != call.id and _FOUND)
                return " ".join(str(note) for note in notes if note) or None
        return None

    async def _observe(self, call: ToolCall, body: Body, to_json: Callable[[Any], Any]) -> Ran:
        """The framework gets just what its tool gave, or its own complaint about the arguments."""
        with suppress(Exception, TimedOut):
            await self._execute(call, body, None, [], to_json)
        if body.ran is None:
            with suppress(Exception, TimedOut):
                if inspect.isawaitable(running := body.function()):
                    await running
        assert body.ran is not None
        return body.ran

    async def request(self, call: ToolCall) -> bool:
        """Park the call if it needs a decision, and say whether it does. Nothing is run."""
        with self._context(call, 1):
            return await self.harness.request(self._tool(call), call.args) is not None

    async def refusal(self, call: ToolCall, answer: pev.Decision | None) -> Reply | None:
        """Record the host's "no", unless someone decided first.

        Returns the reply for the model if the call's request has ended, and otherwise None.
        """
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

    async def runs(self, call: ToolCall, *, recent: bool = False) -> list[pev.Run]:
        """The runs under this call's id, whatever their arguments, newest first.

        With `recent`, only the latest page of the tool's runs in the session is searched.
        """
        found: list[pev.Run] = []
        cursor = None
        with self._context(call, 1) as session_id:
            while call.id and not any(run.call_id == call.id for run in found):
                page = await self.harness.runs(
                    tool_name=self._name(call),
                    source_session_id=session_id,
                    cursor=cursor,
                )
                found += (
                    run
                    for run in page
                    if run.source_session_id == session_id and call.has_entry(run.call_id or "")
                )
                if (cursor := page.next_cursor) is None or recent:
                    break
        return found

    async def _earlier_runs(self, call: ToolCall, answer: pev.Decision | None) -> list[pev.Run]:
        """The runs that the host may be resuming, newest first.

        With no answer and no run of its own, the call is new or was edited during a pause. Only
        a request whose decision no caller has received can be the one that it was edited from.
        """
        if answer is not None:
            return await self.runs(call)
        if self.wait or not call.has_unique_id:
            return []
        # A tool that only reads needs no store. For any other, `execute` reports the failure.
        with suppress(pev.StoreError):
            if await self._find(call):
                return await self.runs(call)
            return [run for run in await self.runs(call, recent=True) if run.unheard]
        return []

    async def _replace_other_versions(
        self, call: ToolCall, earlier: list[pev.Run], answer: pev.Decision | None
    ) -> Reply | None:
        """Let at most one version of a call run, if the host edited its arguments in a pause.

        Open requests with other arguments are withdrawn. If another version was rejected or has
        run, this one does not run, and the reply says why.
        """
        own = await self._find(call) if earlier else None
        older_than_own = False
        for run in earlier:
            if own is not None and run.argument_digest == own.argument_digest:
                older_than_own = True
                continue
            # Without a session, the same id may be another conversation's.
            if run.status == "awaiting_approval" and (answer or run.source_session_id):
                run = await self.harness.withdraw(run.id)
            if older_than_own or not call.has_unique_id or (own and own.tool_ran != "no"):
                continue
            if reply := self._rejection(run):
                return reply
            if run.tool_ran != "no" and not ToolPaused.ended(run):
                text = f"This call already ran with other arguments, as run {run.id}."
                return Reply(f"{text} It is not run again.", "refused")
        return None

    async def _execute(
        self,
        call: ToolCall,
        body: Body,
        approval: pev.Decision | None,
        earlier: list[pev.Run],
        to_json: Callable[[Any], Any],
    ) -> Any:
        def recorded(result: Any) -> Any:
            # A result that a `reconcile` function gives has no reply of the framework's.
            return to_json(result) if body.ran else pack_plain(result)

        options: dict[str, Any] = {"to_json": recorded, "hints": call.hints}
        entry, wait = 1, self.wait
        # A yes with no request is the host's standing one, after which nothing pauses.
        retry_would_pause = call.retry_can_pause and (approval is None or bool(earlier))
        while True:
            try:
                with self._context(call, entry), pev.context(wait=wait):
                    tool = self._tool(call)
                    return await self.harness.execute(tool, call.args, body.function, **options)
            except pev.AlreadyRan as repeat:
                if body.ran or not ToolPaused.ended(repeat.run):
                    raise
                entry += 1
            except pev.ApprovalPending as pending:
                if body.ran or wait:
                    raise
                if approval is not None and _is_answered(pending.run, earlier):
                    await self._vote(pending.run, approval)
                    approval = None
                elif call.can_pause:
                    raise
                elif retry_would_pause and _is_newly_over_budget(pending.run, earlier):
                    await self.harness.withdraw(pending.run.id)
                    raise pev.Rejected(_ASK_AGAIN.format(pending.run), pending.run) from None
                else:
                    wait = True

    async def _vote(self, request: pev.Run, answer: pev.Decision) -> None:
        """If the vote does not count, or is not the last, the request stays open."""
        try:
            if why := lacks_name(request.quorum, answer.by):
                raise pev.Forbidden(why)
            with suppress(pev.InvalidTransition):
                await self.harness.approve(request.id, by=answer.by, reason=answer.reason)
        except pev.Forbidden as error:
            log.warning("The agent was resumed with a yes that does not count. %s", error)

    async def _rejection_elsewhere(self, call: ToolCall) -> Reply | None:
        """The call's rejection, in case the host has resumed it under another session id."""
        for status in ("rejected", "cancelled"):
            for run in await self.harness.runs(status=status, tool_name=self._name(call)):
                if run.call_id == call.id and run.unheard:
                    there = await self._find(replace(call, session_id=run.source_session_id or ""))
                    if there is not None and (reply := self._rejection(there)):
                        return reply
        return None

    def _rejection(self, run: pev.Run) -> Reply | None:
        """The reply for a run that a person rejected or cancelled."""
        by_person = run.reason_code in ("rejected_by_person", "cancelled_by_operator")
        objection = self.harness.objection(run) if by_person else None
        return None if objection is None else reply_to(objection)

    async def _find(self, call: ToolCall) -> pev.Run | None:
        """The latest run with these arguments. If they are invalid, `execute` will say so."""
        with self._context(call, 1), suppress(pev.InvalidInput):
            return await self.harness.find(self._name(call), call.args)
        return None

    def _tool(self, call: ToolCall) -> Any:
        """The function if the harness has decorated it, and otherwise the name."""
        return call.function if call.function and self.harness.name_of(call.function) else call.name

    def _name(self, call: ToolCall) -> str:
        return (call.function and self.harness.name_of(call.function)) or call.name

    @contextmanager
    def _context(self, call: ToolCall, entry: int) -> Iterator[str | None]:
        """Yields the session id, which may come from the caller's own `pev.context`."""
        with pev.context(
            session_id=call.session_id,
            call_id=call.entry_id(entry),
            tool_call_count=max(call.batch_size, 1),
            intent=call.intent,
        ) as context:
            yield context.session_id


def _is_answered(request: pev.Run, earlier: list[pev.Run]) -> bool:
    """Whether the host's "yes" approves this request.

    It approves only a request that existed before the resume: a newer one has other arguments, or
    replaces one that expired. If the call had no request, the "yes" was to the framework's own
    approval flag. That approves what a grant could approve.
    """
    if request.edit is not None:  # the host may have been shown the arguments before the change
        return False
    shown = [run.id for run in earlier if run.call_id == request.call_id]
    if shown:
        return request.id in shown
    return not request.needs_person and request.risk_level != "critical"


def _is_newly_over_budget(request: pev.Run, earlier: list[pev.Run]) -> bool:
    """As when its siblings spent the budget. Waiting would block an agent that should park."""
    is_new = all(run.id != request.id for run in earlier if run.status == "awaiting_approval")
    return is_new and any(charge.over for charge in request.charges)


def _ending(error: BaseException, ran: Ran | None) -> Ending:
    if isinstance(error, pev.ApprovalPending) and ran is None:
        return Parked(error.run, str(error))
    if isinstance(error, NotRun):
        return Reply(str(error), "failed")
    if ran is not None and error is ran.error and not isinstance(error, pev.RunError):
        return ran
    if isinstance(error, pev.PevError):  # the call's own, or that of a call inside its tool
        return reply_to(error, tool_ran=ran is not None)
    raise error
