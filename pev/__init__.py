"""Durable Plan-Execute-Verify runs for the tool calls of AI agents."""

from pev._calls.context import context
from pev._harness import Harness
from pev._harness.explanation import Explanation
from pev._run.approver import Decision
from pev._run.hosted import Ticket
from pev.errors import (
    AlreadyRan,
    ApprovalPending,
    Cancelled,
    Escalated,
    InvalidTransition,
    Rejected,
    RunError,
    SettingsError,
    VerificationFailed,
)
from pev.evidence.errors import AlreadyExists, InvalidInput, NotFound, PevError, StoreError
from pev.evidence.records.bundles import Check
from pev.evidence.records.runs import Run
from pev.settings import Settings
from pev.verifiers.call import Call

__all__ = [
    "AlreadyExists",
    "AlreadyRan",
    "ApprovalPending",
    "Call",
    "Cancelled",
    "Check",
    "Decision",
    "Escalated",
    "Explanation",
    "Harness",
    "InvalidInput",
    "InvalidTransition",
    "NotFound",
    "PevError",
    "Rejected",
    "Run",
    "RunError",
    "Settings",
    "SettingsError",
    "StoreError",
    "Ticket",
    "VerificationFailed",
    "context",
]
