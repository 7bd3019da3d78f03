"""The state of some paths at one moment: content, mode, link or absence, and folders' trees."""

import json
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import Literal, Self

from msgspec import Struct

from pev.evidence.files.blobs import Blobs
from pev.evidence.files.reading import Reader

_MAX_LINKS = 40
SQLITE_COMPANIONS = ("-wal", "-shm", "-journal")


@dataclass(frozen=True, slots=True)
class Entry:
    """Two entries are equal if their kind, mode and content are."""

    kind: Literal["absent", "file", "link", "folder", "special"]
    mode: int = 0
    content: str = ""
    """A file's digest or, if that was not taken, its `stamp`; a link's target."""
    size: int = field(default=0, compare=False)
    uid: int = field(default=-1, compare=False)
    gid: int = field(default=-1, compare=False)
    inode: int = field(default=0, compare=False)
    links: int = field(default=1, compare=False)
    stamp: str = field(default="", compare=False)
    """Changes whenever the file does, as far as its metadata can tell."""

    def is_like(self, other: "Entry") -> bool:
        if self.kind == other.kind == "file" and (
            self.content == self.stamp or other.content == other.stamp
        ):
            return (self.mode, self.stamp) == (other.mode, other.stamp)
        return self == other


ABSENT = Entry("absent")


def look(path: str) -> Entry:
    """What is at `path` now, without following a link or reading a file."""
    try:
        info = os.lstat(path)
        if stat.S_ISLNK(info.st_mode):
            return Entry("link", content=os.readlink(path))
    except (FileNotFoundError, NotADirectoryError):
        return ABSENT
    mode = stat.S_IMODE(info.st_mode)
    if stat.S_ISDIR(info.st_mode):
        return Entry("folder", mode, uid=info.st_uid, gid=info.st_gid)
    if not stat.S_ISREG(info.st_mode):
        return Entry("special", mode)
    stamp = f"{info.st_size}:{info.st_mtime_ns}:{info.st_ino}"
    return Entry(
        "file",
        mode,
        stamp,
        info.st_size,
        info.st_uid,
        info.st_gid,
        info.st_ino,
        info.st_nlink,
        stamp,
    )


def read(path: str, blobs: Blobs, reader: Reader) -> Entry:
    """What is at `path` now, with a file's digest."""
    entry = look(path)
    if entry.kind != "file":
        return entry
    return replace(entry, content=blobs.digest(reader.chunks(path)))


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


class Manifest(Struct):
    """Under the `roots`, whatever has no entry is absent."""

    roots: list[str]
    parents: list[str]
    """Folders above the roots that were missing at first. Only they are noted, not their trees."""
    entries: dict[str, Entry]
    problem: str | None = None
    """Why the entries are too few or too vague to restore from."""
    cut_short: bool = False
    """Some paths were not looked at, so having no entry proves nothing."""
    beyond: dict[str, tuple[str, str]] = {}
    """For each link that leads out of the roots, its target and a digest of the stats there."""

    def __getitem__(self, path: str) -> Entry:
        return self.entries.get(path, ABSENT)

    def differences(self, later: "Manifest") -> list[str]:
        """The paths that differ, each folder before what is in it."""
        if self.cut_short or later.cut_short:
            return []
        paths = {*self.entries, *later.entries}
        return sorted(path for path in paths if not self[path].is_like(later[path]))

    def fingerprint(self, blobs: Blobs, but_for: Sequence[str] = ()) -> str:
        """A digest of all but the paths in `but_for`, and the folders that writing them makes."""
        states = [
            (path, entry.kind, entry.mode, entry.content)
            for path, entry in sorted(self.entries.items())
            if path not in self.parents and not any(overlap(path, other) for other in but_for)
        ]
        return blobs.digest([json.dumps([[] if but_for else self.roots, states]).encode()])

    def save(self, blobs: Blobs) -> str:
        entries = {path: astuple(entry) for path, entry in self.entries.items()}
        fields = [self.roots, self.parents, entries, self.problem, self.cut_short, self.beyond]
        digest = blobs.put([json.dumps(fields).encode()])
        blobs.sync()
        return digest

    @classmethod
    def load(cls, blobs: Blobs, digest: str) -> Self:
        roots, parents, entries, *notes = json.loads(b"".join(blobs.read(digest)))
        return cls(roots, parents, {path: Entry(*row) for path, row in entries.items()}, *notes)


