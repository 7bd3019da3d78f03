"""Finds the passwords that programs take after a short flag, as in `redis-cli -a X`."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from pev.evidence.redaction import tables
from pev.evidence.redaction.literals import BARE, QUOTED, Span, compiled, is_reference, may_run
from pev.evidence.redaction.names import is_literal_dollar

_FLAGS = {
    program: flag
    for programs, flag in tables.PASSWORD_FLAGS.items()
    for program in programs.split(", ")
}
# The program's name is not part of a folder's or a container's.
_BEFORE = r"(?:(?<![\w./-])(?<!name )|(?<=bin/)|(?<=\\n))"
# Its arguments end at an operator, or at a program that it starts, whose -p means something else.
_ARGUMENTS = (
    r"""(?:\.exe)?(?= )(?:(?! (?:ssh|scp|sftp|rsync) )"""
    r"""(?:"[^"\n]{0,500}+"|'[^'\n]{0,500}+'|\\\r?\n|[^\n;|&]))*+"""
)


def find_passwords(text: str) -> Iterator[Span]:
    for program, flag in _FLAGS.items():
        if program not in text:
            continue
        for command in compiled(_BEFORE + program + _ARGUMENTS).finditer(text):
            option = compiled(rf"\s{flag}(?:{QUOTED}|(?!-)(?P<bare>{BARE}))")
            for found in option.finditer(text, *command.span()):
                start, end = found.span("bare" if found["bare"] else "quoted")
                value = text[start + is_literal_dollar(text, start, end) : end]
                if not (is_reference(value) or may_run(value)):
                    yield start, end


def password_positions(words: Sequence[str]) -> set[int]:
    """Which words of a command, given as a list, hold such a password."""
    plain = [compiled(r"[^\w.:@%=/$-]").sub("x", word) for word in words]
    ends = accumulate(len(word) + 1 for word in plain)
    password_ends = {end + 1 for _, end in find_passwords(" ".join(plain))}
    return {position for position, end in enumerate(ends) if end in password_ends}
