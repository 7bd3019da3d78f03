"""Describes changes to files in a form that may be stored and shown: redacted and bounded."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import islice

from msgspec import structs

from pev.evidence import limits
from pev.evidence.files.blobs import Blobs, MissingBlob
from pev.evidence.files.entries import Entry
from pev.evidence.files.hunks import hunks
from pev.evidence.files.manifests import Manifest
from pev.evidence.files.reading import chunks_of
from pev.evidence.records.files import FileChange
from pev.evidence.redaction import MASK, Redactor, Withholder
from pev.evidence.values import record_text

_ENV_FILE = re.compile(r"(^|\.)env(rc)?($|\.)")
_ENV_LINE = re.compile(
    r"(?m)^([ \t]*+(?:export )?[A-Za-z_][\w.-]{0,63}+[ \t]*+=(?=[^=\r\n]))?[^\r\n]++"
)
_KEY_FILE = re.compile(r"^(id_(rsa|dsa|ecdsa|ed25519)|\.?(netrc|pgpass|htpasswd)|token)$|\.key$")

MORE_PATHS = "..."
"""The path of the entry that ends a shortened list of changes."""

Content = Callable[[], Iterable[bytes]]


def redact_content(path: str, text: str, redactor: Redactor) -> str:
    """Some files hold nothing but secrets, under names that say nothing of it."""
    name = os.path.basename(path).lower()
    if _KEY_FILE.search(name):
        return MASK if text else text
    return redactor(_ENV_LINE.sub(rf"\1{MASK}", text) if _ENV_FILE.search(name) else text)


def shown_path(path: str, redactor: Redactor) -> str:
    return record_text(path, redactor if type(redactor) is not Withholder else Redactor(), 8192)


def describe_changes(
    before: Manifest, after: Manifest, blobs: Blobs, redactor: Redactor
) -> list[FileChange]:
    """What a tool has just changed. New content that was not stored is read from its file."""
    paths = before.changes(after)
    shared = after.workspace.shared if after.workspace else {}
    changes, room = [], limits.DIFF_CHARS
    # What a file is called decides how it is redacted, and a link may give it that name.
    aliases = {os.path.realpath(root): root for root in before.roots if before[root].kind == "link"}
    for path, (old, new) in islice(paths.items(), limits.LISTED_FILES):
        change = describe(
            path,
            (old, partial(blobs.read, old.content)),
            (new, partial(_new_content, path, new, blobs)),
            redactor,
            room,
            aliases.get(path),
        )
        change = structs.replace(change, before=_state(old, blobs), after=_state(new, blobs))
        if path in shared:
            whose = f"; it may be the work of run {', '.join(shared[path])}"
            change = structs.replace(change, summary=change.summary + whose)
        room -= len(change.diff or "")
        changes.append(change)
    if more := len(paths) - len(changes):
        summary = f"The list is shortened: {more:,} more paths changed."
        changes.append(FileChange(path=MORE_PATHS, change="modified", summary=summary))
    return changes


def unlisted_changes(before: Manifest, after: Manifest, blobs: Blobs) -> list[FileChange]:
    """Those that `describe_changes` had no room for, without diffs."""
    redactor = Redactor()
    return [
        structs.replace(
            describe(path, (old, list), (new, list), redactor, 0, None),
            before=_state(old, blobs),
            after=_state(new, blobs),
        )
        for path, (old, new) in islice(before.changes(after).items(), limits.LISTED_FILES, None)
    ]


def _state(entry: Entry, blobs: Blobs) -> str | None:
    state = ascii((entry.kind, entry.mode, entry.content)).encode()
    return None if entry.is_unread else blobs.digest([state])[:16]


def _new_content(path: str, entry: Entry, blobs: Blobs) -> Iterable[bytes]:
    return blobs.read(entry.content) if blobs.has(entry.content) else chunks_of(path)


def describe_intent(
    path: str, old: Entry, content: bytes, redactor: Redactor, alias: str
) -> FileChange:
    """What writing `content` to `path` would change."""
    new = replace(old, kind="file", content="to come", size=len(content))
    sides = (old, lambda: chunks_of(path)), (new, lambda: [content])
    return describe(path, *sides, redactor, limits.DIFF_CHARS, alias)


def describe(
    path: str,
    before: tuple[Entry, Content],
    after: tuple[Entry, Content],
    redactor: Redactor,
    room: int,
    alias: str | None,
) -> FileChange:
    old, new = before[0], after[0]
    summary = f"{_what(old)} -> {_what(new)}"
    if old.kind == new.kind and old.mode != new.mode:
        summary += f", mode {old.mode:o} -> {new.mode:o}"
    diff = None
    if "file" in (old.kind, new.kind) and (old.content != new.content):
        old_text, new_text = _text(*before), _text(*after)
        if old_text is None or new_text is None or room <= 0 or type(redactor) is Withholder:
            summary += "; no diff is shown"
        elif not (diff := _diff(path, alias or path, old_text, new_text, redactor, room)):
            summary += "; no change" if old_text == new_text else "; only redacted text differs"
    return FileChange(
        path=shown_path(path, redactor),
        change="created"
        if old.kind == "absent"
        else "deleted"
        if new.kind == "absent"
        else "modified",
        summary=shown_path(summary, redactor),
        diff=diff or None,
    )


def _what(entry: Entry) -> str:
    if entry.kind == "file":
        return f"file of {entry.size:,} bytes"
    return f"link to {entry.content}" if entry.kind == "link" else entry.kind


def _text(entry: Entry, reader: Content) -> str | None:
    if entry.kind != "file":
        return ""
    if entry.size > limits.DIFFED_BYTES:
        return None
    try:
        text = b"".join(reader()).decode()
    except (OSError, UnicodeDecodeError, MissingBlob):
        return None
    return None if "\0" in text else text


def _diff(path: str, alias: str, old: str, new: str, redactor: Redactor, room: int) -> str:
    # Each side is redacted whole: a hunk could show the middle of a key without its header.
    old_lines, new_lines = (
        _lines(redact_content(path, redact_content(alias, text, redactor), redactor))
        for text in (old, new)
    )
    if redactor.mask_values(new) != new or (redactor.secrets and not new.strip()):
        # A call that writes a secret is most likely replacing one, whose value is not known.
        kept = set(new_lines)
        old_lines = [line if line in kept else f"{MASK} (withheld)\n" for line in old_lines]
    name = shown_path(os.path.basename(path), redactor)
    body = "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
        for line in hunks(old_lines, new_lines)
    )
    if len(body) > room:
        body = f"{body[:room]}\n... [shortened; {len(body):,} characters in all]\n"
    return body and f"--- a/{name}\n+++ b/{name}\n{body}"


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*+\n|[^\n]++", text)
