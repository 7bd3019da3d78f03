"""Words the webhooks of a run's change. They enter the outbox in the commit of that change."""

from collections.abc import Mapping
from datetime import datetime
from hashlib import sha256
from typing import Any

import msgspec

from pev._run.interruptions import WHY
from pev.evidence.journal import Event
from pev.evidence.records.base import new_id
from pev.evidence.records.runs import Run
from pev.evidence.store import Message
from pev.evidence.values import summarize
from pev.settings.types import Settings, Webhook, WebhookEvent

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


def endpoint_of(webhook: Webhook) -> str:
    """Names a receiver in the outbox without storing its URL, which may be a secret."""
    return sha256(f"{webhook.format} {webhook.url}".encode(errors="replace")).hexdigest()[:32]


def announce(settings: Settings, event: Event, run: Run) -> list[Message]:
    if not settings.webhooks:
        return []
    found = _BY_KIND.get(event.kind) or _BY_STATE.get(event.states[-1] if event.states else "")
    if found is None:
        return []
    name, phrase = found
    link = f"{settings.console_url}/#/runs/{run.id}"
    data = {
        "runId": run.id,
        "status": run.status,
        "reasonCode": run.reason_code,
        "toolName": run.tool_name,
        "riskLevel": run.risk_level,
        "goal": run.goal,
        "summary": _summary(run),
        "approved": run.approved,
        "decidedBy": run.decided_by,
        "toolRan": run.tool_ran,
        "effectChecked": run.verification and run.verification.effect_checked,
        "sessionId": run.source_session_id,
        "actorId": run.actor_id,
        "expiresAtUtc": run.expires_at_utc,
        "consoleUrl": link,
    }
    lines = [
        f"*{_slack(run.tool_name)} {phrase}* ({run.risk_level} risk)",
        _slack(run.goal),
        _slack(_summary(run)),
        f"<{_slack(link)}|Open {run.id}>",
    ]
    return messages(settings, name, event.at_utc, data, "\n".join(filter(None, lines)))


def messages(
    settings: Settings, name: WebhookEvent, at: datetime, data: Mapping[str, Any], text: str
) -> list[Message]:
    """One message for each webhook that wants this event; `text` is for those that are Slack's."""
    bodies = {
        "standard": {"type": name, "timestamp": at, "data": data},
        "slack": {"text": text, "unfurl_links": False},
    }
    return [
        Message(new_id("msg"), endpoint_of(hook), msgspec.json.encode(bodies[hook.format]).decode())
        for hook in settings.webhooks
        if name in hook.events
    ]


def _summary(run: Run) -> str:
    if run.status == "awaiting_approval":
        text = run.reason if run.approved else run.approval_reason
    elif run.reason_code in WHY:
        text = WHY[run.reason_code]
    elif run.verification is not None and run.reason_code != "resolved":
        text = run.verification.summary
    else:
        text = run.reason
    return summarize(text or "", 1000)


def _slack(text: str) -> str:
    """One line in which nothing is a mention, a link or a hidden character."""
    visible = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    return visible.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
