"""Durable Plan-Execute-Verify runs for the tool calls of AI agents."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from pev._tools.context import context
from pev._tools.context import current_call as current
from pev.errors import (
    AlreadyRan,
    ApprovalPending,
    Cancelled,
    Escalated,
    InvalidTransition,
    OutcomeUnknown,
    Rejected,
    RollbackConflict,
    RollbackRefused,
    RunError,
    SettingsError,
    VerificationFailed,
)
from pev.evidence.errors import AlreadyExists, InvalidInput, NotFound, PevError, StoreError
from pev.evidence.records.bundles import Check
from pev.evidence.records.runs import Run

if _TYPE_CHECKING:
    from pev._hosted import Ticket
    from pev._policy.explain import Explanation
    from pev._run.approver import Decision
    from pev._run.reconcile import Found
    from pev._scopes.plan import Plan, step
    from pev._scopes.task import Task
    from pev._services.queries import RunDetail
    from pev._services.replay import Replay
    from pev._services.suggestions import Suggestion
    from pev.evidence.proofs.errors import CannotSign, NotProved
    from pev.evidence.proofs.verifying import verify_receipt
    from pev.evidence.store.errors import Forbidden
    from pev.harness import Harness
    from pev.settings import Settings
    from pev.verifiers.call import Call

# Imported on first use, so that a short-lived process loads only what it needs.
_HOMES = {
    "Harness": "pev.harness",
    "Explanation": "pev._policy.explain",
    "Plan": "pev._scopes.plan",
    "step": "pev._scopes.plan",
    "Task": "pev._scopes.task",
    "RunDetail": "pev._services.queries",
    "Replay": "pev._services.replay",
    "Suggestion": "pev._services.suggestions",
    "Decision": "pev._run.approver",
    "Found": "pev._run.reconcile",
    "Ticket": "pev._hosted",
    "CannotSign": "pev.evidence.proofs.errors",
    "NotProved": "pev.evidence.proofs.errors",
    "Forbidden": "pev.evidence.store.errors",
    "Settings": "pev.settings",
    "Call": "pev.verifiers.call",
    "verify_receipt": "pev.evidence.proofs.verifying",
}

__all__ = [
    "AlreadyExists",
    "AlreadyRan",
    "ApprovalPending",
    "Call",
    "Cancelled",
    "CannotSign",
    "Check",
    "Decision",
    "Escalated",
    "Explanation",
    "Forbidden",
    "Found",
    "Harness",
    "InvalidInput",
    "InvalidTransition",
    "NotFound",
    "NotProved",
    "OutcomeUnknown",
    "PevError",
    "Plan",
    "Rejected",
    "Replay",
    "RollbackConflict",
    "RollbackRefused",
    "Run",
    "RunDetail",
    "RunError",
    "Settings",
    "SettingsError",
    "StoreError",
    "Suggestion",
    "Task",
    "Ticket",
    "VerificationFailed",
    "context",
    "current",
    "step",
    "verify_receipt",
]


def __getattr__(name: str) -> _Any:
    if name in _HOMES:
        globals()[name] = found = getattr(_import_module(_HOMES[name]), name)
        return found
    if name in ("server", "settings", "shell", "terminal", "testing", "tools", "verifiers"):
        return _import_module(f"pev.{name}")
    raise AttributeError(f"module 'pev' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
