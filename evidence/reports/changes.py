"""The net change to each path, from the changes of the calls in the order in which they ended."""

from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from pev.evidence import limits
from pev.evidence.records.files import FileChange
from pev.evidence.reports.patches import Patch

_HELD_CHARS = 8 * limits.REPORT_DIFF_CHARS


@dataclass(slots=True)
class _History:
    first: FileChange
    """Without its diff, as is `last`."""
    last: FileChange
    calls: int = 0
    diffs: list[str | Patch] = field(default_factory=list)
    """More than one if they cannot be combined."""
    can_combine: bool = False
    """The last of them leads to the file's latest content."""
    lacks_diffs: bool = False
    interrupted: bool = False
    """Between two calls, something else changed it."""


class NetChanges:
    def __init__(self) -> None:
        self._paths: dict[str, _History] = {}
        self._held = 0
        self.omitted = 0
        """Changes to paths past the limit."""

    def add(self, change: FileChange) -> None:
        bare = replace(change, diff=None)
        if (history := self._paths.get(change.path)) is None:
            if len(self._paths) >= limits.REPORT_PATHS:
                self.omitted += 1
                return
            history = self._paths[change.path] = _History(bare, bare)
        left = history.last.after if history.calls else None
        follows = left is None or change.before in (None, left)
        if not follows and change.after == left:
            return  # calls that overlapped both saw it
        history.interrupted |= not follows
        history.last, history.calls = bare, history.calls + 1
        self._add_diff(history, change.diff, follows)

    def _add_diff(self, history: _History, diff: str | None, follows: bool) -> None:
        fits = diff is not None and self._held + len(diff) <= _HELD_CHARS
        diffs = history.diffs
        if diff is not None and fits and follows and history.can_combine:
            size = len(latest := diffs[-1])
            patch = latest if isinstance(latest, Patch) else Patch.of(latest)
            if patch is not None and size < limits.DIFF_CHARS and patch.add(diff):
                diffs[-1] = patch
                self._held += len(patch) - size
                return
        if diff is not None and fits:
            diffs.append(diff)
            self._held += len(diff)
        history.can_combine = fits
        history.lacks_diffs |= not fits

    def result(self) -> list[FileChange]:
        """By path. A folder that was made or removed with files in it is not listed itself."""
        found: list[FileChange] = []
        room = limits.REPORT_DIFF_CHARS
        for path in sorted(self._paths):
            if change := _net(self._paths[path], room):
                found.append(change)
                room -= len(change.diff or "")
        folders = {path[:at] for path in (c.path for c in found) for at in _separators(path)}
        return [c for c in found if c.path not in folders or c.diff or c.change == "modified"]


def _separators(path: str) -> list[int]:
    return [index for index, char in enumerate(path) if char in "/\\"]


def _net(history: _History, room: int) -> FileChange | None:
    first, last = history.first, history.last
    existed, exists = first.change != "created", last.change != "deleted"
    same = first.before is not None and first.before == last.after
    if not history.interrupted and (same or not (existed or exists)):
        return None
    diff = "".join(part if isinstance(part, str) else part.text() for part in history.diffs)
    if first.before is None and not (diff or history.lacks_diffs):
        return None  # older records have no digests, but their diffs cancel out
    notes = [last.summary if history.calls == 1 else f"changed by {history.calls:,} calls"]
    if history.interrupted:
        notes.append("something else changed it in between")
    if len(history.diffs) > 1:
        notes.append("its diffs are shown one after another")
    if len(diff) > room:
        diff = ""
        notes.append("its diff does not fit in the report")
    elif history.lacks_diffs and history.calls > 1:
        notes.append("not every change has a diff")
    kind: Literal["created", "modified", "deleted"]
    kind = "deleted" if not exists else "modified" if existed else "created"
    return FileChange(
        path=first.path,
        change=kind,
        summary="; ".join(notes),
        diff=diff or None,
        before=first.before,
        after=last.after,
    )
