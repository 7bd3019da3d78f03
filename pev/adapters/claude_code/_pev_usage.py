"""Tells the uses of `pev` that only read from those that decide or change something."""

import os
import re
from collections.abc import Sequence
from itertools import pairwise

from pev.evidence.lazy_regex import regex
from pev.shell import Segment

# What is not listed is refused, so that a command added later starts out refused.
_READING_COMMANDS = (
    *("", "runs", "show", "pending", "explain", "export", "doctor", "grants", "token list"),
    *("replay", "suggest"),
    *("report", "sessions", "bundle list"),
    *("audit key", "audit receipt", "audit verify", "audit check", "budgets", "pauses"),
)
_GROUPS = ("grants", "token", "audit", "bundle")
_ACTING_OPTIONS = ("--watch", "--rotate", "--app")
_ACTING_COMMANDS = (
    *("approve", "reject", "cancel", "resolve", "verify", "rollback", "grants", "token"),
    *("prune", "backup", "serve", "hook", "mcp", "audit", "pending", "pause", "resume"),
)
_NAME = regex(r"(?:.*[/\\])?(?:pev(?:\.exe|/__main__\.py)?|pev-harness\S*)", re.I)
_MODULE = regex(r"(?:-[A-Za-z]*m)?pev(?:\.__main__|\.cli)?")
_PYTHON = regex(r"(?:python|pypy|py)[\d.]*(?:\.exe)?", re.I)
_IMPORT = regex(r"\b(?:import|from) pev\b")
_METHOD = regex(r"\b(?:approve|reject|resolve|grant|resume|create_token|prune|rollback|main)\(")


def arguments(segment: Segment) -> Sequence[str] | None:
    """The words that pev is given, if this command runs it."""
    argv = segment.argv
    if not argv:
        return None
    if _NAME.fullmatch(argv[0]) or ("/" in argv[0] and _NAME.fullmatch(_resolved(argv[0]))):
        return argv[1:]
    if _PYTHON.fullmatch(segment.program):
        for at, (before, word) in enumerate(pairwise(argv), 1):
            if _MODULE.fullmatch(word) or _NAME.fullmatch(word):
                return argv[at + 1 :]
            if not word.startswith("-") and before not in ("-X", "-W"):
                break  # it runs something else
    return None


def only_reads(words: Sequence[str], *, more: bool = False) -> bool:
    """`more` says that further words are added at run time, as by xargs."""
    if any(word.partition("=")[0] in _ACTING_OPTIONS for word in words):
        return False
    names = _names(words)
    if list(words) in ([*names[:n], flag] for n in (1, 2) for flag in ("-h", "--help")):
        return True
    command = " ".join(names[:2] if names[:1] and names[0] in _GROUPS else names[:1])
    return command in _READING_COMMANDS and not (
        more and command in ("", "grants", "pending", "audit key")
    )


def is_passed_on(words: Sequence[str]) -> bool:
    """Whether the words hand an acting pev command to a program such as uvx."""
    return any(
        (_NAME.fullmatch(word) or _MODULE.fullmatch(word)) and _acts(words[at + 1 : at + 9])
        for at, word in enumerate(words)
    )


def _acts(words: Sequence[str]) -> bool:
    return any(name in _ACTING_COMMANDS for name in _names(words)[:1]) and not only_reads(words)


def is_called_in(code: str) -> bool:
    return bool(_IMPORT.search(code) and _METHOD.search(code))


def _names(words: Sequence[str]) -> list[str]:
    return [
        word
        for before, word in pairwise(["", *words])
        if not word.startswith("-") and before != "--config"
    ]


def _resolved(program: str) -> str:
    try:
        return os.path.realpath(os.path.expanduser(program))
    except ValueError:
        return program
