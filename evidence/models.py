"""Looks inside dataclasses and the models of msgspec, attrs and Pydantic, importing none."""

from typing import Any

import msgspec

_PLAIN = frozenset([str, int, float, bool, list, dict, type(None)])
"""Ruled out first, since looking for an attribute that a class lacks is slow."""


def fields_of(value: Any) -> dict[str, Any] | None:
    """The fields of a model by name, or None if `value` is no model."""
    if type(value) in _PLAIN or isinstance(value, type):
        return None
    if isinstance(value, msgspec.Struct):
        names = list(value.__struct_fields__)
    elif hasattr(type(value), "__dataclass_fields__"):
        import dataclasses

        names = [field.name for field in dataclasses.fields(value)]
    elif hasattr(type(value), "__attrs_attrs__"):
        names = [field.name for field in type(value).__attrs_attrs__]
    elif hasattr(type(value), "__pydantic_fields__"):
        return {
            **vars(value),
            **(value.__pydantic_extra__ or {}),
            **(value.__pydantic_private__ or {}),
        }
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        names = list(value._fields)
    else:
        return None
    # What __post_init__ keeps beside the fields may be all that tells two instances apart.
    names += [
        name
        for name in getattr(value, "__dict__", ())
        if name not in names and not hasattr(type(value), name) and name != "__orig_class__"
    ]
    return {name: getattr(value, name) for name in names if hasattr(value, name)}


def is_wrapped_secret(value: Any) -> bool:
    """Whether this is one of Pydantic's `SecretStr` family."""
    return type(value) not in _PLAIN and hasattr(type(value), "get_secret_value")
