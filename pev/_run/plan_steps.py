"""What a plan's steps say about the plan."""

from msgspec.structs import replace

from pev._run import reversals
from pev._run.desk import Desk
from pev._run.dossier import Dossier
from pev._run.undoing import Order, undo_all
from pev.errors import RollbackRefused
from pev.evidence.records.bundles import Check, CheckStatus
from pev.evidence.records.contracts import Action
from pev.evidence.records.files import Undo
from pev.evidence.records.runs import Run
from pev.evidence.store import Query, every

_UNSURE = ("awaiting_approval", "executing", "verifying", "escalated")


async def runs_of(desk: Desk, plan_id: str) -> list[Run]:
    """Every attempt at a step, in the order in which they were made, whatever the clock said."""
    runs = every(desk.store, Run, Query({"plan_id": plan_id}, oldest_first=True))
    return sorted([run async for run in runs], key=lambda run: (run.position or 0, run.attempt))


async def latest(desk: Desk, plan_id: str) -> dict[int, Run]:
    """The last attempt at each position."""
    return {run.position or 0: run for run in await runs_of(desk, plan_id)}


def status_of(step: Run | None) -> CheckStatus:
    if step is None:
        return "failed"
    unchecked = step.reason_code == "verification_off" and step.outcome is not None
    if step.status == "verified" or (unchecked and step.outcome and step.outcome.error is None):
        return "passed"
    return "unknown" if step.status in _UNSURE and not unchecked and not step.undo else "failed"


def checks(actions: list[Action], steps: dict[int, Run]) -> list[Check]:
    """The plan's effect counts as checked only if that of every step was."""
    checked = all(run.verification and run.verification.effect_checked for run in steps.values())
    found = []
    for position, action in enumerate(actions, 1):
        step = steps.get(position)
        found.append(
            Check(
                id=f"step_{position}",
                name=action.title,
                kind="tool_check" if checked and steps else "plan_step",
                status=status_of(step),
                summary=f"Run {step.id} is {step.status}." if step else "It did not run.",
            )
        )
    return found


def mirror(dossier: Dossier, steps: dict[int, Run]) -> None:
    """Give each of the contract's actions the status of its step."""
    actions = [
        replace(action, status=steps[position].status if position in steps else "not_run")
        for position, action in enumerate(dossier.contract.planned_actions, 1)
    ]
    dossier.contract = replace(dossier.contract, planned_actions=actions)


def _standing(steps: list[Run]) -> list[Run]:
    """The steps whose effect may still be there, newest first."""
    return [run for run in reversed(steps) if may_have_effect(run)]


def may_have_effect(run: Run) -> bool:
    """A tool that failed without a trace must not have its rollback function called unasked."""
    traceless = run.status == "failed" and run.decision != "rollback" and not run.changes
    return run.tool_ran != "no" and run.status != "rolled_back" and not (traceless and run.undoable)


def _blocking(steps: list[Run]) -> list[Run]:
    """Those that keep the plan from counting as undone. One that failed does not."""
    return [run for run in _standing(steps) if not run.undoable and run.status != "failed"]


async def undo_plan(desk: Desk, plan: Run, order: Order, *, dry_run: bool, partly: bool) -> Run:
    """Undo the steps in reverse. Unless `partly`, one that has no way back refuses the whole."""
    steps = await runs_of(desk, plan.id)
    if (blocking := _blocking(steps)) and not partly:
        raise RollbackRefused(
            f"Plan {plan.id} was not undone, and nothing was changed: step {blocking[0].position} "
            f"({blocking[0].tool_name}) has no way back. Undo the other steps one by one."
        )
    undone = await undo_all(
        desk, [run for run in _standing(steps) if run.undoable], order, dry_run=dry_run
    )
    paths = [step for run in undone if run.undo for step in run.undo.steps]
    undo = Undo(
        status="planned",
        by=order.by,
        reason=order.reason,
        steps=paths,
        started_at_utc=desk.store.now(),
    )
    return replace(plan, undo=undo) if dry_run else await mark_undone(desk, plan.id, undo)


async def mark_undone(desk: Desk, plan_id: str, undo: Undo) -> Run:
    """Let the plan follow its steps, if they have all been undone."""
    steps = await runs_of(desk, plan_id)

    def step(dossier: Dossier) -> None:
        mirror(dossier, {run.position or 0: run for run in steps})
        for run in _standing(steps):
            dossier.warn(f"Step {run.position} ({run.tool_name}) was not undone.")
        if _blocking(steps) or any(run.undoable for run in _standing(steps)):
            dossier.log("partly_undone", undo.by)
        else:
            reversals.begin(dossier, undo, None)
            reversals.complete(dossier)

    return (await desk.amend(plan_id, step)).run
