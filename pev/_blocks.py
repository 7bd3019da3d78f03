"""Enters a plan or a task, and makes the calls in its block its own."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import TypeVar

from msgspec.structs import replace

from pev._call import Pipeline
from pev._policy.judge import judge_plan
from pev._policy.judgement import Judgement
from pev._scopes.hosted_task import HostedTask
from pev._scopes.plan import Plan, PlanScope, PlanStep, in_sequence
from pev._scopes.scope import Scope
from pev._scopes.task import Task, TaskScope
from pev._scopes.terms import Patterns, judge_task
from pev._tools.context import current, using
from pev.evidence.errors import InvalidInput
from pev.verifiers.runner import CheckFunction

S = TypeVar("S", bound=Scope)


@asynccontextmanager
async def plan(pipeline: Pipeline, goal: str, steps: Iterable[PlanStep]) -> AsyncIterator[Plan]:
    steps, context, tools = list(steps), current.get(), pipeline.tools
    if not (isinstance(goal, str) and steps and all(isinstance(s, PlanStep) for s in steps)):
        raise InvalidInput("Give a goal, and a list of at least one pev.step(...).")
    if context.plan is not None:
        raise InvalidInput("A plan cannot start inside another. List its steps in the outer one.")
    named = [(step.named_arguments(tools), tools.policy(step.tool, {})) for step in steps]
    judged = [await pipeline.judge(policy, args, in_scope=True) for args, policy in named]
    judgement = judge_plan(goal, in_sequence(judged), context, tools.live.current())
    handle, scope = Plan(), None
    try:
        async with _entered(pipeline, PlanScope, pipeline.in_open_task(judgement)) as scope:
            handle.run = scope.run
            with using(replace(context, plan=scope)):
                yield handle
    finally:
        handle.run = scope.run if scope else None


@asynccontextmanager
async def task(
    pipeline: Pipeline, goal: str, may_change: Patterns, verify: Iterable[CheckFunction]
) -> AsyncIterator[Task]:
    context = current.get()
    if context.plan is not None or context.task is not None:
        raise InvalidInput("A task cannot start inside a plan or another task. End that first.")
    judgement = judge_task(goal, may_change, verify, context, pipeline.tools.live.current())
    async with _entered(pipeline, TaskScope, judgement) as scope:
        # The call id is the task's. If its calls inherited it, alike ones would run only once.
        with using(replace(context, task=scope, call_id=None)):
            yield Task(scope)


def hosted_task(
    pipeline: Pipeline, goal: str, may_change: Patterns, verify: Iterable[CheckFunction]
) -> HostedTask:
    context = replace(current.get(), call_id="task")
    judgement = judge_task(goal, may_change, verify, context, pipeline.tools.live.current())
    return HostedTask(judgement, pipeline.lifecycle.engine, pipeline.tools)


@asynccontextmanager
async def _entered(pipeline: Pipeline, kind: type[S], judgement: Judgement) -> AsyncIterator[S]:
    async with pipeline.lifecycle.engine() as engine, engine.claims.new() as claim:
        scope = kind(engine, claim, judgement, pipeline.tools)
        await scope.enter(pipeline.lifecycle.approver())
        try:
            yield scope
        except Exception as error:
            await scope.leave(error)
            raise
        await scope.leave(None)
