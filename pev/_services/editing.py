"""Approving a request with changes to its arguments."""

from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from pev._call import Pipeline
from pev._policy.edits import edit_of
from pev._run.engine import Engine
from pev._run.limits import statuses, under_budgets
from pev._run.machine import Machine, NotAnApprover
from pev._run.steps import editing
from pev._services import decisions
from pev._services.queries import check_id
from pev._services.requests import judge_on_record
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
        judgement = await judge_on_record(pipeline, run, run.arguments | edit.after)
        charges = [editing.lifted_if_no_larger(one, run.charges) for one in judgement.charges]
        judgement = replace(judgement, charges=tuple(charges))
        limited = under_budgets(judgement, await statuses(engine.store, charges))
        if (refusal := judgement.refusal or limited.refusal) is not None:
            said = f"The call as changed is refused, so run {run.id} was left as it is."
            by_policy = refusal.code in ("denied_by_rule", "over_budget")
            raise (NotAnApprover if by_policy else InvalidInput)(f"{said} {refusal.reason}")
        records = editing.draft_successor(original, edit, limited, engine.store.now())
        records.claimed_by = claimed_by
        # The editor's vote counts only if they were told of every budget that the call exceeds.
        votes = limited.charges == judgement.charges
        with suppress(Conflict):
            step = partial(editing.supersede, original, reason, seconds, votes)
            await engine.repository.commit(records, step)
            return records.run
