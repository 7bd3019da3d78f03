"""`pev show`."""

from collections.abc import Iterator, Sequence

import click

from pev import Harness, NotFound, Run
from pev.cli.options import json_option
from pev.cli.output import moment, print_json, print_result, say, state, width
from pev.cli.running import with_harness
from pev.cli.show_bundle import check_lines, describe_bundle
from pev.evidence import Action, Contract, JournalEntry, Verification
from pev.evidence.records.bundles import COMPLETENESS
from pev.evidence.records.caveats import caveat, with_caveat
from pev.evidence.records.files import Undo, undo_notes
from pev.terminal import (
    Field,
    arguments,
    asker,
    fields,
    file_changes,
    hanging,
    intent,
    place,
    subject,
    value,
    votes,
)

_TOOL_RAN = {"yes": "yes", "no": "no", "unknown": "it started; its outcome is not known"}
_COMMANDS = {
    "approve": "pev approve {}",
    "reject": "pev reject {} --reason TEXT",
    "resolve": "pev resolve {} --outcome verified|failed --reason TEXT",
    "rollback": "pev rollback {} --dry-run",
}


@click.command()
@click.argument("id")
@json_option
@with_harness
async def show(harness: Harness, id: str, as_json: bool) -> None:
    """Show a run: its plan, decision, outcome, diffs, checks and history. Or show a bundle.

    For a plan or a task, it shows each of its calls too.
    """
    id = await harness.expand_id(id)
    try:
        found = await harness.detail(id)
    except NotFound:
        await _show_bundle(harness, id, as_json)
        return
    run, contract, steps = found.run, found.contract, found.members
    if as_json:
        records = {"contract": contract, "bundle": found.bundle, "ledger": found.ledger}
        limits = {"budgets": found.budgets, "pause": found.pause}
        print_json({"run": run, **records, **limits, "steps": steps, "actions": found.actions})
        return
    room = width()
    say(
        f"Run {run.id}",
        *fields(_summary(run), room),
        *fields([("Budget now", status.summary) for status in found.budgets], room),
        *fields([("Paused by", found.pause.id if found.pause else None)], room),
        *fields(_terms(run, contract), room),
        *intent(run, room),
        *arguments(run, room),
        *file_changes("Would change", run.preview if run.tool_ran == "no" else [], room),
        *_outcome(run, room),
        *file_changes("Changed", run.changes, room),
        *_progress(steps, room),
        *describe_checks(run.verification, room),
        *_undo(run.undo, room),
        *_history(found.journal, room),
        *fields(_advice(run, found.actions), room),
    )


async def _show_bundle(harness: Harness, id: str, as_json: bool) -> None:
    try:
        bundle = await harness.bundle(id)
    except NotFound:
        raise NotFound(f"There is no run or bundle {id}. `pev runs` lists the runs.") from None
    print_result({"bundle": bundle}, describe_bundle(bundle, width()), as_json)


def _summary(run: Run) -> list[Field]:
    code = f" ({run.reason_code.replace('_', ' ')})" if run.reason_code else ""
    waiting = run.status == "awaiting_approval"
    return [
        ("Status", state(run) + code),
        ("Note", caveat(run) if run.kind != "task" else None),
        ("Observed", "Nothing was enforced, and nobody was asked." if run.observed else None),
        ("Would", run.would and f"{run.would}: {run.would_reason}"),
        subject(run),
        ("Part of", run.plan_id and f"the plan {run.plan_id}, as step {run.position}"),
        ("Part of", run.task_id and f"the task {run.task_id}"),
        ("Goal", run.goal),
        ("Risk", run.risk_level),
        ("Asked by", asker(run)),
        ("Runs in", place(run)),
        ("Captured", run.snapshot.workspace if run.snapshot else None),
        ("Call id", run.call_id),
        ("Trace", run.trace_id),
        ("Follows", run.previous_run_id),
        ("Now run", run.replaced_by),
        ("Key", run.idempotency_key if run.unresolved or run.reconciled else None),
        ("Why ask", run.approval_reason),
        *votes(run),
        ("Decided by", run.decided_by),
        ("Reason", run.reason),
        ("Started", moment(run.started_at_utc)),
        ("Expires", moment(run.expires_at_utc) if waiting else None),
        ("Ended", moment(run.completed_at_utc)),
        ("Tool ran", "it is still running" if run.still_running else _TOOL_RAN[run.tool_ran]),
        ("Reconciled", run.reconciled and run.reconciled.replace("_", " ")),
        ("Undoable", None if run.undo else "yes" if run.undoable else "no: it cannot be undone"),
    ]


