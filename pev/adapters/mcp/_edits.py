"""The exact check of the filesystem server's `edit_file`.

It cannot be written in the settings, because it depends on the file's text before the call.
"""

import copy
import os
import re
from typing import Any

import anyio.to_thread

from pev import Settings
from pev.adapters.mcp import _paths
from pev.adapters.mcp._wire import Message
from pev.evidence.files.reading import chunks_of
from pev.verifiers import Call, Check, file_equals

_INDENT = re.compile(r"[\s\ufeff]*")  # JavaScript counts a byte order mark as white space
_LARGEST_FILE_BYTES = 64 * 1024 * 1024


class EditCheck:
    """Passes if the file holds its earlier text with the call's edits applied, and nothing else."""

    def __init__(self, args: Message) -> None:
        self._args = args
        self._before: str | None = None

    @classmethod
    def of(cls, settings: Settings, tool: str, args: Message) -> "EditCheck | None":
        """The check, if the call is such an edit and the settings say that it writes `path`."""
        edits = args.get("edits")
        fits = (
            tool == "edit_file"
            and "path" in _paths.declared(settings, tool, "writes")
            and isinstance(args.get("path"), str)
            and isinstance(edits, list)
            and all(map(_is_edit, edits))
        )
        return cls(args) if fits else None

    async def read_file(self, approved: Message) -> None:
        """Call this just before the edit is sent, while no other run may write the path."""
        self._args = approved  # an approver may have changed them
        self._before = await anyio.to_thread.run_sync(_read, self._args["path"])

    async def file_edited(self, call: Call) -> Any:
        if self._before is None:
            return Check(summary="The file could not be read before the edit, or is too large.")
        if self._args.get("dryRun") is True:
            return await _file_equals(call, self._before)
        expected = await anyio.to_thread.run_sync(_apply, self._before, self._args["edits"])
        if expected is None:
            return Check(status="failed", summary="An edit's oldText was not in the file.")
        check = await _file_equals(call, expected)
        if check.status == "failed" and "\r\n" in self._before:
            # The reference server saves LF, but a server that keeps CRLF is right too.
            with_crlf = await _file_equals(call, expected.replace("\n", "\r\n"))
            return with_crlf if with_crlf.status == "passed" else check
        return check


async def _file_equals(call: Call, text: str) -> Any:
    probe = copy.copy(call)
    probe.args = {"path": call.args["path"], "text": text}
    check: Any = file_equals("{path}", "{text}")
    return await check(probe)


def _is_edit(edit: Any) -> bool:
    keys = ("oldText", "newText")
    return isinstance(edit, dict) and all(isinstance(edit.get(key), str) for key in keys)


def _read(path: str) -> str | None:
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > _LARGEST_FILE_BYTES:
            return None
        # Bytes that are not UTF-8 are kept, so the check fails if the server damages them.
        return b"".join(chunks_of(os.path.realpath(path))).decode(errors="surrogateescape")
    except OSError:
        return None


def _apply(before: str, edits: list[dict[str, str]]) -> str | None:
    """The edited text with LF line endings, or None if an edit matches nothing."""
    text = before.replace("\r\n", "\n")
    for edit in edits:
        old, new = (edit[key].replace("\r\n", "\n") for key in ("oldText", "newText"))
        edited = text.replace(old, new, 1) if old in text else _replace_lines(text, old, new)
        if edited is None:
            return None
        text = edited
    return text


def _replace_lines(text: str, old: str, new: str) -> str | None:
    """Replace the first lines that equal `old` apart from the white space around each."""
    lines, old_lines = text.split("\n"), old.split("\n")
    stripped, wanted = ("\n".join(["", *map(_strip, side), ""]) for side in (lines, old_lines))
    if (offset := stripped.find(wanted)) < 0:
        return None
    start = stripped.count("\n", 0, offset)
    base, old_indents = _indent(lines[start]), dict(enumerate(map(_indent, old_lines)))
    replacement = []
    for number, line in enumerate(new.split("\n")):
        indent, old_indent = _indent(line), old_indents.get(number)
        if number == 0:
            line = base + line[len(indent) :]
        elif indent and old_indent:
            line = base + " " * (len(indent) - len(old_indent)) + line[len(indent) :]
        replacement.append(line)
    return "\n".join([*lines[:start], *replacement, *lines[start + len(old_lines) :]])


def _indent(line: str) -> str:
    match = _INDENT.match(line)
    return match[0] if match else ""


def _strip(line: str) -> str:
    return line[len(_indent(line)) :].rstrip()
