"""The runs that overlap a command, and what is said of a command that an undo cannot take back.

A command takes no lock on the workspace, so it holds nobody up. Once it has ended, its changes
are compared with those of every run that was at work on files in the meantime.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from pev._policy.judgement import Judgement
from pev.evidence.files.attribution import Overlap
from pev.evidence.files.blobs import Blobs, MissingBlob
from pev.evidence.files.entries import SKIPPED
from pev.evidence.files.manifests import Manifest, is_within
from pev.evidence.files.surveyor import links_written
from pev.evidence.records.files import Snapshot
from pev.evidence.records.runs import Run
from pev.evidence.store import Store
from pev.evidence.text import listed

if TYPE_CHECKING:
    from pev.shell import Segment

IN_BACKGROUND = "It was left running in the background, so only its first changes are captured."


class Concurrent(Struct, frozen=True):
    run: Run
    began_earlier: bool


async def concurrent_runs(store: Store, run_id: str, snapshot: Snapshot) -> list[Concurrent]:
    """Those that were at work when `snapshot` was taken, or have begun a tool or an undo since."""
    earlier, cursor = dict.fromkeys(snapshot.overlaps, True), snapshot.journal_size
    while events := await store.changes(cursor):
        cursor = max(seq for seq, _, _ in events)
        earlier |= {subject: False for _, subject, kind in events if kind in ("started", "undoing")}
    runs = [await store.get(Run, id) for id in earlier if id != run_id]
    return [Concurrent(run, earlier[run.id]) for run in runs if run and run.snapshot]


def overlaps(blobs: Blobs, runs: Iterable[Concurrent]) -> Iterator[Overlap]:
    """What each did to files. One whose manifests are on another machine did nothing here."""
    for run, earlier in ((found.run, found.began_earlier) for found in runs):
        snapshot = run.snapshot
        if snapshot is None or run.tool_ran == "no" or not (snapshot.after or run.lease):
            continue
        role: Literal["declared", "unsure", "command"] = "declared"
        if snapshot.workspace is not None:
            role = "command"
        elif run.lease is not None and run.lease.tentative:
            role = "unsure"
        with suppress(MissingBlob):
            before = Manifest.load(blobs, snapshot.before)
            after = Manifest.load(blobs, snapshot.after) if snapshot.after else None
            yield Overlap(run.id, role, earlier, before, after)
            if run.undo is not None and after is not None:
                yield Overlap(run.id, "undo", earlier, before, after)


def reach_of(judgement: Judgement, before: Manifest) -> Iterator[str]:
    """Where the call may act without a capture seeing it, as far as its line tells."""
    call, line = judgement.call, judgement.line
    if before.workspace is None or before.problem is not None:
        return
    if not is_within(os.path.realpath(call.directory), before.workspace.folder):
        yield f"It is called from {call.directory}, which is outside the workspace."
    if line is None:
        return
    segments = [segment for segment in line.segments if not segment.read_only]
    named = [path for segment in segments for path in _written(segment, call.directory)]
    unseen = [path for path in named if not before.covers(path)]
    if (confinement := call.tool.confinement) and confinement.problem is None:
        if ignored := [path for path in unseen if is_within(path, before.workspace.folder)]:
            yield f"It names what is ignored in the workspace: {_listed(ignored)}."
        yield from (f"{how} An undo takes none of that back." for how in confinement.openings(line))
        return
    if unseen:
        yield f"It names what is outside the workspace, or is ignored in it: {_listed(unseen)}."
    programs = [segment.program for segment in segments if not _only_edits(segment)]
    if programs or not line.parsed:
        names = f" It runs {_listed(programs)}." if any(programs) else ""
        yield f"It may act outside the workspace, where an undo takes nothing back.{names}"


def beyond_undo(before: Manifest, after: Manifest) -> Iterator[str]:
    """What the two captures show to have changed, and yet cannot be put back."""
    if before.workspace is None or after.workspace is None or before.problem or after.problem:
        return
    if (was := before.workspace.head) != (now := after.workspace.head):
        yield (
            f"Git's HEAD moved from {was or 'no commit'} to {now or 'no commit'}. An undo puts "
            "back the files, and leaves commits, branches and the index as they are."
        )
    lost, made = [], []
    for path, old, new in before.pairs(after):
        if old.is_unread and not old.is_like(new):
            lost.append(path)
        elif new.listing == SKIPPED and old.listing != SKIPPED:
            made.append(path)
        elif old.listing == SKIPPED and new.kind != "folder":
            lost.append(path)
    if lost:
        yield f"It changed or removed what was not captured, so that is lost: {_listed(lost)}."
    if made:
        yield f"It made ignored folders, which an undo leaves in place: {_listed(made)}."
    if links := list(links_written(before, after)):
        yield f"Something changed outside the workspace, where these links lead: {_listed(links)}."


def _only_edits(segment: "Segment") -> bool:
    known = segment._folders and all(file.form != "unknown" for file in segment._files)
    return bool(known) and not segment.other_effects and set(segment.kinds) <= {"edit"}


def _written(segment: "Segment", directory: str) -> Iterator[str]:
    for file in segment._files:
        if file.access == "write" and file.form != "unknown":
            yield os.path.realpath(os.path.join(directory, os.path.expanduser(file.path)))


def _listed(names: Sequence[str]) -> str:
    return listed(sorted(set(filter(None, names))), 5)
