"""Runs tree-sitter-bash, and keeps from it the input that would crash or stall it."""

import re
import threading
import time
from typing import TYPE_CHECKING

from pev.evidence.lazy_regex import regex
from pev.shell import _limits as limits
from pev.shell._words import Unparsed

if TYPE_CHECKING:
    from tree_sitter import Node

# Bash takes each of these as part of a word; the grammar takes some as blanks, and runs a line
# that starts with a backslash into the line before. It loses the dash of `python - <<END`. The
# mask also keeps offsets in characters.
_MASKED = regex(r"[^\t\n -~]|(?<=\n)\\(?:[$`]|(?=\w))|(?<= )-(?= +<<)")
# The grammar knows `<<END 2>&1 || next`, but not `<<END 2>&1 | next`.
_PIPE_AFTER_DOCUMENT = regex(r"""((?<!<)<<-? ?['"]?\w++['"]?(?: \d?>[>&]? ?[\w./]++)++ )\| """)
_DELIMITER = regex(
    r"""(?<!<)(?:<<|<{4,})(?!<)(?=-?\s*('(?:\\.|[^'\n])*+|"(?:\\.|[^"\n])*+|(?:\\.|\S)*+))""", re.S
)
_QUOTED_DOCUMENT = regex(r"""<<(-?) ?(['"])(\w+)\2[^\n]*""")
_LINE = regex(r"\n(\t*)([^\n]*)")
_COSTLY = str.maketrans("<|()", "____")
_CHUNK = 256
_local = threading.local()


class Budget:
    """The work left for one line, shared by everything that the line nests."""

    def __init__(self) -> None:
        self.chars = limits.COMMAND_PARSED_CHARS
        self.segments = limits.COMMAND_SEGMENTS
        self.files = 20 * limits.COMMAND_SEGMENTS
        self.pipes = 2 * limits.COMMAND_PIPES
        self.deadline = time.thread_time() + limits.COMMAND_CPU_SECONDS

    def spend(self, *, chars: int = 0, segments: int = 0, pipes: int = 0, files: int = 0) -> None:
        self.chars -= chars
        self.segments -= segments
        self.pipes -= pipes
        self.files -= files
        if self.files < 0:
            raise Unparsed("it names too many files")
        if min(self.chars, self.segments, self.pipes) < 0:
            raise Unparsed("it holds too many commands")


def _without_documents(source: str) -> str:
    """Mask what the limits count in quoted here-documents, which hold whole files.

    The grammar would also end one at any line that starts with its delimiter.
    A wrong guess is safe: the masked text lands in a word, which is read again from the source.
    """
    parts, at = [], 0
    while match := _QUOTED_DOCUMENT.search(source, at):
        dash, name, lines = match[1], match[3], _LINE.finditer(source, match.end())
        last = next((line for line in lines if line[2] == name and (dash or not line[1])), None)
        if last is None:
            break
        body = source[match.end() : last.start()].translate(_COSTLY)
        parts += [source[at : match.end()], body.replace(name, "_" * len(name))]
        at = last.start()
    return "".join(parts) + source[at:]


def parse(source: str, budget: Budget) -> "Node":
    if len(source) > limits.COMMAND_CHARS:
        raise Unparsed(f"it is longer than {limits.COMMAND_CHARS} characters")
    if "\0" in source:
        raise Unparsed("a NUL character")
    masked = _without_documents(_MASKED.sub(lambda found: "_" * len(found[0]), source))
    masked = _PIPE_AFTER_DOCUMENT.sub(r"\1||", masked)
    pipes = masked.count("|")
    if pipes > limits.COMMAND_PIPES or masked.count("(") > limits.COMMAND_PARENTHESES:
        raise Unparsed("too many pipes or parentheses")
    budget.spend(chars=len(source), pipes=pipes)
    room = limits.COMMAND_DELIMITER_CHARS
    for match in _DELIMITER.finditer(masked):
        if (room := room - len(match[1]) - 8) < 0:
            raise Unparsed("too many here-documents")
    if not hasattr(_local, "parser"):
        import tree_sitter
        import tree_sitter_bash

        _local.parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))
    text = masked.encode("ascii") + b"\n"

    def read(offset: int, _: object) -> bytes:
        """The parser cannot be interrupted, but its input can end."""
        return b"" if time.thread_time() > budget.deadline else text[offset : offset + _CHUNK]

    root: Node = _local.parser.parse(text if len(text) <= _CHUNK else read).root_node
    if time.thread_time() > budget.deadline:
        raise Unparsed("it takes too long to read")
    return root
