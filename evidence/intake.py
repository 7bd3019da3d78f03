"""Makes a record that comes from outside fit to store: typed, redacted and with its ids."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from pev.evidence import limits
from pev.evidence.decoding import decode_with_warnings
from pev.evidence.errors import InvalidInput, TooLarge
from pev.evidence.records.base import RISKS, Record, Risk, Stored, new_id
from pev.evidence.records.contracts import Action, Contract, Resource
from pev.evidence.redaction import MASK, holds_secret, redact
from pev.evidence.values import encodable

R = TypeVar("R", bound=Record)

_PREFIXES = {"Bundle": "evb", "Contract": "hctr", "LedgerEntry": "gov"}
_RESERVED = {"run_id": "runId", "grant": "grant", "grant_id": "grantId", "pause": "pause"}
# The words and kinds by which OpenClaw.NET rates an action that has no risk of its own.
_HIGH_RISK_WORDS = ("shell", "process", "external", "deploy", "security", "public")
_WRITING_WORDS = ("write", "mutat", "delete")
_REMOTE_KINDS = ("external_api", "database", "endpoint")


def read_record(value: Any, kind: type[R]) -> tuple[R, list[str]]:
    """The record in parsed JSON, and a sentence for each key of it that will not be stored."""
    record, warnings = decode_with_warnings(value, kind)
    reserved = [key for name, key in _RESERVED.items() if getattr(record, name, None)]
    if isinstance(record, Contract) and any(step.check for step in record.verification_plan):
        reserved.append("verificationPlan[].check")
    return record, warnings + [f"{key}: Only pev may set this key. Dropped." for key in reserved]


def admit(record: R | Mapping[str, Any], kind: type[R]) -> R:
    """A checked and redacted copy, which cannot pose as a grant, a pause or part of a run."""
    decoded, warnings = read_record(_plain(record, 0), kind)
    if warnings:
        import logging  # only here, since every hook event imports this module

        logging.getLogger("pev").warning("%s: %s", kind.__name__, redact(" ".join(warnings)))
    admitted: R = _cleaned(decoded)
    if isinstance(admitted, Contract) and admitted.risk_level is None:
        admitted = msgspec.structs.replace(admitted, risk_level=_derived_risk(admitted))
    if len(msgspec.json.encode(admitted)) > limits.RECORD_BYTES:
        raise TooLarge(f"The record is larger than the limit of {limits.RECORD_BYTES:,} bytes.")
    if not isinstance(admitted, Stored):
        return admitted
    check_name(admitted.id, "id")
    if "/" in admitted.id or admitted.id in (".", ".."):
        raise InvalidInput("id: An id must fit in a URL's path. Leave out the slashes.")
    for tag in getattr(admitted, "tags", ()):
        check_name(tag, "tags")
    ours = [name for name in _RESERVED if hasattr(admitted, name)]
    return msgspec.structs.replace(admitted, revision=1, **dict.fromkeys(ours))


def _derived_risk(contract: Contract) -> Risk:
    """The highest risk of its actions, its tools and its writes."""
    tools = [Action(tool_name=tool.tool_name) for tool in contract.tools_required]
    risks = [action.risk_level or _risk_of(action) for action in contract.planned_actions + tools]
    risks.append("medium" if contract.write_set else "low")
    return max(risks, key=RISKS.index)


def _risk_of(action: Action) -> Risk:
    tool, kind = (action.tool_name or "").lower(), (action.action_type or "").lower()
    if any(word in tool or word in kind for word in _HIGH_RISK_WORDS):
        return "high"
    targets = [resource.kind.lower() for resource in action.write_set]
    is_local = targets and not any(target in _REMOTE_KINDS for target in targets)
    if any(word in kind for word in _WRITING_WORDS) and not is_local:
        return "high"
    return "medium" if targets or action.requires_approval else "low"


def check_name(name: Any, what: str) -> str:
    """Return `name` if it is short, printable text."""
    if not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise InvalidInput(f"{what}: Give a name of printable characters.")
    if len(name) > limits.NAME_CHARS:
        raise InvalidInput(f"{what}: Give a name of at most {limits.NAME_CHARS} characters.")
    return name


def check_reason(reason: Any) -> str | None:
    """An operator's reason as it is stored: whole, but for any credential in it."""
    if reason is not None and not isinstance(reason, str):
        raise InvalidInput("reason: Give the reason as text.")
    if reason and len(reason) > limits.REASON_CHARS:
        raise TooLarge(f"reason: Shorten it to at most {limits.REASON_CHARS:,} characters.")
    return encodable(redact(reason)) if reason and reason.strip() else None


def _plain(value: Any, depth: int) -> Any:
    """Structs do not check their fields, so one that is handed in is read like any other input."""
    if depth > limits.NESTING:
        raise TooLarge(f"The record is nested deeper than {limits.NESTING} levels.")
    if isinstance(value, msgspec.Struct):
        names = zip(value.__struct_fields__, value.__struct_encode_fields__, strict=True)
        return {key: _plain(getattr(value, name), depth + 1) for name, key in names}
    if type(value) is dict:
        return {key: _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value]
    return value


def _cleaned(value: Any) -> Any:
    match value:
        case str():
            return encodable(redact(value))
        case list():
            return [_cleaned(item) for item in value]
        case dict():
            return {
                _cleaned(key): MASK if holds_secret(key, item) else _cleaned(item)
                for key, item in value.items()
            }
        case Record():
            # A step's `check` is the one field that pev can execute, so it is never taken in.
            fields = {
                name: _cleaned(getattr(value, name))
                for name in value.__struct_fields__
                if name != "check"
            }
            if fields.get("id") == "" and not isinstance(value, Resource):
                name = type(value).__name__
                fields["id"] = new_id(_PREFIXES.get(name, name.lower()))
            return type(value)(**fields)
    return value
