"""Finds a path argument that may name one file to pev and another to the server.

Rules, snapshots and checks would then be about a file that the call never touches.
"""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase

from pev import Settings
from pev.adapters.mcp._wire import Message


def complaint(settings: Settings, tool: str, args: Message, shares_directory: bool) -> str | None:
    for name in _path_arguments(settings, tool):
        value = args.get(name)
        for path in value if isinstance(value, list) else [value]:
            if isinstance(path, str) and _is_ambiguous(path, shares_directory):
                return (
                    f"The call to {tool} did not run, because pev cannot tell which file the "
                    f"server would take the argument {name} for. Call it again with an absolute "
                    'path that has no "..".'
                )
    return None


def _path_arguments(settings: Settings, tool: str) -> Iterator[str]:
    for glob, entry in settings.tools.items():
        if fnmatchcase(tool.casefold(), glob.casefold()):
            for names in (entry.writes, entry.reads):
                yield from [names] if isinstance(names, str) else names


def _is_ambiguous(path: str, shares_directory: bool) -> bool:
    if not os.path.isabs(path) and (path.startswith("~") or not shares_directory):
        return True
    try:
        # After a link, Node drops ".." from the text, and the system follows it on disk.
        return os.path.realpath(path) != os.path.realpath(os.path.normpath(path))
    except ValueError:  # it is no path at all, which the harness refuses on the record
        return False
