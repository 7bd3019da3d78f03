"""Sums up the results of a run's checks."""

from collections.abc import Sequence
from datetime import datetime

from pev.evidence.records.bundles import COMPLETENESS, UNCHECKED_EFFECT, Check, CheckStatus
from pev.evidence.records.caveats import word_caveat
from pev.evidence.records.runs import Verification

_OF_THE_TOOL = ("tool_outcome", "step_")
"""The checks whose exit code is that of the run's own command, or of a step's."""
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
        codes = (check.exit_code for check in checks if check.id.startswith(_OF_THE_TOOL))
        summary = word_caveat(next(filter(None, codes), None), unchecked=not effect_checked)
        summary = (summary + " All required checks passed." * effect_checked).lstrip()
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
