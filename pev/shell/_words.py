"""Reads one shell word: removes its quotes and finds what it expands.

The grammar's own view of a word is not used, because it overlooks substitutions in several
places (`${a#$(x)}`, backquotes in a here-document) where bash runs them.
"""

import re
from typing import NamedTuple, Protocol

from pev.evidence.lazy_regex import regex


class Unparsed(Exception):
    """The text cannot be read with certainty. The message completes "Not understood: ..."."""


class Word(NamedTuple):
    text: str
    prefix: str
    """What the value is sure to start with."""
    dynamic: bool = False
    many: bool = False
    """It may become any number of words."""
    splits: bool = False
    """Those words need not start with `prefix`."""
    variable: str = ""
    """The name in `$name` or `$name/...`, if that is the word's only expansion."""
    values: tuple[str, ...] = ()
    """What that variable may hold, if the line itself says."""
    filled_in: bool = False
    """`find` or `xargs` puts a name into it."""

    @property
    def may_be_flag(self) -> bool:
        return self.dynamic and (self.splits or self.prefix[:1] in ("", "-"))


def literal(text: str) -> Word:
    return Word(text, text)


FROM_INPUT = Word("", "", dynamic=True, many=True, splits=True, filled_in=True)
"""The arguments that `xargs` adds."""


class ScriptReader(Protocol):
    """Is given the code that is found inside a word."""

    source: str

    def substitution(self, start: int, limit: int) -> int:
        """Read the `$(`, `<(` or `>(` at `start`, and return where it ends."""

    def read_script(self, text: str) -> None: ...

    def evaluation(self, text: str) -> None:
        """Note an expansion that evaluates or assigns a variable."""


_PLAIN = regex(r"[^\\'\"$`*?\[{ \t\n;&|<>()]+")
_QUOTED = regex(r'[^\\"$`]+')
_BACKQUOTED = regex(r"`((?:[^\\`]|\\.)*+)`", re.S)
_ANSI = regex(r"\$'((?:[^\\']|\\.)*+)'", re.S)
_ANSI_ESCAPE = regex(r"\\(x[0-9a-fA-F]{1,2}|[0-7]{1,3}|.)", re.S)
_ANSI_LETTERS = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))
_VARIABLE = regex(r"\$(?:[A-Za-z_]\w*|[-0-9@*#?$!])", re.A)
_BRACES = regex(r"\{.*?(?:,|\.\.)", re.S)
_INERT_PARAMETER = regex(
    r"\$\{#?(?:\w+|[-@*#?$!])(?:\[(?:[@*]|-?\d+)\])?"
    r"(?:\}|:?[-+?]|[#%/^,]|:[-\d :]+\}|@[QULua]\})",
    re.A,
)
_NUMBERS_ONLY = regex(r"[-+*/%()<>=!&|^~?:,\d\s]*", re.A)
_ALWAYS_NUMBERS = ("$?", "$#", "$$", "$(nproc)")
_HOME = ("$HOME", "${HOME}")
_HERE = ("$PWD", "${PWD}", "$(pwd)", "$(git rev-parse --show-toplevel)")
_COMMIT_ID = regex(r"\$\(git (?:merge-base|rev-parse)(?: \w[\w./~^-]*)+\)", re.A)
_PATH_FOLLOWS = regex(r'"?(?:[./:^~]|\Z)')
_LEADING_VARIABLE = regex(r"\$(?:(\w+)|\{(\w+)\})(?:/[\w./*-]*)?", re.A)


def read_word(script: ScriptReader, start: int, end: int, *, pattern: bool = False) -> Word:
    """`pattern` admits the unquoted `(`, `|` and `)` of a pattern in `[[ ]]`."""
    if _PLAIN.fullmatch(script.source, start, end):
        return literal(script.source[start:end])
    reader = _Reader(script, start, end)
    reader.unquoted(pattern)
    return reader.word()


def read_document(script: ScriptReader, start: int, end: int) -> Word:
    """Read text in which expansions happen but quotes mean nothing."""
    reader = _Reader(script, start, end)
    reader.quoted(closing=False)
    return reader.word()


def read_arithmetic(script: ScriptReader, start: int, end: int) -> None:
    if not _NUMBERS_ONLY.fullmatch(script.source, start, end):
        script.evaluation(f"(({script.source[start:end]}))")
        read_document(script, start, end)


def _ansi_character(match: re.Match[str]) -> str:
    code = match[1]
    if code in _ANSI_LETTERS:
        return _ANSI_LETTERS[code]
    if code[0] in "01234567" or len(code) > 1:
        number = int(code[1:], 16) if code[0] == "x" else int(code, 8)
        if number & 0xFF:
            return chr(number & 0xFF)
    elif code not in "cuU":
        return match[0]
    raise Unparsed(f"the escape {match[0]}")


