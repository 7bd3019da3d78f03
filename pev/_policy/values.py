"""Compares the values of a call's arguments with the globs and conditions of a selector."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from decimal import Decimal
from enum import Enum
from fnmatch import fnmatchcase
from glob import escape
from pathlib import PurePath
from typing import Any, NamedTuple
from uuid import UUID

from pev import _urls as urls
from pev._policy.path_globs import NarrowGlobs, WideGlobs, places_of
from pev._policy.paths import as_path
from pev.evidence.lazy_regex import regex
from pev.evidence.models import fields_of
from pev.settings.types import Condition

_MAIL_GLOB = regex(r"[^@\s/]+@[\w.*-]*\.[A-Za-z]+")
_BETWEEN_ADDRESSES = regex(r"[\s,;<>\"()]+")


class Reading(NamedTuple):
    """How to read a text."""

    widely: bool
    """Any way to read it may match, as for deny and ask. Otherwise every way must."""
    role: str | None
    """`declared` for an argument in `reads` or `writes`, or else what its name suggests."""
    bases: Sequence[str]
    """Where a relative glob starts."""
    directory: str
    """Where a relative path starts."""


def values_at(holder: Any, name: str) -> list[Any]:
    """The values at a dotted name, such as `request.url`; a list on the way gives several."""
    if isinstance(holder, list | tuple | set | frozenset) and fields_of(holder) is None:
        return [value for item in holder for value in values_at(item, name)]
    mapping = holder if isinstance(holder, Mapping) else fields_of(holder)
    if mapping is None:
        return [] if holder is None else [NotImplemented]
    found = []
    for key, value in mapping.items():
        folded, wanted = str(key).casefold(), name.casefold()
        if folded == wanted:
            found.append(value)
        elif wanted.startswith(f"{folded}."):
            found += values_at(value, wanted[len(folded) + 1 :])
    return found


def compare(value: Any, pattern: str | Condition, reading: Reading) -> list[bool | None]:
    """An answer for the value, or for each item of a list: None where it cannot be read."""
    if isinstance(value, list | tuple | set | frozenset):
        return [answer for item in value for answer in compare(item, pattern, reading)]
    if isinstance(value, Enum):
        value = value.value
    if isinstance(pattern, Condition):
        return [_within(value, pattern)]
    if isinstance(value, bytes):
        value = os.fsdecode(value)
    if value is None or isinstance(value, bool):
        return [fnmatchcase(json.dumps(value), pattern.lower())]
    if isinstance(value, int | float | Decimal):
        number = _number(value)
        if number is None:
            return [None]
        return [fnmatchcase(str(value), pattern) or number == _number(pattern)]
    if not isinstance(value, str | PurePath | UUID):
        return [None]
    return [(_may_match if reading.widely else _surely_matches)(str(value), pattern, reading)]


def _may_match(text: str, glob: str, reading: Reading) -> bool:
    if fnmatchcase(text, glob) or fnmatchcase(_without_dots(text), glob):
        return True
    if any(fnmatchcase(each.lower(), glob.lower()) for each in _addresses(text, glob)):
        return True
    if (urls.is_url(text) or urls.is_url(glob)) and urls.may_match(text, glob):
        return True
    is_path = reading.role in ("declared", "path") or glob.startswith(("/", "~", "./", "$HOME"))
    if not is_path or (path := as_path(text)) is None:
        return False
    globs = WideGlobs([glob], [*reading.bases, reading.directory or os.sep])
    return any(map(globs.cover, places_of(path, reading.directory)))


def _surely_matches(text: str, glob: str, reading: Reading) -> bool:
    if reading.role in ("declared", "path") and (path := as_path(text)) is not None:
        places = places_of(path, reading.directory)
        if all(map(NarrowGlobs([glob], reading.bases, below=False).cover, places)):
            return True
        # An argument that is not declared may be a path on another machine, and so just text.
        if reading.role == "declared" or len(places) > 1:
            return False
    if not fnmatchcase(text, glob):
        return False
    if not all(each.count("@") == 1 and fnmatchcase(each, glob) for each in _addresses(text, glob)):
        return False
    if urls.is_url(text):
        return not urls.leads_elsewhere(text, glob)
    climbs = ".." in text.split("/") and escape(text) != glob
    return not climbs or fnmatchcase(_without_dots(text), glob)


def _addresses(text: str, glob: str) -> list[str]:
    """If the glob is for mail addresses, those in the text, which may list several."""
    words = _BETWEEN_ADDRESSES.split(text) if _MAIL_GLOB.fullmatch(glob) else []
    return [word for word in words if "@" in word]


def _without_dots(text: str) -> str:
    """`docs/../secrets` must not pass for a file under `docs/`, nor `//etc` slip by `/etc/*`."""
    return os.path.normpath(text).replace("//", "/") if "/" in text and "://" not in text else text


def _number(value: Any) -> Decimal | None:
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal | str):
        return None
    try:
        number = Decimal(str(value))
    except (ArithmeticError, ValueError):
        return None
    return None if number.is_nan() else number


def _within(value: Any, bounds: Condition) -> bool | None:
    number = _number(value)
    if number is None:
        return None
    above, below = _number(bounds.above), _number(bounds.below)
    return (above is None or number > above) and (below is None or number < below)


def holds_nan(value: Any) -> bool:
    """NaN fails every comparison, so it would slip past any threshold in a risk function."""
    if isinstance(value, float):
        return math.isnan(value)
    if isinstance(value, Decimal):
        return value.is_nan()
    mapping = value if isinstance(value, Mapping) else fields_of(value)
    if mapping is not None:
        return any(map(holds_nan, mapping.values()))
    return isinstance(value, list | tuple | set | frozenset) and any(map(holds_nan, value))
