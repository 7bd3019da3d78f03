"""A parked request as any process sees it: judged from its record, and waited for."""

from typing import Any

from pev._call import Pipeline
from pev._policy.judge import judge
from pev._policy.judgement import Judgement
from pev._policy.proposal import propose
from pev._run.engine import Engine
from pev._run.identity import Identity
from pev._run.limits import covering_grant
from pev._runtime.watchers import Watcher
from pev._services.queries import check_id
from pev._tools.context import Context, using
from pev.evidence.records.approvals import is_met
from pev.evidence.records.runs import Run

_FIRST_WAIT_SECONDS = 1.0
"""The wait before grants are read. A caller whose grant is then refused would otherwise spin."""


async def judge_on_record(pipeline: Pipeline, run: Run, args: dict[str, Any]) -> Judgement:
    """From the record and this process's tools. The caller judges it again before it starts."""
    context = Context.of(run)
    policy = pipeline.tools.policy(run.tool_name, {})
    if run.argument_fidelity:  # the tool's own functions must not be given stand-ins
        return judge(propose(policy.tool, args, context), policy)
    with using(context):
        return await pipeline.judge(policy, args)


async def decided(engine: Engine, pipeline: Pipeline, id: str) -> Run:
    watcher, wanted, has_waited = Watcher(), check_id(id, "run"), False
    try:
        while True:
            engine.watchers.watch(watcher, wanted)
            run = (await engine.repository.load(wanted)).run
            if run.replaced_by is not None:
                wanted = run.replaced_by
                continue
            if not (run.is_undecided and run.expires_at_utc) or engine.background.stopping:
                return run
            if has_waited and await _is_granted(engine, pipeline, run):
                return run
            seconds = (run.expires_at_utc - engine.store.now()).total_seconds()
            await watcher.wait(seconds if has_waited else min(seconds, _FIRST_WAIT_SECONDS))
            has_waited = True
    finally:
        engine.watchers.watch(watcher, None)


async def _is_granted(engine: Engine, pipeline: Pipeline, run: Run) -> bool:
    """A grant is used only as the tool starts, so it leaves no mark on a parked request.

    A caller that waits on the request uses the grant itself.
    """
    if run.needs_person or run.lease or run.holds_runs or run.risk_level == "critical":
        return False
    if not await engine.store.grants():
        return False
    judgement = await judge_on_record(pipeline, run, run.arguments)
    alike = await engine.related_runs(Identity(run.argument_digest or "", run.call_key or ""))
    grant = await covering_grant(engine.store, judgement.after(alike))
    return grant is not None and is_met(run.quorum, [grant.decided_by or ""])
