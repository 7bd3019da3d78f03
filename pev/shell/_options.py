"""Reads a command's flags and operands against its entry in a table."""

import functools
from collections.abc import Sequence

import msgspec

from pev.shell._table import Entry
from pev.shell._words import Word, literal


class Options(msgspec.Struct):
    flags: list[tuple[str, Word | None]] = []
    operands: list[Word] = []
    doubts: list[str] = []
    """The words that are not known to be safe."""
    late_flag: bool = False
    """A flag follows an operand, and some programs take it as one more operand."""
    ambiguous: bool = False
    """An unknown flag may take a value, so the operands are a guess."""
    ambiguous_first: bool = False
    """Such a flag stands before the first operand."""
    dashes_at: int | None = None
    """How many operands stand before `--`."""
    maybe_files: list[Word] = []
    """The values of flags, other than those that the entry lists as `text`."""

    def has(self, names: str) -> bool:
        return any(flag in marks(names) for flag, _ in self.flags)

    def values(self, names: str) -> list[Word]:
        return [value for flag, value in self.flags if value and flag in marks(names)]


@functools.cache
def marks(*lists: str) -> dict[str, str]:
    """Map each flag to its mark: `=` for a value, `?` for an optional attached one, or none."""
    flags = " ".join(lists).split()
    return {flag.rstrip("=?"): flag[-1] if flag[-1] in "=?" else "" for flag in flags}


def read_options(entry: Entry, words: Sequence[Word]) -> Options:
    """Read as getopt does. For a wrapper or a group of subcommands, stop at the first operand."""
    safe = marks(entry.safe, entry.needs, entry.text, entry.folder)
    known = marks(entry.safe, entry.needs, entry.text, entry.folder, entry.unsafe, entry.output)
    options, at = Options(), 0
    while at < len(words):
        word = words[at]
        at += 1
        if word.text == "--" and not word.dynamic:
            options.late_flag |= bool(options.operands)
            options.dashes_at = len(options.operands)
            break
        # In `--name=$value` the flag is known though the word is not.
        named = word.prefix.startswith("--") and "=" in word.prefix and not word.splits
        if word.may_be_flag and not named:
            options.doubts.append(word.text or "the arguments that xargs adds")
        if word.prefix[:1] != "-" or word.text == "-":
            options.operands.append(word)
            if entry.runs is not None or entry.commands:
                break
            continue
        options.late_flag |= bool(options.operands)
        flags = _split(word, known)
        for flag, value in flags:
            if flag not in safe:
                options.doubts.append(flag)
            if flag not in known:
                options.ambiguous = True
                options.ambiguous_first |= not options.operands
            if value is None and known.get(flag) == "=" and at < len(words):
                value = words[at]
                at += 1
                # Versions differ on which flags take a value, so this word could be a flag.
                flag_like = value.text[:1] == "-" and value.text.lstrip("-")[:1].isalpha()
                if (flag_like and flag != "-e") or (value.many and value.may_be_flag):
                    options.doubts.append(value.text)
                if value.many:
                    options.operands.append(value)
            options.flags.append((flag, value))
            if value is not None and flag not in marks(entry.text):
                options.maybe_files.append(value)
        if word.text[1:2] != "-" and flags and flags[0][0] not in known:
            options.maybe_files += _attached_value(word)
    options.operands += words[at:]
    return options


def _after(word: Word, start: int) -> Word:
    return word._replace(text=word.text[start:], prefix=word.prefix[start:])


def _attached_value(word: Word) -> list[Word]:
    """What may be the value in an unknown `-name=value` or `-o/path`."""
    start = next((at for at, char in enumerate(word.text) if char in "=/~.$`"), None)
    return [] if start is None else [_after(word, start + (word.text[start] == "="))]


def _split(word: Word, known: dict[str, str]) -> list[tuple[str, Word | None]]:
    text = word.text
    name, equals, _ = text.partition("=")
    if name not in known and known.get(before_colon := text.partition(":")[0]) == "=":
        name, equals = before_colon, ":" * (":" in text and len(before_colon) > 2)
    if text.startswith("--") or (len(name) > 2 and name in known):
        value = _after(word, len(name) + 1) if equals else None
        longer = [] if name in known else [flag for flag in known if flag.startswith(name)]
        # An abbreviation counts as its flag, and as unknown too: an unlisted flag may share it.
        return [(name, None), (longer[0], value)] if len(longer) == 1 else [(name, value)]
    if "-NUM" in known and text[1:].isdigit():
        return [("-NUM", literal(text[1:]))]
    flags: list[tuple[str, Word | None]] = []
    for at in range(1, len(text)):
        flag = f"-{text[at]}"
        if known.get(flag) and at + 1 < len(text):
            return [*flags, (flag, _after(word, at + 1))]
        flags.append((flag, None))
    return flags
