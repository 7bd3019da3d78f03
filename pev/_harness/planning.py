"""Plans: several calls under one contract and one approval."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from pev._calls.classifying import classify
from pev._calls.context import current, using
from pev._calls.planning import plan_request
from pev._harness.calling import Calling
from pev._run import endings
from pev._run.attempt import Attempt
from pev._run.plans import OpenPlan
from pev.evidence.errors import InvalidInput
from pev.evidence.records.runs import Run


@dataclass(frozen=True, slots=True)
class Step:
    tool: Callable[..., Any] | str
    args: tuple[Any, ...] = field(repr=False)
    kwargs: Mapping[str, Any] = field(repr=False)


def step(tool: Callable[..., Any] | str, /, *args: Any, **kwargs: Any) -> Step:
    """One call of a plan: a decorated tool with its arguments, or a tool's name with keywords."""
    return Step(tool, args, kwargs)


class Plan(Struct):
    """What `Harness.plan` gives. After the block, `run` says how it ended; None if PEV is off."""

    run: Run | None = None


class Planning(Calling):
    @asynccontextmanager
    async def plan(self, goal: str, steps: Iterable[Step]) -> AsyncIterator[Plan]:
        """Get one approval for the steps, which the block must then call in order.

        Any other governed call in the block raises `Rejected`, as does every call after a step
        has failed. Entering the plan again after a crash replays its finished steps and goes on.
        """
        handle = Plan()
        if not self._enabled:
            yield handle
            return
        steps = list(steps)
        if not (isinstance(goal, str) and steps and all(isinstance(s, Step) for s in steps)):
            raise InvalidInput("Give a goal, and a list of at least one pev.step(...).")
        context = current.get()
        if context.plan is not None:
            raise InvalidInput(
                "A plan cannot start inside another. List its steps in the outer one."
            )
        requests = [
            await classify(*self._bind(one), context, self._verifiers, in_plan=True)
            for one in steps
        ]
        request = plan_request(goal, requests, context, self.settings)
        plan = OpenPlan(Attempt(self._acquire(), request), self)
        await plan.enter(self._approver_at_home())
        handle.run, error = plan.run, None
        try:
            with using(replace(context, plan=plan)):
                yield handle
        except BaseException as raised:
            error = raised
            raise
        finally:
            await plan.leave(error)
            handle.run = plan.run
        if plan.undone_unnoticed and (objection := endings.objection(plan.run)):
            raise objection

    def _bind(self, step: Step) -> tuple[Any, Any]:
        """The step's profile, and its arguments by name."""
        declared = self._declared(step.tool)
        if isinstance(step.tool, str):
            if step.args:
                raise InvalidInput(f"{step.tool}: Give the arguments of a named tool as keywords.")
            return self._profile(step.tool, {}), declared.complete(
                step.kwargs
            ) if declared else step.kwargs
        if declared is None:
            raise InvalidInput(
                "A step needs a tool that this harness has decorated, or a tool's name."
            )
        is_bound = inspect.ismethod(inspect.unwrap(step.tool, stop=inspect.ismethod))
        args = (None, *step.args) if is_bound and declared.signature.is_method else step.args
        return self._profile(step.tool, {}), declared.signature.bind(step.tool, args, step.kwargs)[
            0
        ]
