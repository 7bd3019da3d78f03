"""The steps of a run from its tool's outcome to its verdict. None does I/O."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from pev._run import gate
from pev._run.dossier import Dossier
from pev._run.drafting import cannot_be_undone
from pev._run.targets import Effects
from pev.errors import InvalidTransition
from pev.evidence.records.base import Confidence
from pev.evidence.records.bundles import Check, ItemSource, Review, RiskNote, UntestedArea
from pev.evidence.records.runs import Lease, Outcome, Run, RunDecision, Verification
from pev.evidence.values import summarize
from pev.verifiers import verdict
from pev.verifiers.builtin import builtin_checks


def record_effects(dossier: Dossier, effects: Effects | None, *, again: bool = False) -> None:
    """Only while the run has its lease, and so its turn: later, the changes may be another's."""
    snapshot = dossier.run.snapshot
    if (
        effects is None
        or snapshot is None
        or (snapshot.after and not again)
        or dossier.run.lease is None
    ):
        return
    problem, noted = snapshot.problem or effects.problem, dossier.run.changes
    dossier.update(
        snapshot=replace(snapshot, after=effects.after, problem=problem), changes=effects.changes
    )
    if problem is not None:
        dossier.update(undoable=False)
        dossier.warn(cannot_be_undone(problem))
    for change in (change for change in effects.changes if change not in noted):
        dossier.note(
            "runtime_event",
            f"{change.change.capitalize()} {change.path}",
            change.summary,
            source=ItemSource(kind="file", path=change.path),
            redacted_payload=change.diff,
        )


def record_outcome(dossier: Dossier, outcome: Outcome, lease: Lease) -> None:
    """Record what the tool reported, in time or late. Checks follow, unless it was cancelled."""
    run = dossier.run
    if run.outcome is not None or run.tool_ran == "no":
        state = "already has an outcome" if run.outcome else f"is {run.status}, and never started"
        raise InvalidTransition(f"Run {run.id} {state}.")
    late = run.status != "executing"
    if run.prompt is not None and not run.approved:
        gate.accept_prompt(dossier, run.prompt)
    dossier.update(outcome=outcome, tool_ran="yes", still_running=False, lease=None)
    dossier.note(
        "tool_call",
        f"{run.tool_name} {'returned' if outcome.error is None else 'failed'}{' late' * late}",
        tool_name=run.tool_name,
        tool_call_id=run.call_id,
        status="passed" if outcome.error is None else "failed",
        output_summary=summarize(outcome.result) if outcome.error is None else None,
        error_summary=outcome.error,
    )
    if late and run.kind != "plan":
        dossier.warn("The tool's outcome arrived after the run had ended.")
    if run.is_being_undone:
        dossier.update(lease=run.lease)
    elif run.status in ("executing", "verified", "failed", "escalated"):
        dossier.move("recheck" if late else "report", resolution=None)
    if dossier.run.status == "verifying":
        dossier.update(lease=lease)
    dossier.log("reported")


def recheck(dossier: Dossier, lease: Lease, by: str | None) -> None:
    run = dossier.run
    if run.pruned_at_utc is not None:
        raise InvalidTransition(f"Run {run.id} has been pruned, so there is nothing to verify.")
    _require_no_undo(run)
    if run.reason_code == "undo_broke_off":
        raise InvalidTransition(
            f"Run {run.id} is partly undone. Roll it back again, or resolve it."
        )
    if run.still_running:
        raise InvalidTransition(f"The tool of run {run.id} is still running. Wait for it to end.")
    dossier.move("recheck", lease=lease)
    dossier.log("rechecking", by)


