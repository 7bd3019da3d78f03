"""The second half of a call: record the tool's outcome, run the checks, and give the verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pev._calls.context import current, nested
from pev._calls.request import planned_checks
from pev._calls.tool import Tool
from pev._run import verdicts
from pev._run.desk import Desk
from pev._run.dossier import Dossier
from pev._run.holds import Hold
from pev.evidence.records.runs import Outcome, Run
from pev.evidence.redaction import Redactor
from pev.evidence.values import record_error, record_value
from pev.verifiers.call import Call
from pev.verifiers.runner import CheckFunction, run_checks


@dataclass(frozen=True, slots=True)
class Checks:
    """What this process has for checking a run."""

    tool: Tool
    verifiers: Sequence[CheckFunction]
    make_call: Callable[[], Call]
    redactor: Redactor


def describe_outcome(
    result: Any,
    error: BaseException | str | None,
    redactor: Redactor,
    began: datetime,
    now: datetime,
) -> Outcome:
    shown, fidelity = record_value(result, redactor)
    return Outcome(
        result=shown,
        fidelity=fidelity,
        error=None if error is None else record_error(error, redactor),
        duration_ms=max(0, round((now - began).total_seconds() * 1000)),
        completed_at_utc=now,
    )


async def report(desk: Desk, hold: Hold, dossier: Dossier, outcome: Outcome, checks: Checks) -> Run:
    """With no slow check to wait for, the outcome and the verdict share one commit."""
    enabled = desk.settings.plan_execute_verify.run_verification

    def step(dossier: Dossier) -> None:
        verdicts.record_outcome(dossier, outcome, desk.lease(hold))
        if dossier.run.status != "verifying":
            return
        if not enabled:
            verdicts.skip_verification(dossier)
        elif not (dossier.contract.verification_plan or checks.tool.verify or checks.verifiers):
            verdicts.conclude(dossier, [], desk.concerns, dossier.now)

    dossier = await desk.amend(dossier, step)
    if dossier.run.status != "verifying":
        return dossier.run
    return await verify(desk, hold, dossier, checks)


async def verify(desk: Desk, hold: Hold, dossier: Dossier, checks: Checks) -> Run:
    """Run every check in the contract, and any more that this process has, on a held run."""
    run, started = dossier.run, desk.store.now()
    planned = planned_checks(checks.tool, checks.verifiers)
    plan = {step.id: step for step, _ in planned} | {
        step.id: step for step in dossier.contract.verification_plan
    }
    with hold.until_cancelled() as scope, nested(current.get()):
        results = await run_checks(
            list(plan.values()),
            {step.id: function for step, function in planned},
            checks.make_call,
            seconds=desk.settings.timeouts.check_seconds,
            redactor=checks.redactor,
            earlier=run.verification.checks if run.verification else (),
        )
    if scope.cancelled_caught:
        return (await desk.load(run.id)).run

    def step(dossier: Dossier) -> None:
        if (dossier.run.status, dossier.run.reason_code) == (
            "escalated",
            "verification_interrupted",
        ):
            # This process was taken for dead while it checked, and its verdict is still wanted.
            verdicts.recheck(dossier, desk.lease(hold), None)
        if dossier.run.status == "verifying" and dossier.holder_is(hold.claim):
            verdicts.conclude(dossier, results, desk.concerns, started)

    return (await desk.amend(dossier, step)).run
