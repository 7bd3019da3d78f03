"""Undoes runs: looks at everything first, then puts files back and calls the tool's `rollback`."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import anyio
import anyio.to_thread
from msgspec import Struct
from msgspec.structs import replace

from pev._calls.context import current, nested
from pev._calls.request import Refusal
from pev._calls.tool import Tool
from pev._run import reversals
from pev._run.desk import Desk
from pev._run.dossier import Dossier
from pev._run.holds import Hold
from pev._run.machine import Machine
from pev._run.turns import turn
from pev.errors import Escalated, RollbackConflict, RollbackRefused
from pev.evidence import limits
from pev.evidence.errors import Conflict, StoreError
from pev.evidence.files.blobs import MissingBlob
from pev.evidence.files.diffs import shown_path
from pev.evidence.files.entries import Entry
from pev.evidence.files.manifests import Manifest
from pev.evidence.files.restoring import Move, Restoration
from pev.evidence.records.files import Undo, UndoStep
from pev.evidence.records.runs import Run
from pev.evidence.redaction import MASK, Redactor, redact
from pev.evidence.values import record_error
from pev.verifiers.call import Call, RecordedCall
from pev.verifiers.callbacks import call_back

AUTOMATIC = "autoRollbackOnFailedVerification"
_SPENT = "The rollback function has been called once, and is never called again."


class Live(Struct, frozen=True):
    """A call as its caller still has it, with the true values that the record may lack."""

    tool: Tool
    call: Call
    redactor: Redactor


class Order(Struct, frozen=True):
    """Who wants runs undone, and what this process has to do it with."""

    by: str
    reason: str | None
    tool_named: Callable[[str], Tool]
    live: Mapping[str, Live] = {}
    """By run id."""


class Job:
    """The undoing of one run. `examine` raises `RollbackRefused` and changes nothing."""

    def __init__(self, desk: Desk, dossier: Dossier, order: Order) -> None:
        self._desk = desk
        self._dossier = dossier
        self._order = order
        self._run = run = dossier.run
        live = order.live.get(run.id)
        self._tool = live.tool if live else order.tool_named(run.tool_name)
        self._call = live.call if live else RecordedCall(run)
        self._redactor = live.redactor if live else redact
        self._restoration: Restoration | None = None
        self._function = run.undo.function if run.undo else None
        if any(step.id == "rollback" for step in dossier.terms.rollback_plan):
            self._function = self._function or "planned"

    def _refuse(self, why: str) -> RollbackRefused:
        return RollbackRefused(f"Run {self._run.id} was not undone, and nothing was changed: {why}")

    async def paths(self) -> list[str]:
        """What it may touch, provided that the run can be undone at all."""
        run = self._run
        if run.tool_ran == "no" and run.status in ("rejected", "cancelled"):
            raise self._refuse("its tool never started.")
        Machine(run).send("undo", run)
        if run.still_running:
            raise self._refuse("its tool may still be running. Wait for it to end.")
        if run.pruned_at_utc is not None:
            raise self._refuse("it has been pruned.")
        if run.snapshot is not None and run.snapshot.problem is not None:
            raise self._refuse(f"{run.snapshot.problem}.")
        if run.snapshot is not None and self._desk.targets.is_elsewhere(run.snapshot.host):
            raise self._refuse(f"its files are on the host {run.snapshot.host}. Undo it there.")
        if not run.undoable:
            raise self._refuse("its tool declares neither writes nor a rollback function.")
        if self._function == "planned" and self._tool.rollback is None:
            raise self._refuse(
                f"this process does not have the rollback function of {run.tool_name}. Undo it "
                "from one that does, for instance with --app module:harness."
            )
        return (await self._manifest(run.snapshot.before)).roots if run.snapshot else []

    async def examine(self, assumed: dict[str, Entry]) -> Undo:
        run, targets = self._run, self._desk.targets
        if run.snapshot is not None and run.snapshot.after is not None:
            restoration = partial(
                Restoration,
                await self._manifest(run.snapshot.before),
                await self._manifest(run.snapshot.after),
                targets.blobs,
                run.id,
                resumed=run.undo is not None and run.undo.status == "broke_off",
                assumed=assumed,
            )
            self._restoration = await anyio.to_thread.run_sync(restoration)
        elif run.snapshot is not None and not await targets.are_untouched(run.snapshot):
            raise RollbackConflict(
                f"Run {run.id} was not undone, and nothing was changed: it broke off before its "
                "changes were captured, so they cannot be told from anyone's later ones.",
                [resource.path or "" for resource in self._dossier.terms.write_set],
            )
        for status, error in (("conflict", RollbackConflict), ("failed", RollbackRefused)):
            if steps := [step for step in self._steps() if step.status == status]:
                raise error(str(self._refuse(_listed(steps))), [step.path for step in steps])
        to_do = any(step.status == "planned" for step in self._steps())
        if self._function in ("started", "failed") and not to_do:
            raise self._refuse(f"{_SPENT} Find out what it did, and resolve the run.")
        self._require_true_values()
        return Undo(
            status="planned",
            by=self._order.by,
            reason=self._order.reason,
            steps=self._steps(),
            function=self._function,
            started_at_utc=self._desk.store.now(),
        )

    def _require_true_values(self) -> None:
        # Files go back first, so by the time that the function missed a value it would be too late.
        run = self._run
        notes = {f"its argument {name}": note for name, note in run.argument_fidelity.items()}
        if run.outcome is not None and run.outcome.fidelity is not None:
            notes["its result"] = run.outcome.fidelity
        inexact = [what for what, note in notes.items() if note.form != "path"]
        needs_them = self._function == "planned" and isinstance(self._call, RecordedCall)
        if inexact and needs_them and self._steps():
            raise self._refuse(f"the true value of {inexact[0]} is not on record.")

    async def carry_out(self, hold: Hold, dossier: Dossier) -> Run:
        """Do it, on a run whose undo is `running`. Raises `Escalated` if it breaks off."""

        async def commit(step: Callable[..., None], **fields: Any) -> Run:
            def if_still_held(dossier: Dossier) -> None:
                if not dossier.holder_is(hold.claim):
                    run = dossier.run
                    raise Escalated(f"The undo of run {run.id} stalled, and lost its lease.", run)
                step(dossier, **fields)

            nonlocal dossier
            dossier = await self._desk.amend(dossier, if_still_held)
            return dossier.run

        error = None
        if self._restoration and not await _to_its_end(self._restoration.carry_out):
            error = _listed([step for step in self._steps() if step.status != "kept"])
        elif self._function == "planned":
            undo = (await commit(reversals.note, function="started")).undo
            error = await self._call_function(hold)
            self._function = "failed" if error else "done"
            missed = self._call.missed if isinstance(self._call, RecordedCall) else None
            if missed and undo is not None and not self._steps():
                why = f"its rollback function needs a value that is not on record ({missed})."
                spent = replace(undo, status="broke_off", function="failed", error=why)
                await commit(reversals.call_off, why=why, earlier=spent)
                raise RollbackRefused(f"Run {self._run.id} was not undone: {why}")
        elif self._function in ("started", "failed"):
            error = _SPENT
        found: dict[str, Any] = {"steps": self._steps(), "function": self._function}
        if error is None:
            return await commit(reversals.complete, **found)
        run = await commit(reversals.break_off, error=error, **found)
        raise Escalated(f"The undo of run {run.id} broke off. {error}", run)

    async def _call_function(self, hold: Hold) -> str | None:
        assert self._tool.rollback is not None
        seconds = self._tool.timeout or self._desk.settings.timeouts.hosted_seconds
        with anyio.move_on_after(seconds), nested(current.get(), hold.claim):
            try:
                answer = await call_back(self._tool.rollback, self._call)
            except Exception as error:
                return f"The rollback function raised {record_error(error, self._redactor)}"
            if isinstance(self._call, RecordedCall) and self._call.missed:
                return f"The rollback function went on although {self._call.missed}."
            return "The rollback function returned False." if answer is False else None
        return f"The rollback function did not return in {seconds:g} s."

    async def _manifest(self, digest: str) -> Manifest:
        try:
            return await anyio.to_thread.run_sync(Manifest.load, self._desk.targets.blobs, digest)
        except MissingBlob as error:
            raise self._refuse(f"{error}.") from None

    def _shown(self, path: str) -> str:
        """Without the call's secrets at hand, only a spelling that is already on record is safe."""
        shown, run = shown_path(path, self._redactor), self._run
        blind = isinstance(self._call, RecordedCall) and run.has_secrets
        return MASK if blind and all(shown != change.path for change in run.changes) else shown

    def _steps(self) -> list[UndoStep]:
        """Those in trouble first, since the list is bounded."""
        moves: Sequence[Move] = self._restoration.moves if self._restoration else []
        moves = sorted(moves, key=lambda move: move.status not in ("conflict", "failed"))
        return [
            UndoStep(
                path=self._shown(move.path),
                action="remove" if move.wanted.kind == "absent" else "restore",
                status=move.status,
                detail=move.detail,
            )
            for move in moves[: limits.LISTED_FILES]
        ]


