"""The steps that record what a tool's `reconcile` function has learned."""

from pev._run.records import RunRecords
from pev._run.steps import approval, execution
from pev.evidence.records.runs import Lease, Outcome, Run
from pev.evidence.values import summarize

BY = "reconcile"


def done(records: RunRecords, outcome: Outcome, lease: Lease) -> None:
    """The checks follow, under `lease`. A cancelled run stays cancelled."""
    if (reported := records.run.outcome) is not None:
        records.warn(f"The tool had failed with: {reported.error}")
    records.send("find_done", outcome=outcome, recommendations=[])
    if records.run.status == "verifying":
        records.update(lease=lease)
    said = "The reconcile function found that the call had its effect."
    result = summarize(outcome.result)
    records.add_item("runtime_event", "Reconciled", said, status="found", output_summary=result)
    records.journal("reconciled", BY)


def not_done(records: RunRecords) -> None:
    said = "The reconcile function found that the call had no effect."
    failure = {"decision": "revise_plan", "reason_code": "not_done", "reason": said}
    fields = {} if records.run.status == "cancelled" else failure
    records.send("find_not_done", recommendations=[], **fields)
    records.add_item("runtime_event", "Reconciled", said, status="not_done")
    records.add_evidence(summary=said)
    records.journal("reconciled", BY)


def undecided(records: RunRecords, why: str) -> None:
    warning = f"The reconcile function {why}, so the outcome is still unknown."
    if records.run.unresolved and warning not in records.run.warnings:
        records.warn(warning)
        records.journal("annotated")


def resume_checks(records: RunRecords, lease: Lease) -> None:
    records.send("resume_checks", lease=lease)
    records.journal("rechecking", BY)


def tell_repeat(records: RunRecords, settled: Run) -> None:
    """End a request that asks only whether to repeat `settled`, so that its caller looks again."""
    run = records.run
    is_retry = (run.idempotency_key, run.actor_id, run.sender_id, run.edit) == (
        settled.idempotency_key or settled.id,
        settled.actor_id,
        settled.sender_id,
        None,
    )
    may_start = settled.reconciled == "not_done" and run.approved
    if run.status != "awaiting_approval" or may_start or not (is_retry and settled.awaits_retry):
        approval.note_settled(records, settled)
        return
    reason = f"Run {settled.id}, which it would have repeated, has been reconciled."
    execution.withdraw(records, reason, BY)
