"""A check of the shape of a tool's result."""

import builtins
import sys
from typing import Any, Literal

import msgspec
from msgspec.structs import force_setattr

from pev.evidence.records.bundles import Check
from pev.verifiers.call import Call, safe_text
from pev.verifiers.effect import EffectCheck, verdict

_JSON_TYPES: dict[str, Any] = {
    "object": dict,
    "array": list,
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "null": type(None),
}


class ResultIs(EffectCheck, frozen=True, tag="result_is"):
    """The result is of this type, or is data that fits it.

    In Python, give any type or model; in the settings, the name of a JSON type. This takes the
    tool's word for what happened, so it does not count as a check of its effect.
    """

    type: Literal["object", "array", "string", "integer", "number", "boolean", "null"]

    def __post_init__(self) -> None:
        for name, kind in _JSON_TYPES.items():
            if self.type is kind:
                force_setattr(self, "type", name)

    @property
    def looks_at_world(self) -> bool:
        return False

    async def __call__(self, call: Call) -> Check:
        wanted: Any = _JSON_TYPES[self.type] if isinstance(self.type, str) else self.type
        name = wanted.__name__ if isinstance(wanted, builtins.type) else str(wanted)
        problem = _mismatch(call.result, wanted)
        found = f"{builtins.type(call.result).__name__} ({safe_text(call, problem or '')})"
        return verdict(problem is None, f"a result of type {name}", found)


def _mismatch(value: Any, wanted: Any) -> str | None:
    if hasattr(wanted, "__pydantic_fields__"):
        try:
            wanted.model_validate(value)
        except sys.modules["pydantic"].ValidationError as error:
            return "; ".join(f"{found['loc']}: {found['msg']}" for found in error.errors()[:3])
        return None
    try:
        msgspec.convert(value, wanted)
    except msgspec.ValidationError as error:
        return str(error)
    return None
