"""Finds the changes that a task's calls have made outside its area, and have not put back.

Only what a call was seen to change counts, so a person's edits beside the agent are never blamed
on it.
"""

import os
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from pev._policy.area import MAY_CHANGE, Area
from pev._policy.judgement import Judgement
from pev._policy.proposal import Refusal
from pev._run.engine import Engine
from pev._run.records import RunRecords
from pev._run.steps.execution import Effects
from pev.evidence.files.blobs import MissingBlob
from pev.evidence.files.diffs import shown_path
from pev.evidence.files.entries import SKIPPED, Entry, look
from pev.evidence.files.ignoring import CACHES
from pev.evidence.files.manifests import Manifest
from pev.evidence.records.bundles import Check, CheckStatus
from pev.evidence.records.runs import Run
from pev.evidence.redaction import Redactor, redact
from pev.evidence.store import Query, every
from pev.evidence.text import listed

Change = tuple[Entry, Entry]


class NetChanges(Struct, frozen=True):
    paths: dict[str, Change]
    """Each path as it was before its first change, and as its last change left it."""
    unseen: list[str]
    """The runs whose capture of the workspace failed."""


def net_changes(engine: Engine, runs: Iterable[Run]) -> NetChanges:
    """It reads manifests, so call it on a thread."""
    net = NetChanges({}, [])
    captured = [(run, run.snapshot) for run in runs if run.snapshot and run.tool_ran != "no"]
    for run, snapshot in sorted(captured, key=lambda found: found[1].taken_at_utc):
        if run.status == "rolled_back" or (run.status == "cancelled" and not snapshot.after):
            continue
        changes = _changes(engine, snapshot.before, snapshot.after)
        if changes is None and snapshot.workspace is not None:
            net.unseen.append(run.id)
        for path, (old, new) in (changes or {}).items():
            first = net.paths.pop(path, (old, new))[0]
            if not first.is_like(new):
                net.paths[path] = (first, new)
    return net


async def answerable_for(engine: Engine, task_id: str) -> list[Run]:
    """A task's runs, and those of its session's failed tries at the same terms just before it.

    Otherwise trying again would excuse a stray change, and putting it back would be a new one.
    """
    runs, task = await engine.repository.members(task_id), await engine.store.get(Run, task_id)
    if task is None or task.source_session_id is None:
        return runs
    wanted = Query({"source_session_id": task.source_session_id, "tool_name": task.tool_name})
    async for other in every(engine.store, Run, wanted):
        is_earlier = other.id != task.id and other.started_at_utc <= task.started_at_utc
        if not (is_earlier and other.argument_digest == task.argument_digest):
            continue
        if other.status == "verified" or other.resolution or other.pruned_at_utc:
            break
        if other.status == "failed":
            runs += await engine.repository.members(other.id)
    return runs


def outside(engine: Engine, area: Area, net: NetChanges) -> dict[str, Change]:
    """Those of the changes that are outside the area, and that nobody has put back since."""
    found = _outside(area, net.paths)
    now = {path: look(path) for path in found}
    files = engine.files.surveyor.survey([path for path in found if now[path].kind == "file"])
    now |= {path: files[path] for path in found if files.covers(path) and now[path].kind == "file"}
    return {
        path: (old, now[path]) for path, (old, _) in found.items() if not old.is_like(now[path])
    }


async def refusal_by_area(engine: Engine, task_id: str | None, call: Judgement) -> Refusal | None:
    """A path outside the area may be written only to put back what the task did to it."""
    area = call.area
    if area is None or not (paths := area.writes_outside(call.call.writes)):
        return None
    runs = await answerable_for(engine, task_id) if task_id else []
    strayed = await engine.files.run(lambda: outside(engine, area, net_changes(engine, runs)))
    if not (refused := [area.relative(path) for path in paths if path not in strayed]):
        return None
    why = f"{area.rule} It may not change {listed(refused)}."
    return Refusal("outside_task", shown_path(why, call.call.redactor), "may_change")


