"""A run that holds other runs, from entering its block to leaving it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial

from pev._policy.judgement import Judgement
from pev._run.admit import Admission
from pev._run.approver import Approver
from pev._run.checks import KnownCall
from pev._run.claims import Claim
from pev._run.engine import Engine
from pev._run.execute import ToolResult, note_result
from pev._run.identity import is_interrupted_scope
from pev._run.records import RunRecords
from pev._run.replies import objection
from pev._run.steps import execution, undo, verdict
from pev._scopes import members
from pev._undo.job import UndoRequest
from pev.errors import AlreadyRan, Escalated, InvalidTransition
from pev.evidence.records.runs import Run


class Scope(ABC):
    """It is admitted as a call is. Its block then takes the place of a tool."""

    def __init__(self, engine: Engine, claim: Claim, judgement: Judgement, owner: object) -> None:
        self.owner = owner
        """Stands for the harness. Another harness's calls in the block are not members."""
        self.run: Run
        self.known_calls: dict[str, KnownCall] = {}
        """The true values of its members' calls, in case they are undone."""
        self._engine = engine
        self._claim = claim
        self._judgement = judgement
        self._is_held = False
        self._approval_lapsed = False
        """It was resumed after its approval had expired."""

    @abstractmethod
    def expects(self, tool_name: str) -> bool:
        """Whether a call of this tool may be a member even though policy does not govern it."""

    @abstractmethod
    async def place(self, judgement: Judgement) -> Judgement:
        """The judgement of a call in the block: as a member, as refused, or unchanged."""

    @abstractmethod
    def _is_unfinished(self, runs: Sequence[Run], error: Exception | None) -> bool:
        """Whether these members leave the verdict open, so that the block must be entered again."""

    async def enter(self, approver: Approver | None) -> None:
        """Get the run approved, resume one that was cut short, or replay one that is done."""
        claim = self._claim
        admitted = await Admission(self._engine, claim, self._judgement, approver).admit()
        claim.tool_started, claim.interruption = True, "plan_interrupted"
        if isinstance(admitted, RunRecords):
            self.run, self._is_held = admitted.run, True
            return
        self.run = run = admitted
        earlier = await self._engine.repository.members(run.id)
        if run.status == "rolled_back" or any(member.undo for member in earlier):
            raise AlreadyRan(f"The {run.kind} already ran, and was undone: {run.goal}", run)
        if is_interrupted_scope(run):
            await self._resume()
        elif error := objection(run, fresh=False):
            raise error

    async def leave(self, error: Exception | None) -> None:
        """Give the run its verdict. Raises if its work was undone and no member has said so."""
        if not self._is_held:
            return
        engine = self._engine
        runs = await engine.repository.members(self.run.id)
        if self._is_unfinished(runs, error):
            self.run = await self._claim.settle() or self.run
            return
        self.run = (await engine.repository.amend(self.run.id, partial(self._conclude, runs))).run
        automatic = engine.settings.plan_execute_verify.auto_rollback_on_failed_verification
        if automatic and self.run.status == "failed" and any(run.tool_ran != "no" for run in runs):
            await self._undo()
            was_told = "failed" in map(members.status_of, members.by_position(runs).values())
            if self.run.undo and not (error or was_told) and (found := objection(self.run)):
                raise found

    async def _resume(self) -> None:
        def step(records: RunRecords) -> None:
            records.send("resume", lease=self._claim.lease())
            records.journal("resumed")

        await self._engine.recovery.await_heartbeats([self.run])
        self._claim.watch(self.run.id)
        try:
            self.run = (await self._engine.repository.amend(self.run.id, step)).run
        except InvalidTransition:
            taken = f"Another caller has taken up {self.run.kind} {self.run.id}."
            raise Escalated(taken, self.run) from None
        self._is_held, expires = True, self.run.expires_at_utc
        self._approval_lapsed = expires is not None and expires <= self._engine.store.now()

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
        members.follow(records, runs)
        if records.run.status != "verifying":
            return
        if result.error or engine.settings.plan_execute_verify.run_verification:
            verdict.conclude(records, checks, engine.concerns, records.now)
        else:
            verdict.skip_checks(records)

    async def _undo(self) -> None:
        engine = self._engine
        tools = {step.call.tool.name: step.call.tool for step in self._judgement.calls}
        request = UndoRequest(undo.AUTOMATIC, None, tools.__getitem__, self.known_calls)
        try:
            self.run = await members.undo_members(
                engine, self.run, request, dry_run=False, partly=True
            )
        except (Escalated, InvalidTransition) as error:
            step = partial(undo.call_off, why=str(error))
            self.run = (await engine.repository.amend(self.run.id, step)).run
