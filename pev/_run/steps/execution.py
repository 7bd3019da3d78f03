"""The steps from the start of a tool to its outcome, and those that cut a run short."""

from msgspec import Struct
from msgspec.structs import replace

from pev._run.records import RunRecords
from pev._run.steps import approval, undo
from pev._runtime.process import host_name
from pev.evidence.records.bundles import ItemSource
from pev.evidence.records.files import FileChange, Snapshot
from pev.evidence.records.runs import INTERRUPTIONS, RUNNING, Lease, Outcome, ReasonCode, Run
from pev.evidence.values import summarize

CAPTURED_LATE = (
    "Its changes were captured only when it was given up. Whatever else changed in the workspace "
    "until then is among them, and whatever it did later is not."
)
_WITHDRAWN = "The caller withdrew it before the tool started."


class Effects(Struct, frozen=True):
    """What a tool did to its files. All but `changes` are as in `Snapshot`."""

    after: str | None
    problem: str | None
    changes: list[FileChange]
    notes: list[str] = []
    shared_with: list[str] = []


def start(records: RunRecords, lease: Lease, snapshot: Snapshot | None) -> None:
    records.send(
        "start",
        decision="proceed",
        lease=lease,
        tool_started_at_utc=records.now,
        host=host_name(),
        snapshot=snapshot,
    )
    if snapshot is not None and snapshot.problem is not None:
        undo.rule_out(records, snapshot.problem)
    for note in snapshot.notes if snapshot else ():
        records.warn(note)
    run = records.run
    records.add_item(
        "tool_call",
        f"Called {run.tool_name}",
        tool_name=run.tool_name,
        tool_call_id=run.call_id,
        status="started",
        input_summary=summarize(run.arguments),
    )
    records.journal("started")


def record_effects(records: RunRecords, effects: Effects | None, *, again: bool = False) -> None:
    """Only while the run has its lease and so its paths. Later changes may be another run's."""
    run, snapshot = records.run, records.run.snapshot
    if effects is None or snapshot is None or run.lease is None or (snapshot.after and not again):
        return
    _record_effects(records, snapshot, effects)


def awaits_capture(run: Run) -> bool:
    """A command locks no paths, so one that reports after it was given up is captured anew."""
    return bool(run.snapshot and run.snapshot.workspace and not (run.outcome or run.undo))


def record_final_effects(records: RunRecords, effects: Effects | None) -> None:
    """The effects that come with the tool's outcome. They replace those of a late capture."""
    run = records.run
    if effects is None or run.snapshot is None or not awaits_capture(run):
        return record_effects(records, effects)
    notes = [note for note in run.snapshot.notes if note != CAPTURED_LATE]
    records.update(warnings=[warning for warning in run.warnings if warning != CAPTURED_LATE])
    _record_effects(records, replace(run.snapshot, notes=notes), effects)


def _record_effects(records: RunRecords, snapshot: Snapshot, effects: Effects) -> None:
    run, problem = records.run, snapshot.problem or effects.problem
    notes = list(dict.fromkeys([*snapshot.notes, *effects.notes]))
    snapshot = replace(
        snapshot, after=effects.after, problem=problem, notes=notes, shared_with=effects.shared_with
    )
    records.update(snapshot=snapshot, changes=effects.changes)
    for note in notes:
        records.warn(note)
    if effects.shared_with:
        records.warn(
            f"It overlapped with run {', '.join(effects.shared_with)}, and some changes cannot be "
            "assigned to either. They can only be undone together."
        )
    if problem is not None:
        undo.rule_out(records, problem)
    for change in (change for change in effects.changes if change not in run.changes):
        records.add_item(
            "runtime_event",
            f"{change.change.capitalize()} {change.path}",
            change.summary,
            source=ItemSource(kind="file", path=change.path),
            redacted_payload=change.diff,
        )


def record_outcome(records: RunRecords, outcome: Outcome, lease: Lease) -> None:
    """Record what the tool reported, in time or late. If checks follow, they hold `lease`."""
    run = records.run
    late = run.status != "executing"
    records.send("report", outcome=outcome)
    if not run.is_being_undone:
        records.update(lease=lease if records.run.status == "verifying" else None)
    if run.prompt is not None and not run.approved:
        approval.approve_by_prompt(records, run.prompt)
    records.add_item(
        "tool_call",
        f"{run.tool_name} {'returned' if outcome.error is None else 'failed'}{' late' * late}",
        tool_name=run.tool_name,
        tool_call_id=run.call_id,
        status="passed" if outcome.error is None else "failed",
        output_summary=summarize(outcome.result) if outcome.error is None else None,
        error_summary=outcome.error,
    )
    if late and not run.holds_runs:
        records.warn("The tool's outcome arrived after the run had ended.")
    records.journal("reported")


def cancel(records: RunRecords, by: str, reason: str | None) -> None:
    was = records.run.status
    records.send(
        "cancel",
        decision="reject",
        reason_code="cancelled_by_operator",
        decided_by=by,
        reason=reason,
    )
    if was == "verifying":
        records.update(lease=None)
    records.add_decision("revoked", "manual", by, reason)
    records.add_item("runtime_event", f"Cancelled by {by}", reason or "", status="cancelled")
    records.journal("cancelled", by)


def withdraw(records: RunRecords, reason: str = _WITHDRAWN, by: str | None = None) -> None:
    """The caller has gone before the run had any effect."""
    if records.run.status == "cancelled":  # an operator was first
        records.send("withdraw", lease=None)
        records.journal("released")
        return
    records.send("withdraw", decision="reject", reason_code="withdrawn", reason=reason, lease=None)
    records.add_item("runtime_event", "Withdrawn", reason, status="cancelled")
    records.journal("cancelled", by)


def drop(records: RunRecords) -> None:
    """The host has not been heard from, and nothing shows that the tool ran."""
    reason = "The host never reported on it, and its paths are unchanged. It was likely declined."
    records.send("cancel", decision="reject", reason_code="dropped_by_host", reason=reason)
    records.send("release", lease=None)
    records.add_item("runtime_event", "Dropped by the host", reason, status="cancelled")
    records.journal("cancelled")


def release(records: RunRecords, code: ReasonCode) -> None:
    """The holder of the lease does nothing more for the run. `code` says why."""
    run = records.run
    if run.is_being_undone:
        undo.break_off(records, "The process that was undoing it stopped.")
    elif run.status in RUNNING:
        _interrupt(records, code if run.status == "executing" else "verification_interrupted")
    else:
        if run.status == "cancelled" and run.still_running and code == "owner_died":
            records.send("lose_outcome")
            records.warn(INTERRUPTIONS[code])
        records.journal("released")
    records.send("release", lease=None)


def leave_running(records: RunRecords, code: ReasonCode) -> None:
    """The caller has left a tool that cannot be stopped. The tool's thread keeps the lease."""
    if records.run.status == "executing":
        _interrupt(records, code)
    else:
        records.journal("released")
    records.send("leave_running")
    records.warn("The tool could not be stopped, and may still be running.")


def _interrupt(records: RunRecords, code: ReasonCode) -> None:
    advice = "Find out whether the tool had its effect, then resolve the run."
    advice = "Verify the run again." if records.run.outcome else advice
    if records.run.kind == "task":
        code, advice = "task_interrupted", "Enter the task again, undo it, or resolve it."
    records.send("interrupt", decision="escalate", reason_code=code, recommendations=[advice])
    records.warn(INTERRUPTIONS[code])
    records.add_item("runtime_event", "Interrupted", INTERRUPTIONS[code], status=code)
    records.add_evidence(summary=INTERRUPTIONS[code])
    records.journal("escalated")
