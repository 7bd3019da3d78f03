"""Tells whether a sed or awk program only reads. What is not recognised is not safe."""

import re

from pev.evidence.lazy_regex import regex

# sed implementations disagree on whether a delimiter inside [ ] ends the expression, so
# a script is accepted only if it is harmless on both readings.
_BRACKET = r"\[\^?+\]?+(?:\[:\w+:\]|[^\]\n])*+\]"
_SED_LINE = regex(r"[ \t]*(?:[+~]?\d+(?:~\d+)?|\$)")
_SED_PLAIN = regex(
    r"[{}=dDgGhHnNpPxzF]|[lqQ][ \t]*\d*|[:btT][ \t]*[\w.-]*(?=[ \t]*(?:[;\n}]|\Z))"
    r"|[#rR][^\n]*|[aic](?:\\\n|[^\n\\]|\\[^\n\\])*+(?=\n|\Z)"
)
_SED_FLAGS = regex(r"[gpiImM\d]*(?=[ \t]*(?:[;\n}#]|\Z))")


def sed_only_reads(script: str) -> bool:
    return _sed_reads(script, brackets=True) and (
        "[" not in script or _sed_reads(script, brackets=False) or not re.search("[wWe]", script)
    )


def _skip(script: str, at: int, characters: str) -> int:
    while at < len(script) and script[at] in characters:
        at += 1
    return at


def _delimited(script: str, at: int, delimiter: str, brackets: bool) -> int:
    """Where the text that `delimiter` closes ends; past the script's end if it is not closed."""
    while at < len(script) and script[at] != delimiter:
        if brackets and script[at] == "[":
            match = re.compile(_BRACKET).match(script, at)
            at = match.end() if match else len(script)
        else:
            at += 2 if script[at] == "\\" else 1
    return at + 1


def _sed_address(script: str, at: int, brackets: bool) -> int:
    at = _skip(script, at, " \t")
    if match := _SED_LINE.match(script, at):
        at = match.end()
    elif script.startswith(("/", "\\"), at):
        at += script[at] == "\\"
        at = _skip(script, _delimited(script, at + 1, script[at : at + 1], brackets), "IM")
    return _skip(script, at, " \t")


def _sed_reads(script: str, *, brackets: bool) -> bool:
    at = 0
    while (at := _skip(script, at, " \t\n;")) < len(script):
        at = _sed_address(script, at, brackets)
        if script.startswith(",", at):
            at = _sed_address(script, at + 1, brackets)
        at = _skip(script, at, " \t!")
        if script.startswith(("s", "y"), at):
            delimiter = script[at + 1 : at + 2]
            if delimiter in "\\\n[]":
                return False
            at = _delimited(script, at + 2, delimiter, brackets and script[at] == "s")
            at = _delimited(script, at, delimiter, brackets=False)
            match = _SED_FLAGS.match(script, at) if at <= len(script) else None
        else:
            match = _SED_PLAIN.match(script, at)
        if not match:
            return False
        at = match.end()
    return True


_AWK_TOKEN = regex(r'"(?:[^"\\\n]|\\.)*+"|#[^\n]*|\w+|\|\||&&|\+\+|--|>=|\\\n|[^ \t]', re.S)
_AWK_REGEX = regex(r"/(?:\\.|\[\^?+\]?+(?:\[:\w+:\]|\\[^/\n]|[^\]\n/\\])*+\]|[^/\n\[\\])*+/")
_AWK_BEFORE_REGEX = {*"(,{};!~=&<>?:\n", "&&", "||", "print", "printf", "return"}
_AWK_KEYWORDS = {"case", "do", "else", "exit", "in", "length"}
# ARGV can name a file to read, and gawk opens a connection for one under /inet.
_AWK_REFUSED = {"system", "getline", "extension", "ARGV", "SYMTAB", "|", "@", '"', "\\"}
_AWK_DANGER = regex(r"system|getline|extension|ARGV|SYMTAB|[@>]|(?<!\|)\|(?!\|)")


def awk_only_reads(program: str) -> bool:
    if "\\\n" in program:
        return False
    if not _AWK_DANGER.search(program):
        return True
    at, previous, printing = 0, "\n", -1
    # The word before each open parenthesis; `printing` is their number at the current print.
    groups: list[str] = []
    while match := _AWK_TOKEN.search(program, at):
        token, at = match[0], match.end()
        if token[0] == "#":
            continue
        # `1system("x")` is a number and a call.
        if token in _AWK_REFUSED or (token[0].isdigit() and _AWK_DANGER.search(token)):
            return False
        if token == "/":
            if previous in _AWK_BEFORE_REGEX:
                if not (found := _AWK_REGEX.match(program, match.start())):
                    return False
                token, at = "regex", found.end()
            elif previous in _AWK_KEYWORDS or not (previous[-1].isalnum() or previous in ")]"):
                return False
        elif token == "(":
            groups.append(previous)
        elif token == ")":
            # After a condition, a slash starts a regex in some awks and divides in others.
            if not groups or groups.pop() in ("if", "while", "for"):
                token = "condition)"
        elif token in ("print", "printf") or (token[0].isdigit() and "print" in token):
            printing = len(groups)
        elif token in (">", ">=") and printing == len(groups):
            return False
        elif token in (";", "}") or (
            token == "\n" and (previous[-1].isalnum() or previous in ")]")
        ):
            printing = -1
        previous = "string" if token[0] == '"' else token
    return True