async def _to_its_end(work: Callable[[], bool]) -> bool:
    """Even a cancelled caller keeps its turn for as long as the thread writes."""
    thread = asyncio.ensure_future(anyio.to_thread.run_sync(work))
    try:
        return await asyncio.shield(thread)
    finally:
        with anyio.CancelScope(shield=True):
            await asyncio.wait([thread])


def _listed(steps: Sequence[UndoStep]) -> str:
    words = {"done": "put back", "planned": "not touched"}
    lines = [f"{step.path}: {step.detail or words.get(step.status)}" for step in steps[:20]]
    return "; ".join(lines) + ("; and more." if len(steps) > 20 else ".")


async def _load_idle(desk: Desk, run_id: str) -> Dossier:
    dossier = await desk.load(run_id)
    if dossier.run.is_being_undone:
        await desk.sound_out([dossier.run])
        dossier = await desk.load(run_id)
    if dossier.run.is_being_undone:
        raise RollbackRefused(f"Run {run_id} is being undone right now. Wait for that to end.")
    return dossier


async def undo_one(desk: Desk, run_id: str, order: Order) -> Run:
    async with desk.holding(run_id) as hold:
        while True:
            dossier = await _load_idle(desk, run_id)
            job = Job(desk, dossier, order)
            try:
                async with turn(desk, hold, await job.paths()):
                    step = partial(
                        reversals.begin, undo=await job.examine({}), lease=desk.lease(hold)
                    )
                    await desk.commit(dossier, step)
                    hold.keeps_turn = True
            except Conflict:
                continue
            except Refusal as refusal:
                raise RollbackRefused(f"Run {run_id} was not undone. {refusal.reason}") from None
            try:
                return await job.carry_out(hold, dossier)
            except StoreError as error:
                raise StoreError(
                    f"The undo of run {run_id} had begun, but how it went could not be recorded. "
                    f"{error} Then undo the run again."
                ) from error


