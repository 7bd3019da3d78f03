"""Answers PostToolUse and PostToolUseFailure: finishes the call's run, and reports its checks."""

from contextlib import suppress
from typing import Any

import pev
from pev.adapters.claude_code import _tools as tools
from pev.adapters.claude_code import _unreported as unreported
from pev.adapters.claude_code._protocol import Answer, ToolEvent, feedback
from pev.evidence import Item
from pev.evidence.values import summarize

_NAMED_PATHS = 10


async def answer(harness: pev.Harness, event: ToolEvent, args: dict[str, Any]) -> Answer | None:
    try:
        run = await _finish(harness, event, args)
    except pev.RunError as error:
        # The run timed out while a person was at the prompt. The model has nothing to correct.
        late = error.run.reason_code == "dropped_by_host"
        return None if late else feedback(event, str(error))
    if run is None or run.outcome is None or run.outcome.error is None or not run.changes:
        return None
    changed = ", ".join(change.path for change in run.changes[:_NAMED_PATHS])
    changed += f" and more (see `pev show {run.id}`)" * (len(run.changes) > _NAMED_PATHS)
    then = "That has been undone." if run.status == "rolled_back" else "Read it before you go on."
    return feedback(event, f"The call failed, and yet it changed {changed}. {then}")


async def _finish(harness: pev.Harness, event: ToolEvent, args: dict[str, Any]) -> pev.Run | None:
    name = event.tool_name
    if event.tool_use_id is not None:
        with pev.context(call_id=event.tool_use_id):
            if run := await harness.find(name, args):
                return await _report(harness, event, run, args)
    recent = await harness.runs(source_session_id=event.session_id, tool_name=name)
    begun = [run for run in recent if run.tool_ran == "unknown" and run.outcome is None]
    if own := [run for run in begun if run.call_id and run.call_id == event.tool_use_id]:
        return await _altered(harness, event, own[0], args)
    # A call that operators approved, or that came without an id, is known by its arguments.
    without_id = [run for run in begun if run.call_id is None]
    for run in sorted(without_id, key=lambda run: run.status != "executing"):
        with suppress(pev.InvalidInput):
            return await _report(harness, event, run, args)
    running = [run for run in without_id if run.status == "executing"]
    return await _altered(harness, event, running[0], args) if len(running) == 1 else None


async def _report(
    harness: pev.Harness, event: ToolEvent, run: pev.Run, args: dict[str, Any]
) -> pev.Run | None:
    if run.outcome is not None:  # the event has come twice
        return None
    if run.tool_ran == "no":
        if event.hook_event_name == "PostToolUseFailure":  # it reports the hook's own refusal
            return None
        raise pev.InvalidTransition(f"The tool ran, although run {run.id} is {run.status}.")
    if event.tool_name in tools.WRITERS and event.reports("staged"):
        if run.status == "executing":
            held = "The change is held for review by the machine's owner. The file is unchanged."
            await unreported.cancel(harness, run, held)
        return None
    if event.reports("userModified"):
        return await _altered(harness, event, run, args)
    if event.is_interrupt or event.reports("interrupted"):
        stopped = "It was interrupted."
        error = stopped if run.read_only else pev.OutcomeUnknown(stopped)
        return await harness.finish(run.id, error=error, args=args)
    code = tools.exit_code(event)
    if (failure := tools.failure(event)) is not None:
        return await harness.finish(run.id, error=failure, args=args, exit_code=code)
    result, goes_on = tools.result(event), tools.is_in_background(event)
    return await harness.finish(
        run.id, result=result, args=args, exit_code=code, in_background=goes_on
    )


async def _altered(
    harness: pev.Harness, event: ToolEvent, run: pev.Run, args: dict[str, Any]
) -> pev.Run | None:
    """The person at the prompt, or another hook, changed the input, so another call ran.

    The run's checks are about the call as it began. They would fail, and an automatic rollback
    would then destroy the person's own edit. So the run is escalated unchecked, with its diff.
    """
    if run.status != "executing":
        return None
    said = "The input was changed after pev saw it, so what ran is not the call on record."
    ended = await harness.finish(run.id, error=pev.OutcomeUnknown(said))
    if run.evidence_bundle_id is not None:
        # Only names are recorded, since the new values could hold secrets.
        names = sorted(k for k in {*args, *run.arguments} if args.get(k) != run.arguments.get(k))
        item = Item(
            kind="runtime_event",
            title="Ran with other input",
            summary=said,
            tool_name=event.tool_name,
            tool_call_id=event.tool_use_id,
            input_summary=summarize({"differs": names}),
        )
        await harness.add_evidence(run.evidence_bundle_id, item, by="pev hook")
    return ended
