"""The files that a search of folders would read without naming them."""

import os
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from pev._policy.paths import CallPath, as_path
from pev.evidence import limits
from pev.evidence.files.ignoring import Ignored
from pev.evidence.files.reading import Reader
from pev.evidence.gitignore import git_folder, repository_top
from pev.shell import Segment
from pev.shell._searches import Search, search_by


def by_segment(
    search: Search, segment: Segment, named: Sequence[CallPath], start: str
) -> Iterator[CallPath]:
    roots = [path.places[0] for path in named if path.certainty != "unknown" and not path.writes]
    if not search.has_paths or (search.by_git and not any(map(os.path.lexists, roots))):
        roots = [os.path.join(start, os.path.expanduser(f)) for f in segment._folders or (".",)]
    if search.from_top:
        roots = [str(repository_top(Path(os.path.abspath(root))) or root) for root in roots]
    return _files(search, roots)


def by_grep_tool(args: Mapping[str, Any], start: str) -> Iterator[CallPath]:
    """Claude Code's `Grep` is `rg --hidden`, and shows only names unless told otherwise."""
    globs = re.findall(r"(?:\{[^{}]*\}|[^\s,])+", str(args.get("glob") or ""))
    root = os.path.join(start, os.path.expanduser(as_path(args.get("path")) or ""))
    operand = "." if os.path.normpath(root) == os.path.normpath(start) else root
    search = search_by(["rg", "--hidden", *(f"--glob={glob}" for glob in globs), "x", operand])
    if search and args.get("output_mode") == "content":
        yield from _files(search, [root])


def _files(search: Search, roots: Sequence[str]) -> Iterator[CallPath]:
    """The nearest come first, and there are at most `SEARCHED_ENTRIES`."""
    folders = dict.fromkeys(map(os.path.realpath, filter(os.path.isdir, roots)))
    pending = deque((root, 1, _Skipped(search, root)) for root in folders)
    room = limits.SEARCHED_ENTRIES
    while pending:
        folder, depth, is_skipped = pending.popleft()
        for name, is_folder in _entries(folder) if depth <= search.depth else ():
            if (room := room - 1) < 0:
                return
            path = os.path.join(folder, name)
            if name == ".git" or is_skipped(path, is_folder=is_folder):
                continue
            if is_folder:
                pending.append((path, depth + 1, is_skipped))
            else:
                yield CallPath(path, [path], False)


class _Skipped:
    """Whether a search passes over a path below `root`."""

    def __init__(self, search: Search, root: str) -> None:
        self._search, self._root = search, root
        self._is_ignored = Ignored(root, ())

    def __call__(self, path: str, *, is_folder: bool) -> bool:
        search = self._search
        below = path.removeprefix(self._root).replace(os.sep, "/").lstrip("/")
        if not search.reaches(f"./{below}", is_folder=is_folder):
            return True
        if not (search.skips_ignored and self._is_ignored(path, is_folder=is_folder)):
            return False
        if search.by_git:
            return not self._is_tracked(path, is_folder=is_folder)
        return is_folder or not search.only_files  # for `rg`, a glob outranks the ignore files

    def _is_tracked(self, path: str, *, is_folder: bool) -> bool:
        top, index = self._index
        name = os.fsencode(os.path.relpath(path, top))
        # In the default format of the index, a path follows its length and ends with a zero.
        return (name + b"/" if is_folder else bytes([len(name) % 256]) + name + b"\0") in index

    @cached_property
    def _index(self) -> tuple[str, bytes]:
        with suppress(OSError, ValueError), Reader() as reader:
            if top := repository_top(Path(self._root)):
                return str(top), b"".join(reader.chunks(str(git_folder(top) / "index")))
        return self._root, b""


def _entries(folder: str) -> list[tuple[str, bool]]:
    try:
        with os.scandir(folder) as entries:
            return sorted((each.name, each.is_dir(follow_symlinks=False)) for each in entries)
    except OSError:
        return []
