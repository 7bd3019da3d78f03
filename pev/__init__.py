"""Durable Plan-Execute-Verify runs for the tool calls of AI agents."""

from importlib import import_module as _import_module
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
]


def __getattr__(name: str) -> _Any:
    # `pev.shell` holds a parser, which importing pev must not load.
    if name == "shell":
        return _import_module("pev.shell")
    raise AttributeError(f"module 'pev' has no attribute {name!r}")
