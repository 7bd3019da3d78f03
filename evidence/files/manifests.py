"""The state of some paths at one moment: content, mode, link or absence, and folders' trees."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, field
from typing import Self

from pev.evidence.files import listings
from pev.evidence.files.blobs import Blobs
from pev.evidence.files.entries import ABSENT, SKIPPED, Entry, entry_of
from pev.evidence.files.listings import Listing

_MAX_LINKS = 40
_STORED_FIELDS = ("roots", "parents", "entries", "problem", "cut_short", "beyond", "workspace")


def located(path: str) -> str:
    """`path` with every link resolved but its last part, which may be what a tool replaces."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name) if name else path


def roots_of(paths: Iterable[str]) -> list[str]:
    """Each path and, if it is a link, all that a write through it would reach."""
    roots: dict[str, None] = {}
    for path in map(located, paths):
        for _ in range(_MAX_LINKS):
            roots[path] = None
            if not os.path.islink(path):
                break
            target = os.path.join(os.path.dirname(path), os.readlink(path)).rstrip(os.sep) or os.sep
            dots = os.path.basename(target) in (os.curdir, os.pardir)
            path = os.path.realpath(target) if dots else located(target)
    return list(roots)


def is_within(path: str, root: str) -> bool:
    return path == root or path.startswith(root.rstrip(os.sep) + os.sep)


def overlap(path: str, other: str) -> bool:
    return is_within(path, other) or is_within(other, path)


@dataclass
class WorkspaceState:
    """What a manifest knows of the root that is a workspace."""

    folder: str
    ignore: list[str]
    head: str = ""
    """Git's HEAD: the commit, and the branch if there is one."""
    skipped: list[str] = field(default_factory=list)
    """The ignored folders."""
    foreign: list[str] = field(default_factory=list)
    """After a tool: the paths that other runs changed meanwhile."""
    shared: dict[str, list[str]] = field(default_factory=dict)
    """After a tool: the paths whose change may be another run's, with the ids of those runs."""


@dataclass
class Manifest:
    """Under the `roots`, whatever has no entry and is in no folder's listing is absent."""

    blobs: Blobs
    roots: list[str]
    parents: list[str]
    """Folders above the roots that were missing at first. Only they are noted, not their trees."""
    entries: dict[str, Entry]
    problem: str | None = None
    """Why the entries are too few or too vague to restore from."""
    cut_short: bool = False
    """Some paths were not looked at, so having no entry proves nothing."""
    beyond: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For each link that leads out of the roots, its target and a digest of the stats there."""
    workspace: WorkspaceState | None = None
    loaded: dict[str, Listing] = field(default_factory=dict)
    """The listings that are at hand. Any other is read when needed, which may raise MissingBlob."""

    def __getitem__(self, path: str) -> Entry:
        entry, names = self._nearest(path)
        return ABSENT if names else entry

    def covers(self, path: str) -> bool:
        """Whether a change at `path` would show."""
        within = path in self.parents or any(is_within(path, root) for root in self.roots)
        return within and not self.cut_short and self._nearest(path)[0].listing != SKIPPED

    def _nearest(self, path: str) -> tuple[Entry, list[str]]:
        """The entry of `path`, or of the nearest known path above it and the names in between."""
        names = []
        while path not in self.entries:
            path, name = os.path.split(path)
            names.append(name)
            if not name:
                return ABSENT, names
        entry = self.entries[path]
        while names and (row := self._listing(entry).get(names[-1])):
            entry = entry_of(*row)
            names.pop()
        return entry, names

    def _listing(self, folder: Entry) -> Listing:
        if folder.listing in ("", SKIPPED):
            return {}
        if folder.listing not in self.loaded:
            self.loaded[folder.listing] = listings.load(self.blobs, folder.listing)
        return self.loaded[folder.listing]

    def every_entry(self) -> dict[str, Entry]:
        found, pending = dict(self.entries), list(self.entries)
        while pending:
            for name, row in self._listing(found[folder := pending.pop()]).items():
                if (path := os.path.join(folder, name)) not in found:
                    found[path] = entry_of(*row)
                    pending.append(path)
        return found

    def pairs(self, later: "Manifest") -> Iterator[tuple[str, Entry, Entry]]:
        """Each path that may differ, as it is in both. Listings that are equal are not opened."""
        if self.cut_short or later.cut_short:
            return
        named = {*self.entries, *later.entries}
        pending = [(path, self[path], later[path]) for path in named]
        while pending:
            yield (pair := pending.pop())
            folder, old, new = pair
            if old.listing == new.listing or SKIPPED in (old.listing, new.listing):
                continue
            olds, news = self._listing(old), later._listing(new)
            for name in {*olds, *news}:
                rows = olds.get(name), news.get(name)
                if rows[0] != rows[1] and (path := os.path.join(folder, name)) not in named:
                    old, new = (entry_of(*row) if row else ABSENT for row in rows)
                    pending.append((path, old, new))

    def changes(self, later: "Manifest") -> dict[str, tuple[Entry, Entry]]:
        """The paths that differ, each folder before what is in it, but not other runs' changes."""
        foreign = set(later.workspace.foreign if later.workspace else ())
        found = {
            path: (old, new)
            for path, old, new in self.pairs(later)
            if not (old.is_like(new) or SKIPPED in (old.listing, new.listing) or path in foreign)
        }
        return dict(sorted(found.items()))

    def differences(self, later: "Manifest") -> list[str]:
        return list(self.changes(later))

    def fingerprint(self, blobs: Blobs, but_for: Sequence[str] = ()) -> str:
        """A digest of all but the paths in `but_for`, and the folders that writing them makes."""
        states = [
            (path, entry.kind, entry.mode, entry.content)
            for path, entry in sorted(self.every_entry().items())
            if path not in self.parents and not any(overlap(path, other) for other in but_for)
        ]
        return blobs.digest([json.dumps([[] if but_for else self.roots, states]).encode()])

    def save(self, blobs: Blobs) -> str:
        fields = [getattr(self, name) for name in _STORED_FIELDS]
        digest = blobs.put([json.dumps(fields, default=astuple).encode()])
        blobs.sync()
        return digest

    @classmethod
    def load(cls, blobs: Blobs, digest: str) -> Self:
        fields = dict(zip(_STORED_FIELDS, json.loads(b"".join(blobs.read(digest))), strict=False))
        fields["entries"] = {path: Entry(*row) for path, row in fields["entries"].items()}
        if fields.get("workspace"):
            fields["workspace"] = WorkspaceState(*fields["workspace"])
        return cls(blobs, **fields)
