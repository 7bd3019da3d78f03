"""A run that holds other runs, from entering its block to leaving it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from pev._policy.judgement import Judgement
from pev._policy.registry import ToolRegistry
from pev._run.admit import admit
from pev._run.approver import Approver
from pev._run.checks import KnownCall
from pev._run.claims import Claim
from pev._run.engine import Engine
from pev._run.pending import PendingCall
from pev._run.records import RunRecords
from pev._run.repeats import is_interrupted_scope
from pev._run.replies import objection
from pev._run.steps import undo
from pev._scopes.undoing import undo_members
from pev._tools.declaration import Tool
from pev._undo.job import UndoRequest
from pev.errors import AlreadyRan, Escalated, InvalidTransition
from pev.evidence.records.runs import ReasonCode, Run


class Scope(ABC):
    """It is admitted as a call is. Its block then takes the place of a tool."""

    _interruption: ClassVar[ReasonCode]

    def __init__(
        self, engine: Engine, claim: Claim, judgement: Judgement, tools: ToolRegistry
    ) -> None:
        self.owner = tools
        """Stands for the harness. Another harness's calls in the block are not members."""
        self.area = judgement.area
        self.run: Run
        self.known_calls: dict[str, KnownCall] = {}
        """The true values of its members' calls, in case they are undone."""
        self._engine = engine
        self._claim = claim
        self._judgement = judgement
        self._is_held = False
        self._approval_lapsed = False
        """It was resumed after its approval had expired."""

    async def enter(self, approver: Approver | None) -> None:
        """Get the run approved, resume one that was cut short, or replay one that is done."""
        claim = self._claim
        admitted = await admit(PendingCall(self._engine, claim, self._judgement, approver))
        claim.tool_started, claim.interruption = True, self._interruption
        if isinstance(admitted, RunRecords):
            self.run, self._is_held = admitted.run, True
            return
        self.run = run = admitted
        # A task can go on after one of its calls was undone. A plan's later steps cannot.
        steps = await self._engine.repository.members(run.id) if run.kind == "plan" else []
        if run.status == "rolled_back" or any(step.undo for step in steps):
            raise AlreadyRan(f"The {run.kind} already ran, and was undone: {run.goal}", run)
        if is_interrupted_scope(run):
            await self._resume()
        elif error := objection(run, fresh=False):
            raise error

    @abstractmethod
    async def leave(self, error: Exception | None) -> None:
        """Give the run its verdict, now that its block has ended, or has raised `error`."""

    def _tool_named(self, name: str) -> Tool:
        listed = {step.call.tool.name: step.call.tool for step in self._judgement.steps}
        return listed.get(name) or self.owner.known(name)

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

    async def _undo_if_asked(self, runs: Sequence[Run]) -> None:
        """Undo a run that has failed, if the settings say so."""
        engine = self._engine
        automatic = engine.settings.plan_execute_verify.auto_rollback_on_failed_verification
        has_failed = self.run.status == "failed" and any(run.tool_ran != "no" for run in runs)
        if not (automatic and has_failed) or engine.settings.observe:
            return
        request = UndoRequest(undo.AUTOMATIC, None, self._tool_named, self.known_calls)
        try:
            self.run = await undo_members(engine, self.run, request, dry_run=False, partly=True)
        except (Escalated, InvalidTransition) as error:
            step = partial(undo.call_off, why=str(error))
            self.run = (await engine.repository.amend(self.run.id, step)).run
