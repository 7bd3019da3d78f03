"""Looks at the files that a call reads and writes: before it is approved, and around its tool."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import TypeVar

import anyio.to_thread

from pev._calls.request import Request
from pev._run.process import host_name
from pev.evidence.errors import StoreError
from pev.evidence.files import diffs, manifests
from pev.evidence.files.blobs import Blobs, MissingBlob
from pev.evidence.files.manifests import Manifest, Surveyor
from pev.evidence.records.files import FileChange, Snapshot
from pev.evidence.redaction import Redactor
from pev.settings import Settings
from pev.verifiers.call import Changed

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Effects:
    """What a tool did to its `writes`."""

    after: str | None
    problem: str | None
    changes: list[FileChange]


class Targets:
    def __init__(self, settings: Settings, salt: bytes) -> None:
        own = tuple(os.path.realpath(path) for path in settings.own_files())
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
            written: list[str] = []
            for call in request.steps or [request]:
                call.fingerprint = self._fingerprint(call.watched)
                if not call.writes:
                    continue
                manifest = self.surveyor.measure(call.writes)
                if manifest.problem:
                    call.undo_problem = diffs.shown_path(manifest.problem, call.redactor)
                path = os.path.realpath(call.writes[0])
                if call.content is not None and path not in written:
                    call.preview = diffs.describe_intent(
                        path, manifest[path], call.content, call.redactor
                    )
                written.append(path)

        if request.reads or request.writes:
            await self._work(look)

    async def fingerprint(self, paths: Sequence[str]) -> str | None:
        return await self._work(lambda: self._fingerprint(paths)) if paths else None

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
            return not before.differences(self.surveyor.resurvey(before))

        return await self._work(compare)

    def changed(self, snapshot: Snapshot | None) -> Changed:
        """Answers whether a path was changed. The manifests are read only if anyone asks."""

        @cache
        def load(before: str, after: str) -> tuple[list[str], list[str]]:
            first = Manifest.load(self.blobs, before)
            return first.roots, first.differences(Manifest.load(self.blobs, after))

        def answer(path: str) -> bool | None:
            if snapshot is None or snapshot.after is None:
                return None
            roots, changes = load(snapshot.before, snapshot.after)
            places = manifests.roots_of([os.path.abspath(path)])
            if not any(manifests.is_within(places[0], root) for root in roots):
                return None
            return any(manifests.is_within(found, place) for found in changes for place in places)

        return answer

    def _fingerprint(self, paths: Sequence[str]) -> str | None:
        return self.surveyor.survey(paths).fingerprint(self.blobs) if paths else None

    async def _work(self, work: Callable[[], T]) -> T:
        try:
            # Not the shared limiter, which the host's own slow threads may have used up.
            return await anyio.to_thread.run_sync(work, limiter=anyio.CapacityLimiter(1))
        except OSError as error:
            raise StoreError(
                f"A snapshot cannot be kept in {self.blobs.folder}: {error.strerror}. "
                "Check the free space, and this user's right to write there."
            ) from error
