"""Finds the credentials that say what they are, wherever they stand."""

from collections.abc import Iterator
from functools import cache

from pev.evidence.redaction import tables
from pev.evidence.redaction.literals import Span, compiled, is_reference, is_words

# What may come just before a token: a sign, or one written as \n, as %20 or as a colour code.
# Few words are long enough to pass the look-ahead.
_START = (
    r"[^A-Za-z0-9](?:(?<=\\)[nrt]|(?<=%)[0-9A-F]{2}|(?<=\[)[\d;]{1,12}m)?"
    r"(?=(\w[\w.-])[\w.~+/=-]{13})"
)
_JUDGED_CHARS = 256


def find_tokens(text: str) -> list[Span]:
    spans: list[Span] = []
    forms, done = _forms(), 0
    for found in compiled(_START).finditer(f" {text}"):
        for prefix, alphabet, least in forms.get(found[1], ()):
            start = found.end() - 1
            if start < done or not text.startswith(prefix, start):
                continue
            body, pattern = start + len(prefix), compiled(f"[{alphabet}]*+")
            head = pattern.match(text, body, body + _JUDGED_CHARS)
            if head and len(head[0]) >= least and not is_words(head[0]):
                whole = pattern.match(text, body) or head
                done = body + len(whole[0].rstrip("."))
                spans.append((start, done))
    return spans


def find_shapes(text: str, lowered: str) -> Iterator[Span]:
    for clue, pattern in tables.SHAPES:
        if clue in lowered:
            for found in compiled(pattern).finditer(text):
                group = found.lastgroup or 0
                if not is_reference(found[group]):
                    yield found.span(group)


@cache
def _forms() -> dict[str, list[tuple[str, str, int]]]:
    """The forms of tokens, by their first two characters."""
    forms: dict[str, list[tuple[str, str, int]]] = {}
    for prefixes, alphabet, least in tables.TOKENS.values():
        for prefix in prefixes.split():
            forms.setdefault(prefix[:2], []).append((prefix, alphabet, least))
    return forms
