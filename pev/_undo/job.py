"""The undo of one run: look at everything first, then restore its files and call its `rollback`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future
from datetime import datetime
from functools import partial
from typing import Any

import anyio
from msgspec import Struct
from msgspec.structs import replace

from pev._run.checks import KnownCall
from pev._run.claims import Claim
from pev._run.engine import Engine
from pev._run.machine import not_undone
from pev._run.records import RunRecords
from pev._run.steps import undo as steps
from pev._runtime.threads import fill
from pev._tools.context import current, inside_run, using
from pev._tools.declaration import Tool
from pev._undo.sharing import Spans
from pev.errors import Escalated, RollbackConflict, RollbackRefused
from pev.evidence.files.blobs import MissingBlob
from pev.evidence.files.diffs import shown_path
from pev.evidence.files.entries import Entry
from pev.evidence.files.manifests import Manifest
from pev.evidence.files.restoring import Move, Restoration
from pev.evidence.files.rewrites import Rewrite
from pev.evidence.records.files import Undo, UndoStep
from pev.evidence.records.runs import Run
from pev.evidence.redaction import MASK, redact
from pev.evidence.values import record_error
from pev.verifiers.call import RecordedCall
from pev.verifiers.callbacks import call_back

_URGENCY = {"conflict": 2, "failed": 2, "kept": 1}


class UndoRequest(Struct, frozen=True):
    """Who wants runs undone, and what this process has to do it with."""

    by: str
    reason: str | None
    tool_named: Callable[[str], Tool]
    known_calls: Mapping[str, KnownCall] = {}
    """By run id: the calls whose true values are at hand."""

    def planned(self, steps: list[UndoStep], now: datetime) -> Undo:
        return Undo(
            status="planned", by=self.by, reason=self.reason, steps=steps, started_at_utc=now
        )


class UndoJob:
    """`paths` and `examine` change nothing, and raise `RollbackRefused` if there is an obstacle."""

    def __init__(
        self, engine: Engine, records: RunRecords, request: UndoRequest, spans: Spans
    ) -> None:
        self._spans = spans.get(records.run.id, {})
        self._engine = engine
        self._records = records
        self._request = request
        self._run = run = records.run
        known = request.known_calls.get(run.id)
        self._tool = known.tool if known else request.tool_named(run.tool_name)
        self._call = known.make_call() if known else RecordedCall(run)
        self._redactor = known.redactor if known else redact
        self._restoration: Restoration | None = None
        self._function = run.undo.function if run.undo else None
        if any(step.id == "rollback" for step in records.terms.rollback_plan):
            self._function = self._function or "planned"

    async def paths(self) -> list[str]:
        """What it may touch, provided that this process can undo the run."""
        run, snapshot = self._run, self._run.snapshot
        if snapshot is not None and self._engine.files.is_elsewhere(snapshot.host):
            raise not_undone(run, f"its files are on the host {snapshot.host}. Undo it there.")
        if self._function == "planned" and self._tool.rollback is None:
            raise not_undone(
                run,
                f"this process does not have the rollback function of {run.tool_name}. Undo it "
                "from one that does, for instance with --app module:harness.",
            )
        return (await self._manifest(snapshot.before)).roots if snapshot else []

    async def examine(self, assumed: dict[str, Entry], undone_first: Collection[str] = ()) -> Undo:
        """Plan the undo as if the runs `undone_first` were undone, and had left `assumed`."""
        run, files = self._run, self._engine.files
        if run.snapshot is not None and run.snapshot.after is not None:
            restoration = partial(
                Restoration,
                await self._manifest(run.snapshot.before),
                await self._manifest(run.snapshot.after),
                files.blobs,
                run.id,
                resumed=run.undo is not None and run.undo.status == "broke_off",
                assumed=assumed,
                but_for=await self._restored_by_parents(undone_first),
                spans=self._spans,
                by_checks=await self._rewrites(),
            )
            try:
                self._restoration = await files.run(restoration)
            except MissingBlob as missing:
                raise not_undone(run, f"{missing}.") from None
        elif run.snapshot is not None and not await files.are_untouched(run.snapshot):
            why = (
                "it broke off before its changes were captured, so they cannot be told from "
                "anyone's later ones."
            )
            paths = [resource.path or "" for resource in self._records.terms.write_set]
            raise RollbackConflict(str(not_undone(run, why)), paths)
        for status, error in (("conflict", RollbackConflict), ("failed", RollbackRefused)):
            if found := [step for step in self._steps() if step.status == status]:
                raise error(str(not_undone(run, _listed(found))), [step.path for step in found])
        self._require_true_values()
        return replace(
            self._request.planned(self._steps(), self._engine.store.now()),
            function=self._function,
            kept_in=self._kept_in(),
            notes=run.snapshot.notes if run.snapshot else [],
        )

    async def carry_out(self, claim: Claim, records: RunRecords) -> Run:
        """Do it, on a run whose undo is `running`. Raises `Escalated` if it breaks off."""

        async def commit(step: Callable[..., None], **fields: Any) -> Run:
            def if_still_held(records: RunRecords) -> None:
                if not records.is_held_by(claim.id):
                    run = records.run
                    raise Escalated(f"The undo of run {run.id} stalled, and lost its lease.", run)
                step(records, **fields)

            nonlocal records
            records = await self._engine.repository.amend(records, if_still_held)
            return records.run

        error = None
        if not await self._restore_files(claim):
            error = _listed([step for step in self._steps() if step.status != "kept"])
        elif self._function == "planned":
            undo = (await commit(steps.progress, function="started", steps=self._steps())).undo
            error = await self._call_function(claim)
            self._function = "failed" if error else "done"
            missed = self._call.missed if isinstance(self._call, RecordedCall) else None
            if missed and undo is not None and not self._steps():
                why = f"its rollback function needs a value that is not on record ({missed})."
                spent = replace(undo, status="broke_off", function="failed", error=why)
                await commit(steps.call_off, why=why, remembered=spent)
                raise RollbackRefused(f"Run {self._run.id} was not undone: {why}")
        found = {"steps": self._steps(), "function": self._function, "kept_in": self._kept_in()}
        if error is None:
            return await commit(steps.complete, **found)
        run = await commit(steps.break_off, error=error, **found)
        raise Escalated(f"The undo of run {run.id} broke off. {error}", run)

    async def remove_emptied_folders(self) -> None:
        if self._restoration is not None:
            await self._engine.files.run(self._restoration.remove_emptied_folders)

    def _kept_in(self) -> str | None:
        return self._restoration.kept_in if self._restoration else None

    async def _rewrites(self) -> list[Rewrite]:
        """What the checks of the run's task have changed since its tool started."""
        run = self._run
        if not (run.task_id and (task := await self._engine.store.get(Run, run.task_id))):
            return []
        began = run.tool_started_at_utc or run.started_at_utc
        rounds = filter(None, (*task.earlier_verifications, task.verification))
        return [one for found in rounds if found.started_at_utc >= began for one in found.rewrites]

    async def _restored_by_parents(self, undone_first: Collection[str]) -> list[str]:
        """A tool's snapshot includes the calls that it made, so its undo has put those back too."""
        run, roots = self._run, []
        while run.parent_run_id and (
            parent := await self._engine.store.get(Run, run.parent_run_id)
        ):
            inner, outer = self._run.outcome, parent.outcome
            if (
                (parent.status == "rolled_back" or parent.id in undone_first)
                and parent.snapshot
                and parent.snapshot.workspace is None  # such a capture leaves other runs out
                and inner
                and outer
                and inner.completed_at_utc <= outer.completed_at_utc
            ):
                roots += (await self._manifest(parent.snapshot.before)).roots
            run = parent
        return roots

    def _require_true_values(self) -> None:
        # Files go back first, so by the time that the function missed a value it would be too late.
        run = self._run
        notes = {f"its argument {name}": note for name, note in run.argument_fidelity.items()}
        if run.outcome is not None and run.outcome.fidelity is not None:
            notes["its result"] = run.outcome.fidelity
        inexact = [what for what, note in notes.items() if note.form != "path"]
        needs_them = self._function == "planned" and isinstance(self._call, RecordedCall)
        if inexact and needs_them and self._steps():
            raise not_undone(run, f"the true value of {inexact[0]} is not on record.")

    async def _restore_files(self, claim: Claim) -> bool:
        if self._restoration is None:
            return True
        claim.undo_work = done = Future[bool]()
        await self._engine.files.run(partial(fill, done, self._restoration.carry_out))
        return done.result()

    async def _call_function(self, claim: Claim) -> str | None:
        assert self._tool.rollback is not None
        seconds = self._tool.timeout or self._engine.settings.timeouts.hosted_seconds
        with anyio.move_on_after(seconds), using(inside_run(current.get(), self._run.id, claim.id)):
            try:
                answer = await call_back(self._tool.rollback, self._call)
            except Exception as error:
                return f"The rollback function raised {record_error(error, self._redactor)}"
            if isinstance(self._call, RecordedCall) and self._call.missed:
                return f"The rollback function went on although {self._call.missed}."
            return "The rollback function returned False." if answer is False else None
        return f"The rollback function did not return in {seconds:g} s."

    async def _manifest(self, digest: str) -> Manifest:
        files = self._engine.files
        try:
            return await files.run(partial(Manifest.load, files.blobs, digest))
        except MissingBlob as error:
            raise not_undone(self._run, f"{error}.") from None

    def _shown(self, path: str) -> str:
        """Without the call's secrets at hand, only a spelling that is already on record is safe."""
        shown, run = shown_path(path, self._redactor), self._run
        blind = isinstance(self._call, RecordedCall) and run.has_secrets
        return MASK if blind and all(shown != change.path for change in run.changes) else shown

    def _steps(self) -> list[UndoStep]:
        """Those in trouble come first, since the list on record is bounded."""
        moves: Sequence[Move] = self._restoration.moves if self._restoration else []
        moves = sorted(moves, key=lambda move: _URGENCY.get(move.status, 0), reverse=True)
        return [
            UndoStep(
                path=self._shown(move.path),
                action="remove" if move.wanted.kind == "absent" else "restore",
                status=move.status,
                detail=move.detail,
            )
            for move in moves
        ]


def _listed(found: Sequence[UndoStep]) -> str:
    words = {"done": "put back", "planned": "not touched"}
    lines = [f"{step.path}: {step.detail or words.get(step.status)}" for step in found[:20]]
    return "; ".join(lines) + ("; and more." if len(found) > 20 else ".")
