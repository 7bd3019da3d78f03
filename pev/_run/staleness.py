"""Whether a call that is about to start still means what its approver saw."""

from pev._policy.judgement import Judgement
from pev._policy.proposal import Refusal, directory_of
from pev._run.engine import Engine
from pev._run.records import RunRecords
from pev._run.steps.opening import resources, version_of
from pev.evidence.files.diffs import shown_path
from pev.evidence.records.approvals import in_words
from pev.evidence.records.base import RISKS
from pev.evidence.records.runs import Run


def _stale(why: str) -> Refusal:
    return Refusal("stale_target", why)


def require_same_directory(judgement: Judgement) -> None:
    call = judgement.call
    if (call.has_relative_paths or judgement.line) and directory_of(call.tool) != call.directory:
        raise _stale("The working directory changed while it waited.")


def require_enough_approvers(judgement: Judgement, run: Run) -> None:
    """The rules may have changed since the request was made, and so may the caller."""
    if run.approved and (quorum := judgement.quorum) and (missing := quorum.missing(run.approvers)):
        raise _stale(f"Its approval is not enough now: it lacks {in_words(missing)}.")


async def require_as_approved(engine: Engine, judgement: Judgement, records: RunRecords) -> None:
    run, whole = records.run, judgement.call
    if RISKS.index(judgement.risk) > RISKS.index(run.risk_level):
        raise _stale(f"Its risk has risen to {judgement.risk}.")
    if judgement.task is not None:
        task, outside = await judgement.task.join(judgement)
        if outside is not None:
            raise outside
        if task is not None and task.id != run.task_id:
            raise _stale("It was requested outside the task that is now open.")
    moved = (shown_path(whole.directory, whole.redactor) or None) != run.directory
    elsewhere = engine.files.is_elsewhere(run.host)
    for step, action in zip(judgement.calls, records.terms.planned_actions, strict=True):
        call, is_shell = step.call, "shell" in step.policy.categories
        if action.tool_version not in (None, version_of(call)):
            raise _stale("The tool's definition changed after approval was requested.")
        if (is_shell and moved) or (elsewhere and (is_shell or call.writes)):
            raise _stale(f"It was approved to run in {run.directory} on {run.host}, and not here.")
        named = (resources(call, call.reads), resources(call, call.writes))
        if named != (action.read_set, action.write_set):
            raise _stale("Its paths now name other files than were approved.")
    if not await _files_are_as_approved(engine, judgement, records):
        paths = " or ".join(found.path or "" for found in resources(whole, whole.paths))
        raise _stale(f"{paths} changed, so the approval is void.")


async def _files_are_as_approved(engine: Engine, judgement: Judgement, records: RunRecords) -> bool:
    """For a plan's step, what the earlier steps wrote must instead be as they left it."""
    plan_id, paths = records.run.plan_id, judgement.call.paths
    approved = records.terms.planned_actions[0] if plan_id else records.contract
    if approved.target_fingerprint is None:
        return True
    now = await engine.files.fingerprint(paths, judgement.written_earlier)
    if plan_id is None or now != approved.target_fingerprint:
        return now == approved.target_fingerprint
    earlier = reversed(await engine.repository.members(plan_id))
    return await engine.files.are_as_left(paths, [run.snapshot for run in earlier if run.snapshot])
