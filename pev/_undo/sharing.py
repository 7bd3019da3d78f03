"""Runs that overlapped, and whose changes could not be told apart, are undone only together."""

from collections.abc import Sequence

from msgspec.structs import replace

from pev._run.engine import Engine
from pev._run.machine import not_undone
from pev.evidence.files import attribution
from pev.evidence.files.attribution import Span
from pev.evidence.files.blobs import MissingBlob
from pev.evidence.files.manifests import Manifest
from pev.evidence.records.files import undo_notes
from pev.evidence.records.runs import Run

Spans = dict[str, dict[str, Span]]
"""By run id, the paths that the run shares with others."""


async def partners(engine: Engine, runs: Sequence[Run]) -> list[Run]:
    """The other runs with which these share a change, and so on, if their changes are known."""
    found = {run.id: run for run in runs}
    pending, others = list(runs), []
    while pending:
        run = pending.pop()
        for id in run.snapshot.shared_with if run.snapshot else ():
            if id in found or (other := await engine.store.get(Run, id)) is None:
                continue
            found[id] = other
            if other.lease is not None and not other.is_being_undone:
                why = f"it may share changes with run {id}, which is still running."
                raise not_undone(run, f"{why} Wait for that to end, or cancel it.")
            if _has_changes_on_record(other):
                pending.append(other)
                others.append(other)
    return others


async def spans(engine: Engine, runs: Sequence[Run]) -> Spans:
    """Refuses unless `runs` include every run with which they share a path."""
    sharing = [run for run in runs if run.snapshot and run.snapshot.shared_with]
    if not sharing:
        return {}
    others = await partners(engine, runs)
    if missing := [other.id for other in others if other.status != "rolled_back"]:
        raise not_undone(
            sharing[0],
            f"it overlapped with run {', '.join(missing)}, and their changes cannot be told apart. "
            f"Undo them together: pev rollback {sharing[0].id} --together",
        )
    linked = {id for run in (*runs, *others) if run.snapshot for id in run.snapshot.shared_with}
    snapshots = {
        run.id: run.snapshot
        for run in (*runs, *others)
        if run.snapshot and (run.id in linked or run.snapshot.shared_with)
    }

    def work() -> Spans:
        blobs = engine.files.blobs
        return attribution.spans(
            {
                id: (Manifest.load(blobs, snapshot.before), Manifest.load(blobs, snapshot.after))
                for id, snapshot in sorted(snapshots.items(), key=lambda item: item[1].taken_at_utc)
                if snapshot.after is not None
            }
        )

    try:
        return await engine.files.run(work)
    except MissingBlob as error:
        raise not_undone(sharing[0], f"{error}.") from None


def as_one(run_id: str, undone: Sequence[Run]) -> Run:
    """The run, with the steps and notes of all that were undone together with it."""
    run = next(found for found in undone if found.id == run_id)
    if run.undo is None or len(undone) == 1:
        return run
    undos = {found.id: found.undo for found in undone if found.undo}
    steps = {step.path: step for undo in undos.values() for step in undo.steps}
    others = [id for id in undos if id != run_id]
    notes = [f"It is undone together with run {', '.join(others)}.", *run.undo.notes]
    notes += [note for id in others for note in undo_notes(undos[id])]
    whole = replace(
        run.undo,
        steps=list(steps.values()),
        more_steps=sum(undo.more_steps for undo in undos.values()),
        notes=list(dict.fromkeys(notes)),
    )
    return replace(run, undo=whole)


def _has_changes_on_record(run: Run) -> bool:
    snapshot = run.snapshot
    return bool(run.changes and snapshot and snapshot.after and not snapshot.problem)
