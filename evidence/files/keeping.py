"""Copies what an undo is about to overwrite or remove.

An edit that someone makes while a command or a task's check runs looks like its own, so it must
outlive the undo.
"""

import os
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path

from pev.evidence.files.blobs import Blobs, sync_folder
from pev.evidence.files.entries import Entry, look
from pev.evidence.files.reading import Reader
from pev.evidence.files.reading_child import direct_chunks


def kept_folder(blobs: Blobs, run_id: str) -> Path:
    return blobs.folder / f"kept-{os.path.basename(run_id)}"


def keep(
    found: Mapping[str, Entry], workspace: str, folder: Path, blobs: Blobs, reader: Reader
) -> None:
    """Copy files and links durably into `folder`, each at its place in the workspace."""
    folder.mkdir(mode=0o700, exist_ok=True)
    changed = {folder.parent, folder}
    for path, entry in found.items():
        inside = Path(path).is_relative_to(workspace)
        parts = Path(path).relative_to(workspace).parts if inside else Path(path).parts[1:]
        place = folder
        for name in parts[:-1]:
            place = next(free for free in _names(place / name) if _is_or_can_be_folder(free))
            place.mkdir(exist_ok=True)
            changed.add(place)
        # An undo that broke off has kept the file before, and what it kept is never replaced.
        for target in _names(place / parts[-1]):
            if not os.path.lexists(target):
                _copy(path, entry, target, folder, reader)
            elif not _is_copy(target, entry, blobs):
                continue
            break
    for place in changed:
        sync_folder(place)


def _names(path: Path) -> Iterable[Path]:
    return (path.with_name(f"{path.name[:60]}.{n}") if n else path for n in count())


def _is_or_can_be_folder(path: Path) -> bool:
    return look(str(path)).kind in ("absent", "folder")


def _is_copy(target: Path, entry: Entry, blobs: Blobs) -> bool:
    copy = look(str(target))
    if copy.kind == entry.kind == "file":
        return blobs.digest(direct_chunks(target)) == entry.content
    return copy == entry


def _copy(path: str, entry: Entry, target: Path, folder: Path, reader: Reader) -> None:
    if entry.kind == "link":
        os.symlink(entry.content, target)
        return
    partial = folder / ".pev-partial"
    with partial.open("wb") as file:
        file.writelines(reader.chunks(path))
        file.flush()
        os.fsync(file.fileno())
    partial.chmod(entry.mode & 0o777 | 0o600)
    os.replace(partial, target)
