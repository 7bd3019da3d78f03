"""Tells one call from another, and says when a repeated call may open a new run."""

import hmac
import json
from hashlib import sha256
from typing import NamedTuple

from pev._policy.proposal import ProposedCall
from pev._run.steps.undo import AUTOMATIC
from pev._tools.arguments import Arguments
from pev.evidence.records.runs import RUNNING, Run


class Identity(NamedTuple):
    digest: str
    """Of the tool and its arguments. Calls that share it are called alike."""
    key: str
    """Of the session, the call id and the digest. A repeat of the call shares it."""


def identify(call: ProposedCall, salt: bytes) -> Identity:
    digest = argument_digest(salt, call.tool.name, call.arguments)
    key = json.dumps([call.context.session_id, call.context.call_id, digest])
    return Identity(digest, sha256(key.encode()).hexdigest()[:40])


def argument_digest(salt: bytes, tool_name: str, arguments: Arguments) -> str:
    return hmac.digest(salt, arguments.digest + tool_name.encode(), "sha256").hex()


def is_interrupted_scope(run: Run) -> bool:
    """Such a run is resumed where it stopped, and not begun again."""
    return run.holds_runs and run.status == "escalated" and run.unresolved


def may_be_repeated(run: Run, call: ProposedCall) -> bool:
    """Whether repeating the call opens a new run, linked to this one."""
    if run.reason_code == "not_done" and run.unheard:
        return True
    if run.unheard or run.still_running or run.status in RUNNING:
        return False
    if run.reason_code in ("expired", "stale_target", "withdrawn", "over_budget", "paused"):
        return True
    raised = run.outcome is not None and run.outcome.error is not None
    unsure = run.status == "escalated" and (run.unresolved or raised)
    undone = run.status == "rolled_back" and run.undo is not None and run.undo.by == AUTOMATIC
    failed = run.status == "failed" and not run.is_being_undone
    return bool(call.tool.retry_safe) and (failed or undone or unsure)
