"""The second half of a capture: reads the files whose stats changed, and lists each folder.

A listing is a blob that gives the stats and digest of each thing in one folder, and a subfolder's
digest is that of its own listing. So a capture stores only the folders in which something changed.
"""

import hashlib
import json
import logging
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from stat import S_ISDIR, S_ISLNK, S_ISREG

from pev.evidence.files.blobs import Blobs, BlobWriter, MissingBlob
from pev.evidence.files.entries import SKIPPED, Stats
from pev.evidence.files.reading import Reader
from pev.evidence.files.reading_child import CHUNK
from pev.evidence.files.stat_cache import Known
from pev.evidence.files.walking import Folder, Walk

log = logging.getLogger("pev")

Listing = dict[str, tuple[Stats, str]]
"""For each name, the arguments of `entry_of`."""

_SECOND = 1_000_000_000
_PROGRESS_SECONDS = 2


def load(blobs: Blobs, digest: str) -> Listing:
    rows = json.loads(b"".join(blobs.read(digest)))
    return {name: (tuple(stats), content) for name, (stats, content) in rows.items()}


def named_by(blobs: Blobs, digest: str, seen: set[str]) -> Iterator[str]:
    """A listing's digest and all those under it, but for the listings that were `seen` before."""
    pending = [digest]
    while pending:
        if (digest := pending.pop()) in seen:
            continue
        seen.add(digest)
        yield digest
        with suppress(MissingBlob):  # whoever looks for the listing itself finds that out
            for stats, content in load(blobs, digest).values():
                if S_ISDIR(stats[0]) and content != SKIPPED:
                    pending.append(content)
                elif S_ISREG(stats[0]) and content:
                    yield content


def is_settled(changed_ns: int, now_ns: int) -> bool:
    """Whether another write must move the change time. Some file systems count in 2 s steps."""
    is_coarse = changed_ns % (_SECOND // 100) == 0
    return now_ns - changed_ns > (3 * _SECOND if is_coarse else _SECOND // 10)


class Lister:
    """Digests files and folders. With a `writer` it stores them too."""

    def __init__(
        self, blobs: Blobs, reader: Reader, writer: BlobWriter | None, *, reads: bool
    ) -> None:
        self.unreadable: dict[str, str] = {}
        """The files that could not be read, and why."""
        self.unstored: dict[str, Listing] = {}
        """The listings that were made and not stored, by digest."""
        self._blobs, self._reader, self._writer, self._reads = blobs, reader, writer, reads
        self._next_report = time.monotonic() + _PROGRESS_SECONDS

    def file(self, path: str, size: int) -> str:
        """The file's digest, or nothing if it is not read."""
        if not self._reads:
            return ""
        try:
            if size < CHUNK:
                content = b"".join(self._reader.chunks(path))
            else:
                digest = self._blobs.digest(self._reader.chunks(path))
        except OSError as error:
            self.unreadable[path] = error.strerror or str(error)
            return ""
        if size < CHUNK:
            return self._writer.add(content) if self._writer else self._blobs.digest([content])
        if self._writer is None or self._blobs.has(digest):
            return digest
        return self._blobs.put(self._reader.chunks(path))

    def tree(self, walk: Walk, began_ns: int, *, store: bool) -> dict[str, Known]:
        """Each folder of a walk that began at that time. With `store`, so are their listings."""
        found: dict[str, Known] = {}
        done = 0
        for folder in reversed(walk.folders):
            below = {
                name: known.listing if (known := found.get(path)) else SKIPPED
                for name in folder.subfolders
                for path in [os.path.join(folder.path, name)]
            }
            choices = repr((below, folder.skipped, self._reads)).encode()
            signature = hashlib.blake2b(folder.packed + choices, digest_size=16).hexdigest()
            known = walk.known.get(folder.path)
            if known and known.signature == signature and not known.unsettled:
                digest, unsettled = known.listing, known.unsettled
            else:
                stats = self._reporting(folder.stats().items(), walk, done)
                listing, unsettled = self._list(folder, stats, below, known, began_ns)
                digest = self._keep(listing, store)
            done += folder.count
            found[folder.path] = Known(signature, digest, unsettled, folder.rules, folder.verdicts)
        return found

    def _list(
        self,
        folder: Folder,
        found: Iterable[tuple[str, Stats]],
        below: dict[str, str],
        known: Known | None,
        began_ns: int,
    ) -> tuple[Listing, list[str]]:
        earlier: Listing = {}
        if known is not None:
            with suppress(MissingBlob):
                earlier = load(self._blobs, known.listing)
            for name in known.unsettled:
                earlier.pop(name, None)
        listing, unsettled, skipped = {}, [], set(folder.skipped)
        for name, stats in found:
            content = earlier[name][1] if name in earlier and earlier[name][0] == stats else ""
            if S_ISDIR(stats[0]):
                content = below.get(name, SKIPPED)
            elif not content and name not in skipped:
                path = os.path.join(folder.path, name)
                if S_ISREG(stats[0]):
                    content = self.file(path, stats[1])
                elif S_ISLNK(stats[0]):
                    with suppress(OSError):
                        content = os.readlink(path)
                if path in self.unreadable or not is_settled(stats[3], began_ns):
                    unsettled.append(name)
                if not content and not os.path.lexists(path):
                    self.unreadable.pop(path, None)
                    continue
            listing[name] = (stats, content)
        return listing, unsettled

    def _keep(self, listing: Listing, store: bool) -> str:
        content = json.dumps(listing, sort_keys=True, separators=(",", ":")).encode()
        if store and self._writer is not None:
            return self._writer.add(content)
        self.unstored[digest := self._blobs.digest([content])] = listing
        return digest

    def _reporting(
        self, found: Iterable[tuple[str, Stats]], walk: Walk, done: int
    ) -> Iterator[tuple[str, Stats]]:
        for number, item in enumerate(found, done):
            if time.monotonic() > self._next_report:
                self._next_report = time.monotonic() + _PROGRESS_SECONDS
                log.warning(
                    "pev is capturing %s: %s of %s files. Later captures read only what changed.",
                    *(walk.root, f"{number:,}", f"{walk.count:,}"),
                )
            yield item
