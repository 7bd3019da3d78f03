"""Reads JSON as people and .NET programs write it into typed structs.

msgspec is exact about spelling, so the input is first brought to the one spelling that it takes,
guided by the target type. Every error names the place in the input.
"""

import json
import math
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Any, NoReturn, TypeVar

import msgspec
from msgspec import inspect as types

from pev.evidence import limits
from pev.evidence.errors import InvalidInput, TooLarge
from pev.evidence.lazy_regex import regex

T = TypeVar("T")

_STRING = r'"(?:[^"\\]|\\.)*+"?'
_COMMENTS = regex(rf"({_STRING})|//[^\r\n]*+|/\*.*?\*/|(/\*.*)", re.DOTALL)
_TRAILING_COMMAS = regex(rf"({_STRING})|,(?=\s*+[\]}}])", re.DOTALL)
_LISTED_KEYS = 100
_type_info = cache(types.type_info)


class JsonObject(dict[str, Any]):
    """A parsed object that remembers each member, repeated ones too."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def members(value: Mapping[Any, Any]) -> Iterable[tuple[Any, Any]]:
    return value.pairs if isinstance(value, JsonObject) else value.items()


def parse_json(data: bytes) -> Any:
    """Parse UTF-8, -16 or -32, with or without a BOM, comments and trailing commas."""
    if len(data) > limits.INPUT_BYTES:
        raise TooLarge(f"The JSON is larger than the limit of {limits.INPUT_BYTES:,} bytes.")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise InvalidInput(
            f"Byte {error.start} is not valid {error.encoding.upper()}. Save the text as UTF-8."
        ) from None
    for pattern in (_COMMENTS, _TRAILING_COMMAS):
        text = pattern.sub(_blank, text)
    if not text.strip():
        raise InvalidInput("Not valid JSON at line 1: It is empty. Give a JSON object.")
    try:
        return json.loads(text, object_pairs_hook=JsonObject)
    except json.JSONDecodeError as error:
        problem = re.sub(r"( starting)? at$", "", error.msg)
        raise InvalidInput(
            f"Not valid JSON at line {error.lineno}, column {error.colno}: {problem}."
        ) from None
    except RecursionError:
        raise TooLarge(f"The JSON is nested deeper than {limits.NESTING} levels.") from None
    except ValueError:
        raise TooLarge("The JSON holds a number with too many digits.") from None


def _blank(match: re.Match[str]) -> str:
    # Spaces in place of what is dropped keep the line and column of later errors true.
    return match[0] if match.lastindex else re.sub(r"[^\n]", " ", match[0])


def decode(value: Any, target: type[T], *, strict: bool = False, path: str = "") -> T:
    """Convert parsed JSON to `target`.

    Keys and enum values may be in any letter case, and numbers and booleans may be text. Unknown
    keys and nulls are dropped, unless `strict`, which refuses them.
    """
    spelled = _Speller(strict).spell(value, _type_info(target), path, 0)  # type: ignore[arg-type]
    return _converted(spelled, target, path)


def decode_with_warnings(value: Any, target: type[T]) -> tuple[T, list[str]]:
    """As `decode`, with a sentence for each unknown key that it dropped."""
    speller = _Speller(strict=False)
    decoded = _converted(speller.spell(value, _type_info(target), "", 0), target, "")  # type: ignore[arg-type]
    warnings = [
        f"{_child(path, key)}: Unknown key, dropped. "
        f'The nearest valid one is "{_meant(key, kind)}".'
        for path, key, kind in speller.dropped[:_LISTED_KEYS]
    ]
    if (more := len(speller.dropped) - _LISTED_KEYS) > 0:
        warnings.append(f"{more:,} more unknown keys were dropped.")
    return decoded, warnings


def _meant(key: str, kind: types.StructType) -> str | None:
    """The valid key that an unknown one is nearest to, preferring those that contain it."""
    names = [field.encode_name for field in kind.fields]
    bare = key[: limits.NAME_CHARS].casefold().replace("_", "")
    containing = [name for name in names if len(bare) > 3 and bare in name.casefold()]
    return nearest(key, containing or names)


def _converted(spelled: Any, target: type[T], path: str) -> T:
    try:
        return msgspec.convert(spelled, target)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        _refuse((path + place.rstrip("`")).lstrip("."), f"{problem.rstrip('.')}.")


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.0) -> str | None:
    """The choice that is spelled most like `word`, ignoring case."""
    from difflib import get_close_matches

    folded = {choice.casefold(): choice for choice in choices}
    found = get_close_matches(word[: limits.NAME_CHARS].casefold(), folded, 1, cutoff)
    return folded[found[0]] if found else None


def _refuse(path: str, problem: str) -> NoReturn:
    raise InvalidInput(f"{path}: {problem}" if path else problem) from None


def _shown(value: Any) -> str:
    if isinstance(value, Mapping | list | tuple):
        return "an object" if isinstance(value, Mapping) else "a list"
    text = json.dumps(value, default=str)
    return text if len(text) <= 60 else f"{text[:60]}..."


def _child(path: str, key: str) -> str:
    shown = key if key.isprintable() and len(key) <= 60 else _shown(key)
    return f"{path}.{shown}" if path else shown


class _Speller:
    def __init__(self, strict: bool) -> None:
        self.strict = strict
        self.parts = 0
        self.dropped: list[tuple[str, str, types.StructType]] = []
        """Each unknown key that held a value, with the path and type of its object."""

    def spell(self, value: Any, kind: types.Type, path: str, depth: int) -> Any:
        if depth > limits.NESTING:
            raise TooLarge(f"The input is nested deeper than {limits.NESTING} levels.")
        match kind:
            case types.Metadata():
                return self.spell(value, kind.type, path, depth)
            case types.UnionType():
                return self.spell(value, _branch(value, kind, path), path, depth)
            case types.StructType():
                return self._struct(value, kind, path, depth + 1)
            case types.DictType():
                return {
                    key: self.spell(item, kind.value_type, _child(path, key), depth + 1)
                    for key, item in self._members(value, path, fold=self.strict)
                    if item is not None or self.strict
                }
            case types.ListType() | types.VarTupleType():
                if not isinstance(value, list | tuple):
                    _refuse(path, f"Expected a list, found {_shown(value)}. Put it in [ ].")
                return [
                    self.spell(item, kind.item_type, f"{path}[{index}]", depth + 1)
                    for index, item in enumerate(value)
                ]
            case types.AnyType():
                return _plain(value, depth)
            case types.LiteralType():
                return _choice(value, [str(choice) for choice in kind.values], path)
            case _:
                return _scalar(value, kind, path)

    def _members(self, value: Any, path: str, *, fold: bool) -> Iterable[tuple[str, Any]]:
        if not isinstance(value, Mapping):
            _refuse(path, f"Expected an object, found {_shown(value)}.")
        seen = set()
        for key, item in members(value):
            if not isinstance(key, str):
                _refuse(path, f"The key {_shown(key)} is not text.")
            if (name := key.casefold() if fold else key) in seen:
                _refuse(_child(path, key), "This key is repeated. Keep one.")
            seen.add(name)
            yield key, item

    def _struct(self, value: Any, kind: types.StructType, path: str, depth: int) -> dict[str, Any]:
        self.parts += 1
        if self.parts > limits.INPUT_PARTS:  # `{}` is two bytes to send, and hundreds to store
            raise TooLarge(f"The input holds more than {limits.INPUT_PARTS:,} objects. Split it.")
        fields = {field.encode_name.casefold(): field for field in kind.fields}
        spelled = {kind.tag_field: kind.tag} if kind.tag_field else {}
        for key, item in self._members(value, path, fold=True):
            if key.casefold() == kind.tag_field:
                continue
            field = fields.get(key.casefold())
            if field is None and self.strict:
                guess = _meant(key, kind)
                _refuse(_child(path, key), f'Unknown key. The nearest valid one is "{guess}".')
            if field is None and item is not None:
                self.dropped.append((path, key, kind))
            if field is not None and item == "" and not self.strict and _is_optional_choice(field):
                continue  # .NET programs send an empty string for "not set"
            if field is not None and (item is not None or self.strict):
                item = self.spell(item, field.type, _child(path, field.encode_name), depth)
                if item is not None:
                    spelled[field.encode_name] = item
        if self.strict:  # here, since msgspec's own path leaves out the keys of a mapping
            _converted(spelled, kind.cls, path)
        return spelled


def _is_optional_choice(field: types.Field) -> bool:
    kinds = field.type.types if isinstance(field.type, types.UnionType) else ()
    return {type(kind) for kind in kinds} == {types.LiteralType, types.NoneType}


def _branch(value: Any, union: types.UnionType, path: str) -> types.Type:
    """The member of a union that a value of this shape is meant for."""
    tagged = {str(t.tag): t for t in union.types if isinstance(t, types.StructType) and t.tag_field}
    if tagged and isinstance(value, Mapping):
        field = str(next(iter(tagged.values())).tag_field)
        tag = next((item for key, item in value.items() if str(key).casefold() == field), None)
        return tagged[_choice(tag, list(tagged), _child(path, field))]
    wanted: tuple[type, ...]
    match value:
        case None:
            wanted = (types.NoneType,)
        case Mapping():
            wanted = (types.StructType, types.DictType)
        case list() | tuple():
            wanted = (types.ListType, types.VarTupleType)
        case _:
            wanted = (types.StrType, types.LiteralType) if isinstance(value, str) else ()
    return next((kind for kind in union.types if isinstance(kind, wanted)), union.types[0])


def _plain(value: Any, depth: int) -> Any:
    if depth > limits.NESTING:
        raise TooLarge(f"The input is nested deeper than {limits.NESTING} levels.")
    if isinstance(value, Mapping):
        return {key: _plain(item, depth + 1) for key, item in value.items()}
    return [_plain(item, depth + 1) for item in value] if isinstance(value, list) else value


def _choice(value: Any, choices: list[str], path: str) -> str:
    if isinstance(value, str):
        for choice in choices:
            if choice.casefold() == value.strip().casefold():
                return choice
    guess = nearest(value, choices, 0.6) if isinstance(value, str) else None
    hint = f'Did you mean "{guess}"? ' if guess else ""
    _refuse(path, f"{_shown(value)} is not valid. {hint}Use one of: {', '.join(choices)}.")


def _scalar(value: Any, kind: types.Type, path: str) -> Any:
    match kind:
        case types.BoolType():
            if isinstance(value, bool):
                return value
            if isinstance(value, str) and value.strip().casefold() in ("true", "false"):
                return value.strip().casefold() == "true"
            _refuse(path, f"Expected true or false, found {_shown(value)}.")
        case types.IntType() | types.FloatType():
            return _number(value, isinstance(kind, types.IntType), path)
        case types.DateTimeType():
            return parse_time(value, path)
        case types.StrType():
            if isinstance(value, bool | int | float):
                return json.dumps(value)
            if not isinstance(value, str):
                _refuse(path, f"Expected text, found {_shown(value)}.")
    return value


def _number(value: Any, whole: bool, path: str) -> int | float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not abs(number) < 2**53 or (whole and not number.is_integer()):
        _refuse(path, f"Expected a {'whole ' if whole else ''}number, found {_shown(value)}.")
    return int(number) if whole else number


def parse_time(value: Any, path: str) -> datetime | None:
    """An ISO 8601 time in UTC, which is assumed when it names no zone."""
    try:
        time = value if isinstance(value, datetime) else datetime.fromisoformat(value)
        if time.year == 1:  # .NET's value for a time that was never set
            return None
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (TypeError, ValueError, OverflowError):
        _refuse(path, f"Expected a time such as 2026-01-31T09:30:00Z, found {_shown(value)}.")
