"""What a run did to files, and the undoing of it. The content itself is never in a record."""

from datetime import datetime
from typing import Literal

from pev.evidence.records.base import Record


class FileChange(Record, frozen=True, kw_only=True):
    path: str
    change: Literal["created", "modified", "deleted"]
    summary: str
    diff: str | None = None
    """A redacted, unified diff, if both sides are text of a moderate size."""
    before: str | None = None
    after: str | None = None
    """Keyed digests of the path's two states, which show whether one change follows another."""


class Snapshot(Record, frozen=True, kw_only=True):
    """The run's `writes` and workspace before and after its tool, as two manifests' digests."""

    host: str
    """The machine that has the files, and the manifests."""
    taken_at_utc: datetime
    before: str
    after: str | None = None
    problem: str | None = None
    """Why the files cannot be restored."""
    workspace: str | None = None
    """The folder that was captured whole, since the call does not say what it writes."""
    notes: list[str] = []
    """What the call did, or may have done, that no undo takes back."""
    journal_size: int = 0
    """With a workspace: how long the journal was just before the first capture."""
    overlaps: list[str] = []
    """With a workspace: the runs that were at work on files at that time."""
    shared_with: list[str] = []
    """The runs that may have made some of its changes. It is only undone together with them."""


class UndoStep(Record, frozen=True, kw_only=True):
    path: str
    action: Literal["restore", "remove"]
    status: Literal["planned", "done", "kept", "conflict", "failed"] = "planned"
    """A folder is `kept` when someone else has put something in it, and a file when its earlier
    content was not captured, or when the workspace ignores it and it has changed since."""
    detail: str | None = None


class Undo(Record, frozen=True, kw_only=True):
    status: Literal["planned", "running", "completed", "broke_off"]
    by: str
    reason: str | None = None
    steps: list[UndoStep] = []
    more_steps: int = 0
    """How many more paths it has than the record has room for. A dry run lists them all."""
    function: Literal["planned", "started", "done", "failed"] | None = None
    """The tool's `rollback`. Once it has `started`, it is never called again."""
    error: str | None = None
    kept_in: str | None = None
    """The folder with a copy of each file that the undo of a command overwrote or removed."""
    notes: list[str] = []
    """What it does not take back."""
    started_at_utc: datetime
    completed_at_utc: datetime | None = None


def undo_notes(undo: Undo) -> list[str]:
    """Where the undo keeps its copies, and what it does not take back."""
    verbs = (
        "overwrote or removed is" if undo.status != "planned" else "overwrites or removes will be"
    )
    kept = [f"What it {verbs} kept in {undo.kept_in}."] if undo.kept_in else []
    return [*kept, *undo.notes]
