"""Loads entries from the tables of programs.

To add a program, work from its manual and list what is safe. Any other flag makes the command not
read-only, and so does an expansion that could become a flag. A table's key holds one name or
several:

    ["shuf gshuf"]
    safe = "-e -r -n= --head-count="
    output = "-o= --output="

After a flag, `=` means that it takes a value, and `?` that it may have one attached. `-NUM` stands
for `-5` and the like. An entry is read-only with any operands unless it says otherwise, by `does`,
`needs`, `operands` or `commands`.

The tables in `kinds/` have the same keys. There `safe` lists the flags that keep a command within
its kind, and with `*` that is every flag but the `unsafe` ones. Under `commands`, the key `*`
stands for a first operand that is not listed.
"""

import functools
import os
import re
from collections import defaultdict
from typing import Literal

import msgspec

from pev.evidence.lazy_regex import regex

RISK_TABLES = ("readers", "writers", "wrappers", "git", "tools")
"""These say whether a command only reads, and whether it is destructive."""
KIND_TABLES = tuple(
    f"kinds/{name}"
    for name in ("files", "git", "javascript", "python", "languages", "runners", "remote")
)
"""These say what kind of work a command is, if it does not only read."""

_HEADER = regex(r'^(?=\[)(?=\["([^"\n]+)"|\[([\w-]+))', re.M)
_VERSIONED = regex(r"(python|pip|mkfs|gcc|g\+\+|clang[a-z+-]*?)(?:-?\d[\d.]*|(?<=mkfs)\.\w+)")


class Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What is known of a program or subcommand."""

    safe: str = ""
    """The flags that keep it read-only, or `*` if every argument does."""
    unsafe: str = ""
    """Other flags, listed so that their values and abbreviations are read rightly."""
    output: str = ""
    """Flags whose value is a file that it writes."""
    text: str = ""
    """Safe flags whose value is no file, such as a message."""
    folder: str = ""
    """Safe flags whose value is a folder that it enters first."""
    same: str = ""
    """Names that mean the same to a deny rule, as in `-f|--force`."""
    needs: str = ""
    """It is read-only only with one of these flags, or within `operands`."""
    refuse: str = ""
    """A regular expression. An argument that starts with a match is not safe."""
    operands: int | None = None
    """The most operands that it can have and stay read-only."""
    does: str = ""
    """It is never read-only. This completes the reason, as in `deletes files`."""
    reads: Literal["all", "rest", "none"] = "all"
    """Which operands may be files. `rest` means those after a pattern."""
    writes: Literal["all", "last", "rest"] | None = None
    """Which operands it writes. `rest` means those after the first."""
    critical: tuple[str, ...] = ()
    """Destructive combinations of arguments, as in `-r|-R -f`. An empty one means always."""
    probes: str = "--version --help"
    """Arguments that are safe when alone."""
    runs: int | None = None
    """It runs the command that follows this many operands."""
    elsewhere: bool = False
    """That command runs on another host, or in a folder that the line does not name."""
    kinds: str = ""
    """In `kinds/`: what it and its subcommands do."""
    targets: Literal["first", "all"] | None = None
    """In `kinds/`: which of its operands must have the name of a check."""
    words: str = ""
    """In `kinds/`: further names of checks for this runner, such as `all` for `make`."""
    also: str = ""
    """In `kinds/`: a regular expression for other operands that may stand beside targets.

    If it matches the empty text, the default target counts.
    """
    judge: str = ""
    """Names a Python function for what the keys cannot say, such as a sed script."""
    commands: dict[str, "Entry"] = {}
    """An entry for each subcommand. The key `-` makes it read-only with none."""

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
