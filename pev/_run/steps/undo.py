"""The steps of a run that is being undone."""

from typing import Any

from msgspec.structs import replace

from pev._run.records import RunRecords
from pev.evidence import limits
from pev.evidence.records.bundles import Check, CheckStatus
from pev.evidence.records.files import Undo, undo_notes
from pev.evidence.records.runs import Lease

AUTOMATIC = "autoRollbackOnFailedVerification"
"""Stands for the operator in an undo that nobody asked for."""


def rule_out(records: RunRecords, problem: str) -> None:
    records.update(undoable=False)
    records.warn(f"This call cannot be undone: {problem}.")


def begin(records: RunRecords, undo: Undo, lease: Lease | None) -> None:
    """The intent is on disk before any file is touched."""
    records.send("begin_undo", undo=_bounded(undo), undo_refusal=None, lease=lease)
    records.journal("undoing", undo.by)


def begin_automatic(records: RunRecords, lease: Lease) -> None:
    """In the commit of a failed verdict, so that no other run gets the paths in between."""
    undo = Undo(status="planned", by=AUTOMATIC, started_at_utc=records.now)
    records.send("begin_undo", undo=undo, lease=lease)


def progress(records: RunRecords, **fields: Any) -> None:
    records.send("continue_undo", undo=_current(records, **fields))
    records.journal("undoing")


def complete(records: RunRecords, **fields: Any) -> None:
    undo = _current(records, error=None, completed_at_utc=records.now, **fields)
    records.send(
        "undo", undo=undo, decision="rollback", reason_code="undone", lease=None, recommendations=[]
    )
    kept = sum(step.status == "kept" for step in fields.get("steps", undo.steps))
    said = []
    if paths := len(undo.steps) + undo.more_steps:
        said.append(f"{paths - kept} path(s) were put back and read again.")
    if kept:
        said.append(f"{kept} stayed as they are.")
    if undo.function == "done":
        said.append("The tool's rollback function returned.")
    said = said or ["There was nothing to put back."]
    said += undo_notes(replace(undo, status="completed"))
    _add_check(records, undo, "passed", " ".join(said))
    records.add_decision("revoked", "manual", undo.by, undo.reason)
    records.journal("rolled_back", undo.by)


def break_off(records: RunRecords, error: str, **fields: Any) -> None:
    undo = _current(records, error=error, **fields)
    advice = "Remove the cause and roll back again, or resolve the run."
    if undo.function in ("started", "failed"):
        advice = "Find out what the rollback function did, then resolve the run."
    records.send(
        "break_off_undo",
        undo=undo,
        decision="escalate",
        reason_code="undo_broke_off",
        lease=None,
        recommendations=[advice],
    )
    records.warn(f"The undo broke off. {error}")
    _add_check(records, undo, "failed", error)
    records.journal("escalated")


def call_off(records: RunRecords, why: str, remembered: Undo | None = None) -> None:
    """Nothing was changed after all, so the run stays as it was."""
    if records.run.is_being_undone:
        records.send("call_off_undo", undo=remembered, lease=None)
    records.update(undo_refusal=why)
    records.warn(f"It was not undone. {why}")
    records.add_item("runtime_event", "Undo refused", why, status="refused")
    records.journal("undo_refused")


def _current(records: RunRecords, **fields: Any) -> Undo:
    assert records.run.undo is not None
    if "steps" in fields:
        fields.setdefault("more_steps", 0)
    return _bounded(replace(records.run.undo, **fields))


def _bounded(undo: Undo) -> Undo:
    listed = undo.steps[: limits.LISTED_FILES]
    return replace(undo, steps=listed, more_steps=undo.more_steps + len(undo.steps) - len(listed))


def _add_check(records: RunRecords, undo: Undo, status: CheckStatus, summary: str) -> None:
    paths = "\n".join(
        f"{step.action} {step.path}: {step.status}" + (f" ({step.detail})" if step.detail else "")
        for step in undo.steps
    )
    check = Check(
        id=f"undo#{records.run.revision + 1}",
        name="Undo",
        kind="undo",
        status=status,
        started_at_utc=undo.started_at_utc,
        completed_at_utc=records.now,
        summary=summary,
        details=paths or None,
    )
    records.add_item("runtime_event", f"Undo by {undo.by}", summary, status=status)
    records.add_evidence(checks=[check], summary=f"Undo: {summary}")
