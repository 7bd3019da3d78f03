"""The files that a recursive search would read without naming them."""

import os
from collections import deque
from collections.abc import Iterator, Sequence

from pev._policy.paths import CallPath
from pev.evidence import limits
from pev.evidence.files.ignoring import Ignored
from pev.shell import Segment
from pev.shell._searches import Search


def files_of(
    search: Search, segment: Segment, named: Sequence[CallPath], start: str
) -> Iterator[CallPath]:
    """The nearest come first, and there are at most `SEARCHED_ENTRIES`."""
    if search.has_paths:
        roots = [path.places[0] for path in named if path.certainty != "unknown"]
    else:
        roots = [os.path.join(start, os.path.expanduser(each)) for each in segment._folders]
    pending, room = deque[tuple[str, Ignored | None]](), limits.SEARCHED_ENTRIES
    for root in dict.fromkeys(map(os.path.realpath, filter(os.path.isdir, roots))):
        pending.append((root, Ignored(root, ()) if search.skips_ignored else None))
    while pending:
        folder, is_ignored = pending.popleft()
        for name, is_folder in _entries(folder):
            if (room := room - 1) < 0:
                return
            path = os.path.join(folder, name)
            if name == ".git" or not search.reaches(name, is_folder=is_folder):
                continue
            # For `rg`, a glob outranks the ignore files.
            is_sought = bool(search.only_files) and not is_folder
            if is_ignored and not is_sought and is_ignored(path, is_folder=is_folder):
                continue
            if is_folder:
                pending.append((path, is_ignored))
            else:
                yield CallPath(path, [path], False)


def _entries(folder: str) -> list[tuple[str, bool]]:
    try:
        with os.scandir(folder) as entries:
            return sorted((each.name, each.is_dir(follow_symlinks=False)) for each in entries)
    except OSError:
        return []