async def undo_all(desk: Desk, runs: Sequence[Run], order: Order, *, dry_run: bool) -> list[Run]:
    """Undo runs in the order given, but only if each could be undone in its turn."""
    planned: list[Run] = []
    assumed: dict[str, Entry] = {}
    if dry_run or len(runs) > 1:
        for run in runs:
            dossier = await _load_idle(desk, run.id)
            job = Job(desk, dossier, order)
            await job.paths()
            planned.append(replace(dossier.run, undo=await job.examine(assumed)))
    return planned if dry_run else [await undo_one(desk, run.id, order) for run in runs]


def begin_automatic(desk: Desk, hold: Hold, dossier: Dossier) -> None:
    """In the commit of a failed verdict, so that no other writer's turn comes in between."""
    undo = Undo(status="running", by=AUTOMATIC, started_at_utc=dossier.now)
    dossier.update(undo=undo, lease=desk.lease(hold))


async def finish_automatic(desk: Desk, hold: Hold, dossier: Dossier, live: Live) -> Run:
    """Whatever comes of it is on the run, and is no error of the call's."""
    order = Order(AUTOMATIC, None, lambda name: live.tool, {dossier.run.id: live})
    job = Job(desk, dossier, order)
    try:
        await job.paths()
        await job.examine({})
    except RollbackRefused as refusal:
        return (await desk.amend(dossier, partial(reversals.call_off, why=str(refusal)))).run
    try:
        return await job.carry_out(hold, dossier)
    except (Escalated, RollbackRefused):
        return (await desk.load(dossier.run.id)).run