class _Reader:
    def __init__(self, script: ScriptReader, start: int, end: int) -> None:
        self.script = script
        self.source = script.source
        self.at = start
        self.end = end
        self.parts: list[str] = []
        self.prefix: str | None = None
        self.first = ""
        self.many = self.splits = self.braces_seen = False

    def word(self) -> Word:
        text = "".join(self.parts)
        if self.prefix is None:
            return literal(text)
        match = _LEADING_VARIABLE.fullmatch(text) if not self.prefix else None
        variable = (match[1] or match[2]) if match else ""
        if self.first not in (f"${variable}", f"${{{variable}}}"):
            variable = ""
        return Word(text, self.prefix, True, self.many or self.splits, self.splits, variable)

    def take(self, end: int, text: str | None = None) -> None:
        self.parts.append(self.source[self.at : end] if text is None else text)
        self.at = end

    def peek(self, count: int) -> str:
        return self.source[self.at : min(self.at + count, self.end)]

    def becomes_dynamic(self, starts: str = "") -> None:
        if self.prefix is None:
            self.prefix = "".join(self.parts) + starts

    def unquoted(self, pattern: bool) -> None:
        source, end = self.source, self.end
        while self.at < end:
            at = self.at
            char, pair = source[at], self.peek(2)
            if match := _PLAIN.match(source, at, end):
                self.take(match.end())
            elif char == "\\" and len(pair) == 2:
                self.take(at + 2, pair[1].strip("\n"))
            elif char == "'" and (close := source.find("'", at + 1, end)) > 0:
                self.take(close + 1, source[at + 1 : close])
            elif char == '"' or pair == '$"':
                self.at += 1 if char == '"' else 2
                self.quoted(closing=True)
            elif match := _ANSI.match(source, at, end):
                self.take(match.end(), _ANSI_ESCAPE.sub(_ansi_character, match[1]))
            elif char in "$`":
                self.expansion(quoted=False)
            elif pair in ("<(", ">("):
                self.becomes_dynamic("/dev/fd/")
                self.take(self.script.substitution(at, end))
            elif char in "*?[{":
                if not self.many and self.multiplies(char):
                    self.becomes_dynamic()
                    self.many = True
                self.take(at + 1)
            elif pattern and char in "(|)":
                self.take(at + 1)
            else:
                raise Unparsed(f"{char!r} inside a word")

    def multiplies(self, char: str) -> bool:
        if char == "[":
            return self.source.find("]", self.at, self.end) > 0
        if char == "{":
            # The first brace's answer holds for the rest.
            if self.braces_seen:
                return False
            self.braces_seen = True
            close = self.source.rfind("}", self.at, self.end)
            return close > 0 and bool(_BRACES.match(self.source, self.at, close))
        return True

    def quoted(self, *, closing: bool) -> None:
        while self.at < self.end:
            char, pair = self.source[self.at], self.peek(2)
            if match := _QUOTED.match(self.source, self.at, self.end):
                self.take(match.end())
            elif char == '"' and closing:
                self.at += 1
                return
            elif pair in ("\\\\", "\\$", "\\`", "\\\n") or (closing and pair == '\\"'):
                self.take(self.at + 2, pair[1].strip("\n"))
            elif char in "$`":
                self.expansion(quoted=True)
            else:
                self.take(self.at + 1)
        if closing:
            raise Unparsed("an unclosed quote")

    def expansion(self, *, quoted: bool) -> None:
        end = self.expansion_end(quoted)
        text = self.source[self.at : end]
        self.first = self.first or text
        # A substitution that fails is empty, so what follows it must be no flag either.
        closed = bool(_PATH_FOLLOWS.match(self.source, end, self.end))
        if text in _ALWAYS_NUMBERS or (closed and _COMMIT_ID.fullmatch(text)):
            self.becomes_dynamic("0")
        elif text in _HOME or (quoted and closed and text in _HERE):
            self.becomes_dynamic("/")
        elif text != "$":
            self.becomes_dynamic()
            self.splits |= not quoted or (text[1] in "@{" and "@" in text)
        self.take(end)

    def expansion_end(self, quoted: bool) -> int:
        source, at, ahead = self.source, self.at, self.peek(3)
        if match := _BACKQUOTED.match(source, at, self.end):
            if quoted and '\\"' in match[1]:
                raise Unparsed("an escaped quote inside backquotes")
            self.script.read_script(re.sub(r"\\([$`\\])", r"\1", match[1]))
            return match.end()
        if ahead[0] == "`" or ahead[:2] == "$[" or ahead == "$\\\n":
            raise Unparsed(f"the expansion {ahead!r}")
        if ahead == "$((":
            return self.arithmetic_end()
        if ahead[:2] == "$(":
            return self.script.substitution(at, self.end)
        if ahead[:2] == "${":
            return self.parameter_end()
        match = _VARIABLE.match(source, at, self.end)
        return match.end() if match else at + 1

    def arithmetic_end(self) -> int:
        depth = 0
        for at in range(self.at + 2, self.end - 1):
            depth += (self.source[at] == "(") - (self.source[at] == ")")
            if depth == 0:
                if self.source[at + 1] != ")":
                    break
                read_arithmetic(self.script, self.at + 3, at)
                return at + 2
        raise Unparsed("an arithmetic expansion")

    def parameter_end(self) -> int:
        inner = _Reader(self.script, self.at + 2, self.end)
        if inner.peek(1) in " \t\n|(":
            raise Unparsed("a command in ${ }")
        while (char := inner.peek(1)) != "}":
            # What a single quote means here depends on the operator and the version of bash.
            if char in ("", "'") or inner.peek(2) in ("<(", ">("):
                raise Unparsed("a parameter expansion")
            if char in "$`":
                inner.expansion(quoted=True)
                continue
            inner.at += 2 if char == "\\" else 1
            if char == '"':
                inner.quoted(closing=True)
        if not _INERT_PARAMETER.match(self.source, self.at, self.end):
            self.script.evaluation(self.source[self.at : inner.at + 1])
        return inner.at + 1
