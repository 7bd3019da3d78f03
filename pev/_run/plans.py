"""A plan under way: one run that carries one approval, for steps that are each a run."""

from functools import partial

from msgspec.structs import replace

from pev._calls.request import Refusal, Request, StepLink
from pev._run import checking, endings, interruptions, plan_steps, reversals, verdicts
from pev._run.approver import Approver
from pev._run.attempt import Attempt
from pev._run.dossier import Dossier
from pev._run.repeats import is_broken_plan
from pev._run.undoing import AUTOMATIC, Live, Order
from pev.errors import AlreadyRan, Escalated, InvalidTransition, RollbackRefused
from pev.evidence.errors import StoreError
from pev.evidence.records.base import RISKS
from pev.evidence.records.runs import Run
from pev.evidence.redaction import redact


class OpenPlan:
    def __init__(self, attempt: Attempt, owner: object) -> None:
        self.owner = owner
        self.run: Run
        self.live: dict[str, Live] = {}
        self._attempt = attempt
        self._steps = attempt.request.steps
        self._taken = 0
        self._held = False
        self._covers = True
        self.undone_unnoticed = False
        """The block ended early, and no failed step has told it that its work was undone."""

    def lists(self, tool_name: str) -> bool:
        return any(step.tool.name == tool_name for step in self._steps)

    async def enter(self, approver: Approver | None) -> None:
        """Get the plan approved, take up one that was cut short, or replay one that is done."""
        attempt = self._attempt
        ended = await attempt.begin(approver, stay=True)
        async with attempt.guarded():
            attempt.hold.tool_started = True
            attempt.hold.interruption = "plan_interrupted"
            self.run = ended or attempt.dossier.run
            if ended is not None:
                steps = await plan_steps.runs_of(attempt.desk, ended.id)
                if ended.status == "rolled_back" or any(step.undo for step in steps):
                    raise AlreadyRan(f"The plan already ran, and was undone: {ended.goal}", ended)
                if is_broken_plan(ended):
                    await self._resume(ended)
                elif objection := endings.objection(ended, fresh=False):
                    raise objection
            self._held = ended is None or is_broken_plan(ended)

    async def _resume(self, run: Run) -> None:
        """Nothing leads back to `executing`: it stays escalated until its outcome arrives."""
        desk, hold = self._attempt.desk, self._attempt.hold
        await desk.sound_out([run])
        desk.holds.watch(hold, run.id)

        def step(dossier: Dossier) -> None:
            if dossier.run.lease is not None or not dossier.run.unresolved:
                raise Escalated(f"Another caller has taken up plan {run.id}.", dossier.run)
            dossier.update(lease=desk.lease(hold), still_running=True)
            dossier.log("resumed")

        self._attempt.dossier = await desk.amend(run.id, step)
        self.run = self._attempt.dossier.run
        # An approval that has expired meanwhile covers no more steps: each then asks for itself.
        self._covers = run.expires_at_utc is None or desk.store.now() < run.expires_at_utc

    async def place(self, request: Request) -> None:
        """Make the call the plan's next step or, if it is governed, refuse it."""
        taken = self._taken
        is_next, is_last = self._is_step(taken, request), self._is_step(taken - 1, request)
        if not (is_next or is_last or request.governed):
            return
        self._taken += is_next  # before any await, so that two calls cannot take one step
        steps = await plan_steps.latest(self._attempt.desk, self.run.id)
        last = steps.get(taken)
        if is_last and last is not None and last.status == "awaiting_approval":
            self._taken -= is_next
            self._link(request, taken)
        elif not (is_next or request.governed):
            return
        elif taken and plan_steps.status_of(last) != "passed":
            self._taken -= is_next
            state = f"is {last.status}" if last else "has not started"
            _refuse(request, f"The plan cannot go on, because step {taken} {state}.")
        elif is_next:
            self._link(request, taken + 1)
        elif taken < len(self._steps):
            wanted = self._steps[taken].tool.name
            _refuse(
                request, f"It is not the plan's next step: {wanted}, with the planned arguments."
            )
        else:
            _refuse(request, "It is not in the plan, whose steps have all run.")

    def _is_step(self, index: int, request: Request) -> bool:
        if not 0 <= index < len(self._steps) or request.is_unreadable:
            return False
        step = self._steps[index]
        return (step.tool.name, step.arguments.digest) == (
            request.tool.name,
            request.arguments.digest,
        )

    def _link(self, request: Request, position: int) -> None:
        planned = self._steps[position - 1]
        as_planned = RISKS.index(request.risk) <= RISKS.index(self.run.risk_level)
        covered = self.run.approved and self._covers and as_planned
        request.step = StepLink(self.run.id, self._attempt.hold.claim, position, covered)
        request.written_earlier = planned.written_earlier
        request.redactor = self._attempt.request.redactor  # it may touch what another step wrote
        request.triggers.append("plan")
        request.context = replace(
            request.context,
            session_id=self._attempt.request.context.session_id,
            call_id=f"{self.run.id}:{position}",
        )
        if covered:
            request.asks, request.needs_person = [], False

    async def leave(self, error: BaseException | None) -> None:
        """End the plan by its steps or, where they cannot tell, leave it to be entered again."""
        attempt, desk = self._attempt, self._attempt.desk
        if not self._held:
            attempt.let_go()
            return
        if error is not None and not isinstance(error, Exception):
            await attempt.give_up()
            return
        async with attempt.guarded():
            steps = await plan_steps.latest(desk, self.run.id)
            found = [plan_steps.status_of(step) for step in steps.values()]
            unfinished = len(steps) < len(self._steps) and isinstance(
                error, AlreadyRan | StoreError
            )
            if "unknown" in found or (unfinished and "failed" not in found):
                self.run = await desk.settle(attempt.hold) or self.run
            else:
                self.run = (await desk.amend(self.run.id, partial(self._conclude, steps))).run
                settings = desk.settings.plan_execute_verify
                if self.run.status == "failed" and settings.auto_rollback_on_failed_verification:
                    await self._undo(steps)
                    self.undone_unnoticed = self.run.undo is not None and "failed" not in found
        attempt.let_go()

    def _conclude(self, steps: dict[int, Run], dossier: Dossier) -> None:
        desk, hold = self._attempt.desk, self._attempt.hold
        if dossier.run.resolution is not None:  # an operator has stopped it
            interruptions.release(dossier, "plan_interrupted")
            return
        checks = plan_steps.checks(dossier.contract.planned_actions, steps)
        done = sum(check.status == "passed" for check in checks)
        summary = f"{done} of {len(checks)} steps succeeded."
        failed = done < len(checks)
        outcome = checking.describe_outcome(
            None if failed else summary,
            summary if failed else None,
            redact,
            dossier.run.started_at_utc,
            dossier.now,
        )
        verdicts.record_outcome(dossier, outcome, desk.lease(hold))
        plan_steps.mirror(dossier, steps)
        if dossier.run.status != "verifying":
            return
        if failed or desk.settings.plan_execute_verify.run_verification:
            verdicts.conclude(dossier, checks, desk.concerns, dossier.now)
        else:
            verdicts.skip_verification(dossier)

    async def _undo(self, steps: dict[int, Run]) -> None:
        if all(step.tool_ran == "no" for step in steps.values()):
            return
        desk = self._attempt.desk
        tools = {step.tool.name: step.tool for step in self._steps}
        order = Order(AUTOMATIC, None, tools.__getitem__, self.live)
        try:
            self.run = await plan_steps.undo_plan(desk, self.run, order, dry_run=False, partly=True)
        except (RollbackRefused, Escalated, InvalidTransition) as error:
            step = partial(reversals.call_off, why=str(error))
            self.run = (await desk.amend(self.run.id, step)).run


def _refuse(request: Request, reason: str) -> None:
    request.refusal = request.refusal or Refusal("outside_plan", reason)
