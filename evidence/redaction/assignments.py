"""Finds the literals that follow a secret's name in text: in code, configuration and commands."""

import re
from collections.abc import Iterator
from string import ascii_letters, digits
from typing import NamedTuple

from pev.evidence.redaction import tables
from pev.evidence.redaction.literals import (
    BARE,
    QUOTED,
    Span,
    compiled,
    is_reference,
    looks_generated,
    may_run,
)
from pev.evidence.redaction.names import (
    CLUES,
    has_clue,
    holds_secret,
    is_literal_dollar,
    is_secret_name,
    kind_of,
)

_NAME_CHARS = ascii_letters + digits + "_.-"
_NAME_END = rf"(?:{'|'.join(CLUES)})[a-z0-9_.-]{{0,60}}+"
# How much is read before a name, of a value, and after it, in order to judge the value.
_NEARBY = 200

_GAP = r"[ \t]{0,60}+"
_TYPE = r"[\w.&?]{1,40}+(?:[\[<][\w., |\[\]]{1,60}[\]>])?"
# What stands between a name and its value. The group that matches says what kind of text it is.
_SEPARATOR = rf"""(?x) (?P<closed>\\?["'`])? (?:\[\d{{0,4}}\]|\])? (?:
      (?P<pair> ,?\s{{1,60}}+\\?["']?[Vv]alue\\?["']?{_GAP}[:=]{_GAP} )
    | (?P<typed> (?:\??:{_GAP}{_TYPE}(?:\ \|\ {_TYPE}){{0,3}}\ |:\ ?str|\ string\ )={_GAP} )
    | (?P<block> :\ {{1,8}}[|>][+-]?\d?{_GAP}(?=\r?\n) )
    | (?P<compared> {_GAP}[=!]==?{_GAP} | ,{_GAP}(?=\\?["']) | \((?=b?["']) )
    | (?P<tight> =(?![>~]) | :(?![\s:=]|//) )
    | (?P<spaced> {_GAP}(?:=>|[:?]?=(?!~)){_GAP} )
    | (?P<colon> {_GAP}:(?![:/]){_GAP} )
    | (?P<element> >(?=[^<>\n]{{1,1000}}+</) )
    | (?P<space> [ \t]{{1,8}}+ )
)"""
_SCHEME = rf"(?i:(?:{'|'.join(tables.AUTH_SCHEMES)}) )"
_STRING = rf"(?P<prefix>[bBrRuUfF]{{1,2}}|@)?{QUOTED}"
_WORD = rf"""(?P<open>\\?["'])?(?P<scheme>{_SCHEME})?(?![=-]|\$[A-Za-z_])(?P<word>{BARE})"""
_SHELL_WORD = rf"{BARE}(?:,(?![\w.-]{{1,60}}+=){BARE})*+"
_PHRASE = r"(?:[\w!-]{1,30}+ ){1,11}[\w!-]{1,30}+(?=[ \t]*+(?:$|[\r\n])| ++#)"
_DISPLACED = r"""[\s(\[`"']{1,80}+([\w+/=-]{8,1000}+)(?=["'`\r\n]|$)"""
_COOKIE = r"""[\w.-]{1,200}+=(?:"[^\s"`;$]*+"|[^\s"'`;&|<>${\\]++)"""
_COOKIES = rf"""\\?["']?(?P<cookies>{_COOKIE}(?:; ?{_COOKIE})*+)"""
_OPEN_PAIRS = r"(?:(?:^|\w:? )\(|\{)\w++=[^(){}]*+$"
# On the next line, past a comment or the sign of a diff.
_CALL_ENDS = r"(?: ++#[^\n]*+)?\r?\n[+-]?[ \t]*+\)"
_EXPRESSION = r"[*&!:@.+]{0,3}[A-Za-z_]\w*+(?P<member>(?:[?!]?\.|::|\+)[A-Za-z_]\w*+)*+[.:?]?"


class _Assignment(NamedTuple):
    name: str
    form: str
    """The group of `_SEPARATOR` that matched, or `flag`."""
    before: str
    """The line up to the name."""
    is_quoted_key: bool

    @property
    def is_in_shell(self) -> bool:
        """Whether this is a flag or an environment variable, whose value is never a bare name."""
        return self.form == "flag" or (self.form == "tight" and self.name.isupper())

    @property
    def starts_line(self) -> bool:
        """But for indentation, and the sign of a diff or a list."""
        return not self.before.strip(" +-")


