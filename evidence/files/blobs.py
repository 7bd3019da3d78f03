"""The true bytes of snapshots: the one place where pev keeps anything unredacted."""

import hashlib
import hmac
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Self

from pev.evidence.files.reading_child import direct_chunks
from pev.evidence.gitignore import ignore_files, literal

_BATCH = 5_000
_FLUSHED_SINGLY = 200
"""Up to this many, since flushing a whole file system also waits for other programs' writes."""
_FLUSHING_THREADS = 16


class MissingBlob(Exception):
    """A snapshot has been deleted or damaged."""


def sync_folder(path: str | Path) -> None:
    """Make a rename or a removal in this folder durable, where the system can."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_DIRECTORY", 0))
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class Blobs:
    """Files named by a digest of their content. It is keyed, since records show it."""

    def __init__(self, folder: Path, salt: bytes) -> None:
        self.folder = folder
        self._salt = salt
        if folder.is_dir():
            self._keep_out_of_git()

    def make_folder(self) -> None:
        if not self.folder.is_dir():
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._keep_out_of_git()

    def _keep_out_of_git(self) -> None:
        """By the names of what pev puts there, since the folder may hold the user's files too."""
        names = ("[0-9a-f]" * 64, "partial-" + "?" * 8, "stats-" + "?" * 16, "kept-pev_*")
        ignore_files(self.folder.parent, *(f"{literal(self.folder.name)}/{n}" for n in names))

    def digest(self, chunks: Iterable[bytes]) -> str:
        hasher = self._hasher()
        for chunk in chunks:
            hasher.update(chunk)
        return hasher.hexdigest()

    def has(self, digest: str) -> bool:
        """Whether the content is stored. Asking marks it as in use, for `prune` to see."""
        try:
            os.utime(os.path.join(self.folder, digest))
        except FileNotFoundError:
            return False
        return True

    def put(self, chunks: Iterable[bytes]) -> str:
        """Store content, and return its digest. It is durable after `sync`."""
        self.make_folder()
        hasher = self._hasher()
        descriptor, temporary = tempfile.mkstemp(dir=self.folder, prefix="partial-")
        try:
            with open(descriptor, "wb") as file:
                for chunk in chunks:
                    hasher.update(chunk)
                    file.write(chunk)
                file.flush()
                os.fsync(descriptor)
            os.replace(temporary, self.folder / hasher.hexdigest())
        except BaseException:
            with suppress(OSError):
                os.unlink(temporary)
            raise
        return hasher.hexdigest()

    def sync(self) -> None:
        sync_folder(self.folder)

    def read(self, digest: str) -> Iterator[bytes]:
        """The content. Raises `MissingBlob`, at the latest after its last chunk."""
        hasher = self._hasher()
        try:
            for chunk in direct_chunks(self.folder / os.path.basename(digest)):
                hasher.update(chunk)
                yield chunk
        except OSError as error:
            raise MissingBlob(f"its snapshot cannot be read ({error.strerror})") from None
        if hasher.hexdigest() != digest:
            raise MissingBlob("its snapshot is damaged")

    def _hasher(self) -> hmac.HMAC:
        return hmac.new(self._salt, b"blob", hashlib.sha256)


class BlobWriter:
    """Stores many small blobs. They are durable once its block has been left.

    They are flushed in batches, and each gets its name only then, so no crash leaves one cut short.
    """

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._batch: dict[str, str] = {}
        """The temporary file of each digest."""
        blobs.make_folder()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        try:
            if error is None:
                self._store_batch()
                self._blobs.sync()
        finally:
            for temporary in self._batch.values():
                with suppress(OSError):
                    os.unlink(temporary)

    def add(self, content: bytes) -> str:
        digest = self._blobs.digest([content])
        if digest not in self._batch and not self._blobs.has(digest):
            descriptor, self._batch[digest] = tempfile.mkstemp("", "partial-", self._blobs.folder)
            with open(descriptor, "wb") as file:
                file.write(content)
            if len(self._batch) >= _BATCH:
                self._store_batch()
        return digest

    def _store_batch(self) -> None:
        if len(self._batch) > _FLUSHED_SINGLY and sys.platform == "linux":
            _flush_file_system(self._blobs.folder)
        else:  # in threads, since a file system joins fsyncs that wait together
            with ThreadPoolExecutor(_FLUSHING_THREADS, "pev-snapshot") as threads:
                list(threads.map(_flush_file, self._batch.values()))
        for digest, temporary in self._batch.items():
            os.replace(temporary, os.path.join(self._blobs.folder, digest))
        self._batch.clear()


def _flush_file(path: str) -> None:
    with open(path, "rb+", buffering=0) as file:
        os.fsync(file)


def _flush_file_system(folder: Path) -> None:
    import ctypes  # the standard library has no syncfs

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor) != 0:
            raise OSError(code := ctypes.get_errno(), os.strerror(code))
    finally:
        os.close(descriptor)
