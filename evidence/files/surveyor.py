"""Takes manifests, within the limits that the settings give."""

import os
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace

from msgspec import Struct

from pev.evidence.files import stat_cache
from pev.evidence.files.blobs import Blobs, BlobWriter
from pev.evidence.files.entries import ABSENT, SKIPPED, look
from pev.evidence.files.ignoring import IgnoreRules
from pev.evidence.files.listings import Lister
from pev.evidence.files.manifests import Manifest, WorkspaceState, is_within, located, roots_of
from pev.evidence.files.programs import find_program
from pev.evidence.files.reading import SQLITE_COMPANIONS, Reader
from pev.evidence.files.walking import Ignoring, Walk

_LISTED_ABOVE = 200
"""A declared folder with no more entries than this is named in its manifest, and is not cached."""

_WATCHED_BEYOND_WORKSPACE = 2_000


class Workspace(Struct, frozen=True):
    """A folder in which a call may change anything, and patterns to ignore in it."""

    folder: str
    ignore: tuple[str, ...] = ()


class Surveyor(Struct, frozen=True):
    blobs: Blobs
    max_bytes: int
    max_files: int
    own_files: tuple[str, ...]
    """pev's own files and folders, which are left out, as are SQLite's files beside them."""

    def measure(self, paths: Iterable[str], workspace: Workspace | None = None) -> Manifest:
        """The roots as they are now, and whether they are within the limits. No file is read."""
        with Reader() as reader:
            survey = _Survey(self, reader, self._empty(paths, workspace))
        survey.require_size()
        return survey.manifest

    def survey(
        self, paths: Iterable[str], *, keep: bool = False, workspace: Workspace | None = None
    ) -> Manifest:
        """All under the roots, with digests if it is within the limits. `keep` stores content."""
        if keep:
            self.blobs.make_folder()  # first, so that it is not taken for the tool's work
        with Reader() as reader:
            survey = _Survey(self, reader, manifest := self._empty(paths, workspace))
            survey.require_size()
            survey.digest(keep=keep, reads=manifest.problem is None)
            if keep and manifest.problem is None:
                survey.watch({link: os.path.realpath(link) for link in survey.links()})
        return manifest

    def resurvey(self, before: Manifest) -> Manifest:
        """The same places as `before`. If they have outgrown the limit, new files are not read."""
        workspace = before.workspace and WorkspaceState(
            before.workspace.folder, before.workspace.ignore
        )
        manifest = Manifest(self.blobs, before.roots, before.parents, {}, workspace=workspace)
        if before.cut_short:
            return replace(manifest, problem=before.problem, cut_short=True)
        with Reader() as reader:
            survey = _Survey(self, reader, manifest, before)
            reads = before.problem is None and survey.size <= self.max_bytes
            survey.digest(keep=any(map(survey.is_listed, survey.walks)), reads=reads)
            survey.watch({link: target for link, (target, _) in before.beyond.items()})
        if workspace is None and (link := next(links_written(before, manifest), None)):
            manifest.problem = (
                f"{before.beyond[link][0]} changed, perhaps through the link {link}, "
                "and is not in its writes"
            )
        return manifest

    def _empty(self, paths: Iterable[str], workspace: Workspace | None) -> Manifest:
        roots, state = roots_of(paths), None
        if workspace is not None:
            state = WorkspaceState(os.path.realpath(workspace.folder), list(workspace.ignore))
            roots = list(dict.fromkeys([*roots, state.folder]))
        parents = dict.fromkeys(parent for root in roots for parent in _missing_parents(root))
        return Manifest(self.blobs, roots, list(parents), {}, workspace=state)


def links_written(before: Manifest, after: Manifest) -> Iterator[str]:
    """The links that lead out of the roots, to a place where something changed."""
    for link, (_, state) in before.beyond.items():
        if link not in after.beyond or after.beyond[link][1] != state:
            yield link


