"""Loads the tables of programs, and reads a command's options against an entry."""

import functools
import os
from collections.abc import Sequence
from typing import Literal

import msgspec

from pev.shell._words import Word, literal

TABLES = ("readers.toml", "writers.toml", "wrappers.toml", "git.toml", "tools.toml")


class Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What is known of a program or subcommand. docs/shell.md explains each key."""

    safe: str = ""
    unsafe: str = ""
    output: str = ""
    needs: str = ""
    refuse: str = ""
    operands: int | None = None
    does: str = ""
    writes: Literal["all", "last", "rest"] | None = None
    critical: tuple[str, ...] = ()
    probes: str = "--version --help"
    runs: int | None = None
    judge: str = ""
    commands: dict[str, "Entry"] = {}


class Options(msgspec.Struct):
    flags: list[tuple[str, Word | None]] = []
    operands: list[Word] = []
    doubts: list[str] = []
    """The words that are not known to be safe."""
    late: bool = False
    """A flag follows an operand, and some programs take it as one more operand."""
    lost: bool = False
    """An unknown flag may take a value, so the operands are a guess."""

    def has(self, names: str) -> bool:
        return any(flag in _names(names) for flag, _ in self.flags)

    def values(self, names: str) -> list[Word]:
        return [value for flag, value in self.flags if value and flag in _names(names)]


def _spread(entries: dict[str, Entry]) -> dict[str, Entry]:
    """Give each of the names that share a key its own."""
    return {
        name: msgspec.structs.replace(entry, commands=_spread(entry.commands))
        for names, entry in entries.items()
        for name in names.split()
    }


@functools.cache
def load(table: str) -> dict[str, Entry]:
    with open(os.path.join(os.path.dirname(__file__), table), "rb") as file:
        return _spread(msgspec.toml.decode(file.read(), type=dict[str, Entry]))


def look_up(program: str) -> Entry | None:
    for table in TABLES:
        if entry := load(table).get(program):
            return entry
    return None


@functools.cache
def _names(flags: str) -> dict[str, str]:
    """Map each flag to its mark: `=` for a value, `?` for an optional attached one, or none."""
    return {flag.rstrip("=?"): flag[-1] if flag[-1] in "=?" else "" for flag in flags.split()}


@functools.cache
def _known(*lists: str) -> dict[str, str]:
    return _names(" ".join(lists))


def read_options(entry: Entry, words: Sequence[Word]) -> Options:
    """Read as getopt does. For a wrapper or a group of subcommands, stop at the first operand."""
    known = _known(entry.safe, entry.needs, entry.unsafe, entry.output)
    safe = _known(entry.safe, entry.needs)
    options, at = Options(), 0
    while at < len(words):
        word = words[at]
        at += 1
        if word.text == "--" and not word.dynamic:
            options.late |= bool(options.operands)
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
        options.late |= bool(options.operands)
        for flag, value in _split(word, known):
            if flag not in safe:
                options.doubts.append(flag)
                options.lost |= flag not in known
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
    options.operands += words[at:]
    return options


def _split(word: Word, known: dict[str, str]) -> list[tuple[str, Word | None]]:
    text = word.text

    def rest(start: int) -> Word:
        return word._replace(text=text[start:], prefix=word.prefix[start:])

    name, equals, _ = text.partition("=")
    if text.startswith("--") or (len(name) > 2 and name in known):
        value = rest(len(name) + 1) if equals else None
        longer = [] if name in known else [flag for flag in known if flag.startswith(name)]
        # An abbreviation counts as its flag, and as unknown too: an unlisted flag may share it.
        return [(name, None), (longer[0], value)] if len(longer) == 1 else [(name, value)]
    if "-NUM" in known and text[1:].isdigit():
        return [("-NUM", literal(text[1:]))]
    flags: list[tuple[str, Word | None]] = []
    for at in range(1, len(text)):
        flag = f"-{text[at]}"
        if known.get(flag) and at + 1 < len(text):
            return [*flags, (flag, rest(at + 1))]
        flags.append((flag, None))
    return flags
