"""File names that look the same but differ in their Unicode normal form.

On Linux they are different files, and a tool may take one for the other. The snapshot would then
be of the wrong file.
"""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path


def composed(path: str) -> str:
    return unicodedata.normalize("NFC", path)


def objections(path: str) -> Iterator[str]:
    """A sentence for each part of the path that could also mean another file or folder."""
    whole = Path(os.path.abspath(path))
    for named in (*reversed(whole.parents), whole):
        if named.name.isascii():
            continue
        for other in _look_alikes(named):
            yield (
                f"The name {named.name!a} could also mean {other!a}, which is in {named.parent} "
                "in another Unicode normal form. One of the two must be renamed."
            )


def other_spellings(paths: list[str]) -> list[str]:
    """Where a tool that composes names would write, if that is another file."""
    return [other for path in paths if not _is_same(path, other := composed(path))]


def _look_alikes(named: Path) -> list[str]:
    try:
        names = os.listdir(named.parent)
    except (OSError, ValueError):
        return []
    wanted = composed(named.name)
    return [n for n in names if composed(n) == wanted and not _is_same(named.parent / n, named)]


def _is_same(one: str | Path, other: str | Path) -> bool:
    """On macOS, both forms name one file."""
    try:
        return one == other or os.path.samestat(os.lstat(one), os.lstat(other))
    except (OSError, ValueError):
        return False