class Surveyor(Struct, frozen=True):
    """Takes manifests, within the limits that the settings give."""

    blobs: Blobs
    max_bytes: int
    max_files: int
    own_files: tuple[str, ...]
    """pev's own files and folders, which are left out, as are SQLite's files beside them."""

    def measure(self, paths: Iterable[str]) -> Manifest:
        """The paths as they are now, without reading any file."""
        roots = roots_of(paths)
        parents = dict.fromkeys(parent for root in roots for parent in _missing_parents(root))
        manifest = self._walk(roots, list(parents))
        size = sum(entry.size for entry in manifest.entries.values())
        if manifest.problem is None and size > self.max_bytes:
            manifest.problem = (
                f"its files hold {size:,} bytes, and snapshots.maxBytes is {self.max_bytes:,}"
            )
        return manifest

    def survey(self, paths: Iterable[str], *, keep: bool = False) -> Manifest:
        """The same with digests, if it is within the limits. With `keep`, content is stored too."""
        manifest = self.measure(paths)
        if manifest.problem is None:
            self._digest(manifest, keep)
        if keep and manifest.problem is None:
            links = (path for path, entry in manifest.entries.items() if entry.kind == "link")
            self._watch(manifest, {link: os.path.realpath(link) for link in links})
        return manifest

    def resurvey(self, before: Manifest) -> Manifest:
        """The same places as `before`, told apart by the same means."""
        manifest = self._walk(before.roots, before.parents)
        if all(entry.content != entry.stamp for entry in before.entries.values() if entry.stamp):
            self._digest(manifest, keep=False)
        self._watch(manifest, {link: target for link, (target, _) in before.beyond.items()})
        for link, (target, state) in manifest.beyond.items():
            if state != before.beyond[link][1]:
                manifest.problem = (
                    f"{target} changed, perhaps through the link {link}, and is not in its writes"
                )
        return manifest

    def _watch(self, manifest: Manifest, targets: dict[str, str]) -> None:
        """Note how things stand where links lead out of the roots.

        Those places are not captured: the run has no turn on them, so a change may be another's.
        """
        states: dict[str, str] = {}
        room = self.max_files
        for link, target in targets.items():
            if any(is_within(target, root) for root in manifest.roots) or self._is_own(target):
                continue
            if target not in states:
                there = self._walk([target], [], but_for=manifest.roots)
                if there.cut_short or (room := room - len(there.entries)) < 0:
                    manifest.problem = f"the link {link} leads to more than can be watched"
                    return
                states[target] = there.fingerprint(self.blobs)
            manifest.beyond[link] = (target, states[target])

    def _walk(self, roots: list[str], parents: list[str], but_for: Sequence[str] = ()) -> Manifest:
        manifest = Manifest(roots, parents, {})
        pending = [*roots, *parents]
        while pending:
            path = pending.pop()
            if path in but_for:
                continue
            if path.startswith(self.own_files) and self._is_own(path):
                if path in roots:
                    manifest.problem = "it writes to pev's own store"
                continue
            if len(manifest.entries) >= self.max_files:
                manifest.problem = (
                    f"it covers more than {self.max_files:,} files (snapshots.maxFiles)"
                )
                manifest.cut_short = True
                break
            try:
                # A root that a link now stands above is no longer at that place.
                moved = (path in roots or path in parents) and located(path) != path
                entry = ABSENT if moved else look(path)
                if entry.kind != "absent":
                    manifest.entries[path] = entry
                if entry.kind == "folder" and path not in parents:
                    pending += [os.path.join(path, name) for name in sorted(os.listdir(path))]
            except OSError as error:
                manifest.problem = f"{path} cannot be read ({error.strerror})"
                manifest.cut_short = True
            else:
                if entry.kind == "file" and path in roots and look(f"{path}-wal").size:
                    manifest.problem = f"{path} is an open database, whose log holds its changes"
                if entry.kind == "special" and path in roots:
                    manifest.problem = f"{path} is a device, pipe or socket"
        return manifest

    def _is_own(self, path: str) -> bool:
        return any(
            is_within(path, own) or path.removeprefix(own) in SQLITE_COMPANIONS
            for own in self.own_files
        )

    def _digest(self, manifest: Manifest, keep: bool) -> None:
        digested = {}
        with Reader() as reader:
            for path, entry in manifest.entries.items():
                if entry.kind != "file":
                    continue
                try:
                    digest = self.blobs.digest(reader.chunks(path))
                except OSError as error:
                    manifest.problem = f"{path} cannot be read ({error.strerror})"
                    return
                if keep and not self.blobs.has(digest):
                    digest = self.blobs.put(reader.chunks(path))
                digested[path] = replace(entry, content=digest)
        manifest.entries.update(digested)


def _missing_parents(path: str) -> Iterator[str]:
    while (parent := os.path.dirname(path)) != path and not os.path.lexists(parent):
        yield parent
        path = parent