class _Survey:
    """Fills in one manifest. Making one looks at the roots, and walks those that are folders."""

    def __init__(
        self, surveyor: Surveyor, reader: Reader, manifest: Manifest, before: Manifest | None = None
    ) -> None:
        self.manifest = manifest
        self.walks: list[Walk] = []
        self._limits, self._blobs, self._reader = surveyor, surveyor.blobs, reader
        self._own = [own + end for own in surveyor.own_files for end in ("", *SQLITE_COMPANIONS)]
        self._began_ns = time.time_ns()
        self._workspace = manifest.workspace.folder if manifest.workspace else None
        for path in (*manifest.roots, *manifest.parents):
            try:
                self._look(path, before)
            except OSError as error:
                self._give_up(f"{path} cannot be read ({error.strerror})")
            if manifest.cut_short:
                break
        sizes = [walk.size for walk in self.walks]
        self.size = sum([*sizes, *(entry.size for entry in manifest.entries.values())])

    def _give_up(self, why: str) -> None:
        self.manifest.problem, self.manifest.cut_short = why, True
        self.walks.clear()

    def _is_own(self, path: str) -> bool:
        return any(is_within(path, own) for own in self._own)

    def _look(self, path: str, before: Manifest | None) -> None:
        manifest = self.manifest
        if self._is_own(path):
            manifest.problem = "it writes to pev's own store"
            return
        # A root that a link now stands above is no longer at that place.
        entry = look(path) if located(path) == path else ABSENT
        if entry.kind != "absent":
            manifest.entries[path] = entry
        if path not in manifest.roots:
            return
        if path == self._workspace and is_within(os.path.realpath(os.path.expanduser("~")), path):
            self._give_up(f"workspace.folder is {path}, which holds a whole home folder")
        elif path == self._workspace and entry.kind != "folder" and before is None:
            self._give_up(f"workspace.folder is {path}, and no such folder exists")
        elif entry.kind == "folder":
            self._walk(path, before)
        elif entry.kind == "special":
            manifest.problem = f"{path} is a device, pipe or socket"
        elif entry.kind == "file" and look(f"{path}-wal").size:
            manifest.problem = f"{path} is an open database, whose log holds its changes"

    def _walk(self, root: str, before: Manifest | None) -> None:
        state = self.manifest.workspace if root == self._workspace else None
        ignoring = Ignoring(IgnoreRules(root, state.ignore, None)) if state else None
        if ignoring and before and before.workspace:
            skipped = frozenset(before.workspace.skipped)
            ignoring = Ignoring(ignoring.patterns, skipped, lambda path: before[path] != ABSENT)
        cache = stat_cache.cache_file(self._blobs, root, ignoring=state is not None)
        room = self._limits.max_files - len(self.manifest.entries)
        room -= sum(walk.count for walk in self.walks)
        known = stat_cache.use(cache, self._blobs)
        walk = Walk(
            root, self._reader, room=room, left_out=self._own, ignoring=ignoring, known=known
        )
        self.walks.append(walk)
        if walk.count > room:
            self._give_up(
                f"it covers more than {self._limits.max_files:,} files (snapshots.maxFiles)"
            )
        elif walk.unreadable and (state is None or root in walk.unreadable):
            self._give_up("{} cannot be read ({})".format(*min(walk.unreadable.items())))
        elif state is not None:
            state.skipped, state.head = sorted(walk.skipped), _git_head(root)

    def require_size(self) -> None:
        limit = self._limits.max_bytes
        if self.manifest.problem is None and self.size > limit:
            self.manifest.problem = (
                f"its files hold {self.size:,} bytes, and snapshots.maxBytes is {limit:,}"
            )

    def is_listed(self, walk: Walk) -> bool:
        return walk.root == self._workspace or walk.count > _LISTED_ABOVE

    def links(self) -> list[str]:
        return [link for walk in self.walks for link in walk.links]

    def digest(self, *, keep: bool, reads: bool) -> None:
        manifest, blobs = self.manifest, self._blobs
        caches = []
        with BlobWriter(blobs) if keep else nullcontext() as writer:
            lister = Lister(blobs, self._reader, writer, reads=reads)
            for path, entry in list(manifest.entries.items()):
                if entry.kind == "file" and (content := lister.file(path, entry.size)):
                    manifest.entries[path] = replace(entry, content=content)
            for walk in self.walks:
                store = keep and self.is_listed(walk)
                folders = lister.tree(walk, self._began_ns, store=store)
                listing = folders[walk.root].listing if walk.root in folders else SKIPPED
                top = {walk.root: replace(manifest.entries[walk.root], listing=listing)}
                if store:
                    manifest.entries |= top
                    caches += [(walk, folders)] * (folders != walk.known)
                else:
                    tree = Manifest(blobs, [], [], top, loaded=lister.unstored).every_entry()
                    manifest.entries |= {path: replace(e, listing="") for path, e in tree.items()}
        for walk, folders in caches:
            file = stat_cache.cache_file(blobs, walk.root, ignoring=walk.root == self._workspace)
            stat_cache.save(file, blobs, folders)
        declared = [root for root in manifest.roots if root != self._workspace]
        for path, why in lister.unreadable.items():
            if any(is_within(path, root) for root in declared):
                manifest.problem = f"{path} cannot be read ({why})"

    def watch(self, targets: dict[str, str]) -> None:
        """Note how things stand where links lead out of the roots.

        Those places are not captured: the run has no turn on them, so a change may be another's.
        """
        manifest = self.manifest
        states: dict[str, str] = {}
        room = _WATCHED_BEYOND_WORKSPACE if self._workspace else self._limits.max_files
        for link, target in sorted(targets.items()):
            if any(is_within(target, root) for root in manifest.roots) or self._is_own(target):
                continue
            if target not in states:
                walk = Walk(target, self._reader, room=room, left_out=self._own + manifest.roots)
                if (room := room - walk.count) < 0:
                    if self._workspace is None:
                        manifest.problem = f"the link {link} leads to more than can be watched"
                    return
                found = look(target) if os.path.lexists(target) else ABSENT
                top = repr((found.kind, found.mode, found.stamp, found.changed_ns)).encode()
                states[target] = self._blobs.digest([top, *(f.packed for f in walk.folders)])
            manifest.beyond[link] = (target, states[target])


def _missing_parents(path: str) -> Iterator[str]:
    while (parent := os.path.dirname(path)) != path and not os.path.lexists(parent):
        yield parent
        path = parent


def _git_head(folder: str) -> str:
    """Empty outside a repository, before its first commit, and without git."""
    if (git := find_program("git", folder)) is None:
        return ""
    try:
        answer = subprocess.run(
            [git, "-C", folder, "rev-parse", "HEAD", "--abbrev-ref", "HEAD"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=5,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    commit, _, branch = answer.stdout.decode(errors="replace").strip().partition("\n")
    return commit[:12] if branch == "HEAD" else f"{commit[:12]} on {branch}"
