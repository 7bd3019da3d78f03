"""Keeps what pev stores out of git, so that `git add -A` takes no key and no snapshot."""

import logging
import os
import re
from pathlib import Path

log = logging.getLogger("pev")

_HEADING = b"# Private files of pev"


def ignore_folder(folder: Path) -> None:
    """For a folder that holds nothing of the user's."""
    _add(folder / ".gitignore", [b"*"])


def ignore_files(folder: Path, *patterns: str) -> None:
    """Have git ignore these in `folder`, and nothing of the user's. A failure is only logged.

    A `.pev` folder ignores itself. For any other, the patterns go in the repository's own list,
    which changes no tracked file; or, while there is no repository, in the folder's `.gitignore`.
    """
    try:
        folder = folder.resolve()
        if own := next((place for place in (folder, folder.parent) if place.name == ".pev"), None):
            ignore_folder(own)
        elif _lines(folder / ".gitignore") != [_HEADING, b"*"]:
            root = repository_top(folder)
            file = exclude_file(root) if root else folder / ".gitignore"
            prefix = "".join(f"/{literal(p)}" for p in folder.relative_to(root or folder).parts)
            _add(file, [os.fsencode(f"{prefix}/{pattern}") for pattern in patterns])
    except OSError as error:
        if os.access(folder, os.W_OK):
            log.warning("Have git ignore pev's files in %s, since pev cannot: %s", folder, error)


def literal(name: str) -> str:
    """The pattern for this name. Git has no way to spell a line break."""
    return re.sub(r"[\r\n]", "?", re.sub(r"[\\*?\[ ]", r"\\\g<0>", name))


def repository_top(folder: Path) -> Path | None:
    return next((up for up in (folder, *folder.parents) if (up / ".git").exists()), None)


def git_folder(root: Path) -> Path:
    """In a worktree or a submodule, `.git` is a file that leads to it."""
    folder = root / ".git"
    if folder.is_file():
        return root / os.fsdecode(folder.read_bytes().removeprefix(b"gitdir:").strip())
    return folder


def exclude_file(root: Path) -> Path:
    """A repository's own list."""
    folder = git_folder(root)
    if common := _lines(folder / "commondir"):
        folder /= os.fsdecode(common[0])
    return folder / "info/exclude"


def _lines(file: Path) -> list[bytes]:
    try:
        return file.read_bytes().splitlines()
    except FileNotFoundError:
        return []


def _add(file: Path, patterns: list[bytes]) -> None:
    present = _lines(file)
    if missing := [pattern for pattern in patterns if pattern not in present]:
        file.parent.mkdir(exist_ok=True)
        with file.open("ab") as out:
            out.write(b"\n" * bool(present) + b"\n".join([_HEADING, *missing, b""]))
