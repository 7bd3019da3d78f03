"""The steps that check a task and give it its verdict."""

from msgspec import Struct

from pev._run.records import RunRecords
from pev._run.steps import verdict
from pev.evidence.records.runs import RUNNING, Lease, Outcome, Verification


class TaskReview(Struct, frozen=True):
    """What one round of a task's checks has found."""

    verification: Verification
    member_count: int
    has_open_calls: bool
    undoable: bool


def note(records: RunRecords, review: TaskReview) -> None:
    """Put a check on record. The task goes on, and keeps its lease."""
    lease = records.run.lease
    verdict.add_verification(records, review.verification)
    records.update(lease=lease, member_count=review.member_count, undoable=review.undoable)
    records.journal("checked")


def report(records: RunRecords, lease: Lease, result: str | None, error: str | None) -> None:
    """The work has ended, and no call may join it any more. Its last check holds `lease`."""
    elapsed = records.now - (records.run.tool_started_at_utc or records.now)
    outcome = Outcome(
        result=result,
        error=error,
        duration_ms=max(0, round(elapsed.total_seconds() * 1000)),
        completed_at_utc=records.now,
    )
    records.send("report", outcome=outcome, lease=lease)
    records.journal("reported")


def conclude(records: RunRecords, review: TaskReview, *, may_revise: bool = True) -> None:
    """A task with open calls gets no verdict, since it can be entered again to finish them."""
    note(records, review)
    records.update(lease=None)
    run, status = records.run, review.verification.status
    if review.has_open_calls:
        advice = "Decide or resolve its open calls. Then enter the task again, or verify it."
        records.send(
            "interrupt", decision="escalate", reason_code="calls_open", recommendations=[advice]
        )
    elif run.outcome is None and run.resolution is None:
        records.send("interrupt", decision="escalate", reason_code="task_interrupted")
    elif status == "passed":
        records.send("accept", decision="proceed", reason_code="checks_passed")
    elif status == "skipped":
        records.send("skip_checks", decision="escalate", reason_code="verification_off")
    elif status != "failed":
        records.send("escalate", decision="escalate", reason_code="check_unknown")
    elif may_revise:
        code = "tool_failed" if run.outcome and run.outcome.error else "check_failed"
        records.send("fail", decision="revise_plan", reason_code=code)
    else:
        records.send("escalate", decision="escalate", reason_code="too_many_revisions")
    records.journal(records.run.status)


def reopen(records: RunRecords, lease: Lease) -> None:
    """A hosted task goes on. One that had a verdict is `verifying` until it has the next one."""
    if records.run.status not in RUNNING:
        records.send("recheck", decision="proceed", reason_code=None, reason=None)
    if records.run.status == "verifying":
        records.send("reopen")
    records.update(lease=lease)
    records.journal("resumed")
