"""Looks at whether a task is done: at its calls, at its area, and at the world by its checks."""

import json
import os
from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from pev._policy.area import Area
from pev._run import strays
from pev._run.checks import KnownCall
from pev._run.claims import Claim
from pev._run.engine import Engine
from pev._run.machine import is_open
from pev._run.records import RunRecords
from pev._run.steps import task
from pev._run.steps.task import TaskReview
from pev._run.verify import check
from pev._scopes import members
from pev._tools.context import current, using
from pev.evidence.files import rewrites
from pev.evidence.files.manifests import is_within, located
from pev.evidence.files.surveyor import Workspace
from pev.evidence.records.bundles import Check, CheckStatus
from pev.evidence.records.runs import RUNNING, Run, Verification
from pev.evidence.text import listed
from pev.verifiers import verdict

UNCHECKED = "The task is unchecked: no check looked at whether it is done."


async def review(
    engine: Engine,
    claim: Claim,
    records: RunRecords,
    call: KnownCall,
    *,
    by_operator: bool = False,
    hosted: bool = False,
) -> TaskReview | None:
    """None if an operator cancelled the task meanwhile.

    For a `hosted` task, the last results stand for as long as no file has changed.
    """
    run, started = records.run, engine.store.now()
    run_checks = by_operator or engine.settings.plan_execute_verify.run_verification
    runs = await settled_members(engine, run.id)
    net = await engine.files.run(lambda: strays.net_changes(engine, runs))

    def changed(path: str) -> bool | None:
        if any(is_within(found, located(os.path.abspath(path))) for found in net.paths):
            return True
        return None if net.unseen or any(map(strays.may_change_unseen, runs)) else False

    mark = await fingerprint(engine, runs) if hosted else None
    own: Sequence[Check] | None = []
    rewritten: list[rewrites.Rewrite] = []
    if run.verification and mark and mark == run.verification.fingerprint:
        own = [found for found in run.verification.checks if found.kind != "builtin"]
    elif run_checks and not (run.outcome and run.outcome.error):
        files = engine.files
        before = await files.run(lambda: rewrites.read(net.paths, files.blobs))
        with using(replace(current.get(), task=None)):  # a check's own calls are not the agent's
            own = (await check(engine, claim, records, call, changed)).checks
        rewritten = await files.run(lambda: rewrites.since(before, files.blobs))
        mark = await fingerprint(engine, runs) if hosted else None  # checks write files too
    if own is None:
        return None
    latest = await engine.repository.members(run.id)
    checks = [*_ending(run), _calls(runs, latest)]
    if area := Area.of(records.contract):
        held = await strays.answerable_for(engine, run.id)
        checks.append(await engine.files.run(lambda: strays.check_task(engine, area, held)))
    verification = _summed_up([*checks, *own], started, engine.store.now())
    if not run_checks and verification.status == "passed":
        verification = verdict.skipped(engine.store.now())
    return TaskReview(
        replace(verification, fingerprint=mark, rewrites=rewritten),
        member_count=len(latest),
        # A hosted task goes on after a failure anyway, so that is said first.
        has_open_calls=any(map(is_unsettled, latest))
        and not (hosted and verification.status == "failed"),
        undoable=not members.irreversible(latest),
    )


async def conclude(
    engine: Engine, claim: Claim, task_id: str, found: TaskReview | None, *, may_revise: bool = True
) -> Run:
    """Commit the verdict of a review, unless the task was cancelled or taken over meanwhile."""

    def step(records: RunRecords) -> None:
        if found and records.run.status == "verifying" and records.is_held_by(claim.id):
            task.conclude(records, found, may_revise=may_revise)

    return (await engine.repository.amend(task_id, step)).run


async def settled_members(engine: Engine, task_id: str) -> list[Run]:
    """The task's runs, after ending those that have expired or have lost their process."""
    await engine.recovery.sweep()
    runs = await engine.repository.members(task_id)
    recovered = [await engine.recovery.recover_if_dead(r) for r in runs if r.status in RUNNING]
    return await engine.repository.members(task_id) if any(recovered) else runs


def is_unsettled(run: Run) -> bool:
    """It waits for a decision, is under way, or may have had an effect that nobody has checked."""
    if is_open(run) or run.still_running or run.is_being_undone:
        return True
    escalated = run.status == "escalated" and run.reason_code != "verification_off"
    return (escalated or run.unresolved) and not run.read_only


def may_have_changed_files(run: Run) -> bool:
    if run.snapshot is None:
        return strays.may_change_unseen(run)
    unseen = run.snapshot.problem or not (run.snapshot.after or run.status == "cancelled")
    return run.tool_ran != "no" and bool(run.changes or unseen)


async def fingerprint(engine: Engine, runs: Sequence[Run]) -> str:
    """It differs once a call has changed something or been undone, or the workspace differs."""
    files, settings = engine.files, engine.settings
    state = _changes_so_far(runs)

    def digest() -> str:
        if folder := settings.workspace_folder():
            seen = files.surveyor.survey(
                (), workspace=Workspace(str(folder), settings.workspace.ignore)
            )
            state.append(seen.fingerprint(files.blobs))
        return files.blobs.digest([json.dumps(state).encode()])

    return await files.run(digest)


def _changes_so_far(runs: Sequence[Run]) -> list[str]:
    """A line for each run that may have changed files. Undoing the run changes its line."""
    return [f"{run.id} {run.undo is None}" for run in runs if may_have_changed_files(run)]


def _ending(run: Run) -> list[Check]:
    if run.resolution == "failed":
        return [_check("task_outcome", "failed", "An operator found that the task failed.")]
    if run.outcome is not None and run.outcome.error is not None:
        return [_check("task_outcome", "failed", f"Its block raised {run.outcome.error}")]
    return []


def _calls(before: Sequence[Run], after: Sequence[Run]) -> Check:
    """The task's runs as they were before the checks ran, and after."""
    if unsettled := [_state(run) for run in after if is_unsettled(run)]:
        return _check("calls", "unknown", f"These calls are open: {listed(unsettled)}.")
    if _changes_so_far(before) != _changes_so_far(after) or any(
        run.status in RUNNING for run in before
    ):
        return _check("calls", "unknown", "A call was at work while the checks ran. Check again.")
    if failed := [run.id for run in after if run.reason_code == "check_failed"]:
        return _check("calls", "warning", f"These runs failed a check: {listed(failed)}.")
    return _check("calls", "passed", f"None of its {len(after):,} call(s) is open.")


def _state(run: Run) -> str:
    state = "is under way" if run.status in RUNNING else "must be resolved by an operator"
    if run.status == "awaiting_approval":
        state = "is approved, and must be made again" if run.approved else "awaits approval"
    return f"{run.tool_name} (run {run.id}) {state}"


def _check(id: str, status: CheckStatus, summary: str) -> Check:
    return Check(id=id, name=id, kind="builtin", status=status, summary=summary)


def _summed_up(checks: list[Check], started: datetime, now: datetime) -> Verification:
    """The summary is what the model revises on, so it ends with what each failed check printed."""
    found = verdict.judge(checks, started, now)
    untested = found.untested_areas if found.effect_checked else found.untested_areas[:-1]
    if not any(check.kind == "tool_check" for check in checks):
        untested = [*untested, UNCHECKED]
    summary = UNCHECKED if found.status == "passed" and not found.effect_checked else found.summary
    for failed in checks:
        if failed.status == "failed" and failed.required and failed.details:
            summary += f"\n\n{failed.command or failed.name}:\n{failed.details.rstrip()}"
    return replace(found, summary=summary, untested_areas=untested)
