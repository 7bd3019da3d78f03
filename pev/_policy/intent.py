"""Whether the user named a value, in the words of their request."""

import math
from collections.abc import Mapping
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any

from pev.evidence.lazy_regex import regex
from pev.evidence.models import fields_of, is_wrapped_secret

_SCHEME = regex(r"(?<![a-z0-9+])(?:[a-z][a-z0-9+]{0,30}://|mailto:)")
# Thai, Chinese, Japanese and Korean may put no space between an address and the next word.
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_LETTER = rf"[^\W{_UNSPACED}]"
_BEFORE = regex(rf"(?:{_LETTER}|{_LETTER}[-@+=?&%#~'\u2019]+|[./\\])\Z")
_AFTER = regex(rf"[-./\\@+=?&%#~]*{_LETTER}|:\d")
_NUMBER = regex(r"(?<![\d.,])-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?")
_DIGITS_APART = regex(r"\d[,:]\d")


def in_intent(value: Any, intent: str | None) -> list[bool | None]:
    """For the value, or each item in it, whether it stands whole in `intent`.

    An answer is None where the value cannot be read. Null and empty values give no answer.
    """
    if is_wrapped_secret(value):
        value = value.get_secret_value()
    if isinstance(value, Enum):
        value = value.value
    if (fields := value if isinstance(value, Mapping) else fields_of(value)) is not None:
        value = list(fields.values())
    if isinstance(value, list | tuple | set | frozenset):
        return [answer for item in value for answer in in_intent(item, intent)]
    if value is None or value in ("", b""):
        return []
    if isinstance(value, bytes | bytearray) or value is NotImplemented:
        return [None]
    text = _plain(intent or "")
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return [_has_number(text, value)]
    wanted = _plain(str(value)).strip()
    return [_has_text(text, wanted.removesuffix("/") or wanted)]


@lru_cache(8)  # a list of recipients is looked up in one intent
def _plain(text: str) -> str:
    # Not `casefold`, which would take one domain for another that spells an ß as ss.
    return _SCHEME.sub("", text.lower())


def _has_text(text: str, wanted: str) -> bool:
    start = text.find(wanted) if wanted else -1
    while start >= 0 and not _is_whole(text, start, start + len(wanted)):
        start = text.find(wanted, start + 1)
    return start >= 0


def _has_number(text: str, number: float | Decimal) -> bool:
    if not (abs(number) < 10**100 if isinstance(number, int) else math.isfinite(number)):
        return False
    wanted = Decimal(str(number))
    return any(
        Decimal(found[0].replace(",", "")) == wanted and _is_whole(text, *found.span())
        for found in _NUMBER.finditer(text)
    )


def _is_whole(text: str, start: int, end: int) -> bool:
    """Whether the stretch is no part of a longer word, number, address or path."""
    return not (
        _BEFORE.search(text, max(start - 4, 0), start)
        or _AFTER.match(text, end, end + 4)
        or (start > 1 and _DIGITS_APART.match(text, start - 2))
        or _DIGITS_APART.match(text, end - 1)
    )
