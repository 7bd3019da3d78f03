"""Who is calling, carried by a context variable."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

import msgspec
from msgspec.structs import replace


class Context(msgspec.Struct, frozen=True):
    session_id: str | None = None
    actor_id: str | None = None
    channel_id: str | None = None
    sender_id: str | None = None
    call_id: str | None = None
    tool_call_count: int = 1
    wait: bool = True
    plan: Any = None
    """The open plan that these calls must keep to."""
    cover: Any = None
    """For a decorated tool whose call is already inside its run, and must not open a second."""
    turns: tuple[str, ...] = ()
    """The claims of the runs that this code is running inside."""


current: ContextVar[Context] = ContextVar("pev.context", default=Context())  # noqa: B039


@contextmanager
def using(context: Context) -> Iterator[None]:
    token = current.set(context)
    try:
        yield
    finally:
        current.reset(token)


@contextmanager
def context(
    session_id: str | None = None,
    actor_id: str | None = None,
    channel_id: str | None = None,
    sender_id: str | None = None,
    call_id: str | None = None,
    tool_call_count: int | None = None,
    wait: bool | None = None,
) -> Iterator[Context]:
    """Describe the calls made inside the block. What is left out comes from the enclosing one.

    Calls with the same session, `call_id`, tool and arguments run at most once.
    `tool_call_count` is how many calls the model asked for in one response. With `wait=False`, a
    call that needs approval raises `ApprovalPending` instead of waiting.
    """
    given: dict[str, Any] = {}
    for name, value, kind in (
        ("session_id", session_id, str),
        ("actor_id", actor_id, str),
        ("channel_id", channel_id, str),
        ("sender_id", sender_id, str),
        ("call_id", call_id, str),
        ("tool_call_count", tool_call_count, int),
        ("wait", wait, bool),
    ):
        if value is None:
            continue
        if not isinstance(value, kind):
            raise TypeError(f"{name} must be {kind.__name__}, not {type(value).__name__}.")
        # Some providers send "" for "no id", which must not make all their calls one call.
        given[name] = None if value == "" else value
    with using(replace(current.get(), **given)):
        yield current.get()


def nested(
    outer: Context, claim: str | None = None, cover: Any = None
) -> AbstractContextManager[None]:
    """For the body of a tool or a check: the calls that it makes are not the model's call."""
    inner = replace(outer, call_id=None, tool_call_count=1, plan=None, cover=cover)
    if claim is not None:
        # Inside a run that has started there is no parking: nothing could come back for the call.
        inner = replace(inner, turns=(*outer.turns, claim), wait=True)
    return using(inner)
