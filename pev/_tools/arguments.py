"""Freezes a call's arguments, and digests them so that distinct values never collide."""

import json
from collections import OrderedDict, UserDict, deque
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from hashlib import sha256
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pev.evidence import limits
from pev.evidence.decoding import JsonObject
from pev.evidence.models import fields_of, is_wrapped_secret

_IMMUTABLE = frozenset([str, int, float, bool, bytes, type(None)])
_PLAIN = _IMMUTABLE | {list, tuple, dict, set, frozenset}


class BadArguments(Exception):
    """The arguments cannot be bound to an approval. The text names the one at fault."""


class _Unsupported(Exception):
    pass


class Arguments:
    """A private copy of a call's arguments. Nobody else ever holds the objects in `values`."""

    __slots__ = ("digest", "size", "values")

    def __init__(self, given: Any) -> None:
        self.values: dict[str, Any] = {}
        self.size = 0
        hasher = sha256()
        encoded = {}
        for name, value in as_mapping(given).items():
            try:
                self.values[name] = _copy(value)
                encoded[name] = _encode(self.values[name], 0)
            except Exception as error:
                raise BadArguments(f"The argument {name} {_complaint(error, value)}") from None
        for name in sorted(encoded):
            hasher.update(_encode(name, 0))
            hasher.update(encoded[name])
            self.size += len(encoded[name])
        self.digest = hasher.digest()

    def copy(self) -> dict[str, Any]:
        return {name: _copy(value) for name, value in self.values.items()}


def as_mapping(given: Any) -> Mapping[str, Any]:
    """Arguments as a model gives them: a mapping, or the JSON text of one."""
    if isinstance(given, str | bytes):
        try:
            given = json.loads(given, object_pairs_hook=_without_repeats)
        except (ValueError, RecursionError):
            raise BadArguments("The arguments are not valid JSON. Send them again.") from None
    if not isinstance(given, Mapping):
        kind = "null" if given is None else type(given).__name__
        raise BadArguments(f"The arguments must be an object of names and values, not {kind}.")
    if len(given) > limits.ARGUMENT_COUNT:
        raise BadArguments(f"A call may have at most {limits.ARGUMENT_COUNT} arguments.")
    if not all(isinstance(name, str) for name in given):
        raise BadArguments("The name of each argument must be text.")
    return given


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # Parsers disagree on which of two equal keys wins, so a rule could read the other one.
    if len(found := JsonObject(pairs)) != len(pairs):
        raise BadArguments("The arguments repeat a key. Send each key once.")
    return dict(found)


def _copy(value: Any) -> Any:
    if type(value) in _IMMUTABLE:
        return value
    from copy import deepcopy

    return deepcopy(value)


def _complaint(error: Exception, value: Any) -> str:
    if isinstance(error, RecursionError):
        return f"is nested deeper than {limits.NESTING} levels, or contains itself."
    kind = str(error) if isinstance(error, _Unsupported) else type(value).__name__
    return (
        f"cannot be copied and digested, because of its {kind}. "
        "Pass plain data, a dataclass or a model."
    )


def _frame(tag: str, body: bytes) -> bytes:
    return b"%b:%d:%b" % (tag.encode(), len(body), body)


def _encode(value: Any, depth: int) -> bytes:
    """Bytes that say a value's type, length and content, so that no two values share them."""
    if depth > limits.NESTING:
        raise RecursionError
    kind = type(value)
    if kind in _PLAIN:
        return _frame(kind.__name__, _content(value, depth))
    if isinstance(value, PurePath):
        return _frame("path", _encode(str(value), depth))
    # A script's classes keep their digest when a child process imports it under another name.
    module = kind.__module__.replace("__mp_main__", "__main__")
    return _frame(f"{module}.{kind.__qualname__}", _encode(_state(value), depth))


def _content(value: Any, depth: int) -> bytes:
    match value:
        case str():
            return value.encode(errors="surrogatepass")
        case bytes():
            return value
        case None:
            return b""
        case int():
            return b"%x" % value
        case float():
            return value.hex().encode()
        case dict():
            pairs = (_encode(k, depth + 1) + _encode(v, depth + 1) for k, v in value.items())
            return b"".join(sorted(pairs))
        case set() | frozenset():
            return b"".join(sorted(_encode(item, depth + 1) for item in value))
    return b"".join([_encode(item, depth + 1) for item in value])


def _state(value: Any) -> Any:
    """Plain data that tells this object from any other of its class."""
    match value:
        case Enum():
            return value.name or value.value
        case datetime() | time():
            return [value.isoformat(), value.fold, str(value.tzinfo)]
        case date() | timedelta() | Decimal() | UUID():
            return str(value)
        case bytearray():
            return bytes(value)
        case OrderedDict():
            return list(value.items())
        case UserDict():
            return value.data
        case deque():
            return [list(value), value.maxlen]
    if is_wrapped_secret(value):
        return [value.get_secret_value()]
    if (fields := fields_of(value)) is not None:
        # What was left unset decides what model_dump(exclude_unset=True) gives.
        return [fields, getattr(value, "__pydantic_fields_set__", None)]
    if type(value).__module__.startswith("pydantic") and hasattr(value, "unicode_string"):
        return str(value)  # a URL
    if isinstance(value, str):
        return [str.__str__(value), getattr(value, "__dict__", None)]
    for base in type(value).__mro__:
        if base in _PLAIN:
            return [base(value), getattr(value, "__dict__", None)]
    raise _Unsupported(type(value).__name__)
