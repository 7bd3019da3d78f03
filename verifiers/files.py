"""Checks that look at the disk."""

import hashlib
import os
from collections.abc import Iterable
from typing import Self

from msgspec.structs import replace

from pev.evidence.records.bundles import Check
from pev.verifiers.call import Call, one_line, quoted, safe_text, safe_word
from pev.verifiers.callbacks import call_back
from pev.verifiers.effect import EffectCheck, under, verdict
from pev.verifiers.templates import fill, fill_path

_EXCERPT_BYTES = 64 * 1024
_CONTEXT_CHARS = 30
_ALIKE_CHARS = 100
"""Texts that share a longer start would look the same if each were quoted from its beginning."""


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


def _chunks(path: str) -> Iterable[bytes]:
    from pev.evidence.files.reading import chunks_of

    return chunks_of(os.path.realpath(path))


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
    """`text` is somewhere in the file at `path`, as UTF-8."""

    text: str

    def _judge(self, path: str, call: Call) -> Check:
        text = fill(self.text, call)
        expected = f"{path} to contain {quoted(call, text, path)}"
        if lack := _lack_of_file(path):
            return verdict(False, expected, lack)
        needles = _spellings(text)
        overlap = max(map(len, needles))
        window = b""
        for chunk in _chunks(path):
            window = window[-overlap:] + chunk
            if any(needle in window for needle in needles):
                return verdict(True, expected, "")
        start = _start_of(path, overlap + _EXCERPT_BYTES).decode(errors="replace")
        if len(text) > _ALIKE_CHARS and start.startswith(text[:_ALIKE_CHARS]):
            found = _difference(call, path, text, start)
        else:
            found = "other content" if _is_secret(call, text) else quoted(call, start, path)
        return verdict(not text, expected, found)


class FileEquals(_FileCheck, frozen=True, tag="file_equals"):
    """The file at `path` holds `text`, as UTF-8, and nothing else."""

    text: str

    def _judge(self, path: str, call: Call) -> Check:
        text = fill(self.text, call)
        expected = f"{path} to hold exactly {quoted(call, text, path)}"
        if lack := _lack_of_file(path):
            return verdict(False, expected, lack)
        spellings = _spellings(text)
        start = _start_of(path, max(map(len, spellings)) + _EXCERPT_BYTES)
        if start in spellings:
            return verdict(True, expected, "")
        found = _difference(call, path, text, start.decode(errors="replace"))
        return verdict(False, expected, found)


class FileHasDigest(_FileCheck, frozen=True, tag="file_has_digest"):
    """The SHA-256 of the file at `path` is one of `sha256`, in hex."""

    sha256: tuple[str, ...] | str

    def _judge(self, path: str, call: Call) -> Check:
        given = (self.sha256,) if isinstance(self.sha256, str) else self.sha256
        wanted = [fill(digest, call).lower() for digest in given]
        expected = f"{path} to hold exactly what was asked for"
        if lack := _lack_of_file(path):
            return verdict(False, expected, lack)
        hasher = hashlib.sha256()
        for chunk in _chunks(path):
            hasher.update(chunk)
        found = f"other content, of {os.path.getsize(path):,} bytes"
        return verdict(hasher.hexdigest() in wanted, expected, found)


def _lack_of_file(path: str) -> str | None:
    if not _is_there(path, follow=True):
        return "that the file is missing"
    return None if os.path.isfile(path) else "that it is not a file"


def _spellings(text: str) -> set[bytes]:
    """The text as a file holds it, if written in binary mode or in this system's text mode."""
    return {
        spelling.encode(errors="surrogateescape")
        for spelling in (text, text.replace("\n", os.linesep))
    }


def _start_of(path: str, size: int) -> bytes:
    start = bytearray()
    for chunk in _chunks(path):
        start += chunk
        if len(start) >= size:
            break
    return bytes(start[:size])


def _is_secret(call: Call, text: str) -> bool:
    """If so the file is not quoted: it is likely to hold an older secret, or a part of this one."""
    return safe_word(call, text) != text


def _difference(call: Call, path: str, wanted: str, found: str) -> str:
    """Where `found` first departs from `wanted`, with an excerpt of each."""
    line = wanted.count("\n", 0, _shared(wanted, found)) + 1
    # Each side is redacted whole, since an excerpt could start in the middle of a secret.
    wanted_shown, found_shown = safe_text(call, wanted, path), safe_text(call, found, path)
    if wanted_shown == found_shown or _is_secret(call, wanted):
        return f"other content from line {line:,} on"
    at = _shared(wanted_shown, found_shown)

    def excerpt(text: str) -> str:
        start, end = max(0, at - _CONTEXT_CHARS), at + 2 * _CONTEXT_CHARS
        return one_line("..." * (start > 0) + text[start:end] + "..." * (end < len(text)))

    how = "differs on"
    if at in (len(found_shown), len(wanted_shown)):
        how = "ends early, on" if at == len(found_shown) else "goes on too long, from"
    return f"{excerpt(found_shown)} in place of {excerpt(wanted_shown)}: it {how} line {line:,}"


def _shared(one: str, other: str) -> int:
    """How many characters the two start with in common."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))
