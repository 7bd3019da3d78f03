"""The lines of a trajectory export."""

import hmac
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import msgspec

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
_PERSONAL = re.compile(
    r"(?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)++"
    r"|(?<![\w.])(?:\d{1,3}\.){3}\d{1,3}(?![\w.]\d)"
    r"|(?<![\w:])\+\d[\d ()-]{7,18}\d|(?<![\w-])\(?\d{3}\)?[ .-]\d{3}[.-]\d{4}\b"
    r"|(?:(?<=/home/)|(?<=/Users/)|(?<=\\Users\\))[\w.-]++"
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
        }
    )


def bundle_line(bundle: Bundle) -> Line:
    line = _line("evidence_bundle", bundle.created_at_utc, bundle.source_session_id, bundle, -1)
    return line | {"evidenceBundle": msgspec.to_builtins(bundle)}


def ledger_line(entry: LedgerEntry) -> Line:
    line = _line("governance_ledger_entry", entry.created_at_utc, entry.session_id, entry, -1)
    return line | {"governanceLedgerEntry": msgspec.to_builtins(entry)}


def anonymized(line: Line, salt: bytes) -> Line:
    """Swap the line's ids and names for stable pseudonyms, in its text too.

    E-mail and IP addresses, telephone numbers and home folders go the same way. Other personal
    data in free text cannot be recognised, and stays.
    """

    def pseudonym(name: str) -> str:
        return f"anon_{hmac.digest(salt, b'anonymize' + name.encode(), 'sha256').hex()[:12]}"

    names = sorted(set(_identities(line)), key=len, reverse=True)
    known = re.compile("|".join(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])" for name in names))

    def scrub(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {_PERSONAL.sub(swap, k): scrub(k, item) for k, item in value.items()}
        if isinstance(value, list):
            return [scrub(key, item) for item in value]
        if not isinstance(value, str) or key in _VOCABULARY or key.endswith("Utc"):
            return value
        if key in _IDENTITIES:
            return pseudonym(value)
        text = _PERSONAL.sub(swap, value)
        return known.sub(swap, text) if names else text

    def swap(match: re.Match[str]) -> str:
        return pseudonym(match[0])

    return {**scrub("", line), "anonymized": True}


def _identities(value: Any) -> Iterator[str]:
    items = value.items() if isinstance(value, dict) else (("", item) for item in value)
    for key, item in items:
        if isinstance(item, dict | list):
            yield from _identities(item)
        elif key in _IDENTITIES and key != "scopeKey" and item:
            yield item
