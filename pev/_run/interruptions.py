"""The steps of a run that is cut short: by an operator, a deadline, or the loss of its caller."""

from pev._run import gate, reversals
from pev._run.dossier import Dossier
from pev.evidence.records.runs import RUNNING, ReasonCode

WHY: dict[ReasonCode, str] = {
    "owner_died": "Outcome unknown: the process that ran the tool died or missed its deadline.",
    "caller_cancelled": "Outcome unknown: the caller was cancelled while the tool ran.",
    "tool_timeout": "Outcome unknown: the tool timed out.",
    "outcome_unknown": "Outcome unknown: the tool could not tell whether it had its effect.",
    "plan_interrupted": "The plan broke off before its last step. Enter it again to go on.",
    "verification_interrupted": "The tool ran, but its checks were interrupted.",
}
_RUNS_ON = "The tool could not be stopped, and may still be running."


def cancel(dossier: Dossier, by: str, reason: str | None) -> None:
    was = dossier.run.status
    dossier.move(
        "cancel",
        decision="reject",
        reason_code="cancelled_by_operator",
        decided_by=by,
        reason=reason,
        still_running=was == "executing",  # until its owner says that it has stopped
    )
    if was == "verifying":
        dossier.update(lease=None)
    dossier.decide("revoked", "manual", by, reason)
    dossier.note("runtime_event", f"Cancelled by {by}", reason or "", status="cancelled")
    dossier.log("cancelled", by)


def withdraw(dossier: Dossier) -> None:
    """The caller has gone before its tool started."""
    reason = "The caller withdrew it before the tool started."
    dossier.move(
        "cancel",
        decision="reject",
        reason_code="withdrawn",
        reason=reason,
        tool_ran="no",
        lease=None,
        unheard=False,
    )
    dossier.note("runtime_event", "Withdrawn", reason, status="cancelled")
    dossier.log("cancelled")


def drop(dossier: Dossier) -> None:
    """The host has not been heard from, and nothing shows that the tool ran."""
    reason = "The host never reported on it, and its paths are unchanged. It was likely declined."
    dossier.move(
        "cancel", decision="reject", reason_code="dropped_by_host", reason=reason, lease=None
    )
    dossier.note("runtime_event", "Dropped by the host", reason, status="cancelled")
    dossier.log("cancelled")


def release(dossier: Dossier, code: ReasonCode, *, runs_on: bool = False) -> None:
    """The run's holder does no more for it. If its tool `runs_on`, the lease stays."""
    run = dossier.run
    if run.is_being_undone:
        reversals.break_off(dossier, "The process that was undoing it stopped.")
    elif run.status in RUNNING:
        _escalate(dossier, code if run.status == "executing" else "verification_interrupted")
    else:
        if run.still_running and run.outcome is None and code == "owner_died":
            dossier.update(unresolved=True)  # it was cancelled, but its owner never heard that
            dossier.warn(WHY[code])
        dossier.log("released")
    if runs_on:
        dossier.update(still_running=True)
        dossier.warn(_RUNS_ON)
    else:
        dossier.update(still_running=False, lease=None)


def lapse(dossier: Dossier) -> None:
    """End a request whose time is up."""
    run = dossier.run
    if (
        run.status == "awaiting_approval"
        and run.expires_at_utc
        and run.expires_at_utc <= dossier.now
    ):
        gate.expire(dossier)


def _escalate(dossier: Dossier, code: ReasonCode) -> None:
    run = dossier.run
    first_time = run.verification is None and run.resolution is None
    dossier.move(
        "escalate",
        decision="escalate",
        reason_code=code,
        unresolved=run.unresolved or first_time,
        recommendations=[
            "Verify the run again."
            if run.outcome
            else "Find out whether the tool had its effect, then resolve the run."
        ],
    )
    dossier.warn(WHY[code])
    dossier.note("runtime_event", "Interrupted", WHY[code], status=code)
    dossier.add_evidence(summary=WHY[code])
    dossier.log("escalated")
