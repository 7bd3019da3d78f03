"""Finds a path argument that may name one file to pev and another to the server.

Rules, snapshots and checks would then be about a file that the call never touches.
"""

import json
import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from unicodedata import normalize

from pev import Settings
from pev.adapters.mcp._wire import Message


def ambiguity(settings: Settings, tool: str, args: Message, shares_directory: bool) -> str | None:
    """Why the call must be refused and how to make it again, or None if its paths are clear."""
    for name in (*declared(settings, tool, "writes"), *declared(settings, tool, "reads")):
        value = args.get(name)
        for path in value if isinstance(value, list) else [value]:
            if isinstance(path, str) and (advice := _advice(path, shares_directory)):
                return (
                    f"pev cannot tell which file the server would take the argument {name} for. "
                    f"{advice}"
                )
    return None


def declared(settings: Settings, tool: str, keyword: str) -> Iterator[str]:
    """The arguments that the settings give as the tool's `writes` or `reads`."""
    for glob, entry in settings.tools.items():
        if fnmatchcase(tool.casefold(), glob.casefold()):
            names = getattr(entry, keyword)
            yield from [names] if isinstance(names, str) else names


def _advice(path: str, shares_directory: bool) -> str | None:
    use_absolute = 'Call it again with an absolute path that has no "..".'
    if not os.path.isabs(path) and (path.startswith("~") or not shares_directory):
        return use_absolute
    try:
        # After a link, Node drops ".." from the text, while the system follows it on disk.
        if os.path.realpath(path) != os.path.realpath(os.path.normpath(path)):
            return use_absolute
    except ValueError:  # not a valid path; the harness refuses it and records that
        return None
    if existing := _unicode_equivalent(Path(os.path.abspath(path))):
        return (
            "A name on disk looks the same but is in another Unicode form. "
            f"Call it again with exactly this JSON string: {json.dumps(str(existing))}"
        )
    return None


def _unicode_equivalent(path: Path) -> Path | None:
    """`path` as it is spelled on disk, if a part of it exists only in another Unicode form.

    The filesystem server falls back to such a name, and other servers would create a new file.
    """
    found = Path(path.anchor)
    for part in path.parts[1:]:
        if not os.path.lexists(found / part):
            wanted = normalize("NFC", part)
            part = next((name for name in _names(found) if normalize("NFC", name) == wanted), part)
        found /= part
    return None if found == path else found


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
