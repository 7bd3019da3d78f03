"""The snapshot files that runs name: verifying, copying and collecting them. All of it blocks."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pev.evidence.files import listings, stat_cache
from pev.evidence.files.blobs import Blobs, MissingBlob
from pev.evidence.files.entries import SKIPPED, Entry
from pev.evidence.files.keeping import kept_folder
from pev.evidence.files.manifests import Manifest
from pev.evidence.records.runs import Run


def named_by(run: Run, blobs: Blobs, seen: set[str] | None = None) -> Iterator[str]:
    """The digests of all that an undo needs. Of a large folder, that is only what changed in it.

    `seen` gathers the listings that have been named with all that is under them.
    """
    if (snapshot := run.snapshot) is None:
        return
    seen = set() if seen is None else seen
    yield from filter(None, (snapshot.before, snapshot.after))
    with suppress(MissingBlob):  # whoever looks for the manifest itself finds that out
        before = Manifest.load(blobs, snapshot.before)
        yield from _contents(before.entries.values())
        after = Manifest.load(blobs, snapshot.after) if snapshot.after else None
        if after is None or run.lease is not None or snapshot.shared_with:
            for entry in (*before.entries.values(), *(after.entries.values() if after else ())):
                if entry.listing not in ("", SKIPPED):
                    yield from listings.named_by(blobs, entry.listing, seen)
            return
        for path, old, new in before.pairs(after):
            yield from {old.listing, new.listing} - {"", SKIPPED}
            # A file that a manifest names itself is stored only as it was before the tool.
            yield from _contents([old] if path in after.entries else [old, new])
        yield from {*before.loaded, *after.loaded}


def _contents(entries: Iterable[Entry]) -> Iterator[str]:
    return (entry.content for entry in entries if entry.kind == "file" and not entry.is_unread)


def _is_digest(name: str) -> bool:
    return len(name) == 64 and not name.strip("0123456789abcdef")


def _files(folder: Path) -> Iterator[os.DirEntry[str]]:
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        yield from entries


def _is_sound(blobs: Blobs, digest: str) -> bool:
    """Not if it is damaged, or is of another store that shares the folder."""
    try:
        for _ in blobs.read(digest):
            pass
    except MissingBlob:
        return False
    return True


def verify_all(blobs: Blobs) -> tuple[int, set[str]]:
    """How many of the stored files are sound, and those that are not. Each is read once."""
    count, unsound = 0, set()
    for file in _files(blobs.folder):
        if _is_digest(file.name):
            if _is_sound(blobs, file.name):
                count += 1
            elif os.path.lexists(file):
                unsound.add(file.name)
    return count, unsound


def copy(runs: Iterable[Run], source: Blobs, target: Blobs) -> tuple[int, list[str]]:
    """How many files were copied, and the runs for which one is missing or damaged."""
    count, incomplete = 0, []
    for run in runs:
        for digest in named_by(run, source):
            if not target.has(digest):
                try:
                    target.put(source.read(digest))
                    count += 1
                except MissingBlob:
                    incomplete += [run.id] * (run.id not in incomplete)
    return count, incomplete


class Collector:
    """Mark and sweep. The marks are empty files, so that memory does not grow with their number."""

    def __init__(self, blobs: Blobs) -> None:
        self.removed = self.removed_bytes = self.too_recent = 0
        self._blobs = blobs
        self._seen: set[str] = set()
        self._marks = tempfile.TemporaryDirectory(prefix="marks-", dir=blobs.folder)
        # By the clock that stamps the snapshots, which on a shared disk is not this machine's.
        self._started = os.stat(self._marks.name).st_mtime

    def close(self) -> None:
        self._marks.cleanup()

    def mark(self, runs: Iterable[Run]) -> None:
        for run in runs:
            self._mark(named_by(run, self._blobs, self._seen))

    def _mark(self, digests: Iterable[str]) -> None:
        for digest in filter(_is_digest, digests):
            Path(self._marks.name, digest).touch()

    def mark_caches(self, unused_seconds: float, *, dry_run: bool) -> None:
        """A cache of stats vouches for the content that it names. One that is long unused goes."""
        cutoff = self._started - unused_seconds
        for file in _files(stat_cache.cache_folder(self._blobs)):
            with suppress(FileNotFoundError):
                if os.lstat(file).st_mtime < cutoff and (dry_run or self._remove(file, cutoff)):
                    continue
                for known in stat_cache.load(Path(file), self._blobs).values():
                    self._mark(listings.named_by(self._blobs, known.listing, self._seen))

    def remove_kept(self, pruned: Iterable[Run]) -> None:
        """What the undo of a command kept goes with the rest of its run."""
        for run in pruned:
            if run.undo is not None:
                shutil.rmtree(kept_folder(self._blobs, run.id), ignore_errors=True)

    def sweep(self, grace_seconds: float, *, dry_run: bool) -> None:
        """A file written or reused within the grace may be of a run that is not yet stored."""
        cutoff = self._started - grace_seconds
        for file in _files(self._blobs.folder):
            if file.is_dir() or os.path.exists(os.path.join(self._marks.name, file.name)):
                continue
            if not (file.name.startswith("partial-") or _is_sound(self._blobs, file.name)):
                continue
            with suppress(FileNotFoundError):
                found = os.lstat(file)
                if found.st_mtime < cutoff and (dry_run or self._remove(file, cutoff)):
                    self.removed += 1
                    self.removed_bytes += found.st_size
                else:
                    self.too_recent += 1

    def _remove(self, file: os.DirEntry[str], cutoff: float) -> bool:
        # A run may reuse it at this very moment. Once it is moved, that run either has touched it
        # already, or finds nothing and stores it again.
        aside = self._blobs.folder / f"partial-removed-{os.urandom(8).hex()}"
        os.rename(file, aside)
        if os.lstat(aside).st_mtime < cutoff:
            os.unlink(aside)
            return True
        os.replace(aside, file)
        return False
