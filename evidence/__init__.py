"""Records, redaction, the journal and the stores. This layer imports nothing else of pev."""

from pev.evidence.journal import Event, JournalEntry
from pev.evidence.records.access import Token
from pev.evidence.records.approvals import Edit, Quorum, Vote
from pev.evidence.records.base import Metadata, Page
from pev.evidence.records.budgets import BudgetStatus, Charge
from pev.evidence.records.bundles import (
    Bundle,
    Check,
    Item,
    ItemSource,
    Review,
    RiskNote,
    UntestedArea,
)
from pev.evidence.records.contracts import (
    Action,
    Assumption,
    Constraint,
    Contract,
    Resource,
    RollbackStep,
    ToolRequirement,
    VerificationStep,
)
from pev.evidence.records.files import FileChange, Snapshot, Undo, UndoStep
from pev.evidence.records.ledger import Bounds, Grant, LedgerEntry, Pause, PolicyHint
from pev.evidence.records.overview import Overview
from pev.evidence.records.reports import Report, SessionSummary
from pev.evidence.records.runs import Fidelity, Outcome, Run, Verification

__all__ = [
    "Action",
    "Assumption",
    "Bounds",
    "BudgetStatus",
    "Bundle",
    "Charge",
    "Check",
    "Constraint",
    "Contract",
    "Edit",
    "Event",
    "Fidelity",
    "FileChange",
    "Grant",
    "Item",
    "ItemSource",
    "JournalEntry",
    "LedgerEntry",
    "Metadata",
    "Outcome",
    "Overview",
    "Page",
    "Pause",
    "PolicyHint",
    "Quorum",
    "Report",
    "Resource",
    "Review",
    "RiskNote",
    "RollbackStep",
    "Run",
    "SessionSummary",
    "Snapshot",
    "Token",
    "ToolRequirement",
    "Undo",
    "UndoStep",
    "UntestedArea",
    "Verification",
    "VerificationStep",
    "Vote",
]
