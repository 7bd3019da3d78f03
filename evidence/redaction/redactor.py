"""Puts masks in the place of known values, and of whatever the finders take for a secret."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

from pev.evidence import limits
from pev.evidence.redaction.commands import find_passwords
from pev.evidence.redaction.literals import Span, compiled
from pev.evidence.redaction.names import CLUES
from pev.evidence.redaction.shapes import find_shapes, find_tokens
from pev.evidence.redaction.tables import MASK, SHAPES

_INDEXED_FROM = 64
_SHORTEST_TOKEN = 15
_CLUES = tuple({*CLUES, *(clue for clue, _ in SHAPES)})


class Redactor:
    """Masks credentials of well-known shapes, and the given values wherever they appear."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets = frozenset(secrets)
        spellings = {spelling for secret in self.secrets for spelling in _spellings(secret)} - {""}
        # Trying each of many secrets on each of many strings would take quadratic time.
        many = len(spellings) > _INDEXED_FROM
        self._index = _Index(spellings) if many else None
        self._secrets = [] if many else sorted(spellings, key=len, reverse=True)

    def knowing(self, secrets: Iterable[str]) -> "Redactor":
        return type(self)(self.secrets.union(secrets))

    def __call__(self, text: str) -> str:
        return self.mask_shapes(self.mask_values(text))

    def mask_values(self, text: str) -> str:
        if self._index:
            return self._index.mask(text)
        for secret in self._secrets:
            if secret in text:
                text = MASK.join(_mask_value(secret, part) for part in text.split(MASK))
        return text

    @staticmethod
    def mask_shapes(text: str) -> str:
        spans = _find_secrets(text)
        if not spans:
            return text
        parts, kept_from = [], 0
        for start, end in sorted(spans):
            if kept_from <= start < end:
                parts += [text[kept_from:start], MASK]
            if start < end:
                kept_from = max(kept_from, end)
        return "".join(parts) + text[kept_from:]


class Withholder(Redactor):
    """For text that may hold a secret whose value is not known here: none of it is kept."""

    def mask_values(self, text: str) -> str:
        return MASK if text else text


def _find_secrets(text: str) -> list[Span]:
    """Most texts are short and hold no clue, and must cost next to nothing."""
    spans = find_tokens(text) if len(text) >= _SHORTEST_TOKEN else []
    if " -" in text:
        spans += find_passwords(text)
    # Positions must agree with the text's, and some letters grow when they are lowered.
    lowered = (text if text.isascii() else text.encode("ascii", "replace").decode()).lower()
    for clue in _CLUES:
        if clue in lowered:
            from pev.evidence.redaction.assignments import find_assigned

            return [*spans, *find_shapes(text, lowered), *find_assigned(text, lowered)]
    return spans


class _Index:
    """Finds any of many secrets in one pass, by their first four characters and their lengths."""

    def __init__(self, secrets: set[str]) -> None:
        self._secrets = secrets
        self._short_starts = {secret[0] for secret in secrets if len(secret) < 4}
        lengths: dict[str, set[int]] = {}
        for secret in secrets:
            if len(secret) >= 4:
                lengths.setdefault(secret[:4], set()).add(len(secret))
        self._lengths = {start: sorted(sizes) for start, sizes in lengths.items()}

    def mask(self, text: str) -> str:
        parts, kept_from = [], 0
        # Secrets that all begin alike, in a text of that beginning, would take quadratic time.
        probes = limits.SECRET_PROBES * len(text) + 10_000
        for start in range(len(text)):
            if start < kept_from:
                continue
            found = 0
            if sizes := self._lengths.get(text[start : start + 4]):
                for size in reversed(sizes[: bisect_right(sizes, len(text) - start)]):
                    probes -= 1 + size // 256
                    if probes < 0 or text[start : start + size] in self._secrets:
                        found = len(text) - start if probes < 0 else size
                        break
            if not found and text[start] in self._short_starts:
                found = self._short_word(text, start)
            if found:
                parts += [text[kept_from:start], MASK]
                kept_from = start + found
        return "".join(parts) + text[kept_from:]

    def _short_word(self, text: str, start: int) -> int:
        word = compiled(r"\w")
        if not (start and word.match(text, start - 1)):
            for size in (3, 2, 1):
                end = start + size
                if text[start:end] in self._secrets and not word.match(text, end):
                    return size
        return 0


def _mask_value(secret: str, text: str) -> str:
    if len(secret) >= 4:
        return text.replace(secret, MASK)
    # Masking a few characters inside every word that holds them would leave nothing to read.
    return re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", MASK, text)


def _spellings(secret: str) -> set[str]:
    """The ways in which a value turns up in an error text, a JSON body or a URL."""
    raw = secret.encode(errors="backslashreplace")
    return {
        secret,
        secret.strip(),
        repr(secret)[1:-1],
        repr(raw)[2:-1],
        json.dumps(secret)[1:-1],
        json.dumps(secret, ensure_ascii=False)[1:-1],
        quote(raw),
        quote(raw, safe=""),
        quote_plus(raw),
    }


redact = Redactor()
"""For text that belongs to no call."""