def _terms(run: Run, contract: Contract) -> list[Field]:
    """A step shares its plan's contract, of which only one action is its own."""
    part: Contract | Action = contract
    criteria: Sequence[str | None] = contract.success_criteria
    if run.position and run.position <= len(contract.planned_actions):
        part = action = contract.planned_actions[run.position - 1]
        criteria = [action.expected_outcome]
    return [
        *(("Reads", resource.path) for resource in part.read_set),
        *(("Writes", resource.path) for resource in part.write_set),
        *(("Success is", criterion) for criterion in criteria),
    ]


def _progress(steps: Sequence[Run], room: int | None) -> Iterator[str]:
    for step in steps:
        name = f"Step {step.position}" if step.position else f"A call of {step.tool_name}"
        told = with_caveat(f"{name} is {step.status}, as {step.id}.", step)
        yield from fields([("Progress", told)], room)
        yield from file_changes(None, step.changes, room)


def _undo(undo: Undo | None, room: int | None) -> Iterator[str]:
    if undo is not None:
        status, reason = undo.status.replace("_", " "), f": {undo.reason}" if undo.reason else ""
        yield from fields([("Undo", f"{status}, by {undo.by}{reason}")], room)
        yield from describe_undo(undo, room)


def describe_undo(undo: Undo, room: int | None) -> Iterator[str]:
    for step in undo.steps:
        detail = f" ({step.detail})" if step.detail else ""
        yield from hanging(f"    {step.status:<10}", f"{step.action} {step.path}{detail}", room)
    if undo.more_steps:
        yield f"    and {undo.more_steps:,} more"
    if undo.function:
        yield f"    {undo.function:<10}call the tool's rollback function"
    elif not undo.steps:
        yield "    There is no file to put back."
    for note in undo_notes(undo):
        yield from hanging(f"    {'note':<10}", note, room)


def _outcome(run: Run, room: int | None) -> Iterator[str]:
    if (outcome := run.outcome) is None:
        return
    yield from fields([("Outcome", f"after {outcome.duration_ms:,} ms")], room)
    if outcome.error is None:
        yield from value("result", outcome.result, outcome.fidelity, room)
    else:
        yield from value("error", outcome.error, None, room)


def describe_checks(verification: Verification | None, room: int | None) -> Iterator[str]:
    if verification is None:
        return
    yield from fields([("Checks", verification.summary.partition("\n\n")[0])], room)
    # Only the tool's author can complete a contract, and `pev explain` tells them how.
    yield from check_lines((c for c in verification.checks if c.id != COMPLETENESS), room)


def _history(entries: Sequence[JournalEntry], room: int | None) -> Iterator[str]:
    yield "  History"
    for event in (entry.event for entry in entries):
        by = f" by {event.by}" if event.by else ""
        states = f" ({' > '.join(event.states)})" if event.states not in ([], [event.kind]) else ""
        yield from hanging(f"    {event.at_utc:%H:%M:%S}  ", event.kind + by + states, room)


def _advice(run: Run, actions: Sequence[str]) -> list[Field]:
    """Of the commands that the run's state allows, those that it calls for."""
    said = run.verification.risks if run.verification else []
    went_wrong = run.status != "verified" and bool(run.changes or run.holds_runs)
    wanted = [action for action in actions if action != "rollback" or went_wrong]
    steps = [*run.recommendations, *(_COMMANDS[a].format(run.id) for a in wanted if a in _COMMANDS)]
    if run.holds_runs:
        steps.append(f"pev report {run.id}")
    return [
        *(("Warning", warning) for warning in run.warnings if warning not in said),
        *(("Next", step) for step in steps),
    ]
