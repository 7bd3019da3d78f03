"""The caller's side of an edit: it judges the changed call again, with the true arguments."""

from msgspec.structs import replace

from pev._policy.edits import with_edit
from pev._policy.judge import judge
from pev._policy.judgement import GATE, Judgement
from pev._policy.proposal import Refusal, ask_policy_functions
from pev._run.engine import Engine
from pev._run.identity import identify
from pev._run.records import RunRecords
from pev._run.steps import editing
from pev._run.steps.opening import new_records, record_all_arguments
from pev.evidence.records.approvals import Edit
from pev.evidence.records.runs import Run


async def judge_edited(engine: Engine, proposed: Judgement, edit: Edit) -> Judgement:
    """`proposed` is the judgement of the call as its caller made it."""
    call, settings = with_edit(proposed.call, edit), engine.live.current()
    if call.tool.has_policy_functions:
        call = await ask_policy_functions(call, settings.timeouts.policy_seconds)
    judgement = judge(call, proposed.policy.under(settings), len(engine.host_checks), in_scope=True)
    if proposed.task is not None:
        judgement = judgement.within(proposed.task)
    return judgement.after(await engine.related_runs(identify(call, engine.store.salt)))


def as_shown(proposed: Judgement, judgement: Judgement, run: Run) -> Judgement:
    """The judgement that the run's contract was drawn from. Refuses if there is more to ask."""
    if not editing.has_original_contract(run):
        return judgement
    told = run.approval_reason or ""
    if news := [why.text for why in judgement.asks if why.setting == GATE and why.text not in told]:
        raise Refusal("stale_target", f"Its approver was not told this: {' '.join(news)}")
    return replace(proposed, risk=judgement.risk)


def take_up(engine: Engine, judgement: Judgement, records: RunRecords) -> None:
    """Bring a run's records into line with the changed call."""
    salt = engine.store.salt
    recorded, _ = record_all_arguments(judgement, salt)
    drafted = new_records(judgement, recorded, records.now, engine.host_checks)
    editing.take_up(records, drafted, identify(judgement.call, salt).digest)
