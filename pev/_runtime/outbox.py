"""Builds the outbox messages for a change to a run. They are stored in the same commit."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from hashlib import sha256
from typing import Any

import msgspec

from pev.evidence.journal import Event
from pev.evidence.records.base import new_id
from pev.evidence.records.caveats import exit_code
from pev.evidence.records.runs import INTERRUPTIONS, Run
from pev.evidence.store import Message
from pev.evidence.values import summarize
from pev.settings import Settings
from pev.settings.types import Webhook, WebhookEvent

_BY_KIND: dict[str, tuple[WebhookEvent, str]] = {
    "requested": ("approval.requested", "needs approval"),
    "approved": ("approval.approved", "was approved"),
    "expired": ("approval.expired", "expired without running"),
}
_BY_STATE: dict[str, tuple[WebhookEvent, str]] = {
    "verified": ("run.verified", "was verified"),
    "failed": ("run.failed", "failed"),
    "escalated": ("run.escalated", "needs an operator"),
    "rejected": ("run.rejected", "was rejected"),
    "cancelled": ("run.cancelled", "was cancelled"),
    "rolled_back": ("run.rolled_back", "was undone"),
}

# Slack allows 150 characters in a header and 3,000 in a section, and advises 4,000 in `text`.
# These limits hold even if it counts each character as two UTF-16 units.
_SLACK_NAME_CHARS = 50
_SLACK_LINE_CHARS = 450
_SLACK_ARGUMENT_CHARS = 200
_SLACK_INTENT_CHARS = 350
_SLACK_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


def endpoint_of(webhook: Webhook) -> str:
    """A receiver's id in the outbox. It is a digest, since the URL may be a secret."""
    return sha256(f"{webhook.format} {webhook.url}".encode(errors="replace")).hexdigest()[:32]


class Outbox:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.has_messages = False
        """Whether this harness has made any."""

    def for_run(self, event: Event, run: Run) -> list[Message]:
        found = _BY_KIND.get(event.kind) or _BY_STATE.get(event.states[-1] if event.states else "")
        if found is None:
            return []
        name, phrase = found
        if not any(name in hook.events for hook in self._settings.webhooks):
            return []
        if name == "run.verified" and exit_code(run):
            phrase = f"exited with {exit_code(run)}"
        link = f"{self._settings.console_url}/#/runs/{run.id}"
        data = {
            "runId": run.id,
            "status": run.status,
            "reasonCode": run.reason_code,
            "toolName": run.tool_name,
            "riskLevel": run.risk_level,
            "goal": run.goal,
            "summary": _summary(run),
            "approved": run.approved,
            "intent": run.intent,
            "observed": run.observed,
            "would": run.would,
            "decidedBy": run.decided_by,
            "toolRan": run.tool_ran,
            "effectChecked": run.verification and run.verification.effect_checked,
            "exitCode": exit_code(run),
            "sessionId": run.source_session_id,
            "actorId": run.actor_id,
            "expiresAtUtc": run.expires_at_utc,
            "consoleUrl": link,
        }
        return self.for_event(name, event.at_utc, data, *_slack_message(run, name, phrase, link))

    def for_event(
        self,
        name: WebhookEvent,
        at: datetime,
        data: Mapping[str, Any],
        text: str,
        blocks: Sequence[Mapping[str, Any]] = (),
    ) -> list[Message]:
        """One message for each webhook that wants this event. `text` and `blocks` are for Slack."""
        slack = {"text": text, "unfurl_links": False, "unfurl_media": False}
        bodies = {
            "standard": {"type": name, "timestamp": at, "data": data},
            "slack": {**slack, "blocks": blocks} if blocks else slack,
        }
        found = [
            Message(
                new_id("msg"), endpoint_of(hook), msgspec.json.encode(bodies[hook.format]).decode()
            )
            for hook in self._settings.webhooks
            if name in hook.events
        ]
        self.has_messages = self.has_messages or bool(found)
        return found


def _summary(run: Run) -> str:
    if run.status == "awaiting_approval":
        text = run.reason if run.approved else run.approval_reason
    elif run.reason_code in INTERRUPTIONS:
        text = INTERRUPTIONS[run.reason_code]
    elif run.verification is not None and run.reason_code != "resolved":
        text = run.verification.summary
    else:
        text = run.reason
    return summarize(text or "", 1000)


def _slack_message(
    run: Run, event: WebhookEvent, phrase: str, link: str
) -> tuple[str, list[dict[str, Any]]]:
    """The text for notifications, and the blocks that Slack shows, which format no user's text."""
    is_request = event == "approval.requested"
    title = f"{_slack_text(run.tool_name, _SLACK_NAME_CHARS)} {phrase} ({run.risk_level} risk)"
    facts = {
        "Who": _requester(run),
        "Mode": "Observing. Nothing was enforced." if run.observed else "",
        "User asked": _latest_words(run.intent or "") if is_request else "",
        "What": run.goal,
        "Arguments": _arguments(run) if is_request else "",
        "Why" if is_request else "Summary": _summary(run),
    }
    lines = [
        f"{label}: {_slack_text(text, _SLACK_LINE_CHARS)}" for label, text in facts.items() if text
    ]
    label = "Review the request" if is_request else "Open the run"
    # A link, since a button sends a request to an app, and an incoming webhook has none to answer.
    anchor = f"<{_slack_text(link, 2 * _SLACK_LINE_CHARS)}|{label}>"
    blocks = [
        {"type": "header", "text": _plain_text(title)},
        *({"type": "section", "text": _plain_text(line)} for line in lines),
        {"type": "section", "text": {"type": "mrkdwn", "text": anchor, "verbatim": True}},
    ]
    return "\n".join([title, *lines, anchor]), blocks


def _requester(run: Run) -> str:
    known = {
        "actor": run.actor_id,
        "sender": run.sender_id,
        "channel": run.channel_id,
        "session": run.source_session_id,
        "host": run.host,
    }
    return ", ".join(f"{kind} {summarize(id, 80)}" for kind, id in known.items() if id)


def _latest_words(intent: str) -> str:
    """The end, since a conversation's last message is the likeliest to be about this call."""
    words = " ".join(intent.split())
    return words if len(words) <= _SLACK_INTENT_CHARS else f"…{words[-_SLACK_INTENT_CHARS:]}"


def _arguments(run: Run) -> str:
    """Shortest first, so that a file's content does not push out its path."""
    shown = (
        f"{name}={summarize(value, _SLACK_ARGUMENT_CHARS)}" for name, value in run.arguments.items()
    )
    return ", ".join(sorted(shown, key=len))


def _plain_text(text: str) -> dict[str, Any]:
    return {"type": "plain_text", "text": text, "emoji": False}


def _slack_text(text: str, limit: int) -> str:
    """One line with no mention, link markup or hidden character, cut to `limit` once escaped."""
    escaped = ""
    for char in text:
        piece = _SLACK_ESCAPES.get(char, char) if char.isprintable() else ascii(char)[1:-1]
        if len(escaped) + len(piece) >= limit:
            return f"{escaped}…"
        escaped += piece
    return escaped