def conclude(
    dossier: Dossier, own_checks: Sequence[Check], concerns: Sequence[str], started: datetime
) -> None:
    """Judge a `verifying` run by the built-in verifiers and the results of its own checks."""
    run = dossier.run
    checks = [*builtin_checks(run, dossier.terms, dossier.ledger, concerns), *own_checks]
    verification = verdict.judge(checks, started, dossier.now)
    _record(dossier, verification)
    if run.outcome is None and run.resolution is None:
        # Whatever the checks saw, only an operator can say what became of the call itself.
        dossier.move("escalate", decision="escalate", recommendations=run.recommendations)
    elif verification.status == "passed":
        dossier.move("accept", decision="proceed", reason_code="checks_passed", unresolved=False)
    elif verification.status == "failed":
        tool_failed = run.outcome is not None and run.outcome.error is not None
        dossier.move(
            "fail",
            decision=_after_failure(dossier, checks),
            reason_code="tool_failed" if tool_failed else "check_failed",
            unresolved=False,
        )
    else:
        dossier.move("escalate", decision="escalate", reason_code="check_unknown")
    dossier.log(dossier.run.status)


def skip_verification(dossier: Dossier) -> None:
    _record(dossier, verdict.skipped(dossier.now))
    dossier.move("escalate", decision="escalate", reason_code="verification_off", unresolved=False)
    dossier.log("escalated")


def resolve(
    dossier: Dossier, outcome: Literal["verified", "failed"], by: str, reason: str | None
) -> None:
    verified = outcome == "verified"
    _require_no_undo(dossier.run)
    if dossier.run.status != "cancelled" or not dossier.run.unresolved:
        dossier.move(
            "resolve_verified" if verified else "resolve_failed",
            decision="proceed" if verified else "revise_plan",
            reason_code="resolved",
            decided_by=by,
            reason=reason,
            recommendations=[] if verified else ["An operator found it failed. Revise the plan."],
        )
    dossier.update(resolution=outcome, unresolved=False)
    dossier.decide("approved" if verified else "rejected", "evidence_review", by, reason)
    review = Review(reviewer=by, decision=outcome, notes=reason, reviewed_at_utc=dossier.now)
    dossier.add_evidence(human_reviews=[review], summary=f"{by} resolved the run as {outcome}.")
    dossier.log("resolved", by)


def _after_failure(dossier: Dossier, checks: Sequence[Check]) -> RunDecision:
    failed = {check.id for check in checks if check.status == "failed" and check.required}
    if "approval" in failed:
        return "escalate"
    run = dossier.run
    if run.kind == "plan":
        return "rollback" if run.undoable else "revise_plan"
    # A tool that raised may have done nothing, so its own undo needs a check's word that it did.
    has_function = any(step.id == "rollback" for step in dossier.terms.rollback_plan)
    damaged = bool(run.changes) or (has_function and bool(failed - {"tool_outcome"}))
    return "rollback" if damaged and run.undoable else "revise_plan"


def _require_no_undo(run: Run) -> None:
    if run.is_being_undone:
        raise InvalidTransition(f"Run {run.id} is being undone. Wait for that to end.")


def _record(dossier: Dossier, verification: Verification) -> None:
    run = dossier.run
    earlier = [*run.earlier_verifications, *([run.verification] if run.verification else [])]
    dossier.update(
        verification=verification,
        earlier_verifications=earlier,
        recommendations=verification.recommendations,
        lease=None,
    )
    for risk in verification.risks:
        dossier.warn(risk)
    if dossier.bundle is None:
        return
    again = f"#{len(earlier) + 1}" if earlier else ""
    known = {note.description for note in dossier.bundle.risks}
    known |= {area.description for area in dossier.bundle.untested_areas}
    dossier.note(
        "verification_result", "Verification", verification.summary, status=verification.status
    )
    dossier.add_evidence(
        summary=verification.summary,
        confidence=_confidence(verification),
        checks=[replace(check, id=check.id + again) for check in verification.checks],
        risks=[RiskNote(description=text) for text in verification.risks if text not in known],
        untested_areas=[
            UntestedArea(id=f"untested_{index}{again}", description=text)
            for index, text in enumerate(verification.untested_areas, 1)
            if text not in known
        ],
    )


def _confidence(verification: Verification) -> Confidence:
    if verification.status == "passed":
        return "high" if verification.effect_checked else "medium"
    return "low" if verification.status == "failed" else "unknown"
