"""Checks `may_change` and `workspace.ignore`, so that no pattern silently matches nothing."""

import re
from collections.abc import Iterable

from pev.settings._limits import PATTERN_CHARS, PATTERNS


def checked_patterns(given: Iterable[str] | str) -> tuple[str, ...]:
    """The patterns, with `./` read as the root. Raises `ValueError`."""
    patterns = (given,) if isinstance(given, str) else tuple(given)
    if len(patterns) > PATTERNS:
        raise ValueError(f"Give at most {PATTERNS:,} patterns")
    return tuple(map(_checked, patterns))


def _checked(pattern: str) -> str:
    if not (isinstance(pattern, str) and pattern.strip() and pattern.isprintable()):
        raise ValueError('Give each pattern as one line of text, such as "src/"')
    if len(pattern) > PATTERN_CHARS:
        raise ValueError(f"A pattern may have at most {PATTERN_CHARS:,} characters")
    sign, path = "!" if pattern.startswith("!") else "", pattern.strip().removeprefix("!")
    path = "*" if path in (".", "./", "/") else path[1:] if path.startswith("./") else path
    parts = path.split("/")
    if {".", ".."} & set(parts) or parts[0] == "~":
        raise ValueError(f'"{pattern}" can match nothing. Write it from the workspace down')
    if not path or path.startswith("#") or "//" in path or not _compiles(path):
        raise ValueError(f'"{pattern}" is no .gitignore pattern')
    return sign + path


def _compiles(pattern: str) -> bool:
    if "\\" not in pattern and "[" not in pattern:  # this spares the hook a slow import
        return True
    from pathspec import PathSpec

    try:
        PathSpec.from_lines("gitignore", [pattern], backend="simple")
    except (ValueError, re.error):
        return False
    return True
