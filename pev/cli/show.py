"""`pev show`."""

from collections.abc import Iterator, Sequence

import click

from pev import Harness, Run
from pev.cli.options import json_option
from pev.cli.output import UNCHECKED, is_unchecked, moment, print_json, say, state, width
from pev.cli.running import every, is_undecided, with_harness
from pev.evidence import Action, Contract, JournalEntry, Verification
from pev.evidence.records.files import Undo
from pev.terminal import (
    Field,
    arguments,
    asker,
    block,
    fields,
    file_changes,
    hanging,
    place,
    subject,
    value,
)

_TOOL_RAN = {"yes": "yes", "no": "no", "unknown": "it started; its outcome is not known"}


@click.command()
@click.argument("id")
@json_option
@with_harness
async def show(harness: Harness, id: str, as_json: bool) -> None:
    """Show a run: its plan, decision, outcome, diffs, checks and history.

    For a plan, it shows each step's too.
    """
    run = await harness.run(await harness.expand_id(id))
    contract = await harness.contract(run.harness_contract_id)
    bundle = await harness.bundle(run.evidence_bundle_id) if run.evidence_bundle_id else None
    steps = [step async for step in every(harness.runs, plan_id=run.id)][::-1]
    if as_json:
        ledger = list(await harness.ledger(run_id=run.id))
        records = {"contract": contract, "bundle": bundle, "ledger": ledger, "steps": steps}
        print_json({"run": run, **records})
        return
    room = width()
    say(
        f"Run {run.id}",
        *fields(_summary(run), room),
        *fields(_terms(run, contract), room),
        *arguments(run, room),
        *file_changes("Would change", run.preview if run.tool_ran == "no" else [], room),
        *_outcome(run, room),
        *file_changes("Changed", run.changes, room),
        *_progress(steps, room),
        *describe_checks(run.verification, room),
        *_undo(run.undo, room),
        *_history(await harness.journal(subject=run.id), room),
        *fields(_advice(run), room),
    )


def _summary(run: Run) -> list[Field]:
    code = f" ({run.reason_code.replace('_', ' ')})" if run.reason_code else ""
    waiting = run.status == "awaiting_approval"
    return [
        ("Status", state(run) + code),
        ("Note", UNCHECKED if is_unchecked(run) else None),
        subject(run),
        ("Part of", run.plan_id and f"the plan {run.plan_id}, as step {run.position}"),
        ("Goal", run.goal),
        ("Risk", run.risk_level),
        ("Asked by", asker(run)),
        ("Runs in", place(run)),
        ("Call id", run.call_id),
        ("Trace", run.trace_id),
        ("Follows", run.previous_run_id),
        ("Why ask", run.approval_reason),
        ("Decided by", run.decided_by),
        ("Reason", run.reason),
        ("Started", moment(run.started_at_utc)),
        ("Expires", moment(run.expires_at_utc) if waiting else None),
        ("Ended", moment(run.completed_at_utc)),
        ("Tool ran", "it is still running" if run.still_running else _TOOL_RAN[run.tool_ran]),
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
        caveat = f" {UNCHECKED}" if is_unchecked(step) else ""
        told = f"Step {step.position} is {step.status}, as {step.id}.{caveat}"
        yield from fields([("Progress", told)], room)
        yield from file_changes(None, step.changes, room)


def _undo(undo: Undo | None, room: int | None) -> Iterator[str]:
    if undo is not None:
        reason = f": {undo.reason}" if undo.reason else ""
        yield from fields(
            [("Undo", f"{undo.status.replace('_', ' ')}, by {undo.by}{reason}")], room
        )
        yield from describe_undo(undo, room)


def describe_undo(undo: Undo, room: int | None) -> Iterator[str]:
    for step in undo.steps:
        detail = f" ({step.detail})" if step.detail else ""
        yield from hanging(f"    {step.status:<10}", f"{step.action} {step.path}{detail}", room)
    if undo.function:
        yield f"    {undo.function:<10}call the tool's rollback function"
    elif not undo.steps:
        yield "    There is no file to put back."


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
    yield from fields([("Checks", verification.summary)], room)
    for check in verification.checks:
        said = f"{check.name}: {check.summary}" if check.summary else check.name
        yield from hanging(f"    {check.status:<10}", said, room)
        if check.status != "passed":
            for text in (check.error, check.details):
                if text and text not in check.summary:
                    yield from block(text.rstrip("\n"), room, indent=14)


def _history(entries: Sequence[JournalEntry], room: int | None) -> Iterator[str]:
    yield "  History"
    for event in (entry.event for entry in entries):
        by = f" by {event.by}" if event.by else ""
        states = f" ({' > '.join(event.states)})" if event.states not in ([], [event.kind]) else ""
        yield from hanging(f"    {event.at_utc:%H:%M:%S}  ", event.kind + by + states, room)


def _advice(run: Run) -> list[Field]:
    said = run.verification.risks if run.verification else []
    steps = list(run.recommendations)
    if is_undecided(run):
        steps += [f"pev approve {run.id}", f"pev reject {run.id} --reason TEXT"]
    elif run.status == "failed" and run.undoable and run.changes:
        steps.append(f"pev rollback {run.id} --dry-run")
    elif run.status == "escalated":
        steps.append(f"pev resolve {run.id} --outcome verified|failed --reason TEXT")
    return [
        *(("Warning", warning) for warning in run.warnings if warning not in said),
        *(("Next", step) for step in steps),
    ]
