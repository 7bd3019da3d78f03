"""The steps that give a run its verdict: by its checks, or by an operator's word."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from pev._run.machine import RunEvent
from pev._run.records import RunRecords
from pev.evidence.records.base import Confidence
from pev.evidence.records.bundles import Check, Review, RiskNote, UntestedArea
from pev.evidence.records.runs import Lease, RunDecision, Verification
from pev.verifiers import verdict
from pev.verifiers.builtin import builtin_checks

_IN_DOUBT = (
    "The tool failed, yet its checks found its effect. Find out whether it had that effect, then "
    "resolve the run. Until then the same call needs a person's approval."
)


def recheck(records: RunRecords, lease: Lease, by: str | None) -> None:
    records.send("recheck", lease=lease)
    records.journal("rechecking", by)


def conclude(
    records: RunRecords, own_checks: Sequence[Check], concerns: Sequence[str], started: datetime
) -> None:
    """Judge a `verifying` run by the built-in verifiers and the results of its own checks."""
    run = records.run
    checks = [*builtin_checks(run, records.terms, records.ledger, concerns), *own_checks]
    verification = verdict.judge(checks, started, records.now)
    add_verification(records, verification)
    if run.outcome is None and run.resolution is None:
        # Whatever the checks saw, only an operator can say what became of the call itself.
        records.send("escalate", decision="escalate", recommendations=run.recommendations)
    elif verification.status == "passed":
        records.send("accept", decision="proceed", reason_code="checks_passed")
    elif verification.status == "failed":
        _fail(records, checks)
    else:
        records.send("escalate", decision="escalate", reason_code="check_unknown")
    records.journal(records.run.status)


def skip_checks(records: RunRecords) -> None:
    add_verification(records, verdict.skipped(records.now))
    records.send("skip_checks", decision="escalate", reason_code="verification_off")
    records.journal("escalated")


def resolve(
    records: RunRecords,
    found: Literal["verified", "failed"],
    by: str,
    reason: str | None,
    event: RunEvent | None = None,
) -> None:
    run, verified = records.run, found == "verified"
    event = event or ("resolve_verified" if verified else "resolve_failed")
    if run.status == "cancelled":
        records.send(event, resolved_by=by)
    else:
        records.send(
            event,
            resolved_by=by,
            decision="proceed" if verified else "revise_plan",
            reason_code="resolved",
            decided_by=run.decided_by if run.approved else by,
            reason=reason,
            recommendations=[] if verified else ["An operator found it failed. Revise the plan."],
        )
    decision: Literal["approved", "rejected"] = "approved" if verified else "rejected"
    records.add_decision(decision, "evidence_review", by, reason, action_type="resolution")
    review = Review(reviewer=by, decision=found, notes=reason, reviewed_at_utc=records.now)
    records.add_evidence(human_reviews=[review], summary=f"{by} resolved the run as {found}.")
    records.journal("resolved", by)


def _fail(records: RunRecords, checks: Sequence[Check]) -> None:
    run, decision = records.run, _after_failure(records, checks)
    if run.outcome is None or run.outcome.error is None:
        records.send("fail", decision=decision, reason_code="check_failed")
        return
    # A tool can raise after its effect, as when the reply to a payment is lost.
    found = {check.status for check in checks if check.kind == "tool_check"}
    if "passed" in found and "failed" not in found and not (run.resolution or run.holds_runs):
        records.send(
            "fail_in_doubt",
            decision=decision,
            reason_code="tool_failed",
            recommendations=[_IN_DOUBT],
        )
    else:
        records.send("fail", decision=decision, reason_code="tool_failed")


def _after_failure(records: RunRecords, checks: Sequence[Check]) -> RunDecision:
    failed = {check.id for check in checks if check.status == "failed" and check.required}
    if "approval" in failed:
        return "escalate"
    run = records.run
    # A tool that raised may have done nothing, so its rollback function needs a failed check too.
    has_function = any(step.id == "rollback" for step in records.terms.rollback_plan)
    damaged = run.holds_runs or run.changes or (has_function and failed - {"tool_outcome"})
    return "rollback" if damaged and run.undoable else "revise_plan"


def add_verification(records: RunRecords, verification: Verification) -> None:
    run = records.run
    earlier = [*run.earlier_verifications, *([run.verification] if run.verification else [])]
    records.update(
        verification=verification,
        earlier_verifications=earlier,
        recommendations=verification.recommendations,
        warnings=list(dict.fromkeys([*run.warnings, *verification.risks])),
        lease=None,
    )
    if records.bundle is None:
        return
    again = f"#{len(earlier) + 1}" if earlier else ""
    known = {note.description for note in records.bundle.risks}
    known |= {area.description for area in records.bundle.untested_areas}
    records.add_item(
        "verification_result", "Verification", verification.summary, status=verification.status
    )
    records.add_evidence(
        summary=verification.summary,
        confidence=_confidence(verification),
        checks=[replace(c, id=c.id + again) if again else c for c in verification.checks],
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
