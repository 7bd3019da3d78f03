"""Arguments as a tool will get them, and results as they can be replayed."""

import copy
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

_KIND = "$pev"


def jsonable(value: Any) -> Any:
    if isinstance(value, Iterator):  # reading it would use it up
        return value
    try:
        return to_jsonable_python(value, fallback=str, inf_nan_mode="strings")
    except Exception:  # a result may be any object; this one is then described, and not replayed
        return value


def pack(kind: str, **fields: Any) -> Any:
    """The JSON of one of a framework's own result types."""
    return jsonable({_KIND: kind, **fields})


def pack_plain(value: Any) -> Any:
    """The JSON of any other result. One that looks packed must not be unpacked as what it says."""
    plain = jsonable(value)
    return pack("plain", value=plain) if isinstance(plain, dict) and _KIND in plain else plain


def unpack(recorded: Any) -> tuple[str | None, Any]:
    """The kind and fields that `pack` was given, or None and a plain value."""
    if not isinstance(recorded, dict) or _KIND not in recorded:
        return None, recorded
    if recorded[_KIND] == "plain":
        return None, recorded["value"]
    return recorded[_KIND], {key: value for key, value in recorded.items() if key != _KIND}


def as_validated(
    given: Mapping[str, Any], *validators: Callable[[dict[str, Any]], Mapping[str, Any]]
) -> Mapping[str, Any]:
    """The model's arguments after the first of the validators that accepts them.

    Rules and approvers must see what the tool gets, yet most frameworks validate after their seam.
    If none accepts them, the framework will tell the model so. A validator that invents values,
    such as ids, is passed over, because a repeat of the call would not be recognised.
    """
    for validate in validators:
        with suppress(Exception):
            first, second = (validate(copy.deepcopy(dict(given))) for _ in range(2))
            if first == second:
                return first
    return given


def by_model(
    model: type[BaseModel], hidden: Collection[str] = ()
) -> Callable[[dict[str, Any]], Mapping[str, Any]]:
    def validate(given: dict[str, Any]) -> Mapping[str, Any]:
        parsed = model.model_validate(given)
        fields = model.model_fields
        return {
            name: value
            for name, value in parsed
            if name not in hidden
            and (name in parsed.model_fields_set or fields[name].default_factory is None)
        }

    return validate
