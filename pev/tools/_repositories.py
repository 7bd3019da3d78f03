"""Finds the git repositories in and around a workspace."""

import os
import re
import subprocess
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from pev.evidence.files.ignoring import IgnoreRules, is_ignored, rules_above, rules_in
from pev.evidence.files.listings import is_settled
from pev.evidence.files.programs import find_program
from pev.evidence.files.reading import Reader

_USUAL_SETTINGS = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks)"
    r"|extensions\.(objectformat|refstorage)|user\.(name|email)"
    r"|remote\..+\.(url|fetch|tagopt)|branch\..+\.(remote|merge)"
)
"""What `git init` and `git clone` write. None of it makes `git status` run a program."""


class Repository(Struct, frozen=True):
    """The one that the workspace is in."""

    top: str
    folder: str
    """`.git`, or the folder that it names in a worktree or a submodule."""
    common: str
    """The folder that worktrees share, with the objects, the settings and the hooks."""

    def tracked(self, paths: Sequence[str], workspace: str) -> dict[str, bytes]:
        """The files at or under `paths` that git tracks, each with its content in the index."""
        if not paths:
            return {}
        place = ("-C", self.top, f"--git-dir={self.folder}", f"--work-tree={self.top}")
        listed = _git(workspace, *place, "--literal-pathspecs", "ls-files", "-sz", "--", *paths)
        found = {}
        for row in filter(None, os.fsdecode(listed or b"").split("\0")):
            fields, _, name = row.partition("\t")
            mode, digest, _ = fields.split()
            if mode.startswith("100"):  # a file, not a link or a submodule
                content = _git(workspace, *place, "cat-file", "blob", digest)
                found[os.path.join(self.top, name)] = content or b""
        return found


def _git(workspace: str, *words: str) -> bytes | None:
    """Its output, if it is installed and succeeds."""
    if (git := find_program("git", workspace)) is None:
        return None
    ended = subprocess.run(
        [git, "-c", "core.fsmonitor=false", *words],
        cwd=os.sep,
        env={"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=30,
    )
    return ended.stdout if ended.returncode == 0 else None


def repository_of(workspace: str) -> Repository | None:
    for top in (Path(workspace), *Path(workspace).parents):
        with suppress(OSError, ValueError):
            if (folder := top / ".git").is_file():
                folder = top / os.fsdecode(folder.read_bytes().removeprefix(b"gitdir:").strip())
            common = folder
            if (folder / "commondir").is_file():
                common /= os.fsdecode((folder / "commondir").read_bytes().strip())
            if (folder / "HEAD").exists() and (common / "objects").is_dir():
                return Repository(str(top), os.path.realpath(folder), os.path.realpath(common))
    return None


def is_plain(entry: str, workspace: str) -> bool:
    """Whether this `.git` is a folder with no hooks, and no settings but the usual ones."""
    folder = Path(entry)
    try:
        if folder.is_symlink() or any(part.is_symlink() for part in folder.iterdir()):
            return False
        hooks = os.listdir(folder / "hooks") if (folder / "hooks").exists() else []
        if (folder / "commondir").exists() or not all(h.endswith(".sample") for h in hooks):
            return False
        if not (config := folder / "config").is_file():
            return not config.exists()
        names = _git(workspace, "config", f"--file={config}", "--name-only", "--list")
    except OSError:
        return False
    return names is not None and all(map(_USUAL_SETTINGS.fullmatch, os.fsdecode(names).split()))


class _Folder(NamedTuple):
    version: object
    """Equal for as long as the rest holds."""
    entries: int
    has_git: bool
    has_rules: bool
    subfolders: list[str]


class GitEntries:
    """Finds each `.git` that is not in an ignored folder, among `room` entries at most."""

    def __init__(self, workspace: str, ignore: Sequence[str], room: int) -> None:
        self._workspace, self._room = workspace, room
        self._patterns = IgnoreRules(workspace, ignore, None)
        self._known: dict[str, _Folder] = {}

    def find(self) -> list[str]:
        """The nearest come first. Only the folders that have changed are listed again."""
        known, room = {}, self._room
        with Reader() as reader:
            queue = deque([(self._workspace, rules_above(self._workspace, reader))])
            while queue and room > 0:
                path, rules = queue.popleft()
                with suppress(OSError):
                    known[path], rules = self._look(path, rules, reader)
                    room -= known[path].entries
                    queue += ((subfolder, rules) for subfolder in known[path].subfolders)
        self._known = known
        return [os.path.join(path, ".git") for path in known if known[path].has_git]

    def _look(
        self, path: str, outer: IgnoreRules | None, reader: Reader
    ) -> tuple[_Folder, IgnoreRules | None]:
        now, info, known = time.time_ns(), os.lstat(path), self._known.get(path)
        rules = outer if known and not known.has_rules else rules_in(path, outer, reader)
        if known and known.version == (info.st_ino, info.st_ctime_ns, rules and rules.digest):
            return known, rules
        rules = rules_in(path, outer, reader)
        with os.scandir(path) as found:
            entries = {entry.name: entry for entry in found}
        subfolders = [
            entry.path
            for entry in entries.values()
            if entry.is_dir(follow_symlinks=False)
            and not is_ignored(entry.path, self._patterns, rules, is_folder=True)
        ]
        version = (info.st_ino, info.st_ctime_ns, rules and rules.digest)
        trusted = version if is_settled(info.st_ctime_ns, now) else None
        has_git, has_rules = ".git" in entries, ".gitignore" in entries
        return _Folder(trusted, len(entries), has_git, has_rules, subfolders), rules
