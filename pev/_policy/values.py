"""Compares the values of a call's arguments with the globs and conditions of a selector."""

import glob
import json
import math
import os
from collections.abc import Callable, Mapping
from decimal import Decimal
from enum import Enum
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pev.evidence.models import fields_of
from pev.settings.types import Condition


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


def compare(value: Any, pattern: str | Condition, bases: list[str] | None) -> list[bool | None]:
    """An answer for each way to read `value`: None where it cannot be read.

    With `bases` it is a path, and a relative glob starts from each of them.
    """
    if isinstance(value, list | tuple | set | frozenset):
        return [answer for item in value for answer in compare(item, pattern, bases)]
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
    text = str(value)
    if bases is not None and text and "\0" not in text:
        return _test_path(text, pattern, bases)
    spellings = {text}
    # "docs/../secrets" must not pass for a file under docs/, nor "//etc" slip by "/etc/*".
    if "://" not in text and "/" in text:
        spellings.add(os.path.normpath(text).replace("//", "/"))
    return [fnmatchcase(spelling, pattern) for spelling in spellings]


def _test_path(path: str, pattern: str, bases: list[str]) -> list[bool | None]:
    """Both as it is spelled and where its links lead."""
    globs = [pattern]
    if not pattern.startswith("*"):
        globs = [os.path.join(glob.escape(os.path.abspath(base)), pattern) for base in bases]
    return [
        any(fnmatchcase(place, resolve(found)) for found in globs for resolve in _RESOLVERS)
        for place in {os.path.abspath(path).replace("//", "/"), os.path.realpath(path)}
    ]


def _real_glob(pattern: str) -> str:
    return os.path.realpath(pattern) if os.path.isabs(pattern) else pattern


_RESOLVERS: tuple[Callable[[str], str], ...] = (os.path.normpath, _real_glob)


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
