"""Tells a command's changes from those of the runs that overlapped it. Nothing here waits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from pev.evidence.files.entries import Entry
from pev.evidence.files.manifests import Manifest

Step = tuple[Entry, Entry]


@dataclass
class Overlap:
    """Another run that was at work at some time between a command's two captures."""

    run_id: str
    role: Literal["declared", "unsure", "command", "undo"]
    """`declared` has its paths to itself. `unsure` declared them too, but may never report."""
    began_earlier: bool
    before: Manifest
    after: Manifest | None
    """None while it is at work."""

    @cached_property
    def changes(self) -> dict[str, Step]:
        return self.before.changes(self.after) if self.after else {}

    def shares(self, path: str, new: Entry, asker: str) -> bool:
        """Whether nobody can tell which of the two runs changed `path`."""
        if self.after is not None:  # the one that ended first has decided
            return asker in (self.after.workspace.shared if self.after.workspace else {}).get(
                path, ()
            )
        if self.role == "declared" or not self.before.covers(path):
            return False
        return (self.role == "command" and self.began_earlier) or not self.before[path].is_like(new)

    def step(self, path: str, old: Entry, new: Entry) -> Step | None:
        """Its own change to `path`, which the command saw go from `old` to `new`."""
        if self.after is not None:
            step = self.changes.get(path)
        elif self.role == "declared" and self.before.covers(path):
            step = (self.before[path], new)
        else:
            return None
        if step is None or step[0].is_like(step[1]):
            return None
        if self.role == "undo":
            return step[1], step[0]
        # The command's first capture may have caught it in the middle of its work.
        return (old, new) if self.began_earlier and step[1].is_like(new) else step


def attribute(run_id: str, before: Manifest, after: Manifest, others: Sequence[Overlap]) -> None:
    """Note in `after` which changes are others', and which cannot be assigned."""
    assert after.workspace is not None
    for path, (old, new) in (before.changes(after) if others else {}).items():
        sharers = [other.run_id for other in others if other.shares(path, new, run_id)]
        steps = [
            (other, step)
            for other in others
            if other.run_id not in sharers and (step := other.step(path, old, new))
        ]
        if _leads(old, new, [step for _, step in steps]):
            after.workspace.foreign.append(path)
            continue
        # A step that ended before the first capture, or began after the second, is no part of this.
        sharers += [
            other.run_id
            for other, (start, end) in steps
            if other.role != "undo" and not (end.is_like(old) or start.is_like(new))
        ]
        if sharers:
            after.workspace.shared[path] = sharers


def _leads(old: Entry, new: Entry, steps: Sequence[Step]) -> bool:
    """Whether some of the steps, one after another, turn `old` into `new`."""
    reached, left = [old], list(steps)
    for state in reached:
        reached += [end for start, end in left if start.is_like(state)]
        left = [step for step in left if not step[0].is_like(state)]
    return any(state.is_like(new) for state in reached)


@dataclass(frozen=True)
class Span:
    """One path across the runs that share its change."""

    first: Entry
    """As it was before any of them."""
    seen: list[Entry]
    """Each state in which one of them found or left it."""


def spans(runs: Mapping[str, tuple[Manifest, Manifest]]) -> dict[str, dict[str, Span]]:
    """For each run, the paths that it shares with others. `runs` are in the order they began."""
    found: dict[str, dict[str, Span]] = {id: {} for id in runs}
    groups: dict[str, list[set[str]]] = {}
    for path, linked in _links(runs):
        joined = [group for group in groups.get(path, ()) if group & linked]
        apart = [group for group in groups.get(path, ()) if not group & linked]
        groups[path] = [*apart, linked.union(*joined)]
    for path, of_path in groups.items():
        for group in of_path:
            seen = [manifest[path] for id in runs if id in group for manifest in runs[id]]
            for id in group:
                found[id][path] = Span(seen[0], seen)
    return found


def _links(runs: Mapping[str, tuple[Manifest, Manifest]]) -> Iterator[tuple[str, set[str]]]:
    for id, (_, after) in runs.items():
        for path, others in (after.workspace.shared if after.workspace else {}).items():
            yield path, {id, *(other for other in others if other in runs)}
