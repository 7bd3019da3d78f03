"""Prepares the new run of a call, with all that its first commit depends on."""

from pev._policy.judgement import Judgement
from pev._policy.proposal import Refusal, intended_content
from pev._run.pending import PendingCall, Standing
from pev._run.records import RunRecords
from pev._run.repeats import History
from pev._run.steps import approval, observation
from pev._run.steps.opening import Preview, new_records, record_all_arguments
from pev.evidence.errors import Conflict


async def draft_run(
    pending: PendingCall, history: History, standing: Standing, *, for_approver: bool
) -> tuple[RunRecords, Judgement]:
    """A `planned` run, and its judgement, which refuses a call that an approver cannot be shown."""
    engine, plan, task = pending.engine, standing.plan, standing.task
    arguments, unshowable = record_all_arguments(standing.judgement, engine.store.salt)
    judgement, preview = standing.judgement.refused(unshowable), Preview()
    if for_approver and judgement.refusal is None:
        try:
            seconds = engine.settings.timeouts.policy_seconds
            contents = [await intended_content(step.call, seconds) for step in judgement.calls]
            preview = await engine.files.preview(judgement, contents)
        except Refusal as refusal:
            judgement = judgement.refused(refusal)
    is_outside_task = judgement.refusal is not None and judgement.refusal.code == "outside_task"
    records = new_records(
        observation.unenforced(judgement) if engine.settings.observe else judgement,
        arguments,
        now := engine.store.now(),
        engine.host_checks,
        preview=preview,
        identity=None if pending.is_anonymous or is_outside_task else pending.identity,
        previous=history.repeated or history.in_doubt,
        plan=plan,
    )
    pending.claim.watch(records.run.id)
    if plan is not None:
        records.preconditions.append(plan.run)
    if task is not None:  # so that no call begins once the task's last check has
        records.update(task_id=task.id)
        records.preconditions.append(task)
    if history.retried is not None:
        records.predecessor = retried = await engine.repository.load(history.retried.id)
        if not retried.run.awaits_retry:
            raise Conflict("Another caller has retried it.")
        retried.now = now
        approval.acknowledge(retried)
    if engine.live.problem:
        records.warn(engine.live.problem)
    return records, judgement
