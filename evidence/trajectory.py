"""The lines of a trajectory export."""

import hmac
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

import msgspec

from pev.evidence.lazy_regex import regex
from pev.evidence.records.bundles import Bundle
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.runs import Run

Line = dict[str, Any]

_RESULT_STATUS = {"verified": "completed", "escalated": "unknown", "rejected": "blocked"}
_IDENTITIES = frozenset(
    [
        *("sessionId", "sourceSessionId", "channelId", "senderId", "actorId", "scopeKey"),
        *("decidedBy", "claimedDecidedBy", "revokedBy", "acceptedBy", "createdBy"),
        *("reviewer", "claimedReviewer"),
    ]
)
# Fields whose values come from a fixed list, and so are never somebody's name.
_VOCABULARY = frozenset(
    ["type", "kind", "status", "decision", "scope", "riskLevel", "resultStatus", "runStatus"]
)
# Arguments and results are JSON text, where a word may follow the letter of an escape like \n.
_AFTER_ESCAPE = r"(?<=\\[nrt])"
_PERSONAL = regex(
    rf"(?:(?<![\w.+-])(?!(?<=\\)[nrt])|{_AFTER_ESCAPE})[\w.+-]++@[\w-]++(?:\.[\w-]++)++"
    rf"|(?:(?<![\w.])|{_AFTER_ESCAPE})(?:\d{{1,3}}\.){{3}}\d{{1,3}}(?![\w.]\d)"
    rf"|(?:(?<![\w:])|{_AFTER_ESCAPE})(?:\+\d[\d ()-]{{7,40}}\d"
    r"|(?P<ip6>[\da-fA-F]{4}(?::[\da-fA-F]{0,4}){2,7}(?<!:)(?!\w)))"
    rf"|(?:(?<![\w-])|{_AFTER_ESCAPE})\(?\d{{3}}\)?[ .-]\d{{3}}[.-]\d{{4}}\b"
    r"|(?P<home>/home/|/Users/|\\Users\\++)[\w.-]++"
)


def _line(kind: str, at: datetime, session: str | None, record: Any, turn: int) -> Line:
    return {
        "schemaVersion": 1,
        "type": kind,
        "timestampUtc": msgspec.to_builtins(at),
        "sessionId": session,
        "channelId": record.channel_id,
        "senderId": record.sender_id,
        "turnIndex": turn,
        "anonymized": False,
    }


def _text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def run_lines(run: Run, turn: int) -> Iterator[Line]:
    """The call and, once the run has ended, its result. `turn` is its place in its session."""
    call = {
        "planId": run.plan_id,
        "taskId": run.task_id,
        "toolName": run.tool_name,
        "callId": run.call_id or run.id,
        "runId": run.id,
        "actorId": run.actor_id,
    }
    session, outcome, verification = run.source_session_id, run.outcome, run.verification
    yield (
        _line("tool_call", run.started_at_utc, session, run, turn)
        | call
        | {"arguments": _text(run.arguments)}
    )
    if run.completed_at_utc is None:
        return
    verified = run.status == "verified"
    failure = (outcome and outcome.error) or (verification and verification.summary) or run.reason
    yield (
        _line("tool_result", run.completed_at_utc, session, run, turn)
        | call
        | {
            "result": _text(outcome.result) if outcome and outcome.error is None else None,
            "durationMs": outcome.duration_ms if outcome else 0,
            "resultStatus": _RESULT_STATUS.get(run.status, run.status),
            "failureCode": None if verified else run.reason_code,
            "failureMessage": None if verified else failure or next(reversed(run.warnings), None),
            "runStatus": run.status,
            "decidedBy": run.decided_by,
            "effectChecked": bool(verification and verification.effect_checked),
            "exitCode": outcome.exit_code if outcome else None,
        }
    )


def bundle_line(bundle: Bundle) -> Line:
    line = _line("evidence_bundle", bundle.created_at_utc, bundle.source_session_id, bundle, -1)
    return line | {"evidenceBundle": msgspec.to_builtins(bundle)}


def ledger_line(entry: LedgerEntry) -> Line:
    line = _line("governance_ledger_entry", entry.created_at_utc, entry.session_id, entry, -1)
    return line | {"governanceLedgerEntry": msgspec.to_builtins(entry)}


def names_in(run: Run) -> set[str]:
    """The people and machines that the text of this run's records may name."""
    who = (run.source_session_id, run.actor_id, run.channel_id, run.sender_id, run.decided_by)
    hosts = (run.host, run.snapshot.host if run.snapshot else None)
    return {name for name in (*who, *hosts) if name}


def anonymized(line: Line, salt: bytes, names: Iterable[str] = ()) -> Line:
    """Swap the line's ids and names, and these `names`, for stable pseudonyms, in its text too.

    E-mail and IP addresses, telephone numbers and home folders go the same way. Other personal
    data in free text cannot be recognised, and stays.
    """

    def pseudonym(name: str) -> str:
        return f"anon_{hmac.digest(salt, b'anonymize' + name.encode(), 'sha256').hex()[:12]}"

    plain = {*_identities(line), *names}
    spellings = {_text([name])[2:-2]: name for name in plain} | {name: name for name in plain}
    choices = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True))) or "(?!)"
    known = re.compile(rf"(?:(?<![^\W_])|{_AFTER_ESCAPE})(?:{choices})(?![^\W_])")

    def swap(match: re.Match[str]) -> str:
        if match["ip6"] and "::" not in match[0] and match[0].count(":") < 7:
            return match[0]
        home = match["home"] or ""
        return home + pseudonym(match[0][len(home) :])

    def scrub_text(text: str) -> str:
        return known.sub(lambda match: pseudonym(spellings[match[0]]), _PERSONAL.sub(swap, text))

    def scrub(key: str, value: Any, is_ours: bool) -> Any:
        if isinstance(value, dict):
            ours = is_ours and not _is_mapping(key, value)
            return {k if ours else scrub_text(k): scrub(k, v, ours) for k, v in value.items()}
        if isinstance(value, list):
            return [scrub(key, item, is_ours) for item in value]
        if not isinstance(value, str):
            return value
        if key in _IDENTITIES:
            return pseudonym(value)
        if is_ours and (key in _VOCABULARY or key.endswith("Utc")):
            return _PERSONAL.sub(swap, value)
        return scrub_text(value)

    return {**scrub("", line, True), "anonymized": True}


def _is_mapping(key: str, value: dict[str, Any]) -> bool:
    """Whether its keys are the user's own words, and not the fields of a record."""
    if key == "metadata":  # an item's holds only text, and a whole record's has `properties`
        return not isinstance(value.get("properties"), dict)
    return key in ("properties", "args")


def _identities(value: Any) -> Iterator[str]:
    items = value.items() if isinstance(value, dict) else (("", item) for item in value)
    for key, item in items:
        if isinstance(item, dict | list):
            yield from _identities(item)
        elif key in _IDENTITIES and key != "scopeKey" and item and isinstance(item, str):
            yield item
