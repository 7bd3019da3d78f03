"""An approver's changes to a call's arguments: which can be made, and the call that they give."""

from enum import Enum
from pathlib import PurePath
from typing import Any

import msgspec
from msgspec.structs import replace

from pev._policy.proposal import ProposedCall, Refusal, propose
from pev._tools.arguments import BadArguments, as_mapping
from pev.evidence import limits
from pev.evidence.errors import InvalidInput, TooLarge
from pev.evidence.records.approvals import Edit
from pev.evidence.records.runs import Run
from pev.evidence.redaction import redact
from pev.evidence.values import Secrecy, record_arguments, record_text

_KINDS: dict[type, str] = {
    bool: "true or false",
    int: "a number",
    float: "a number",
    str: "text",
    list: "a list",
    dict: "an object",
}


def edit_of(run: Run, given: Any, by: str, secrecy: Secrecy) -> Edit | None:
    """The request's edit with these changes on top. None if they change nothing."""
    try:
        wanted = as_mapping(given)
    except BadArguments as error:
        raise InvalidInput(f"args: {error}") from None
    if unknown := [name for name in wanted if name not in run.arguments]:
        raise InvalidInput(
            f"args: The call has no argument {record_text(unknown[0], redact, limits.NAME_CHARS)}. "
            f"It has: {', '.join(run.arguments) or 'none'}."
        )
    shown, notes = record_arguments(wanted, secrecy, redact, limits.INPUT_BYTES)
    changes = {}
    for name, value in shown.items():
        if _is_same(wanted[name], run.arguments[name]):
            continue
        is_exact = name not in notes or notes[name].is_decimal
        _require_storable(name, run, None if is_exact else notes[name].form)
        old, new = _KINDS.get(type(run.arguments[name])), _KINDS.get(type(value))
        if old and new and old != new and name not in run.argument_fidelity:
            raise InvalidInput(f"args.{name}: Give {old}, as the call did, and not {new}.")
        changes[name] = value
    if not changes:
        return None
    earlier = run.edit or Edit(run_id=run.id, by=by)
    before = {name: run.arguments[name] for name in changes} | earlier.before
    return Edit(run_id=run.id, by=by, before=before, after=earlier.after | changes)


def _is_same(new: Any, old: Any) -> bool:
    """As JSON, in which true is not 1."""
    try:
        return msgspec.json.encode(new, order="sorted") == msgspec.json.encode(old, order="sorted")
    except (TypeError, ValueError, RecursionError):
        return False


def _require_storable(name: str, run: Run, form: str | None) -> None:
    """The caller reads the new value from the store, so the store must hold it exactly."""
    old = run.argument_fidelity.get(name)
    if form == "redacted" or (old is not None and old.form == "redacted"):
        raise InvalidInput(
            f"args.{name}: It holds a secret, which is never stored, so it cannot be changed. "
            "Reject the call, and say in the reason what the agent should send."
        )
    if form == "preview":
        raise TooLarge(f"args.{name}: Give a value of at most {limits.INPUT_BYTES:,} bytes.")
    if form == "described":
        raise InvalidInput(f"args.{name}: Give plain JSON. Write a date or the like as text.")


def with_edit(call: ProposedCall, edit: Edit) -> ProposedCall:
    """The call with the new values, each of the type that its caller gave."""
    values = dict(call.arguments.values)
    for name, value in edit.after.items():
        try:
            values[name] = _like(values[name], value)
        except Exception:  # the class is the caller's, and may raise anything
            kind = type(values.get(name)).__name__
            why = f"The approver's value for {name} does not fit the {kind} that the call gave."
            return replace(call, edit=edit, problem=Refusal("invalid_arguments", why))
    return replace(propose(call.tool, values, call.context, call.directory), edit=edit)


def _like(old: Any, new: Any) -> Any:
    kind = type(old)
    if old is None or new is None or kind in (bool, int, float, str):
        return new
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: _like(old.get(key), item) for key, item in new.items()}
    if kind in (list, tuple, set, frozenset) and isinstance(new, list):
        models = list(old) or [None]
        return kind(_like(models[min(n, len(models) - 1)], item) for n, item in enumerate(new))
    if isinstance(old, Enum):  # it is shown as Colour.RED
        return kind.__members__.get(str(new).rpartition(".")[2]) or kind(new)
    if isinstance(old, PurePath):
        return kind(new)
    if isinstance(old, bytes):
        return new.encode()
    if hasattr(kind, "model_validate"):
        return kind.model_validate(new)
    return msgspec.convert(new, kind)
