"""The steps of a run that is being undone. None does I/O."""

from typing import Any

from msgspec.structs import replace

from pev._run.dossier import Dossier
from pev.evidence.records.bundles import Check
from pev.evidence.records.files import Undo
from pev.evidence.records.runs import Lease

NOT_UNDONE = "It was not undone."


def begin(dossier: Dossier, undo: Undo, lease: Lease | None) -> None:
    """The intent is on disk before any file is touched. The run keeps its state meanwhile."""
    dossier.update(undo=replace(undo, status="running"), lease=lease)
    dossier.log("undoing", undo.by)


def note(dossier: Dossier, **changes: Any) -> None:
    assert dossier.run.undo is not None
    dossier.update(undo=replace(dossier.run.undo, **changes))
    dossier.log("undoing")


def complete(dossier: Dossier, **changes: Any) -> None:
    note(dossier, status="completed", error=None, completed_at_utc=dossier.now, **changes)
    undo = dossier.run.undo
    assert undo is not None
    dossier.move(
        "undo",
        decision="rollback",
        reason_code="undone",
        unresolved=False,
        lease=None,
        recommendations=[],
    )
    done = [f"{len(undo.steps)} path(s) were put back and read again."] * bool(undo.steps)
    done += ["The tool's rollback function returned."] * (undo.function == "done")
    _record(dossier, undo, "passed", " ".join(done) or "There was nothing to put back.")
    dossier.decide("revoked", "manual", undo.by, undo.reason)
    dossier.log("rolled_back", undo.by)


def break_off(dossier: Dossier, error: str, **changes: Any) -> None:
    note(dossier, status="broke_off", error=error, **changes)
    undo = dossier.run.undo
    assert undo is not None
    dossier.move(
        "break_off_undo",
        decision="escalate",
        reason_code="undo_broke_off",
        lease=None,
        recommendations=["Remove the cause and roll back again, or resolve the run."],
    )
    dossier.warn(f"The undo broke off. {error}")
    _record(dossier, undo, "failed", error)
    dossier.log("escalated")


def call_off(dossier: Dossier, why: str, earlier: Undo | None = None) -> None:
    """Nothing was changed after all, so the run stays as it was."""
    dossier.update(undo=earlier, lease=None)
    dossier.warn(f"{NOT_UNDONE} {why}")
    dossier.note("runtime_event", "Undo refused", why, status="refused")
    dossier.log("undo_refused")


def _record(dossier: Dossier, undo: Undo, status: Any, summary: str) -> None:
    paths = "\n".join(
        f"{step.action} {step.path}: {step.status}" + (f" ({step.detail})" if step.detail else "")
        for step in undo.steps
    )
    check = Check(
        id=f"undo#{dossier.run.revision + 1}",
        name="Undo",
        kind="undo",
        status=status,
        started_at_utc=undo.started_at_utc,
        completed_at_utc=dossier.now,
        summary=summary,
        details=paths or None,
    )
    dossier.note("runtime_event", f"Undo by {undo.by}", summary, status=status)
    dossier.add_evidence(checks=[check], summary=f"Undo: {summary}")
