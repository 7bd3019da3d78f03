"""Says what would happen to a call, from the settings and from what the store now holds."""

from collections.abc import Mapping
from typing import Any

from pev._call import Pipeline
from pev._policy.explain import Explanation, explain_while_off, explanation_of
from pev._run.identity import identify
from pev._run.limits import covering_grant, under_limits
from pev._run.strays import refusal_by_area
from pev._scopes.scope import Scope


async def explain(
    pipeline: Pipeline, name: str, args: Any, options: Mapping[str, Any]
) -> Explanation:
    policy = pipeline.tools.policy(name, options)
    if not policy.settings.enabled:
        return explain_while_off(policy)
    judgement, grant = await pipeline.judge(policy, args), None
    if judgement.governed and judgement.refusal is None:
        async with pipeline.lifecycle.engine() as engine:
            task_id = judgement.task.run.id if isinstance(judgement.task, Scope) else None
            judgement = judgement.refused(await refusal_by_area(engine, task_id, judgement))
            alike = await engine.related_runs(identify(judgement.call, engine.store.salt))
            judgement = await under_limits(engine.store, judgement.after(alike))
            grant = await covering_grant(engine.store, judgement)
    return explanation_of(judgement, pipeline.tools.declaration(name, options), grant)
