"""What a caller is told when its run has ended: the result, or a sentence for the model."""

from pathlib import Path
from typing import Any

from pev._run.execute import ToolResult
from pev._tools.context import current
from pev.errors import (
    AlreadyRan,
    ApprovalPending,
    Cancelled,
    Escalated,
    OutcomeUnknown,
    Rejected,
    RunError,
    VerificationFailed,
)
from pev.evidence.records.caveats import with_caveat
from pev.evidence.records.runs import INTERRUPTIONS, Run
from pev.evidence.values import record_label, summarize

_REJECTIONS = {
    "rejected_by_person": "A person ({by}) rejected the call to {tool}, so it did not run.",
    "denied_by_rule": "Policy denies the call to {tool}, so it did not run.",
    "expired": "The request to call {tool} expired, so the call did not run. "
    "It must be resubmitted if it is still needed.",
    "stale_target": "The call to {tool} did not run, because its target changed after approval "
    "was requested. Look at the target again, and resubmit the call if it is still right.",
    "outside_plan": "The call to {tool} did not run, because it departs from the open plan.",
    "over_budget": "The call to {tool} did not run, because it is over budget.",
    "paused": "The call to {tool} did not run, because such calls are paused. "
    "It can be made again once an operator has resumed them.",
    "outside_task": "The call to {tool} did not run, because it is outside the task.",
    "gate_error": "The call to {tool} did not run, because the gate that guards it failed.",
}


def _subject(run: Run) -> str:
    return f'the {run.kind} "{run.goal}"' if run.holds_runs else run.tool_name


def reply(run: Run, result: ToolResult | None) -> Any:
    """Return or raise what the caller is to get. `result` is None if it did not run the tool."""
    if result is None:
        return _replay(run)
    error = result.error if isinstance(result.error, BaseException) else None
    if error is not None and run.status != "cancelled" and not isinstance(error, OutcomeUnknown):
        raise error
    if found := objection(run, result.value):
        raise found from error
    return result.value


def objection(run: Run, result: Any = None, *, fresh: bool = True) -> RunError | None:
    """Why the caller must not take the tool's word, or None if it may.

    It is `fresh` for the caller that has just run the tool.
    """
    is_unchecked = run.status == "escalated" and run.reason_code == "verification_off"
    if run.status == "verified" or is_unchecked:
        return None
    is_task = run.kind == "task" and run.status != "rejected"
    error = _task_objection(run, fresh) if is_task else _call_objection(run, result, fresh)
    error.args = (f"{error}{_edit_note(run)}",)
    return error


def _edit_note(run: Run) -> str:
    """What an approver changed, unless pruning has removed the values."""
    return f" {run.edit}" if run.edit and run.edit.after else ""


def _call_objection(run: Run, result: Any, fresh: bool) -> RunError:
    tool = _subject(run)
    reason = f" Reason: {run.reason}" if run.reason else ""
    summary = run.verification.summary if run.verification else ""
    match run.status:
        case "awaiting_approval":
            over = f"{run.approval_reason} " if any(c.over for c in run.charges) else ""
            return ApprovalPending(
                f"The call to {tool} is pending approval as run {run.id}, and has not run. {over}"
                "Make the same call again later to get its result.",
                run,
            )
        case "rejected":
            text = _REJECTIONS.get(
                run.reason_code or "", "The call to {tool} was refused, so it did not run."
            )
            return Rejected(text.format(by=run.decided_by, tool=tool) + reason, run)
        case "failed" if run.reason_code == "not_done":
            since = "" if run.unheard else " It has been retried since, so do not repeat it."
            return AlreadyRan(f"The call to {tool} broke off, and had no effect.{since}", run)
        case "cancelled" if run.replaced_by is not None:
            return Cancelled(f"The call to {tool} was changed, and is run {run.replaced_by}.", run)
        case "cancelled":
            return Cancelled(
                f"The call to {tool} was cancelled{_how_far(run)}{reason}", run, result
            )
        case "rolled_back" if fresh:
            return VerificationFailed(
                f"The call to {tool} ran, but failed verification and was undone. {summary}",
                run,
                result,
            )
        case "rolled_back":
            return AlreadyRan(f"The call to {tool} already ran, and was then undone.", run)
        case "failed":
            found = f"An operator found so.{reason}" if run.reason_code == "resolved" else summary
            found += f" It was not undone. {run.undo_refusal}" if run.undo_refusal else ""
            return VerificationFailed(
                f"The call to {tool} ran, but failed verification. {found}", run, result
            )
    if run.reason_code == "undo_broke_off" and run.undo is not None:
        summary = f"{summary} Undoing it broke off: {run.undo.error}"
    why = INTERRUPTIONS.get(run.reason_code or "check_unknown", summary)
    runs_on = " The tool may still be running." if run.still_running else ""
    return Escalated(
        f"The call to {tool} may have had its effect, but that could not be confirmed. "
        f"{why}{runs_on} Do not repeat it: an operator must look at run {run.id}.",
        run,
        result,
    )


