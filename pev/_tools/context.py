"""Who is calling, carried by a context variable."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self

import msgspec
from msgspec.structs import replace

from pev.evidence.limits import INTENT_CHARS

if TYPE_CHECKING:
    from pev.evidence.records.runs import Run
    from pev.verifiers.call import Call


class Context(msgspec.Struct, frozen=True):
    session_id: str | None = None
    actor_id: str | None = None
    channel_id: str | None = None
    sender_id: str | None = None
    call_id: str | None = None
    tool_call_count: int = 1
    wait: bool = True
    intent: str | None = None
    """What the user asked for. Empty if they are known to have said nothing."""
    plan: Any = None
    """The open plan that these calls belong to."""
    task: Any = None
    """The `OpenTask` that they belong to, as do the calls that their tools make."""
    admitted: Any = None
    """The `AdmittedCall` whose run has started, and whose decorator must not open a second."""
    running: Any = None
    """Inside a governed tool: its `ProposedCall` and its `Run`."""
    parent_run_id: str | None = None
    """The run whose tool, check or rollback function is making these calls."""
    enclosing_claims: tuple[str, ...] = ()
    """The claims on that run and on its parents. These calls share their path locks."""

    @classmethod
    def of(cls, run: "Run", tool_call_count: int = 1) -> Self:
        """That of a run's caller, as far as its record tells."""
        who = (run.source_session_id, run.actor_id, run.channel_id, run.sender_id)
        return cls(*who, tool_call_count=tool_call_count, intent=run.intent)


current: ContextVar[Context] = ContextVar("pev.context", default=Context())  # noqa: B039


class using:
    """Makes `context` the current one for a block."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def __enter__(self) -> None:
        self._token = current.set(self._context)

    def __exit__(self, *_: object) -> None:
        current.reset(self._token)


@contextmanager
def context(
    session_id: str | None = None,
    actor_id: str | None = None,
    channel_id: str | None = None,
    sender_id: str | None = None,
    call_id: str | None = None,
    tool_call_count: int | None = None,
    wait: bool | None = None,
    intent: str | None = None,
) -> Iterator[Context]:
    """Describe the calls made inside the block. What is left out comes from the enclosing one.

    Calls with the same session, `call_id`, tool and arguments run at most once.
    `tool_call_count` is how many calls the model asked for in one response. With `wait=False`, a
    call that needs approval raises `ApprovalPending` instead of waiting. `intent` is what the user
    asked for, in their own words. Approvers see it, and `inIntent` rules look values up in it.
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
        ("intent", intent, str),
    ):
        if value is None:
            continue
        if not isinstance(value, kind):
            raise TypeError(f"{name} must be {kind.__name__}, not {type(value).__name__}.")
        # Some providers send "" for "no id", which must not make all their calls one call.
        given[name] = None if value == "" else value
    if intent is not None:
        given["intent"] = _end_of(intent)
    with using(replace(current.get(), **given)):
        yield current.get()


def _end_of(intent: str) -> str:
    """A word that the cut goes through is dropped, since half of an address is another address."""
    if len(intent) <= INTENT_CHARS:
        return intent
    return re.sub(r"\A[!-~]*", "", intent[-INTENT_CHARS:])


def current_call() -> "Call | None":
    """Inside a governed tool, its call, with `run_id` and `idempotency_key`. Elsewhere None."""
    if (running := current.get().running) is None:
        return None
    call: Call = running[0].as_call(run=running[1])
    return call


def for_callback(outer: Context) -> Context:
    """The context of user code that a call runs. The calls that it makes are not the model's."""
    return replace(outer, call_id=None, tool_call_count=1, plan=None, admitted=None, running=None)


def inside_run(
    outer: Context, run_id: str, claim_id: str, admitted: Any = None, running: Any = None
) -> Context:
    """`for_callback` within a started run. Its calls wait, as nothing could resume them."""
    return replace(
        for_callback(outer),
        wait=True,
        admitted=admitted,
        running=running,
        parent_run_id=run_id,
        enclosing_claims=(*outer.enclosing_claims, claim_id),
    )
