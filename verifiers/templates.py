"""Fills `{arg}` in a check from the call, once, so that braces in a value stay text."""

import os
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

import msgspec

from pev.evidence.lazy_regex import regex
from pev.evidence.models import fields_of
from pev.verifiers.call import Call

_NAME = r"[^\W\d]\w*+(?:\.\w++)*+"
_PLACEHOLDER = regex(rf"\{{(\{{{_NAME}\}})\}}|\{{({_NAME})\}}")


class TemplateError(LookupError):
    """A placeholder names nothing. The check must not go on with it as if it were text."""


def placeholders(template: str) -> list[str]:
    return [match[2] for match in _PLACEHOLDER.finditer(template) if match[2]]


def fill(template: str, call: Call, escape: Callable[[str], str] = str) -> str:
    """`{a.b}` is a field of an argument, `{result}` the result, and `{{a}}` is just `{a}`."""
    return _PLACEHOLDER.sub(lambda m: m[1] or escape(_as_text(_value(m[2], call))), template)


def fill_value(template: Any, call: Call) -> Any:
    """Fill all the text in a JSON value. Text that is one placeholder keeps the value's type."""
    if isinstance(template, str):
        whole = _PLACEHOLDER.fullmatch(template)
        return _value(whole[2], call) if whole and whole[2] else fill(template, call)
    if isinstance(template, Mapping):
        return {key: fill_value(item, call) for key, item in template.items()}
    if isinstance(template, list | tuple):
        return [fill_value(item, call) for item in template]
    return template


def fill_path(template: str, call: Call) -> str:
    """An absolute path; a relative one is taken from where the call was made."""
    path = fill(template, call)
    if not path:
        raise TemplateError(f"the path {template} is empty")
    literal = os.path.join(call.directory, path)
    return (
        literal
        if os.path.lexists(literal)
        else os.path.join(call.directory, os.path.expanduser(path))
    )


def _value(name: str, call: Call) -> Any:
    first, *rest = name.split(".")
    if first not in call.args and first != "result":
        raise TemplateError(f"{{{name}}} names no argument of {call.tool_name}")
    value = call.args[first] if first in call.args else call.result  # noqa: SIM401
    for part in rest:
        fields = value if isinstance(value, Mapping) else fields_of(value)
        if fields is None and isinstance(value, list | tuple):
            fields = {str(index): item for index, item in enumerate(value)}
        if fields is None or part not in fields:
            raise TemplateError(f"{{{name}}} cannot be filled: there is no {part}")
        value = fields[part]
    return value


def _as_text(value: Any) -> str:
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="surrogateescape")
    if value is None:
        raise TemplateError("a placeholder's value is None")
    if isinstance(value, bool | dict | list | tuple):
        try:
            return msgspec.json.encode(value).decode()
        except (TypeError, ValueError, RecursionError):
            raise TemplateError("a placeholder's value cannot be written as JSON") from None
    return str(value)