def _task_objection(run: Run, fresh: bool) -> RunError:
    task, found = f'The task "{run.goal}"', run.verification.summary if run.verification else ""
    if run.reason_code in ("resolved", "cancelled_by_operator"):
        found = f"{run.resolved_by or run.decided_by} decided so. {run.reason or ''}".rstrip()
    match run.status:
        case "cancelled":
            return Cancelled(f"{task} was cancelled. {found}", run)
        case "rolled_back" if fresh:
            return VerificationFailed(f"{task} failed, and was undone. {found}", run)
        case "rolled_back":
            return AlreadyRan(f"{task} already ran, and was then undone.", run)
        case "failed":
            kept = f" Undoing it was refused: {run.undo_refusal}" if run.undo_refusal else ""
            return VerificationFailed(f"{task} is not done.{kept} {found}", run)
    why = INTERRUPTIONS.get(run.reason_code or "check_unknown", found)
    return Escalated(f"{task} (run {run.id}) is not verified. {why}", run)


def _replay(run: Run) -> Any:
    outcome = run.outcome
    ran = f"The call to {_subject(run)} already ran, and is not run again.{_edit_note(run)}"
    if run.pruned_at_utc is not None and run.tool_ran != "no":
        pruned = f"{ran} It ended {run.status}, and its record has been pruned."
        raise AlreadyRan(with_caveat(pruned, run), run)
    if outcome is not None and outcome.error is not None and run.status != "cancelled":
        raise AlreadyRan(f"{ran} It failed with: {outcome.error}", run)
    form = outcome and outcome.fidelity and outcome.fidelity.form
    result = None
    if outcome is not None and form in (None, "path"):
        result = Path(outcome.result) if form else outcome.result
    if error := objection(run, result, fresh=False):
        raise error
    is_other_session = run.source_session_id != record_label(current.get().session_id)
    if run.reconciled == "found" and is_other_session:
        raise _done_in_another_session(run, result)
    if outcome is None:
        raise AlreadyRan(f"{ran} An operator found that it succeeded; its result is lost.", run)
    if form not in (None, "path"):
        why = {"preview": "too large", "redacted": "redacted"}.get(str(form), "not JSON")
        ended = f"It exited with {outcome.exit_code}" if outcome.exit_code else "It succeeded"
        raise AlreadyRan(f"{ran} {ended}, but its result was {why} and is not kept.", run)
    return result


def _done_in_another_session(run: Run, result: Any) -> AlreadyRan:
    """Only the caller knows whether this is a restarted agent's retry, or a second call."""
    shown = summarize(run.outcome and run.outcome.result)
    gave = "" if result is None else f" Its result was: {shown}"
    return AlreadyRan(
        f"This call to {run.tool_name} did not run. The same call broke off in another session, as "
        f"run {run.id}, and was found to have succeeded. If a second one is meant, make a new "
        f"call.{_edit_note(run)}{gave}",
        run,
        result,
    )


def _how_far(run: Run) -> str:
    by = f" by {run.decided_by}" if run.reason_code == "cancelled_by_operator" else ""
    if run.tool_ran == "no":
        return f"{by}, so it did not run."
    if run.reconciled == "not_done":
        return f"{by}, and had no effect."
    if run.tool_ran == "yes":
        return f"{by}, but the tool had run."
    if run.still_running:
        return f"{by}, but the tool could not be stopped and may still be running."
    return f"{by} while the tool ran, so it may have had part of its effect."
