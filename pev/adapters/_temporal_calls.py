"""What a workflow and a worker agree on. All of it ends up in histories, so it must not change."""

import inspect
from collections.abc import Callable
from typing import Any, TypedDict

from temporalio.converter import PayloadConverter

APPROVAL = "pev.approval"
WITHDRAW = "pev.withdraw"
ORIGIN = "pev.origin"
PENDING = "pev.ApprovalPending"


class Message(TypedDict):
    """The input of a tool's activity, and of those that wait for it and withdraw it."""

    tool: str
    arguments: dict[str, Any]
    context: dict[str, Any]
    """The keywords of `pev.context`."""


def signature_of(tool: Callable[..., Any]) -> inspect.Signature:
    """Less `self`, which a workflow does not have."""
    if not callable(tool) or not hasattr(tool, "__name__"):
        raise TypeError(f"Give the tool's function, not a {type(tool).__name__}.")
    parameters = list(inspect.signature(tool).parameters.values())
    for parameter in parameters:
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(
                f"{tool.__name__}: An activity's arguments travel by name, and {parameter.name} "
                f"is {parameter.kind.description}. Make it an ordinary parameter."
            )
    return inspect.Signature([p for p in parameters if p.name not in ("self", "cls")])


def plain(converter: PayloadConverter, value: Any) -> Any:
    """The JSON that Temporal makes of a value."""
    # Inside a list, because bytes on their own would get a binary payload.
    return converter.from_payload(converter.to_payload([value]))[0]
