"""A task: a goal, the paths that may change and a test of "done", around open-ended work."""

from functools import cached_property

from pev._policy.judgement import Judgement
from pev._policy.proposal import Refusal
from pev._run.checks import KnownCall
from pev._run.records import RunRecords
from pev._run.replies import objection
from pev._run.steps import execution, task
from pev._run.steps.task import TaskReview
from pev._run.strays import refusal_by_area
from pev._scopes.review import conclude, review
from pev._scopes.scope import Scope
from pev.errors import InvalidTransition
from pev.evidence.errors import PevError, StoreError
from pev.evidence.records.base import utc_now
from pev.evidence.records.runs import Run, Verification
from pev.evidence.values import record_error


class Task:
    """What `Harness.task` gives."""

    def __init__(self, scope: "TaskScope | None" = None) -> None:
        self._scope = scope

    @property
    def run(self) -> Run | None:
        """As of its last check. After the block it says how the task ended. None if PEV is off."""
        return self._scope.run if self._scope else None

    async def check(self) -> Verification:
        """Look at whether the task is done, and put that on record. The task goes on.

        Unless the `status` is `passed`, the `summary` tells the model what is wrong. If PEV is
        off, nothing is checked, and the status is `skipped`.
        """
        if self._scope is None:
            return _skipped("PEV is off, so the task was not checked.")
        try:
            return await self._scope.check()
        except PevError as error:
            if not self._scope.run.observed:
                raise
            return _skipped(f"The task was not checked. {error}")


def _skipped(summary: str) -> Verification:
    now = utc_now()
    return Verification(status="skipped", summary=summary, started_at_utc=now, completed_at_utc=now)


class TaskScope(Scope):
    _interruption = "task_interrupted"

    @cached_property
    def _secrets(self) -> set[str]:
        """Those of its calls, since its checks may find what a call wrote."""
        return set()

    async def join(self, judgement: Judgement) -> tuple[Run | None, Refusal | None]:
        """The task as it stands now, and why the call must not run in it, if it must not."""
        self._secrets.update(judgement.call.redactor.secrets)
        run = await self._engine.store.get(Run, self.run.id) or self.run
        if not (self._is_at_work(run) or judgement.only_reads):
            return run, Refusal("outside_task", f"The task has ended, and is {run.status}.")
        return run, await refusal_by_area(self._engine, run.id, judgement)

    async def check(self) -> Verification:
        repository = self._engine.repository
        records = await repository.load(self.run.id)
        if self._is_at_work(records.run) and (found := await self._review(records)):

            def step(records: RunRecords) -> None:
                if self._is_at_work(records.run):
                    task.note(records, found)

            self.run = (await repository.amend(self.run.id, step)).run
            if self._is_at_work(self.run):
                return found.verification
        self.run = run = (await repository.load(self.run.id)).run
        if not self._is_held and run.verification is not None:  # it is being replayed
            return run.verification
        raise objection(run) or InvalidTransition(
            f"Task {run.id} has ended. Check it in its block."
        )

    async def leave(self, error: Exception | None) -> None:
        """Check the task once more. Unless its block raised, this raises if it is not verified."""
        if not self._is_held:
            return
        redactor = self._judgement.call.redactor.knowing(self._secrets)
        if not isinstance(error, StoreError):  # nothing is known of the work then
            await self._conclude(record_error(error, redactor) if error else None)
        if self.run.lease is not None or isinstance(error, StoreError):
            self.run = await self._claim.settle() or self.run
        else:
            await self._undo_if_asked(await self._engine.repository.members(self.run.id))
        if error is None and (found := objection(self.run)):
            raise found

    async def _conclude(self, error: str | None) -> None:
        claim, repository = self._claim, self._engine.repository

        def report(records: RunRecords) -> None:
            if self._is_at_work(records.run):
                task.report(records, claim.lease(), None, error)
            elif records.is_held_by(claim.id):  # an operator has stopped it
                execution.release(records, self._interruption)

        records = await repository.amend(self.run.id, report)
        if records.is_held_by(claim.id):
            self.run = await conclude(self._engine, claim, self.run.id, await self._review(records))
        else:
            self.run = records.run

    async def _review(self, records: RunRecords) -> TaskReview | None:
        call = self._judgement.call
        known = KnownCall(call.tool, call.as_call, call.redactor.knowing(self._secrets))
        return await review(self._engine, self._claim, records, known)

    def _is_at_work(self, run: Run) -> bool:
        is_held = run.lease is not None and run.lease.claim == self._claim.id
        return is_held and run.outcome is None and run.status in ("executing", "escalated")
