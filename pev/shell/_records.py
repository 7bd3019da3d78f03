"""What `classify` returns."""

from typing import Literal, get_args

import msgspec

from pev.evidence.records.base import Kind, Risk

KINDS: tuple[Kind, ...] = get_args(Kind)


class NamedFile(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """A file that a command names. With `read`, it may be a word that is no file at all."""

    path: str
    """From the folder where the line starts, unless it begins with `/` or `~`."""
    access: Literal["read", "write"]
    form: Literal["exact", "pattern", "unknown"] = "exact"
    """The shell expands a `pattern`. In an `unknown` path, `*` is known only at run time."""
    name_inside: str | None = None
    """If `path` turns out to be a folder, the file is the one of this name in it."""


class Segment(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """One simple command. A wrapper is at least as risky as what it runs."""

    text: str
    """The source text."""
    argv: tuple[str, ...] = ()
    """The words, with quotes removed and expansions as written."""
    program: str = ""
    """The base name of the first word; empty for a bare assignment or redirect."""
    read_only: bool
    risk: Risk
    reason: str
    writes: tuple[str, ...] = ()
    """Files that it is known to write or delete, as written. There may be others."""
    dynamic: bool = False
    """Whether the program or a word is only known at run time."""
    assignments: tuple[str, ...] = ()
    """The leading `NAME=value` words."""
    redirects: tuple[tuple[str, str], ...] = ()
    """The operator and target of each redirect that may write a file or open a connection."""
    known_words: int | None = None
    """How many words come before the first dynamic one; None if there is none."""
    subcommand_at: int | None = None
    """The index in `argv` of the subcommand, which options may precede: `git -C sub push`."""
    kinds: tuple[Kind, ...] = ()
    """The kinds of work that it does. A redirect to a file is an `edit`."""
    other_effects: bool = True
    """Whether it may do more than read, do its `kinds`, and run the segments that it wraps."""

    # For pev's own rules, and no part of the interface.
    _files: tuple[NamedFile, ...] = ()
    """The files that it names, to read or write, as seen from where the line starts.

    A word that may be a file counts. A message or a search pattern does not.
    """
    _folders: tuple[str, ...] = (".",)
    """Every folder that it may run in or, for `cd`, lead to. Empty if that is not known."""
    _fed_by: tuple[tuple[str, ...], ...] = ()
    """The words of each command whose output names its files, as through `xargs`."""


class Classification(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """A whole command line. Its risk is the highest of its segments'."""

    command: str
    read_only: bool
    risk: Risk
    parsed: bool
    """False if some part was not understood, so that `segments` may be incomplete."""
    segments: tuple[Segment, ...]
