"""The true bytes of snapshots: the one place where pev keeps anything unredacted."""

import hashlib
import hmac
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pev.evidence.files.reading_child import direct_chunks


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
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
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
