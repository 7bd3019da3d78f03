"""Looks at the files that a call reads and writes: before it is approved, and around its tool."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from pev._policy.judgement import Judgement
from pev._run import workspace
from pev._run.steps.execution import Effects
from pev._run.steps.opening import Preview
from pev._runtime.process import host_name, require_no_fork
from pev._runtime.threads import ThreadPool
from pev.evidence.errors import StoreError
from pev.evidence.files import attribution, diffs, manifests
from pev.evidence.files.blobs import Blobs, MissingBlob
from pev.evidence.files.manifests import Manifest
from pev.evidence.files.surveyor import Surveyor, Workspace
from pev.evidence.records.files import FileChange, Snapshot
from pev.evidence.redaction import Redactor
from pev.evidence.store import Store
from pev.settings import Settings
from pev.verifiers.call import Changed

T = TypeVar("T")

_THREADS = ThreadPool("pev.files", 16)
_WRITTEN_AGAIN = "a later step may change it again; no diff is shown"


class FileTracker:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._store = store
        self._ignore = settings.workspace.ignore
        own = tuple(os.path.realpath(path) for path in settings.own_files())
        self._pid = os.getpid()
        self._spans_hosts = settings.spans_hosts
        self.host_key = host_name() if self._spans_hosts else ""
        """Tells this machine's paths from another's. Empty for SQLite, which has one machine."""
        self.blobs = Blobs(settings.snapshot_folder(), store.salt)
        self.surveyor = Surveyor(
            self.blobs, settings.snapshots.max_bytes, settings.snapshots.max_files, own
        )

    def is_elsewhere(self, host: str | None) -> bool:
        return self._spans_hosts and host not in (None, host_name())

    async def preview(self, judgement: Judgement, contents: Sequence[bytes | None]) -> Preview:
        """What the paths hold now, and what the calls' declared contents would make of them."""
        whole = judgement.call

        def look() -> Preview:
            preview = Preview(self._fingerprint(whole.paths))
            if whole.reads and (found := self.surveyor.measure(whole.reads)).cut_short:
                why = diffs.shown_path(found.problem or "", whole.redactor)
                preview.warnings.append(f"A change to what it reads may go unnoticed: {why}.")
            for position, step in enumerate(judgement.steps, 1):
                fingerprint = self._fingerprint(step.call.paths, step.written_earlier)
                preview.step_fingerprints[position] = fingerprint
            intended: dict[str, FileChange] = {}
            for step, content in zip(judgement.calls, contents, strict=True):
                call = step.call
                manifest = self.surveyor.measure(call.writes, self._workspace(step))
                if manifest.problem:
                    preview.undo_problems.append(diffs.shown_path(manifest.problem, call.redactor))
                preview.warnings += _shown(workspace.reach_of(step, manifest), call.redactor)
                written = manifests.roots_of(call.writes)
                for path, change in intended.items():
                    if any(manifests.overlap(path, other) for other in written):
                        intended[path] = replace(change, summary=_WRITTEN_AGAIN, diff=None)
                if content is not None:
                    path = os.path.realpath(alias := call.writes[0])
                    intended[path] = diffs.describe_intent(
                        path, manifest[path], content, call.redactor, alias
                    )
            preview.changes += intended.values()
            return preview

        has_files = whole.paths or any(step.workspace for step in judgement.calls)
        return await self.run(look) if has_files else Preview()

    async def fingerprint(self, paths: Sequence[str], but_for: Sequence[str] = ()) -> str | None:
        return await self.run(lambda: self._fingerprint(paths, but_for)) if paths else None

    async def are_as_left(self, paths: Sequence[str], by: Sequence[Snapshot]) -> bool:
        """Whether what those runs, newest first, wrote within `paths` has not changed since."""

        def compare() -> bool:
            wanted, newer = manifests.roots_of(paths), list[str]()
            for digest in (snapshot.after for snapshot in by if snapshot.after):
                left = Manifest.load(self.blobs, digest)
                for path in left.differences(self.surveyor.resurvey(left)):
                    matters = any(manifests.is_within(path, root) for root in wanted)
                    if matters and not any(manifests.overlap(path, root) for root in newer):
                        return False
                newer += left.roots
            return True

        try:
            return await self.run(compare)
        except MissingBlob:
            return False

    async def before(self, run_id: str, judgement: Judgement) -> Snapshot:
        call, folder, now = judgement.call, self._workspace(judgement), self._store.now()
        # In this order, a run that starts in between is found by one or the other.
        journal_size = await self._store.journal_size() if folder else 0
        at_work = {turn.run_id for turn in await self._store.turns()} if folder else set()

        def capture() -> Snapshot:
            manifest = self.surveyor.survey(call.writes, keep=True, workspace=folder)
            return Snapshot(
                host=host_name(),
                taken_at_utc=now,
                before=manifest.save(self.blobs),
                problem=manifest.problem and diffs.shown_path(manifest.problem, call.redactor),
                workspace=diffs.shown_path(folder.folder, call.redactor) if folder else None,
                notes=_shown(workspace.reach_of(judgement, manifest), call.redactor),
                journal_size=journal_size,
                overlaps=sorted(at_work - {run_id}),
            )

        return await self.run(capture)

    async def after(self, run_id: str, snapshot: Snapshot, redactor: Redactor) -> Effects:
        """Only the store can make this fail: the tool has run, and that must be recorded."""

        def capture() -> tuple[Manifest, Manifest]:
            before = Manifest.load(self.blobs, snapshot.before)
            return before, self.surveyor.resurvey(before)

        def describe(
            before: Manifest, after: Manifest, others: Sequence[workspace.Concurrent] = ()
        ) -> Effects:
            if others:
                attribution.attribute(
                    run_id, before, after, [*workspace.overlaps(self.blobs, others)]
                )
            shared = after.workspace.shared.values() if after.workspace else ()
            return Effects(
                after.save(self.blobs),
                after.problem and diffs.shown_path(after.problem, redactor),
                diffs.describe_changes(before, after, self.blobs, redactor),
                _shown(workspace.beyond_undo(before, after), redactor),
                sorted({id for ids in shared for id in ids}),
            )

        require_no_fork(self._pid)
        try:
            if snapshot.workspace is None:
                return await _THREADS.run(lambda: describe(*capture()))
            captures = await _THREADS.run(capture)
            # Only now, since a run's start is on record before it changes anything.
            found = await workspace.concurrent_runs(self._store, run_id, snapshot)
            others = [other for other in found if not self.is_elsewhere(other.run.host)]
            return await _THREADS.run(lambda: describe(*captures, others))
        except (OSError, MissingBlob) as error:
            why = error.strerror if isinstance(error, OSError) else error
            return Effects(None, f"its changes could not be captured ({why})", [])

    async def are_untouched(self, snapshot: Snapshot) -> bool:
        """Whether the paths are still as they were before the tool."""

        def compare() -> bool:
            try:
                before = Manifest.load(self.blobs, snapshot.before)
            except MissingBlob:
                return False
            now = self.surveyor.resurvey(before)
            return not (before.cut_short or now.cut_short or before.differences(now))

        return await self.run(compare)

    def changed(self, snapshot: Snapshot | None, *, so_far: bool) -> Changed:
        """Answers whether a path was changed: by the tool's end or, if `so_far`, by now."""

        def answer(path: str) -> bool | None:
            if snapshot is None or snapshot.after is None:
                return None
            before = Manifest.load(self.blobs, snapshot.before)
            after = (
                self.surveyor.resurvey(before)
                if so_far
                else Manifest.load(self.blobs, snapshot.after)
            )
            places = manifests.roots_of([os.path.abspath(path)])
            if places[0] in before.parents or not before.covers(places[0]) or after.cut_short:
                return None
            changes = before.differences(after)
            return any(manifests.is_within(found, place) for found in changes for place in places)

        return answer

    def _workspace(self, judgement: Judgement) -> Workspace | None:
        return Workspace(folder, self._ignore) if (folder := judgement.workspace) else None

    def _fingerprint(self, paths: Sequence[str], but_for: Sequence[str] = ()) -> str | None:
        return self.surveyor.survey(paths).fingerprint(self.blobs, but_for) if paths else None

    async def run(self, work: Callable[[], T]) -> T:
        """Do work on files in a thread."""
        require_no_fork(self._pid)
        try:
            return await _THREADS.run(work)
        except OSError as error:
            raise StoreError(
                f"A snapshot cannot be kept in {self.blobs.folder}: {error.strerror}. "
                "Check the free space, and this user's right to write there."
            ) from error


def _shown(notes: Iterable[str], redactor: Redactor) -> list[str]:
    return [diffs.shown_path(note, redactor) for note in notes]
