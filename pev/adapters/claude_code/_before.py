"""Before a call: begins its run, or says why the call must not go ahead."""

from contextlib import suppress
from typing import Any

import anyio

import pev
from pev.adapters.claude_code import _edits as edits
from pev.adapters.claude_code import _tools as tools
from pev.adapters.claude_code import _unicode_names as unicode_names
from pev.adapters.claude_code import _unreported as unreported
from pev.adapters.claude_code._protocol import Answer, ToolEvent, allow_changed, decision
from pev.evidence.records.approvals import Edit, is_met

PROMPT = "Claude Code's prompt"

_POLL_SECONDS = 0.1


async def answer(
    harness: pev.Harness, event: ToolEvent, args: dict[str, Any], seconds: float
) -> Answer | None:
    """`seconds` is the longest that it may wait for the operators."""
    call = _Call(harness, event, args)
    try:
        if event.hook_event_name == "PreSkillShellCommand":
            return await call.admit_for_skill(seconds)
        return await call.admit(seconds)
    except pev.RunError as error:
        return decision(event, "deny", str(error))


class _Call:
    def __init__(self, harness: pev.Harness, event: ToolEvent, args: dict[str, Any]) -> None:
        self._harness = harness
        self._event = event
        self._id = event.tool_use_id
        self._name = event.tool_name
        self._args = args
        self._edit: Edit | None = None
        self._declare(args)

    def _declare(self, args: dict[str, Any]) -> None:
        harness, name = self._harness, self._name
        self._options = tools.declaration(name, args)
        if name in tools.WRITERS:
            self._options |= edits.expectations(name, args, harness.settings.directory or "")
        if others := unicode_names.other_spellings(tools.written_paths(name, args)):
            self._options["writes"] = (self._options["writes"], lambda call: others)

    async def admit(self, seconds: float) -> Answer | None:
        if self._id is not None:
            with pev.context(call_id=self._id):
                run = await self._harness.find(self._name, self._args)
            # A resumed session sends the event again, and `begin` would wait for the first to end.
            if run is not None and run.status == "executing":
                return await self._answer_for(run)
        if await self._is_for_the_prompt():
            ticket = await self._begin(self._id, PROMPT)
        else:
            ticket = await self._begin_once_approved(seconds)
        if ticket.run_id is None:
            return None
        if ticket.replayed:
            return self._already_ran(ticket)
        run = await self._harness.run(ticket.run_id)
        if run.edit is not None and (self._id is None or run.edit != self._edit):
            return await self._deny_changed(run)
        return await self._answer_for(run)

    async def _is_for_the_prompt(self) -> bool:
        """The prompt is one answer from nobody in particular, which a quorum may not accept."""
        settings = self._harness.settings
        if settings.claude_code.approvals != "prompt":
            return False
        if not any(rule.approvers or rule.approvals > 1 for rule in settings.rules):
            return True
        judged = await self._harness.explain(self._name, self._args, **self._options)
        return is_met(judged.quorum, [PROMPT])

    async def _deny_changed(self, run: pev.Run) -> Answer:
        """Where the hook cannot change the input, the model must make the changed call itself."""
        await unreported.cancel(self._harness, run, "The hook could not pass on the changed input.")
        return decision(self._event, "deny", f"{run.edit} It did not run. Make that call instead.")

    async def admit_for_skill(self, seconds: float) -> Answer | None:
        """A skill's inline command. Claude Code cannot ask about one, and reports no result."""
        harness = self._harness
        judged = await harness.explain(self._name, self._args, **self._options)
        if judged.outcome == "run" and judged.risk == "low":
            return None
        # Every such run ends with its outcome unknown, which must not stop the skill's next use.
        self._options["retry_safe"] = True
        has_operators = harness.settings.claude_code.approvals == "operators"
        ticket = await self._begin_once_approved(seconds if has_operators else 0)
        if ticket.replayed:
            return self._already_ran(ticket)
        if ticket.run_id is not None and ticket.edit is not None:
            return await self._deny_changed(await harness.run(ticket.run_id))
        unknown = pev.OutcomeUnknown("Claude Code does not report how a skill's command ends.")
        await harness.finish(ticket, error=unknown)
        return None

    async def _begin_once_approved(self, seconds: float) -> pev.Ticket:
        """Raises `ApprovalPending` if the operators have not decided in time."""
        # A retry comes under a new id, so a call that needs the operators goes without one.
        call_id = None if await self._needs_operators() else self._id
        seconds = min(seconds, self._harness.settings.claude_code.wait_seconds)
        deadline = anyio.current_time() + seconds
        while anyio.current_time() < deadline:
            with suppress(pev.ApprovalPending):
                return await self._begin(call_id)
            await anyio.sleep(_POLL_SECONDS)
        return await self._begin(call_id)

    async def _needs_operators(self) -> bool:
        """Whether the call has a parked request: from an earlier try, or opened now."""
        harness = self._harness
        parked = await harness.find(self._name, self._args)
        if parked is not None and parked.unheard:
            return True
        return await harness.request(self._name, self._args, **self._options) is not None

    async def _begin(self, call_id: str | None, prompt: str | None = None) -> pev.Ticket:
        with pev.context(call_id=call_id):
            parked = None if call_id else await self._harness.find(self._name, self._args)
            if parked is not None and parked.edit is not None and parked.edit != self._edit:
                self._edit = parked.edit  # its checks must expect what will really be written
                self._declare(self._args | parked.edit.after)
            return await self._harness.begin(
                self._name, self._args, tentative=True, prompt=prompt, **self._options
            )

    def _already_ran(self, ticket: pev.Ticket) -> Answer:
        return decision(self._event, "deny", f"This call already ran, as run {ticket.run_id}.")

    async def _answer_for(self, run: pev.Run) -> Answer | None:
        """The answer for a run that has begun. None leaves it to Claude Code's own permissions."""
        event = self._event
        if run.approved:
            # `allow` would skip the prompt that Claude Code shows for these inputs.
            if powers := await self._powers_not_granted(run):
                return decision(event, "ask", f"The grant does not cover {', '.join(powers)}.")
            reason = f"{', '.join(run.approvers)} approved run {run.id}."
            if run.edit is not None:
                return allow_changed(event, reason, run.edit.after, str(run.edit))
            return decision(event, "allow", reason)
        if run.prompt is not None:
            return decision(event, "ask", " ".join([run.approval_reason or "", *run.warnings]))
        return None

    async def _powers_not_granted(self, run: pev.Run) -> list[str]:
        """The call's extra powers that its grant does not name. An operator has seen them all."""
        powers = tools.extra_powers(self._name, self._args)
        for entry in await self._harness.ledger(run_id=run.id) if powers else ():
            if entry.grant_id is not None:
                grant = (await self._harness.ledger_entry(entry.grant_id)).grant
                named = [key.casefold() for key in grant.args] if grant else []
                return [power for power in powers if power.casefold() not in named]
        return []
