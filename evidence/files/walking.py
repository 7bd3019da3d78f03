"""The first half of a capture: the stats of everything under a folder. No content is read."""

import marshal
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from stat import S_ISDIR, S_ISLNK, S_ISREG

from pev.evidence import limits
from pev.evidence.files.entries import Stats, stats_of
from pev.evidence.files.ignoring import IgnoreRules, is_ignored, rules_above, rules_in
from pev.evidence.files.reading import Reader
from pev.evidence.files.stat_cache import Known


@dataclass(slots=True)
class Folder:
    path: str
    count: int
    packed: bytes = b""
    """Its `stats`, in a form that is small and quick to compare."""
    subfolders: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """Folders that are not looked into, and files that are not read."""
    rules: str = ""
    verdicts: dict[str, bool] = field(default_factory=dict)

    def stats(self) -> dict[str, Stats]:
        found: dict[str, Stats] = marshal.loads(self.packed)
        return found


@dataclass(frozen=True, slots=True)
class Ignoring:
    """What a walk of a workspace leaves out, besides what its `.gitignore` files name."""

    patterns: IgnoreRules
    skipped_earlier: frozenset[str] = frozenset()
    found_earlier: Callable[[str], bool] = lambda path: False

    def skips(self, folder: str, ignored: bool) -> bool:
        """The choices of the walk before a command stand, whatever the command did to the rules."""
        return folder in self.skipped_earlier or (ignored and not self.found_earlier(folder))


class Walk:
    """Making one walks the tree, until it has met more than `room` entries."""

    def __init__(
        self,
        root: str,
        reader: Reader,
        *,
        room: int,
        left_out: Iterable[str],
        ignoring: Ignoring | None = None,
        known: Mapping[str, Known] = {},
    ) -> None:
        self.root = root
        self.known = known
        self.folders: list[Folder] = []
        """Each before those that are in it."""
        self.links: list[str] = []
        self.skipped: list[str] = []
        """The folders that were left out as ignored."""
        self.unreadable: dict[str, str] = {}
        """The folders that could not be listed, and why."""
        self.count = self.size = 0
        self._room, self._ignoring = room, ignoring
        self._left_out: dict[str, list[str]] = {}
        for parent, name in map(os.path.split, left_out):
            self._left_out.setdefault(parent, []).append(name)
        pending = [(root, rules_above(root, reader) if ignoring else None)]
        while pending and self.count <= room:
            path, rules = pending.pop()
            try:
                stats = self._list(path)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                self.unreadable[path] = error.strerror or str(error)
                continue
            if ignoring is not None and ".gitignore" in stats:
                rules = rules_in(path, rules, reader)
            self.folders.append(folder := self._sort(path, stats, rules))
            pending += [(os.path.join(path, name), rules) for name in folder.subfolders]

    def _list(self, path: str) -> dict[str, Stats]:
        stats = {}
        left_out = self._left_out.get(path, ())
        with os.scandir(path) as entries:
            for entry in islice(entries, self._room - self.count + len(left_out) + 2):
                try:
                    stats[entry.name] = stats_of(entry.stat(follow_symlinks=False))
                except FileNotFoundError:
                    continue
        for name in left_out:
            stats.pop(name, None)
        if self._ignoring is not None and ".git" in stats and not S_ISDIR(stats[".git"][0]):
            del stats[".git"]
        self.count += len(stats)
        return stats

    def _sort(self, path: str, stats: dict[str, Stats], rules: IgnoreRules | None) -> Folder:
        folder = Folder(path, len(stats))
        if self._ignoring is not None:
            folder.rules = self._ignoring.patterns.digest + (rules.digest if rules else "")
        size, small = 0, limits.IGNORED_FILE_BYTES
        for name, found in stats.items():
            if S_ISREG(found[0]):
                if found[1] > small and self._is_ignored(folder, name, rules):
                    folder.skipped.append(name)
                else:
                    size += found[1]
            elif S_ISDIR(found[0]):
                # A folder's times and size say nothing that its listing does not.
                stats[name] = (found[0], 0, 0, 0, 0, found[5], found[6], 0)
                skips = self._skips_folder(folder, name, rules)
                (folder.skipped if skips else folder.subfolders).append(name)
            elif S_ISLNK(found[0]):
                self.links.append(os.path.join(path, name))
        self.size += size
        folder.packed = marshal.dumps(stats, 2)  # in later versions, equal values can differ
        return folder

    def _skips_folder(self, folder: Folder, name: str, rules: IgnoreRules | None) -> bool:
        if self._ignoring is None:
            return False
        ignored = self._is_ignored(folder, f"{name}/", rules)
        if skips := self._ignoring.skips(path := os.path.join(folder.path, name), ignored):
            self.skipped.append(path)
        return skips

    def _is_ignored(self, folder: Folder, name: str, rules: IgnoreRules | None) -> bool:
        """A folder's name ends with a slash."""
        if self._ignoring is None:
            return False
        known = self.known.get(folder.path)
        verdict = known.verdicts.get(name) if known and known.rules == folder.rules else None
        if verdict is None:
            path, patterns = os.path.join(folder.path, name.rstrip("/")), self._ignoring.patterns
            verdict = is_ignored(path, patterns, rules, is_folder=name.endswith("/"))
        folder.verdicts[name] = verdict
        return verdict
