"""What an operator should know before approving a request, or verifying a run again."""

from pev._policy.registry import ToolRegistry
from pev._run.checks import planned_checks
from pev._run.engine import Engine
from pev._run.machine import actions
from pev._run.records import RunRecords
from pev._runtime.process import host_name
from pev._services.queries import check_id
from pev.evidence.records.runs import Run
from pev.evidence.redaction import MASK


async def cautions(engine: Engine, tools: ToolRegistry, id: str) -> list[str]:
    records = await engine.repository.load(check_id(id, "run"))
    run = records.run
    if run.status == "awaiting_approval" and await _target_has_changed(engine, records):
        return ["Its files have changed since it was requested, so an approval would be void."]
    if "verify" not in actions(run) or run.kind == "plan":  # a plan only reads its steps' verdicts
        return []
    found = []
    if absent := _absent_checks(engine, tools, records):
        found.append(f"These checks are not in this process, and cannot pass: {', '.join(absent)}.")
    if engine.files.is_elsewhere(run.host):
        found.append(f"It ran on {run.host}, whose files cannot be checked from here.")
    elif await _work_has_changed(engine, run):
        found.append("Files that it wrote have changed since, and the checks would see that.")
    return found


async def _target_has_changed(engine: Engine, records: RunRecords) -> bool:
    """False also if this process cannot tell. The caller looks again before the tool starts."""
    run, contract, files = records.run, records.contract, engine.files
    paths = list(dict.fromkeys(one.path or "" for one in contract.read_set + contract.write_set))
    if run.plan_id or run.host != host_name() or contract.target_fingerprint is None:
        return False
    if any(MASK in path for path in paths):
        return False

    def compare() -> bool:
        now = files.surveyor.survey(paths)
        return not now.problem and now.fingerprint(files.blobs) != contract.target_fingerprint

    return await files.run(compare)


def _absent_checks(engine: Engine, tools: ToolRegistry, records: RunRecords) -> list[str]:
    run, stored = records.run, records.terms.verification_plan
    here = {step.id for step in stored if step.check is not None}
    if not run.holds_runs:
        local = planned_checks(tools.known(run.tool_name), engine.host_checks)
        here |= {step.id for step, _ in local}
    return [step.title or step.id for step in stored if step.id not in here]


async def _work_has_changed(engine: Engine, run: Run) -> bool:
    paths = [change.path for change in run.changes]
    if not (paths and run.snapshot):
        return False
    return not await engine.files.are_as_left(paths, [run.snapshot])
