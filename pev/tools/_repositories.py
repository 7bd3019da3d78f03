"""Finds the git repositories in and around a workspace."""

import os
import subprocess
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from pev.evidence.files.ignoring import IgnoreRules, lines_of
from pev.evidence.files.programs import find_program


class Repository(Struct, frozen=True):
    """The one that the workspace is in."""

    top: str
    folder: str
    """`.git`, or the folder that it names in a worktree or a submodule."""
    common: str
    """The folder that worktrees share, with the objects, the settings and the hooks."""

    def tracked(self, paths: Sequence[str], workspace: str) -> set[str]:
        """The files at or under `paths` that git tracks."""
        if not paths or (git := find_program("git", workspace)) is None:
            return set()
        listed = subprocess.run(
            [
                git,
                "-c",
                "core.fsmonitor=false",
                "--literal-pathspecs",
                "ls-files",
                "-z",
                "--",
                *paths,
            ],
            cwd=self.top,
            env={"GIT_DIR": self.folder, "GIT_WORK_TREE": self.top},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=30,
        )
        names = filter(None, os.fsdecode(listed.stdout).split("\0"))
        return {os.path.join(self.top, name) for name in names}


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


def git_entries(workspace: str, ignore: Sequence[str], room: int) -> Iterator[str]:
    """Each `.git` that is not in an ignored folder, nearest first, among `room` entries at most."""
    queue = deque([(workspace, IgnoreRules(workspace, ignore, None))])
    while queue and room > 0:
        folder, rules = queue.popleft()
        with suppress(OSError):
            with os.scandir(folder) as found:
                entries = {entry.name: entry for entry in found}
            room -= len(entries)
            if (git := entries.pop(".git", None)) and not git.is_symlink():
                yield git.path
            if (own := entries.get(".gitignore")) and own.is_file(follow_symlinks=False):
                with suppress(OSError):
                    rules = IgnoreRules(folder, lines_of(Path(own.path).read_bytes()), rules)
            queue += (
                (entry.path, rules)
                for entry in entries.values()
                if entry.is_dir(follow_symlinks=False)
                and not rules.verdict(entry.path, is_folder=True)
            )
