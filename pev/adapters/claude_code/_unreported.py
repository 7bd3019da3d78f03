"""Ends the runs of calls for which Claude Code sends no result: interrupted or denied ones."""

import os
from contextlib import suppress

import pev
from pev.adapters.claude_code import _tools as tools
from pev.adapters.claude_code import _unicode_names as unicode_names
from pev.adapters.claude_code._protocol import HOST, EndedCall, EndEvent
from pev.errors import NeverStarted
from pev.evidence.redaction import MASK

_BY = "Claude Code"
# Some file systems keep times only to the nearest two seconds.
_CLOCK_SLACK_SECONDS = 2


async def end_runs(harness: pev.Harness, event: EndEvent) -> None:
    runs = [run for run in await _executing(harness, event) if _is_over(event, run)]
    asked = [run for run in runs if run.prompt is not None]
    for run in runs:
        with suppress(pev.InvalidTransition):  # its result has come meanwhile
            if event.hook_event_name == "PermissionDenied":
                await cancel(harness, run, "Claude Code denied the call, so it did not run.")
            elif event.reason == "permission_denied" and asked == [run]:
                await cancel(harness, run, "The call was declined at the prompt.")
            elif run.read_only or _left_its_files_alone(run):
                await cancel(harness, run, "No result was reported, and it changed nothing.")
            else:
                unknown = pev.OutcomeUnknown("Claude Code reported no result. It may have run.")
                await harness.finish(run.id, error=unknown)


async def cancel(harness: pev.Harness, run: pev.Run, reason: str) -> None:
    """End a run whose tool had no effect."""
    await harness.cancel(run.id, by=_BY, reason=reason)
    # A cancelled run counts as still running until its host has finished it.
    await harness.finish(run.id, error=NeverStarted(reason))


async def _executing(harness: pev.Harness, event: EndEvent) -> list[pev.Run]:
    runs: list[pev.Run] = []
    cursor = None
    while True:
        page = await harness.runs(
            status="executing", source_session_id=event.session_id, cursor=cursor
        )
        calls = (run for run in page if run.kind == "call")
        runs += (run for run in calls if (run.actor_id or "").partition(":")[0] == HOST)
        if (cursor := page.next_cursor) is None:
            return runs


def _is_over(event: EndEvent, run: pev.Run) -> bool:
    if event.tool_calls is not None:
        return any(_is_run_of(call, run) for call in event.tool_calls)
    if event.hook_event_name == "SessionEnd" or event.background_tasks == []:
        return True
    return run.actor_id == event.actor  # a subagent in the background outlives the turn


def _is_run_of(call: EndedCall, run: pev.Run) -> bool:
    if run.call_id is not None or run.tool_name != call.tool_name:
        return run.call_id == call.tool_use_id
    # A run that the operators approved has no call id, and is known by its arguments. If they
    # are masked on record, it ends with the turn instead.
    try:
        return run.arguments == tools.arguments(call.tool_name, call.tool_input)
    except (pev.InvalidInput, TypeError, ValueError):
        return False


def _left_its_files_alone(run: pev.Run) -> bool:
    """Whether this is a file tool's run, and its file was last changed before it began."""
    key = tools.WRITERS.get(run.tool_name, "")
    path, started = run.arguments.get(key), run.tool_started_at_utc
    if not isinstance(path, str) or started is None or MASK in path + (run.directory or ""):
        return False
    for spelling in {path, unicode_names.composed(path)}:
        try:
            changed = os.stat(os.path.join(run.directory or "", spelling)).st_ctime
        except FileNotFoundError:  # these tools delete nothing, so it was never written
            continue
        except (OSError, ValueError):
            return False
        if changed > started.timestamp() - _CLOCK_SLACK_SECONDS:
            return False
    return True
