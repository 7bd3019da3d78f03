"""Durable Plan-Execute-Verify runs for the tool calls of AI agents."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from pev._calls.context import context
from pev._harness import Harness
from pev._harness.explanation import Explanation
from pev._harness.planning import Plan, step
from pev._run.approver import Decision
from pev._run.hosted import Ticket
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
from pev.evidence.proofs.errors import CannotSign, NotProved
from pev.evidence.records.bundles import Check
from pev.evidence.records.runs import Run
from pev.evidence.store.errors import Forbidden
from pev.settings import Settings
from pev.verifiers.call import Call

if _TYPE_CHECKING:
    from pev.evidence.proofs.verifying import verify_receipt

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
    "Harness",
    "InvalidInput",
    "InvalidTransition",
    "NotFound",
    "NotProved",
    "OutcomeUnknown",
    "PevError",
    "Plan",
    "Rejected",
    "RollbackConflict",
    "RollbackRefused",
    "Run",
    "RunError",
    "Settings",
    "SettingsError",
    "StoreError",
    "Ticket",
    "VerificationFailed",
    "context",
    "step",
    "verify_receipt",
]


def __getattr__(name: str) -> _Any:
    # Importing pev loads no parser, and nothing else that a governed call does not need.
    if name == "verify_receipt":
        return _import_module("pev.evidence.proofs.verifying").verify_receipt
    if name == "shell":
        return _import_module("pev.shell")
    raise AttributeError(f"module 'pev' has no attribute {name!r}")
