"""Remembers, across processes, the stats of a folder's files beside the digests of their content.

All that a cache names is in the blobs: it is saved only once they are durable, and `prune` keeps
what it names for as long as it keeps the cache. A cache that is lost or damaged only costs time.
"""

import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pev.evidence.files.blobs import Blobs


class Known(NamedTuple):
    """One folder, as it was last captured."""

    signature: str
    """Of the stats of all that is in it, and of its subfolders' listings."""
    listing: str
    unsettled: list[str]
    """Files that could change again without their stats showing it."""
    rules: str
    """The digest of the ignore rules that gave the `verdicts`."""
    verdicts: dict[str, bool]


def cache_folder(blobs: Blobs) -> Path:
    """Stores may share a snapshot folder, but not their digests."""
    return blobs.folder / f"stats-{blobs.digest([])[:16]}"


def cache_file(blobs: Blobs, root: str, *, ignoring: bool) -> Path:
    return cache_folder(blobs) / blobs.digest([os.fsencode(root), bytes([ignoring])])[:32]


def load(file: Path, blobs: Blobs) -> dict[str, Known]:
    try:
        digest, _, content = file.read_bytes().partition(b"\n")
    except OSError:
        return {}
    if digest != blobs.digest([content]).encode():
        return {}
    return {path: Known(*fields) for path, fields in json.loads(content).items()}


def use(file: Path, blobs: Blobs) -> dict[str, Known]:
    """The same, after marking it as in use for `prune` to see."""
    with suppress(OSError):
        os.utime(file)
        return load(file, blobs)
    return {}


def save(file: Path, blobs: Blobs, folders: dict[str, Known]) -> None:
    content = json.dumps(folders, separators=(",", ":")).encode()
    file.parent.mkdir(mode=0o700, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=blobs.folder, prefix="partial-")
    with open(descriptor, "wb") as stream:
        stream.writelines([blobs.digest([content]).encode(), b"\n", content])
    os.replace(temporary, file)
