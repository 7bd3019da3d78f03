"""Stage 4, verify: capture what the tool changed, and run the checks."""

from collections.abc import Sequence
from contextlib import nullcontext
from datetime import datetime

from msgspec import Struct

from pev._run.checks import KnownCall, planned_checks
from pev._run.claims import Claim
from pev._run.engine import Engine
from pev._run.records import RunRecords
from pev._run.steps import execution
from pev._runtime.threads import ThreadPool
from pev._tools.context import current, inside_run, using
from pev.evidence.records.bundles import Check
from pev.evidence.records.contracts import VerificationStep
from pev.evidence.redaction import Withholder, redact
from pev.verifiers.call import Changed, informed
from pev.verifiers.callbacks import is_async
from pev.verifiers.runner import run_checks
from pev.verifiers.waiting import from_data, waits

_THREADS = ThreadPool("pev.checks", 64)


class Findings(Struct, frozen=True):
    """What the next stage is to record."""

    records: RunRecords
    checks: Sequence[Check] | None = None
    """The results of the run's own checks. None if there is to be no verdict."""
    started: datetime | None = None
    unsaved_outcome: bool = False
    later_effects: execution.Effects | None = None


async def verify(engine: Engine, claim: Claim, records: RunRecords, call: KnownCall) -> Findings:
    """The outcome is on disk before any check runs. With none, it shares the verdict's commit."""
    await claim.capture_effects()
    has_checks = call.tool.verify or engine.host_checks or records.terms.verification_plan
    if not (has_checks and engine.settings.plan_execute_verify.run_verification):
        return Findings(records, checks=[], unsaved_outcome=True)
    records = await engine.repository.amend(records, claim.record_outcome)
    if records.run.status != "verifying":
        return Findings(records)
    return await check(engine, claim, records, call)


async def check(
    engine: Engine,
    claim: Claim,
    records: RunRecords,
    call: KnownCall,
    changed: Changed | None = None,
) -> Findings:
    """Run every check that the run has ever had, and any more that this process has for it."""
    run, stored, started = records.run, records.terms.verification_plan, engine.store.now()
    local = planned_checks(call.tool, () if run.holds_runs else engine.host_checks)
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
    # An effect that takes time goes on after the tool returns, while the run still has its locks.
    goes_on = run.verification is None and run.reason_code is None
    goes_on = goes_on and any(map(waits, functions.values()))
    changes = changed or engine.files.changed(run.snapshot, so_far=goes_on)
    # A sync check takes a thread. A call inside a check does not queue, as that holds a slot.
    queues = not (all(map(is_async, functions.values())) or current.get().enclosing_claims)
    with claim.until_cancelled() as scope, using(inside_run(current.get(), run.id, claim.id)):
        async with _THREADS.slot if queues else nullcontext():
            results = await run_checks(
                list(plan.values()),
                functions,
                lambda: informed(call.make_call(), call.redactor, changes),
                seconds=engine.settings.timeouts.check_seconds,
                # A check's own words are kept, even where text from the world must be withheld.
                redactor=redact if isinstance(call.redactor, Withholder) else call.redactor,
                earlier=earlier,
            )
    if scope.cancelled_caught:
        return Findings(await engine.repository.load(run.id))
    later = None
    if goes_on and run.snapshot is not None:
        later = await engine.files.after(run.id, run.snapshot, call.redactor)
    return Findings(records, results, started, later_effects=later)
