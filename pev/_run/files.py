"""Looks at the files that a call reads and writes: before it is approved, and around its tool."""

import os
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TypeVar

from pev._policy.judgement import Judgement
from pev._policy.proposal import ProposedCall
from pev._run.steps.execution import Effects
from pev._run.steps.opening import Preview
from pev._runtime.process import host_name, require_no_fork
from pev._runtime.threads import ThreadPool
from pev.evidence.errors import StoreError
from pev.evidence.files import diffs, manifests
from pev.evidence.files.blobs import Blobs, MissingBlob
from pev.evidence.files.manifests import Manifest
from pev.evidence.files.surveyor import Surveyor
from pev.evidence.records.files import Snapshot
from pev.evidence.redaction import Redactor
from pev.settings import Settings
from pev.verifiers.call import Changed

T = TypeVar("T")

_THREADS = ThreadPool("pev.files", 16)


class FileTracker:
    def __init__(self, settings: Settings, salt: bytes) -> None:
        own = tuple(os.path.realpath(path) for path in settings.own_files())
        self._pid = os.getpid()
        self._spans_hosts = settings.spans_hosts
        self.host_key = host_name() if self._spans_hosts else ""
        """Tells this machine's paths from another's. Empty for SQLite, which has one machine."""
        self.blobs = Blobs(settings.snapshot_folder(), salt)
        self.surveyor = Surveyor(
            self.blobs, settings.snapshots.max_bytes, settings.snapshots.max_files, own
        )

    def is_elsewhere(self, host: str | None) -> bool:
        return self._spans_hosts and host not in (None, host_name())

    async def preview(self, judgement: Judgement, contents: Sequence[bytes | None]) -> Preview:
        """What the paths hold now, and what each call would make of them with its content."""
        whole = judgement.call

        def look() -> Preview:
            preview = Preview(self._fingerprint(whole.paths))
            if whole.reads and (found := self.surveyor.measure(whole.reads)).cut_short:
                why = diffs.shown_path(found.problem or "", whole.redactor)
                preview.warnings.append(f"A change to what it reads may go unnoticed: {why}.")
            for position, step in enumerate(judgement.steps, 1):
                fingerprint = self._fingerprint(step.call.paths, step.written_earlier)
                preview.step_fingerprints[position] = fingerprint
            for step, content in zip(judgement.calls, contents, strict=True):
                call, manifest = step.call, self.surveyor.measure(step.call.writes)
                if manifest.problem:
                    preview.undo_problems.append(diffs.shown_path(manifest.problem, call.redactor))
                if content is None:
                    continue
                path = os.path.realpath(alias := call.writes[0])
                if not any(manifests.overlap(path, other) for other in step.written_earlier):
                    change = diffs.describe_intent(
                        path, manifest[path], content, call.redactor, alias
                    )
                    preview.changes += [change] if change else []
            return preview

        return await self.run(look) if whole.paths else Preview()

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

    async def before(self, call: ProposedCall, now: datetime) -> Snapshot:
        def capture() -> Snapshot:
            manifest = self.surveyor.survey(call.writes, keep=True)
            return Snapshot(
                host=host_name(),
                taken_at_utc=now,
                before=manifest.save(self.blobs),
                problem=manifest.problem and diffs.shown_path(manifest.problem, call.redactor),
            )

        return await self.run(capture)

    async def after(self, snapshot: Snapshot, redactor: Redactor) -> Effects:
        """Never fails: the tool has run, and its outcome must be recorded whatever else."""

        def capture() -> Effects:
            try:
                before = Manifest.load(self.blobs, snapshot.before)
                after = self.surveyor.resurvey(before)
                changes = diffs.describe_changes(before, after, self.blobs, redactor)
                problem = after.problem and diffs.shown_path(after.problem, redactor)
                return Effects(after.save(self.blobs), problem, changes)
            except (OSError, MissingBlob) as error:
                why = error.strerror if isinstance(error, OSError) else error
                return Effects(None, f"its changes could not be captured ({why})", [])

        return await self.run(capture)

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
            covered = any(manifests.is_within(places[0], root) for root in before.roots)
            if not covered or before.cut_short or after.cut_short:
                return None
            changes = before.differences(after)
            return any(manifests.is_within(found, place) for found in changes for place in places)

        return answer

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
