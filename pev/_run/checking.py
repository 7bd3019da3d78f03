"""The second half of a call: record the tool's outcome, run the checks, and give the verdict."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import anyio
from msgspec import Struct

from pev._calls.context import current, nested
from pev._calls.request import planned_checks
from pev._calls.tool import Tool
from pev._run import plan_steps, undoing, verdicts
from pev._run.desk import Desk
from pev._run.dossier import Dossier
from pev._run.holds import Hold
from pev.evidence.records.bundles import Check
from pev.evidence.records.contracts import VerificationStep
from pev.evidence.records.runs import Outcome, Run
from pev.evidence.redaction import Redactor, Withholder, redact
from pev.evidence.values import record_error, record_result
from pev.verifiers.call import Call, informed
from pev.verifiers.runner import CheckFunction, run_checks
from pev.verifiers.waiting import from_data


class Checks(Struct, frozen=True):
    """What this process has for checking a run."""

    tool: Tool
    verifiers: Sequence[CheckFunction]
    make_call: Callable[[], Call]
    redactor: Redactor

    def live(self) -> undoing.Live:
        return undoing.Live(self.tool, self.make_call(), self.redactor)


def redactor_on_record(run: Run) -> Redactor:
    """For a run whose true arguments are not at hand."""
    return Withholder() if run.has_secrets else redact


def describe_outcome(
    result: Any,
    error: BaseException | str | None,
    redactor: Redactor,
    began: datetime,
    now: datetime,
    to_json: Callable[[Any], Any] | None = None,
) -> Outcome:
    if to_json is not None and error is None:
        with suppress(Exception):  # the tool has run, so its outcome is recorded in some form
            result = to_json(result)
    shown, fidelity = record_result(result, redactor)
    return Outcome(
        result=shown,
        fidelity=fidelity,
        error=None if error is None else record_error(error, redactor),
        duration_ms=max(0, round((now - began).total_seconds() * 1000)),
        completed_at_utc=now,
    )


async def report(desk: Desk, hold: Hold, dossier: Dossier, outcome: Outcome, checks: Checks) -> Run:
    """With no slow check to wait for, the outcome and the verdict share one commit."""
    settings = desk.settings.plan_execute_verify
    await capture(desk, hold, dossier.run, checks.redactor)

    def conclude(dossier: Dossier, results: Sequence[Check], started: datetime) -> None:
        verdicts.conclude(dossier, results, desk.concerns, started)
        wanted = dossier.run.decision == "rollback" and dossier.run.undo is None
        if wanted and settings.auto_rollback_on_failed_verification:
            undoing.begin_automatic(desk, hold, dossier)

    def step(dossier: Dossier) -> None:
        verdicts.record_effects(dossier, hold.effects)
        verdicts.record_outcome(dossier, outcome, desk.lease(hold))
        if dossier.run.status != "verifying":
            return
        if not settings.run_verification:
            verdicts.skip_verification(dossier)
        elif not (dossier.terms.verification_plan or checks.tool.verify or checks.verifiers):
            conclude(dossier, [], dossier.now)

    dossier = await desk.amend(dossier, step)
    if dossier.run.status == "verifying":
        dossier = await _verify(desk, hold, dossier, checks, conclude)
    if dossier.run.is_being_undone and dossier.holder_is(hold.claim):
        return await undoing.finish_automatic(desk, hold, dossier, checks.live())
    return dossier.run


async def capture(desk: Desk, hold: Hold, run: Run, redactor: Redactor) -> None:
    """Note on the hold what the tool did to its files, for whichever commit ends it."""
    if run.snapshot is not None and run.lease is not None and hold.effects is None:
        with anyio.CancelScope(shield=True):
            hold.effects = await desk.targets.after(run.snapshot, redactor)


async def verify_again(desk: Desk, hold: Hold, dossier: Dossier, checks: Checks) -> Run:
    """A failure that is found this late is never undone automatically: an operator is here."""

    def conclude(dossier: Dossier, results: Sequence[Check], started: datetime) -> None:
        verdicts.conclude(dossier, results, desk.concerns, started)

    return (await _verify(desk, hold, dossier, checks, conclude)).run


async def _verify(
    desk: Desk,
    hold: Hold,
    dossier: Dossier,
    checks: Checks,
    conclude: Callable[[Dossier, Sequence[Check], datetime], None],
) -> Dossier:
    run, started = dossier.run, desk.store.now()
    # An effect that takes time goes on after the tool returns, and the run still has its turn.
    steps_wait = any(
        (s.check_name or "").startswith("eventually_") for s in dossier.terms.verification_plan
    )
    unfinished = (
        run.snapshot
        if steps_wait and run.verification is None and run.reason_code is None
        else None
    )
    with hold.until_cancelled() as scope, nested(current.get(), hold.claim):
        if run.kind == "plan":
            steps = await plan_steps.latest(desk, run.id)
            results = plan_steps.checks(dossier.contract.planned_actions, steps)
        else:
            results = await _run_own_checks(desk, dossier, checks, so_far=unfinished is not None)
    if scope.cancelled_caught:
        return await desk.load(run.id)
    effects = await desk.targets.after(unfinished, checks.redactor) if unfinished else None

    def step(dossier: Dossier) -> None:
        run = dossier.run
        if dossier.holder_is(hold.claim):
            verdicts.record_effects(dossier, effects, again=True)
        if run.status == "escalated" and run.reason_code == "verification_interrupted":
            # This process was taken for dead while it checked, and its verdict is still wanted.
            verdicts.recheck(dossier, desk.lease(hold), None)
        if dossier.run.status == "verifying" and dossier.holder_is(hold.claim):
            conclude(dossier, results, started)

    return await desk.amend(dossier, step)


async def _run_own_checks(
    desk: Desk, dossier: Dossier, checks: Checks, *, so_far: bool
) -> list[Check]:
    """Every check that the run has ever had, and any more that this process has for it."""
    run, stored = dossier.run, dossier.terms.verification_plan
    local = planned_checks(checks.tool, checks.verifiers)
    earlier = run.verification.checks if run.verification else []
    plan = {
        check.id: VerificationStep(id=check.id, title=check.id, kind=check.kind)
        for check in earlier
        if check.kind != "builtin"
    }
    plan |= {step.id: step for step in [*(step for step, _ in local), *stored]}
    functions = {step.id: function for step, function in local}
    # What the contract says is what was approved, whatever this process calls by that name.
    functions |= {step.id: from_data(step.check) for step in stored if step.check is not None}
    changed = desk.targets.changed(run.snapshot, so_far=so_far)
    return await run_checks(
        list(plan.values()),
        functions,
        lambda: informed(checks.make_call(), checks.redactor, changed),
        seconds=desk.settings.timeouts.check_seconds,
        # A check's own words are kept, even where text from the world must be withheld.
        redactor=redact if isinstance(checks.redactor, Withholder) else checks.redactor,
        earlier=earlier,
    )
