"""A plan: several calls, listed beforehand, under one contract and one approval."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from pev._policy.judgement import Judgement, Membership
from pev._policy.proposal import Refusal
from pev._policy.registry import ToolRegistry
from pev._run.execute import ToolResult, note_result
from pev._run.records import RunRecords
from pev._run.replies import objection
from pev._run.steps import execution, verdict
from pev._scopes import members
from pev._scopes.scope import Scope
from pev.errors import AlreadyRan
from pev.evidence.errors import InvalidInput, StoreError
from pev.evidence.files.manifests import roots_of
from pev.evidence.records.approvals import is_met
from pev.evidence.records.base import RISKS
from pev.evidence.records.runs import Run


@dataclass(frozen=True, slots=True)
class PlanStep:
    tool: Callable[..., Any] | str
    args: tuple[Any, ...] = field(repr=False)
    kwargs: Mapping[str, Any] = field(repr=False)

    def named_arguments(self, tools: ToolRegistry) -> Any:
        if isinstance(self.tool, str):
            if self.args:
                raise InvalidInput(f"{self.tool}: Give the arguments of a named tool as keywords.")
            return tools.with_defaults(self.tool, self.kwargs)
        if (declared := tools.get(self.tool)) is None:
            raise InvalidInput(
                "A step needs a tool that this harness has decorated, or a tool's name."
            )
        is_bound = inspect.ismethod(inspect.unwrap(self.tool, stop=inspect.ismethod))
        args = (None, *self.args) if is_bound and declared.signature.is_method else self.args
        return declared.signature.bind(self.tool, args, self.kwargs)[0]


def step(tool: Callable[..., Any] | str, /, *args: Any, **kwargs: Any) -> PlanStep:
    """One call of a plan: a decorated tool with its arguments, or a tool's name with keywords."""
    return PlanStep(tool, args, kwargs)


class Plan(Struct):
    """What `Harness.plan` gives. After the block, `run` says how it ended; None if PEV is off."""

    run: Run | None = None


def in_sequence(steps: Sequence[Judgement]) -> list[Judgement]:
    """The steps, each knowing the paths that those before it write."""
    found, written = [], tuple[str, ...]()
    for one in steps:
        found.append(replace(one, written_earlier=written))
        written += tuple(roots_of(one.call.writes))
    return found


class PlanScope(Scope):
    _interruption = "plan_interrupted"
    _taken = 0
    """How many steps have been called."""

    def expects(self, tool_name: str) -> bool:
        """Whether a call of this tool may be a step even though policy does not govern it."""
        return any(step.call.tool.name == tool_name for step in self._judgement.steps)

    async def place(self, judgement: Judgement) -> Judgement:
        """Make the call the plan's next step or, if it is governed, refuse it."""
        taken, steps = self._taken, self._judgement.steps
        is_next, is_previous = self._is_step(taken, judgement), self._is_step(taken - 1, judgement)
        if not (is_next or is_previous or judgement.governed):
            return judgement
        self._taken += is_next  # before any await, so that two calls cannot take one step
        last = members.by_position(await self._engine.repository.members(self.run.id)).get(taken)
        if is_previous and last is not None and last.status == "awaiting_approval":
            self._taken -= is_next
            return self._as_step(judgement, taken)
        if not (is_next or judgement.governed):
            return judgement
        if taken and members.status_of(last) != "passed":
            self._taken -= is_next
            state = f"is {last.status}" if last else "has not started"
            why = f"The plan cannot go on, because step {taken} {state}."
        elif is_next:
            return self._as_step(judgement, taken + 1)
        elif taken < len(steps):
            wanted = steps[taken].call.tool.name
            why = f"It is not the plan's next step: {wanted}, with the planned arguments."
        else:
            why = "It is not in the plan, whose steps have all run."
        return judgement.refused(Refusal("outside_plan", why))

    async def leave(self, error: Exception | None) -> None:
        """Raises if the plan was undone, unless its block or a step has raised already."""
        if not self._is_held:
            return
        repository = self._engine.repository
        runs = await repository.members(self.run.id)
        if self._is_unfinished(runs, error):
            self.run = await self._claim.settle() or self.run
            return
        self.run = (await repository.amend(self.run.id, partial(self._conclude, runs))).run
        await self._undo_if_asked(runs)
        was_told = "failed" in map(members.status_of, members.by_position(runs).values())
        if self.run.undo and not (error or was_told) and (found := objection(self.run)):
            raise found

    def _conclude(self, runs: Sequence[Run], records: RunRecords) -> None:
        engine, claim = self._engine, self._claim
        if records.run.resolution is not None:  # an operator has stopped it
            execution.release(records, "plan_interrupted")
            return
        checks = members.checks(records.contract.planned_actions, runs)
        done = sum(check.status == "passed" for check in checks)
        summary = f"{done} of {len(checks)} steps succeeded."
        result = ToolResult(summary) if done == len(checks) else ToolResult(error=summary)
        note_result(engine.store, claim, self._judgement.call.tool, result, self.run.started_at_utc)
        claim.record_outcome(records)
        members.update_from_members(records, runs)
        if records.run.status != "verifying":
            return
        if result.error or engine.settings.plan_execute_verify.run_verification:
            verdict.conclude(records, checks, engine.concerns, records.now)
        else:
            verdict.skip_checks(records)

    def _is_unfinished(self, runs: Sequence[Run], error: Exception | None) -> bool:
        """Whether these steps leave the verdict open, so that the block must be entered again."""
        last_attempts = members.by_position(runs).values()
        if any(run.reason_code == "paused" for run in last_attempts):
            return True
        found = [members.status_of(run) for run in last_attempts]
        has_steps_left = len(found) < len(self._judgement.steps)
        cut_short = has_steps_left and isinstance(error, AlreadyRan | StoreError)
        return "unknown" in found or (cut_short and "failed" not in found)

    def _is_step(self, index: int, judgement: Judgement) -> bool:
        steps, call = self._judgement.steps, judgement.call
        is_unreadable = judgement.refusal and judgement.refusal.code == "invalid_arguments"
        if not 0 <= index < len(steps) or is_unreadable:
            return False
        step = steps[index].call
        return (step.tool.name, step.arguments.digest) == (call.tool.name, call.arguments.digest)

    def _as_step(self, judgement: Judgement, position: int) -> Judgement:
        run, plan = self.run, self._judgement.call
        if run.would == "deny":
            judgement = judgement.refused(Refusal("outside_plan", run.would_reason or ""))
        is_approved = run.approved and is_met(judgement.quorum, run.approvers)
        is_riskier = RISKS.index(judgement.risk) > RISKS.index(run.risk_level)
        # A step that does not share the plan's approval asks for its own.
        shared = (is_approved or run.would == "ask") and not (is_riskier or self._approval_lapsed)
        context = replace(
            judgement.call.context,
            session_id=plan.context.session_id,
            call_id=f"{run.id}:{position}",
        )
        return replace(
            judgement,
            # The plan's redactor, since a step may touch a secret that another step wrote.
            call=replace(judgement.call, context=context, redactor=plan.redactor),
            triggers=(*judgement.triggers, "plan"),
            asks=() if shared else judgement.asks,
            needs_person=judgement.needs_person and not shared,
            membership=Membership(run.id, self._claim.id, position, shared),
            written_earlier=self._judgement.steps[position - 1].written_earlier,
        )
