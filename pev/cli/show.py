"""`pev show`."""

from collections.abc import Iterator, Sequence

import click

from pev import Harness, Run
from pev.cli.options import json_option
from pev.cli.output import UNCHECKED, is_unchecked, moment, print_json, say, state, width
from pev.cli.running import is_undecided, with_harness
from pev.evidence import Contract, JournalEntry, Verification
from pev.terminal import Field, arguments, asker, block, fields, hanging, value

_TOOL_RAN = {"yes": "yes", "no": "no", "unknown": "it started; its outcome is not known"}


@click.command()
@click.argument("id")
@json_option
@with_harness
async def show(harness: Harness, id: str, as_json: bool) -> None:
    """Show a run: its plan, decision, outcome, checks and history."""
    run = await harness.run(await harness.expand_id(id))
    contract = await harness.contract(run.harness_contract_id)
    bundle = await harness.bundle(run.evidence_bundle_id) if run.evidence_bundle_id else None
    if as_json:
        ledger = list(await harness.ledger(run_id=run.id))
        print_json({"run": run, "contract": contract, "bundle": bundle, "ledger": ledger})
        return
    room = width()
    say(
        f"Run {run.id}",
        *fields(_summary(run), room),
        *fields(_plan(contract), room),
        *arguments(run.arguments, run.argument_fidelity, room),
        *_outcome(run, room),
        *describe_checks(run.verification, room),
        *_history(await harness.journal(subject=run.id), room),
        *fields(_advice(run), room),
    )


def _summary(run: Run) -> list[Field]:
    code = f" ({run.reason_code.replace('_', ' ')})" if run.reason_code else ""
    waiting = run.status == "awaiting_approval"
    return [
        ("Status", state(run) + code),
        ("Note", UNCHECKED if is_unchecked(run) else None),
        ("Tool", run.tool_name),
        ("Goal", run.goal),
        ("Risk", run.risk_level),
        ("Asked by", asker(run)),
        ("Call id", run.call_id),
        ("Follows", run.previous_run_id),
        ("Why ask", run.approval_reason),
        ("Decided by", run.decided_by),
        ("Reason", run.reason),
        ("Started", moment(run.started_at_utc)),
        ("Expires", moment(run.expires_at_utc) if waiting else None),
        ("Ended", moment(run.completed_at_utc)),
        ("Tool ran", "it is still running" if run.still_running else _TOOL_RAN[run.tool_ran]),
    ]


def _plan(contract: Contract) -> list[Field]:
    return [
        *(("Reads", resource.path) for resource in contract.read_set),
        *(("Writes", resource.path) for resource in contract.write_set),
        *(("Success is", criterion) for criterion in contract.success_criteria),
    ]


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
    elif run.status == "escalated":
        steps.append(f"pev resolve {run.id} --outcome verified|failed --reason TEXT")
    return [
        *(("Warning", warning) for warning in run.warnings if warning not in said),
        *(("Next", step) for step in steps),
    ]
