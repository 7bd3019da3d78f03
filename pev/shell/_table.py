"""Loads entries from the tables of programs. docs/reference/shell.md explains their keys."""

import functools
import os
import re
from collections import defaultdict
from typing import Literal

import msgspec

RISK_TABLES = ("readers", "writers", "wrappers", "git", "tools")
"""These say whether a command only reads, and whether it is destructive."""
KIND_TABLES = tuple(
    f"kinds/{name}"
    for name in ("files", "git", "javascript", "python", "languages", "runners", "remote")
)
"""These say what kind of work a command is, if it does not only read."""

_HEADER = re.compile(r'^(?=\[)(?=\["([^"\n]+)"|\[([\w-]+))', re.M)
_VERSIONED = re.compile(r"(python|pip|mkfs|gcc|g\+\+|clang[a-z+-]*?)(?:-?\d[\d.]*|(?<=mkfs)\.\w+)")


class Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What is known of a program or subcommand."""

    safe: str = ""
    unsafe: str = ""
    output: str = ""
    text: str = ""
    folder: str = ""
    same: str = ""
    needs: str = ""
    refuse: str = ""
    operands: int | None = None
    does: str = ""
    reads: Literal["all", "rest", "none"] = "all"
    writes: Literal["all", "last", "rest"] | None = None
    critical: tuple[str, ...] = ()
    probes: str = "--version --help"
    runs: int | None = None
    elsewhere: bool = False
    kinds: str = ""
    targets: Literal["first", "all"] | None = None
    words: str = ""
    also: str = ""
    judge: str = ""
    commands: dict[str, "Entry"] = {}

    @property
    def takes_any_flag(self) -> bool:
        return self.safe.startswith("*")


@functools.cache
def sections(table: str) -> dict[str, str]:
    """Each program's part of the table, as text. Parsing all of it would slow the hook down."""
    with open(os.path.join(os.path.dirname(__file__), f"{table}.toml"), encoding="utf-8") as file:
        parts = _HEADER.split(file.read())
    found: dict[str, str] = defaultdict(str)
    for quoted, bare, text in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        for name in (quoted or bare).split():
            found[name] += text
    return dict(found)


def base_name(program: str) -> str:
    """`python3.12` is listed as `python`."""
    return match[1] if (match := _VERSIONED.fullmatch(program)) else program


def look_up(program: str, tables: tuple[str, ...] = RISK_TABLES) -> Entry | None:
    name = base_name(program)
    return next((_parse(table, name) for table in tables if name in sections(table)), None)


@functools.cache
def _parse(table: str, program: str) -> Entry:
    return _by_name(msgspec.toml.decode(sections(table)[program], type=dict[str, Entry]))[program]


def _by_name(entries: dict[str, Entry]) -> dict[str, Entry]:
    """Give each of the names that share a key its own."""
    found = {}
    for names, entry in entries.items():
        entry = msgspec.structs.replace(entry, commands=_by_name(entry.commands))
        found.update(dict.fromkeys(names.split(), entry))
    return found
