"""Checks that look at the disk."""

import hashlib
import os
from typing import Self

from msgspec.structs import replace

from pev.evidence.files.blobs import chunks_of
from pev.evidence.records.bundles import Check
from pev.verifiers.call import Call, quoted, safe_word
from pev.verifiers.callbacks import call_back
from pev.verifiers.effect import EffectCheck, under, verdict
from pev.verifiers.templates import fill, fill_path

_EXCERPT_BYTES = 64 * 1024


class _FileCheck(EffectCheck, frozen=True):
    path: str

    def rooted(self, directory: str) -> Self:
        return replace(self, path=under(directory, self.path))

    async def __call__(self, call: Call) -> Check:
        path = fill_path(self.path, call)
        check: Check = await call_back(lambda call: self._judge(path, call), call)
        return check

    def _judge(self, path: str, call: Call) -> Check:
        raise TypeError("Use one of the checks in pev.verifiers.")


def _is_there(path: str, *, follow: bool) -> bool:
    # Not os.path.exists, for which "not allowed to look" is the same as "absent".
    try:
        os.stat(path, follow_symlinks=follow)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


class FileExists(_FileCheck, frozen=True, tag="file_exists"):
    """A file or folder is at `path`."""

    def _judge(self, path: str, call: Call) -> Check:
        return verdict(_is_there(path, follow=True), f"{path} to exist", "that it is missing")


class FileAbsent(_FileCheck, frozen=True, tag="file_absent"):
    """Nothing is at `path`, not even a broken link."""

    def _judge(self, path: str, call: Call) -> Check:
        return verdict(not _is_there(path, follow=False), f"{path} to be absent", "that it exists")


class FileChanged(_FileCheck, frozen=True, tag="file_changed"):
    """The tool changed `path`, or something under it. It must be one of the tool's `writes`."""

    def _judge(self, path: str, call: Call) -> Check:
        changed = call.changed(path)
        if changed is None:
            return Check(summary=f"There is no snapshot of {path}. Name it in the tool's writes.")
        return verdict(changed, f"{path} to have changed", "it just as it was before the call")


class FileContains(_FileCheck, frozen=True, tag="file_contains"):
    """The file at `path` holds `text`, as UTF-8."""

    text: str

    def _judge(self, path: str, call: Call) -> Check:
        text = fill(self.text, call)
        expected = f"{path} to contain {quoted(call, text, path)}"
        if not _is_there(path, follow=True):
            return verdict(False, expected, "that the file is missing")
        if not os.path.isfile(path):
            return verdict(False, expected, "that it is not a file")
        spellings = {text, text.replace("\n", os.linesep)}
        needles = [spelling.encode(errors="surrogateescape") for spelling in spellings]
        overlap = max(map(len, needles))
        start = window = b""
        for chunk in chunks_of(os.path.realpath(path)):
            start = start or chunk[:_EXCERPT_BYTES]
            window = window[-overlap:] + chunk
            if any(needle in window for needle in needles):
                return verdict(True, expected, "")
        # Where a secret should be, there is likely an older one.
        is_secret = safe_word(call, text) != text
        found = "other content" if is_secret else quoted(call, start.decode(errors="replace"), path)
        return verdict(not text, expected, found)


class FileHasDigest(_FileCheck, frozen=True, tag="file_has_digest"):
    """The SHA-256 of the file at `path` is one of `sha256`, in hex."""

    sha256: tuple[str, ...] | str

    def _judge(self, path: str, call: Call) -> Check:
        given = (self.sha256,) if isinstance(self.sha256, str) else self.sha256
        wanted = [fill(digest, call).lower() for digest in given]
        expected = f"{path} to hold exactly what was asked for"
        if not _is_there(path, follow=True):
            return verdict(False, expected, "that the file is missing")
        if not os.path.isfile(path):
            return verdict(False, expected, "that it is not a file")
        hasher = hashlib.sha256()
        for chunk in chunks_of(os.path.realpath(path)):
            hasher.update(chunk)
        found = f"other content, of {os.path.getsize(path):,} bytes"
        return verdict(hasher.hexdigest() in wanted, expected, found)
