"""Stage 5, record: commit the verdict. The caller hears nothing before it is on disk."""

from pev._run import strays
from pev._run.claims import Claim
from pev._run.engine import Engine
from pev._run.records import RunRecords
from pev._run.steps import execution, undo, verdict
from pev._run.verify import Findings


async def record(
    engine: Engine, claim: Claim, findings: Findings, *, by_operator: bool = False
) -> RunRecords:
    """An automatic undo begins in the same commit, unless it is an operator who asked to verify."""
    settings = engine.settings.plan_execute_verify
    checks = findings.checks
    if checks is not None and findings.records.run.task_id is not None:
        effects = findings.later_effects or claim.effects
        checks = [
            *await strays.check_call(engine, findings.records, effects, claim.redactor),
            *checks,
        ]

    def step(records: RunRecords) -> None:
        if findings.unsaved_outcome:
            claim.record_outcome(records)
        if checks is None:
            return
        run = records.run
        if records.is_held_by(claim.id):
            execution.record_effects(records, findings.later_effects, again=True)
        elif run.status == "escalated" and run.reason_code == "verification_interrupted":
            # This process was taken for dead while it checked, and its verdict is still wanted.
            verdict.recheck(records, claim.lease(), None)
        if records.run.status != "verifying" or not records.is_held_by(claim.id):
            return
        if not (settings.run_verification or by_operator):
            verdict.skip_checks(records)
            return
        verdict.conclude(records, checks, engine.concerns, findings.started or records.now)
        wanted = records.run.decision == "rollback" and records.run.undo is None
        automatic = settings.auto_rollback_on_failed_verification and not by_operator
        if wanted and automatic and not (records.run.observed or engine.settings.observe):
            undo.begin_automatic(records, claim.lease())

    return await engine.repository.amend(findings.records, step)