async def check_call(
    engine: Engine, records: RunRecords, effects: Effects | None, redactor: Redactor
) -> list[Check]:
    """For a call in a task that has an area. One that puts an earlier stray change back passes."""
    run, snapshot, area = records.run, records.run.snapshot, Area.of(records.contract)
    if run.task_id is None or snapshot is None or area is None:
        return []
    after = effects.after if effects else snapshot.after
    changes = await engine.files.run(lambda: _changes(engine, snapshot.before, after))
    if changes is None:  # the task's own check says so too, and there it is required
        return [replace(_check("unknown", "Its changes could not be captured."), required=False)]
    if found := _outside(area, changes):
        members = await answerable_for(engine, run.task_id)
        others = [other for other in members if other.id != run.id]
        earlier = (await engine.files.run(lambda: net_changes(engine, others))).paths
        found = {path: (earlier.get(path, change)[0], change[1]) for path, change in found.items()}
        found = {path: (old, new) for path, (old, new) in found.items() if not old.is_like(new)}
    return [_verdict(area, found, "The call", redactor)]


def check_task(engine: Engine, area: Area, runs: Sequence[Run]) -> Check:
    """It reads files, so call it on a thread."""
    net = net_changes(engine, runs)
    check = _verdict(area, outside(engine, area, net), "It", redact)
    if check.status == "failed":
        return check
    if net.unseen:
        return _check("unknown", f"The changes of run {listed(net.unseen)} were not captured.")
    if blind := sorted({run.tool_name for run in runs if may_change_unseen(run)}):
        return _check(
            "warning",
            f"Nothing shows what {listed(blind)} changed. To hold a tool to may_change, give it "
            "writes= or, with the setting workspace.folder, workspace=True.",
        )
    return check


def may_change_unseen(run: Run) -> bool:
    return run.tool_ran != "no" and not (run.snapshot or run.read_only or run.holds_runs)


def _changes(engine: Engine, first: str, second: str | None) -> dict[str, Change] | None:
    """None if the captures do not tell."""
    if second is None:
        return None
    try:
        before, after = (Manifest.load(engine.files.blobs, digest) for digest in (first, second))
        if before.cut_short or after.cut_short:
            return None
        return before.changes(after) | {
            path: (old, new)  # an ignored folder that is gone
            for path, old, new in before.pairs(after)
            if old.listing == SKIPPED and new.kind != "folder"
            if os.path.basename(path) not in CACHES
        }
    except MissingBlob:
        return None


def _outside(area: Area, changes: Mapping[str, Change]) -> dict[str, Change]:
    """A new folder never counts. A deleted one counts only if no change inside it is listed."""
    parents = set(map(os.path.dirname, changes))
    return {
        path: (old, new)
        for path, (old, new) in changes.items()
        if (old.kind, new.kind) != ("absent", "folder")
        and not ((old.kind, new.kind) == ("folder", "absent") and path in parents)
        and not area.holds(path, is_folder=old.kind == "folder" and new.kind != "file")
    }


def _verdict(area: Area, strays: Mapping[str, Change], who: str, redactor: Redactor) -> Check:
    if not strays:
        return _check("passed", "No change outside may_change was seen.")
    done = [_in_words(area.relative(path), *change) for path, change in sorted(strays.items())]
    said = f"{area.rule} {who} {listed(done)}. Put that back as it was."
    return _check("failed", shown_path(said, redactor))


def _in_words(path: str, old: Entry, new: Entry) -> str:
    if "absent" in (old.kind, new.kind):
        return f"{'created' if old.kind == 'absent' else 'deleted'} {path}"
    if (old.kind, old.content) == (new.kind, new.content) and old.mode != new.mode:
        return f"changed the mode of {path} from {old.mode:o} to {new.mode:o}"
    return f"changed {path}"


def _check(status: CheckStatus, summary: str) -> Check:
    return Check(id=MAY_CHANGE, name=MAY_CHANGE, kind="builtin", status=status, summary=summary)
