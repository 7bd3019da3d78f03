"""Workflows, which run in Temporal's sandbox."""

import asyncio
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

with workflow.unsafe.imports_passed_through():
    import pev
    from pev.adapters.temporal import as_activity
    from tests.temporal import tools

QUICKLY = RetryPolicy(initial_interval=timedelta(milliseconds=100), backoff_coefficient=1)


@workflow.defn
class Call:
    """Makes one call, and returns its result or what it caught."""

    @workflow.run
    async def run(self, name: str, arguments: dict, options: dict):
        call = as_activity(
            getattr(tools, name),
            heartbeat_timeout=timedelta(seconds=options.get("heartbeat", 30)),
            retry_policy=RetryPolicy(maximum_attempts=1) if options.get("once") else QUICKLY,
        )
        try:
            with pev.context(**options.get("context", {})):
                return await call(**arguments)
        except ActivityError as error:
            cause = error.cause
            if not isinstance(cause, ApplicationError):
                raise
            return {"type": cause.type, "run": cause.details[0], "message": cause.message}


@workflow.defn
class Typed:
    @workflow.run
    async def run(self) -> str:
        packed = await as_activity(tools.pack)(tools.Order("hat", (1, 2)), label=b"\xff")
        if workflow.info().attempt < 3:
            raise ApplicationError("Once more.")
        return f"{packed!r}; {await as_activity(tools.Shop.greet)('you')}"


@workflow.defn
class Twice:
    """Makes two equal calls, and as many again in each further round."""

    @workflow.run
    async def run(self, rounds: int) -> list[str]:
        charge = as_activity(tools.charge)
        results = await asyncio.gather(charge(10), charge(10))
        if rounds > 1:
            workflow.continue_as_new(rounds - 1)
        return list(results)


@workflow.defn
class Bare:
    @workflow.run
    async def run(self, name: str, args: list):
        await workflow.execute_activity(name, args=args, start_to_close_timeout=timedelta(hours=1))


ALL = [Call, Typed, Twice, Bare]
