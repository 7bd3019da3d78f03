"""Combines the successive diffs of one file into one, without the file.

The recorded diffs are redacted already, and outlive the snapshots. So the combined diff holds no
line that the records do not, and can be made on any machine.
"""

import re
from collections.abc import Iterator
from typing import Self

from pev.evidence.files.hunks import hunks

_HEAD = re.compile(r"--- [^\n]*+\n\+\+\+ [^\n]*+\n")
_HUNK = re.compile(r"@@ -\d{1,7}(?:,(\d{1,7}))? \+(\d{1,7})(?:,(\d{1,7}))? @@\n")
_LINE = re.compile(r"([ +-])([^\n]*+\n)(\\[^\n]*+\n)?")
_NO_NEWLINE = "\n\\ No newline at end of file\n"

_Hunk = tuple[int, list[tuple[str, str]]]
"""The number of lines before it in the new file, and its lines with their signs."""


class Patch:
    """A file of which only the lines that some diff showed are known."""

    def __init__(self) -> None:
        self._head = ""
        self._old: dict[int, str] = {}
        """The known lines of the first version, by their index."""
        self._new: list[str | range] = [range(2**62)]
        """The latest version: known lines, and stretches of the first that were never shown."""

    @classmethod
    def of(cls, diff: str) -> Self | None:
        patch = cls()
        return patch if patch.add(diff) else None

    def add(self, diff: str) -> bool:
        """Apply the next diff. If it is not whole, or does not fit, change nothing and say so."""
        if not (head := _HEAD.match(diff)) or not (parsed := _parse(diff[head.end() :])):
            return False
        learned: dict[int, str] = {}
        done: list[str | range] = []
        rest, position = self._new[::-1], 0
        for start, lines in parsed:
            if start < position:
                return False
            while position < start:
                done.append(part := _take(rest, start - position))
                position += 1 if isinstance(part, str) else len(part)
            for sign, text in lines:
                if sign != "+":
                    part = _take(rest, 1)
                    if isinstance(part, range):
                        learned[part.start] = text
                    elif part != text:
                        return False
                if sign != "-":
                    done.append(text)
                    position += 1
        self._head, self._new = head[0], done + rest[::-1]
        self._old |= learned
        return True

    def __len__(self) -> int:
        """The characters that it holds."""
        known = (part for part in self._new if isinstance(part, str))
        return sum(map(len, self._old.values())) + sum(map(len, known))

    def text(self) -> str:
        """Empty if the diffs cancel out."""
        body = "".join(line if line[-1] == "\n" else line + _NO_NEWLINE for line in self._hunks())
        return body and self._head + body

    def _hunks(self) -> Iterator[str]:
        old_at = new_at = 0
        known: list[str] = []
        for part in self._new:
            if isinstance(part, str):
                known.append(part)
                continue
            old = [self._old[index] for index in range(old_at, part.start)]
            yield from hunks(old, known, old_at, new_at)
            old_at, new_at, known = part.stop, new_at + len(known) + len(part), []


def _take(rest: list[str | range], most: int) -> str | range:
    """The next line, or up to `most` unknown ones. `rest` is in reverse."""
    part = rest.pop()
    if isinstance(part, range) and len(part) > most:
        rest.append(part[most:])
        return part[:most]
    return part


def _parse(body: str) -> list[_Hunk] | None:
    found: list[_Hunk] = []
    at = 0
    while header := _HUNK.match(body, at):
        old_count, start, new_count = (int(number or 1) for number in header.groups())
        lines, at = [], header.end()
        while line := _LINE.match(body, at):
            lines.append((line[1], line[2][:-1] if line[3] else line[2]))
            at = line.end()
        signs = [sign for sign, _ in lines]
        counts = (len(signs) - signs.count("+"), len(signs) - signs.count("-"))
        if counts != (old_count, new_count) or not all(text for _, text in lines):
            return None
        found.append((start - bool(new_count), lines))
    return found if at == len(body) else None
