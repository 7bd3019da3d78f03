"""Approving a request with changes to its arguments."""

from contextlib import suppress
from functools import partial
from typing import Any

from pev._call import Pipeline
from pev._policy.edits import edit_of
from pev._policy.judge import judge
from pev._policy.judgement import Judgement
from pev._policy.proposal import propose
from pev._run.engine import Engine
from pev._run.machine import Machine, NotAnApprover
from pev._run.steps import editing
from pev._services import decisions
from pev._services.queries import check_id
from pev._tools.context import Context, using
from pev.evidence.errors import Conflict, InvalidInput
from pev.evidence.records.runs import Run


async def approve(
    engine: Engine, pipeline: Pipeline, id: str, args: Any, signoff: decisions.Signoff
) -> Run:
    by, reason, claimed_by = signoff.checked()
    seconds = engine.settings.approvals.timeout_seconds
    while True:
        original = await engine.repository.load(check_id(id, "run"))
        run = original.run
        Machine().send(run, "vote")
        secrecy = pipeline.tools.known(run.tool_name).secrecy
        if (edit := edit_of(run, args, by, secrecy)) is None:
            return await decisions.approve(engine, id, signoff)
        Machine().send(run, "edit", decided_by=by)
        judgement = await _judge(pipeline, run, run.arguments | edit.after)
        records = editing.draft_successor(original, edit, judgement, engine.store.now())
        records.claimed_by = claimed_by
        with suppress(Conflict):
            step = partial(editing.supersede, original, reason, seconds)
            await engine.repository.commit(records, step)
            return records.run


async def _judge(pipeline: Pipeline, run: Run, args: dict[str, Any]) -> Judgement:
    """As far as the record and this process allow. The caller judges it again before it starts."""
    context = Context(
        run.source_session_id,
        run.actor_id,
        run.channel_id,
        run.sender_id,
        intent=run.intent,
    )
    policy = pipeline.tools.policy(run.tool_name, {})
    if run.argument_fidelity:  # the tool's own functions must not be given stand-ins
        judgement = judge(propose(policy.tool, args, context), policy)
    else:
        with using(context):
            judgement = await pipeline.judge(policy, args)
    if (refusal := judgement.refusal) is None:
        return judgement
    said = f"The call as changed is refused, so run {run.id} was left as it is. {refusal.reason}"
    raise NotAnApprover(said) if refusal.code == "denied_by_rule" else InvalidInput(said)
