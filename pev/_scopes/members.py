"""Sums up the members of a plan or a task, which are the runs that it holds."""

from collections.abc import Sequence

from msgspec.structs import replace

from pev._run.records import RunRecords
from pev._undo.runs import may_have_effect
from pev.evidence.records.bundles import Check, CheckStatus
from pev.evidence.records.caveats import exit_code
from pev.evidence.records.contracts import Action
from pev.evidence.records.runs import Run

_UNSURE = ("awaiting_approval", "executing", "verifying", "escalated")


def by_position(members: Sequence[Run]) -> dict[int, Run]:
    """The last attempt at each step."""
    return {run.position or 0: run for run in members}


def status_of(step: Run | None) -> CheckStatus:
    if step is None:
        return "failed"
    if step.status == "verified":
        return "passed"
    if step.reason_code == "verification_off" and step.outcome is not None:
        return "passed" if step.outcome.error is None else "failed"
    return "unknown" if step.status in _UNSURE and not step.undo else "failed"


def checks(planned: list[Action], members: Sequence[Run]) -> list[Check]:
    """A check for each step. The plan's effect counts as checked only if every step's was."""
    steps = by_position(members)
    checked = all(run.verification and run.verification.effect_checked for run in steps.values())
    return [
        Check(
            id=f"step_{position}",
            name=action.title,
            kind="tool_check" if checked and steps else "plan_step",
            status=status_of(step := steps.get(position)),
            summary=f"Run {step.id} is {step.status}." if step else "It did not run.",
            exit_code=exit_code(step) if step else None,
        )
        for position, action in enumerate(planned, 1)
    ]


def update_from_members(records: RunRecords, members: Sequence[Run]) -> None:
    """Give each action of a plan the status of its step, and note if an undo is possible."""
    steps = by_position(members)
    planned = [
        replace(action, status=steps[position].status if position in steps else "not_run")
        for position, action in enumerate(records.contract.planned_actions, 1)
    ]
    if records.run.kind == "plan":
        records.contract = replace(records.contract, planned_actions=planned)
    records.update(undoable=not irreversible(members), member_count=len(members))


def in_effect(members: Sequence[Run]) -> list[Run]:
    """The members whose effect may still be there, newest first."""
    return [
        run
        for run in reversed(members)
        if may_have_effect(run) and not run.holds_runs and (run.plan_id or not run.read_only)
    ]


def irreversible(members: Sequence[Run]) -> list[Run]:
    """The members that have no way back, except those that surely failed."""
    return [
        run
        for run in in_effect(members)
        if not run.undoable and (run.status != "failed" or run.unresolved)
    ]
