"""Tells what kind of thing a piece of text is: a generated string, words, a path or a reference."""

import re
from collections.abc import Callable
from functools import cache

Span = tuple[int, int]

compiled: Callable[[str], re.Pattern[str]] = cache(re.compile)

# One word of a command line or a configuration file, up to anything that a shell would act on.
BARE = (
    r"""(?:[^\s"'`;&|<>()\[\]{},\\$]|\$(?![({])|&(?=\w++(?![= ]))"""
    r"|(?<=\w)(?:[\]}]|\{(?![\w.]{1,60}+[}(\[]))(?=\w))++"
)
QUOTED = (
    r"""(?P<quote>\"\"\"|'''|\\?["'])"""
    r"(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\n\\])){0,1000}+)(?P=quote)"
)

_REFERENCE = (
    r"\$env:\w++|\$[A-Za-z_]\w*+|\$\d|(?:\$\{|\{\{)[^}]{0,200}+\}|\{[\w.\[\]!:]{0,200}+\}"
    r"|%(?:\(\w++\))?[srvq]|%\w++%|<[\w -]++>|^env:\w++|\[REDACTED\]"
)
_UUID = r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def is_reference(value: str) -> bool:
    """Whether this only stands for what is elsewhere: `$NAME`, `{name}`, `%s:%s`, `<key>`."""
    rest = compiled(_REFERENCE).sub("", value)
    return not any(map(str.isalnum, rest)) and not looks_generated(value)


def may_run(quoted: str) -> bool:
    """Whether a shell may act on this. Its "opening" quote may really be closing a string."""
    operator = compiled(r"[;&|<>]").search(quoted)
    commands = operator and (operator.start() == 0 or " " in quoted)
    return bool(commands) or any(start in quoted for start in ("$(", "${", "`"))


def looks_generated(value: str) -> bool:
    """Whether it changes between letters, digits and cases as no name does. A UUID is an id."""
    for stretch in compiled(r"[A-Za-z0-9]{8,}").findall(compiled(_UUID).sub("", value[:200])):
        parts = compiled(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+").findall(stretch)
        numbers = sum(part.isdigit() for part in parts)
        if numbers >= 2 or max(map(len, parts)) > 24:
            return True
        if len(parts) >= 5 and len(stretch) < 3 * len(parts):
            return True
    return False


def is_words(value: str) -> bool:
    """Whether it reads as words of one case each, such as `learn-v2-notebook`."""
    word = r"(?:[A-Z]?[a-z]{1,15}+|[A-Z]{1,15}+|(?=\d))\d{0,4}+"
    return bool(compiled(rf"(?:{word}(?:[-_./]++|$))++").fullmatch(value))


def is_path(value: str) -> bool:
    return value.startswith(("/", "~/", "./", "../")) or value[1:3] in (":\\", ":/")
