"""What a task's checks did to the files that its calls had changed, such as a coverage file.

Such a change is no newer work, so it must not keep those calls from being undone.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from pev.evidence import limits
from pev.evidence.files.blobs import Blobs
from pev.evidence.files.entries import Entry, look
from pev.evidence.files.reading import Reader

Rewrite = tuple[str, str]
"""Keyed digests of one path with what it held before the checks, and after."""


def read(paths: Iterable[str], blobs: Blobs) -> dict[str, Entry]:
    """Those that hold a file that can be read, or nothing."""
    found = {}
    with Reader() as reader:
        for path in paths:
            with suppress(OSError):
                if (entry := look(path)).kind == "file":
                    found[path] = replace(entry, content=blobs.digest(reader.chunks(path)))
                elif entry.kind == "absent":
                    found[path] = entry
    return found


def since(before: Mapping[str, Entry], blobs: Blobs) -> list[Rewrite]:
    return [
        (_mark(path, before[path], blobs), _mark(path, now, blobs))
        for path, now in read(before, blobs).items()
        if now != before[path]
    ][: limits.LISTED_FILES]


def explain(rewrites: Sequence[Rewrite], path: str, left: Entry, now: Entry, blobs: Blobs) -> bool:
    """Whether these, which are in the order of their making, alone lead from `left` to `now`."""
    reached = {_mark(path, left, blobs)}
    for before, after in rewrites:
        if before in reached:
            reached.add(after)
    return _mark(path, now, blobs) in reached


def _mark(path: str, entry: Entry, blobs: Blobs) -> str:
    return blobs.digest([os.fsencode(f"{entry.kind}\0{entry.mode}\0{entry.content}\0{path}")])
