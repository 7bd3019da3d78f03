"""The true bytes of snapshots: the one place where pev keeps anything unredacted."""

import hashlib
import hmac
import os
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Self

from pev.evidence.files.reading_child import direct_chunks
from pev.evidence.gitignore import ignore_files, literal

_WRITERS = 16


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
            os.utime(self.folder / digest)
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

    Past the first few, threads write them, since a file system joins fsyncs that wait together.
    """

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._added: set[str] = set()
        self._threads = ThreadPoolExecutor(_WRITERS, "pev-snapshot")
        self._pending: deque[Future[str]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown()
        for write in self._pending:
            write.result()
        self._blobs.sync()

    def add(self, content: bytes) -> str:
        digest = self._blobs.digest([content])
        if digest in self._added or self._blobs.has(digest):
            return digest
        self._added.add(digest)
        if len(self._added) <= _WRITERS // 2:
            return self._blobs.put([content])
        if len(self._pending) >= 2 * _WRITERS:
            self._pending.popleft().result()
        self._pending.append(self._threads.submit(self._blobs.put, [content]))
        return digest
