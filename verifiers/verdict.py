"""Sums up the results of a run's checks."""

from collections.abc import Sequence
from datetime import datetime

from pev.evidence.records.bundles import COMPLETENESS, UNCHECKED_EFFECT, Check, CheckStatus
from pev.evidence.records.runs import Verification

UNCHECKED = "The tool reported success; its effect was not checked."

_ANSWERED = ("passed", "failed", "warning")


def judge(checks: list[Check], started: datetime, now: datetime) -> Verification:
    """Fail if a required check failed; otherwise pass only if every required check could tell."""
    failed = [check for check in checks if check.required and check.status == "failed"]
    unknown = [check for check in checks if check.required and check.status not in _ANSWERED]
    effect_checked = any(
        check.kind == "tool_check" and check.status in _ANSWERED for check in checks
    )
    untested = [_line(check) for check in checks if check.status not in _ANSWERED]
    standing = [f"{check.name}: {check.error}" for check in failed if check.carried_over]
    untested += standing
    status: CheckStatus
    if failed or unknown:
        status = "failed" if failed else "unknown"
        summary = " ".join([*_said(failed, "failed"), *_said(unknown, "could not tell"), *standing])
    else:
        status = "passed"
        summary = "All required checks passed." if effect_checked else UNCHECKED
        if code := next((check.exit_code for check in checks if check.id == "tool_outcome"), None):
            rest = summary if effect_checked else "Its effect was not checked."
            summary = f"The command exited with {code}. {rest}"
    if not effect_checked:
        untested.append(UNCHECKED_EFFECT)
    return Verification(
        status=status,
        summary=summary,
        effect_checked=effect_checked,
        checks=checks,
        risks=[
            _line(check)
            for check in checks
            if check.status == "warning" or (check.status == "failed" and not check.required)
            if check.id != COMPLETENESS
        ],
        untested_areas=untested,
        recommendations=[
            *(f"Find out why {_named(check)} failed, then revise the plan." for check in failed),
            *(f"Verify again where {_named(check)} can run, or resolve." for check in unknown),
        ],
        started_at_utc=started,
        completed_at_utc=now,
    )


def skipped(now: datetime) -> Verification:
    return Verification(
        status="skipped",
        summary="Verification is off (runVerification), so the tool's effect was not checked.",
        untested_areas=[UNCHECKED_EFFECT],
        recommendations=["Verify or resolve the run by hand, or set runVerification to true."],
        started_at_utc=now,
        completed_at_utc=now,
    )


def _named(check: Check) -> str:
    return f"the check {check.id}" + (f" ({check.name})" if check.name != check.id else "")


def _said(checks: Sequence[Check], verb: str) -> list[str]:
    return [f"T{_named(check)[1:]} {verb}. {check.summary}".rstrip() for check in checks]


def _line(check: Check) -> str:
    return f"{check.name}: {check.summary}"