def find_assigned(text: str, lowered: str) -> Iterator[Span]:
    done = 0
    for found in compiled(_NAME_END).finditer(lowered):
        if found.start() < done:
            continue
        line = text[max(0, found.start() - _NEARBY) : found.end()].rpartition("\n")[2]
        before = line.rstrip(_NAME_CHARS)
        name = line[len(before) :]
        if name.lower() == "key" and before.endswith(" "):  # as in "API key: ..."
            before = before[:-1].rstrip(ascii_letters)
            name = line[len(before) :] if is_secret_name(line[len(before) :]) else name
        if not (kind_of(name) and (separator := compiled(_SEPARATOR).match(text, found.end()))):
            continue
        if form := _form(name, before, separator):
            assignment = _Assignment(name.lstrip("-"), form, before, bool(separator["closed"]))
            for span in _values(text, separator.end(), assignment):
                done = span[1]
                yield span


def _form(name: str, before: str, separator: re.Match[str]) -> str | None:
    form = separator.lastgroup
    is_flag = name.startswith("--") or (name.startswith("-") and before.endswith(" "))
    if is_flag and form in ("space", "tight") and not separator["closed"]:
        is_switch = form == "space" and name.lstrip("-").partition("-")[0] in tables.SWITCHES
        return None if is_switch else "flag"
    if form == "tight" and before.endswith(":") and "arn:" in before:  # it names a secret in AWS
        return None
    # Only a few languages assign with a space: a Dockerfile, .netrc, SQL and `config set`.
    if form == "space" and name.lower() != "password" and not before.endswith(("ENV ", "set ")):
        return None
    return form


def _values(text: str, start: int, at: _Assignment) -> Iterator[Span]:
    if at.form == "block":
        yield from _block(text, start, at)
    elif at.form == "element":
        end = text.index("</", start)
        if at.before.endswith(("<", ":")) and _is_secret(text[start:end].strip(), at):
            yield start, end
    elif at.name.lower().endswith("cookie") and (found := compiled(_COOKIES).match(text, start)):
        yield found.span("cookies")
    else:
        for find in (_string, _phrase, _word, _displaced):
            if span := find(text, start, at):
                yield span
                break


def _string(text: str, start: int, at: _Assignment) -> Span | None:
    if not (found := compiled(_STRING).match(text, start)):
        return None
    scheme = compiled(_SCHEME).match(found["quoted"])
    start, end = found.start("quoted") + (scheme.end() if scheme else 0), found.end("quoted")
    value = text[start + is_literal_dollar(text, start, end) : end]
    return (start, end) if _is_secret(value, at) and not _string_is_code(found, at) else None


def _phrase(text: str, start: int, at: _Assignment) -> Span | None:
    """A password of several words in a line of YAML or INI, unless it reads as a sentence."""
    if at.form not in ("colon", "spaced") or kind_of(at.name) != "password" or not at.starts_line:
        return None
    found = compiled(_PHRASE).match(text, start)
    if not found or has_clue(found[0]):
        return None
    words = found[0].lower().split()
    is_prose = any(word in tables.PROSE or word in tables.PLAIN_VALUES for word in words)
    return None if is_prose else found.span()


def _word(text: str, start: int, at: _Assignment) -> Span | None:
    found = compiled(_WORD).match(text, start, start + _NEARBY)
    if not found or compiled(_STRING).match(text, start) or not _is_secret(found["word"], at):
        return None
    if _word_is_code(found, text[found.end() : found.end() + _NEARBY], at):
        return None
    whole = compiled(_SHELL_WORD if at.is_in_shell else BARE).match(text, found.start("word"))
    return whole.span() if whole else None


def _displaced(text: str, start: int, at: _Assignment) -> Span | None:
    """A value on the next line, in brackets or in backticks."""
    found = at.form in ("spaced", "typed", "colon") and compiled(_DISPLACED).match(text, start)
    return (
        found.span(1) if found and looks_generated(found[1]) and _is_secret(found[1], at) else None
    )


def _block(text: str, start: int, at: _Assignment) -> Iterator[Span]:
    """The lines of a YAML block: those that are indented further than its name."""
    if not at.starts_line or kind_of(at.name) == "key":
        return
    line = compiled(r"(?:[ \t]*+\r?\n)++([+-]? ++)([^\r\n]++)")
    while (found := line.match(text, start)) and len(found[1]) > len(at.before):
        start = found.end()
        # An empty span masks nothing, and keeps the line from being read again.
        yield (start, start) if is_reference(found[2]) or may_run(found[2]) else found.span(2)


