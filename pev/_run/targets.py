"""Looks at the files that a call reads and writes: before it is approved, and around its tool."""

import os
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TypeVar

import anyio.to_thread
from msgspec import Struct

from pev._calls.request import Request
from pev._run.process import host_name, require_no_fork
from pev.evidence.errors import StoreError
from pev.evidence.files import diffs, manifests
from pev.evidence.files.blobs import Blobs, MissingBlob
from pev.evidence.files.manifests import Manifest
from pev.evidence.files.surveyor import Surveyor
from pev.evidence.records.files import FileChange, Snapshot
from pev.evidence.redaction import Redactor
from pev.settings import Settings
from pev.verifiers.call import Changed

T = TypeVar("T")


class Effects(Struct, frozen=True):
    """What a tool did to its `writes`."""

    after: str | None
    problem: str | None
    changes: list[FileChange]


class Targets:
    def __init__(self, settings: Settings, salt: bytes) -> None:
        own = tuple(os.path.realpath(path) for path in settings.own_files())
        self._pid = os.getpid()
        self._spans_hosts = settings.spans_hosts
        self.host_key = host_name() if self._spans_hosts else ""
        """Tells this machine's paths from another's. Those who share a SQLite file share a disk."""
        self.blobs = Blobs(settings.snapshot_folder(), salt)
        self.surveyor = Surveyor(
            self.blobs, settings.snapshots.max_bytes, settings.snapshots.max_files, own
        )

    def is_elsewhere(self, host: str | None) -> bool:
        return self._spans_hosts and host not in (None, host_name())

    async def show_to_approver(self, request: Request) -> None:
        """Note on the request what its paths hold now, and what it would make of them."""

        def look() -> None:
            request.fingerprint = self._fingerprint(request.watched)
            if request.reads and (found := self.surveyor.measure(request.reads)).cut_short:
                why = diffs.shown_path(found.problem or "", request.redactor)
                request.warnings.append(f"A change to what it reads may go unnoticed: {why}.")
            for step in request.steps:
                step.fingerprint = self._fingerprint(step.watched, step.written_earlier)
            for call in request.steps or [request]:
                manifest = self.surveyor.measure(call.writes)
                if manifest.problem:
                    call.undo_problem = diffs.shown_path(manifest.problem, call.redactor)
                if call.content is None:
                    continue
                path = os.path.realpath(alias := call.writes[0])
                if not any(manifests.overlap(path, other) for other in call.written_earlier):
                    call.preview = diffs.describe_intent(
                        path, manifest[path], call.content, request.redactor, alias
                    )

        if request.reads or request.writes:
            await self._work(look)

    async def fingerprint(self, paths: Sequence[str], but_for: Sequence[str] = ()) -> str | None:
        return await self._work(lambda: self._fingerprint(paths, but_for)) if paths else None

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
            return await self._work(compare)
        except MissingBlob:
            return False

    async def before(self, request: Request, now: datetime) -> Snapshot:
        def capture() -> Snapshot:
            manifest = self.surveyor.survey(request.writes, keep=True)
            return Snapshot(
                host=host_name(),
                taken_at_utc=now,
                before=manifest.save(self.blobs),
                problem=manifest.problem and diffs.shown_path(manifest.problem, request.redactor),
            )

        return await self._work(capture)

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

        return await self._work(capture)

    async def are_untouched(self, snapshot: Snapshot) -> bool:
        """Whether the paths are still as they were before the tool."""

        def compare() -> bool:
            try:
                before = Manifest.load(self.blobs, snapshot.before)
            except MissingBlob:
                return False
            now = self.surveyor.resurvey(before)
            return not (before.cut_short or now.cut_short or before.differences(now))

        return await self._work(compare)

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

    async def _work(self, work: Callable[[], T]) -> T:
        require_no_fork(self._pid)
        try:
            # Not the shared limiter, which the host's own slow threads may have used up.
            return await anyio.to_thread.run_sync(work, limiter=anyio.CapacityLimiter(1))
        except OSError as error:
            raise StoreError(
                f"A snapshot cannot be kept in {self.blobs.folder}: {error.strerror}. "
                "Check the free space, and this user's right to write there."
            ) from error