def _is_secret(value: str, at: _Assignment) -> bool:
    """Whether the value would be a secret, if it were a literal."""
    if value.lower() in tables.PLAIN_VALUES or is_reference(value):
        return False
    # After a weak sign, or what may be a test's verdict, the value must look like a secret.
    if at.form in ("compared", "space") or (at.name, at.form) == ("PASS", "colon"):
        return looks_generated(value) and " " not in value and holds_secret(at.name, value)
    names_a_variable = value.isupper() and "_" in value and is_secret_name(value)
    return holds_secret(at.name, value) and not names_a_variable


def _string_is_code(found: re.Match[str], at: _Assignment) -> bool:
    content, quote = found["quoted"], found["quote"]
    if "f" in (found["prefix"] or "").lower() and "{" in content:
        return True
    if kind_of(at.name) != "password" and " " in content and not looks_generated(content):
        return True  # a sentence about the credential
    if at.is_quoted_key:
        return False
    # In `"password=" + typed + "&"`, the first quote after the name closes a string.
    closes_a_string = at.before.count(quote) % 2 == 1 and not content[:1].isalnum()
    return closes_a_string or may_run(content)


def _word_is_code(found: re.Match[str], after: str, at: _Assignment) -> bool:
    """Tells the variable in `connect(password=typed)` from the word in `PASSWORD=typed`."""
    word = found["word"]
    expression = compiled(_EXPRESSION).fullmatch(word.removesuffix("-" * after.startswith(">")))
    if after.startswith(("(", "[")):
        return bool(expression) or not looks_generated(word)
    if looks_generated(word):  # but for a member such as config.s3AccessKeyV2
        return bool(expression and expression["member"] and has_clue(expression["member"]))
    if found["open"] or at.form == "typed" or at.before.endswith("/"):
        return True
    if not expression or found["scheme"] or at.form in ("flag", "pair"):
        return False
    is_argument = _is_argument(at, after) and not _is_logged_pair(word, at)
    if at.is_in_shell and not is_argument:
        return False
    if expression["member"] or after.startswith((">", "<", "?", " if ", " or ")):
        return True
    if compiled(r"[A-Za-z]{4,}\d+|[A-Za-z]+\d+[A-Za-z]+").fullmatch(word):  # as in hunter2
        return has_clue(word) and (is_argument or (at.form == "spaced" and not word[-1].isdigit()))
    if is_argument or word == at.name or at.name.startswith(("self.", "this.")):
        return True
    if at.form == "tight":  # as in token=next_token, but not in a URL or a connection string
        is_namesake = word.endswith((f"_{at.name}", at.name[0].upper() + at.name[1:]))
        return is_namesake and word[0].islower() and not compiled("[?=]").search(at.before)
    return not _is_setting(word, after, at)


def _is_argument(at: _Assignment, after: str) -> bool:
    """Whether a word stands in a call or an object, which may have opened on an earlier line."""
    before = at.before
    if after.startswith(","):
        is_indented = before[:1].isspace() or before.startswith(("+  ", "-  "))
        return "(" in before or "{" in before or is_indented or not after[1:2].strip(",\r\n")
    if at.is_in_shell:  # a brace on a later line ends a function
        return after.lstrip().startswith(")") or after.lstrip(" \t").startswith("}")
    return after.lstrip().startswith((")", "}")) or bool(compiled(_CALL_ENDS).match(after))


def _is_logged_pair(word: str, at: _Assignment) -> bool:
    """Whether it is as in `failed (user=ann, password=letmein)`, whose bracket opens no call."""
    if at.form != "tight" or has_clue(word):
        return False
    return bool(compiled(_OPEN_PAIRS).search(f"{at.before}{at.name}="))


def _is_setting(word: str, after: str, at: _Assignment) -> bool:
    """Whether a plain word is the value in a line of YAML or INI, or in a header."""
    if not compiled(r"[ \t]*+(?:$|[\r\n#\"']|\\n)").match(after):
        return False
    is_password = kind_of(at.name) == "password"
    if at.form == "colon":
        names_a_type = has_clue(word) or word.endswith(tables.TYPE_ENDINGS) or not is_password
        if word[0].isupper() and names_a_type:
            return False
        return is_password or at.starts_line or at.before.endswith(("'", '"'))
    is_variable = "_" in word or (has_clue(word) and not word.islower())
    return is_password and not at.before.strip("+-") and not is_variable
