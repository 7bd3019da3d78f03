"""Every route of the API. The router and the OpenAPI document are both made from this table."""

from functools import cache
from typing import Any

from pev.evidence import (
    Assumption,
    Bundle,
    Check,
    Contract,
    Item,
    JournalEntry,
    LedgerEntry,
    Review,
    RiskNote,
    SessionSummary,
    UntestedArea,
)
from pev.evidence.proofs.receipts import Receipt
from pev.evidence.records.budgets import BudgetStatus
from pev.evidence.records.overview import Overview
from pev.server import _auth as auth
from pev.server import _budgets as budgets
from pev.server import _contracts as contracts
from pev.server import _evidence as evidence
from pev.server import _filters as filters
from pev.server import _health as health
from pev.server import _inbox as inbox
from pev.server import _ledger as ledger
from pev.server import _runs as runs
from pev.server import _sessions as sessions
from pev.server import _streams as streams
from pev.server import _views as views
from pev.server._bodies import (
    Approval,
    ConfidenceChange,
    Decision,
    GrantRequest,
    Reason,
    Rejections,
    Resolution,
    RunUndoRequest,
    SignIn,
    StatusChange,
    UndoRequest,
)
from pev.server._openapi import describe
from pev.server._replies import (
    BundleChanged,
    ContractChanged,
    Done,
    EntryChanged,
    Health,
    Identity,
    Listing,
    OneBundle,
    OneContract,
    OneEntry,
    OneRun,
    RunChanged,
    RunListing,
    TrajectoryLine,
)
from pev.server._route import Ask, Route

_PEV = "/admin/harness/pev"
_RUNS, _RUN = f"{_PEV}/runs", f"{_PEV}/runs/{{id}}"
_SESSIONS, _SESSION = f"{_PEV}/sessions", f"{_PEV}/sessions/{{id}}"
_BUNDLES, _BUNDLE = "/admin/harness/evidence", "/admin/harness/evidence/{id}"
_CONTRACTS, _CONTRACT = "/admin/harness/contracts", "/admin/harness/contracts/{id}"
_LEDGER, _ENTRY = "/admin/governance/ledger", "/admin/governance/ledger/{id}"
_GRANTS, _PAUSES = "/admin/governance/grants", "/admin/governance/pauses"


async def read_openapi(ask: Ask[None]) -> dict[str, Any]:
    """Describe this API."""
    return _document()


@cache
def _document() -> dict[str, Any]:
    return describe(ROUTES)


# fmt: off
ROUTES: tuple[Route, ...] = (
    Route("GET", "/health", None, health.health, Health),
    Route("GET", "/health/live", None, health.live, Health),
    Route("GET", "/health/ready", None, health.ready, Health),
    Route("GET", "/metrics", "viewer", health.metrics, str, media_type="text/plain"),
    Route("GET", "/openapi.json", None, read_openapi, dict[str, Any]),

    Route("POST", "/auth/session", None, auth.sign_in, Identity, body=SignIn),
    Route("GET", "/auth/session", "viewer", auth.read_session, Identity),
    Route("DELETE", "/auth/session", "viewer", auth.sign_out, Done),

    Route("GET", _RUNS, "viewer", runs.list_runs, RunListing, filters=filters.RunFilters),
    Route("GET", _RUN, "viewer", runs.read_run, OneRun),
    Route("GET", f"{_RUN}/receipt", "viewer", runs.read_receipt, Receipt,
          filters=filters.ReceiptFilters),
    Route("POST", f"{_RUN}/approve", "operator", runs.approve, RunChanged, body=Approval),
    Route("POST", f"{_RUN}/reject", "operator", runs.reject, RunChanged, body=Decision),
    Route("POST", f"{_RUN}/cancel", "operator", runs.cancel, RunChanged, body=Decision),
    Route("POST", f"{_RUN}/verify", "operator", runs.verify, RunChanged),
    Route("POST", f"{_RUN}/resolve", "operator", runs.resolve, RunChanged, body=Resolution),
    Route("POST", f"{_RUN}/rollback", "operator", runs.rollback, RunChanged, body=RunUndoRequest),

    Route("GET", _SESSIONS, "viewer", sessions.list_sessions, Listing[SessionSummary],
          filters=filters.Paged),
    Route("GET", _SESSION, "viewer", sessions.read_session_report, sessions.OneReport),
    Route("GET", f"{_SESSION}/markdown", "viewer", sessions.read_session_markdown, str,
          media_type=sessions.MARKDOWN),
    Route("GET", f"{_SESSION}/receipt", "viewer", sessions.read_session_receipt, Receipt),
    Route("POST", f"{_SESSION}/rollback", "operator", sessions.rollback_session,
          sessions.SessionUndone, body=UndoRequest),
    Route("GET", f"{_RUN}/report", "viewer", sessions.read_run_report, sessions.OneReport),
    Route("GET", f"{_RUN}/markdown", "viewer", sessions.read_run_markdown, str,
          media_type=sessions.MARKDOWN),

    Route("GET", f"{_RUN}/detail", "viewer", views.read_run_detail, views.RunDetail),
    Route("GET", f"{_RUN}/cautions", "viewer", views.read_cautions, views.Cautions),
    Route("GET", f"{_RUN}/changes", "viewer", views.read_changes, views.Changes),
    Route("GET", f"{_PEV}/machine", "viewer", views.read_machine, views.Machine),
    Route("GET", f"{_PEV}/inbox", "viewer", inbox.read_inbox, inbox.Inbox,
          filters=filters.InboxFilters),
    Route("POST", f"{_PEV}/inbox/reject", "operator", inbox.reject_many, inbox.Rejected,
          body=Rejections),
    Route("GET", f"{_PEV}/overview", "viewer", views.read_overview, Overview,
          filters=filters.OverviewFilters),

    Route("GET", _BUNDLES, "viewer", evidence.list_bundles, Listing[Bundle],
          filters=filters.BundleFilters),
    Route("POST", _BUNDLES, "operator", evidence.create_bundle, BundleChanged,
          body=Bundle, status=201),
    Route("GET", _BUNDLE, "viewer", evidence.read_bundle, OneBundle),
    Route("POST", f"{_BUNDLE}/items", "operator", evidence.add_item, BundleChanged, body=Item),
    Route("POST", f"{_BUNDLE}/checks", "operator", evidence.add_check, BundleChanged, body=Check),
    Route("POST", f"{_BUNDLE}/reviews", "operator", evidence.add_review, BundleChanged,
          body=Review),
    Route("POST", f"{_BUNDLE}/risks", "operator", evidence.add_risk, BundleChanged, body=RiskNote),
    Route("POST", f"{_BUNDLE}/assumptions", "operator", evidence.add_assumption, BundleChanged,
          body=Assumption),
    Route("POST", f"{_BUNDLE}/untested-areas", "operator", evidence.add_untested_area,
          BundleChanged, body=UntestedArea),
    Route("POST", f"{_BUNDLE}/confidence", "operator", evidence.set_confidence, BundleChanged,
          body=ConfidenceChange),
    Route("GET", f"{_BUNDLE}/receipt", "viewer", evidence.read_bundle_receipt, Receipt),

    Route("GET", _CONTRACTS, "viewer", contracts.list_contracts, Listing[Contract],
          filters=filters.ContractFilters),
    Route("POST", _CONTRACTS, "operator", contracts.create_contract, ContractChanged,
          body=Contract, status=201),
    Route("GET", _CONTRACT, "viewer", contracts.read_contract, OneContract),
    Route("POST", f"{_CONTRACT}/status", "operator", contracts.set_contract_status, ContractChanged,
          body=StatusChange),

    Route("GET", _LEDGER, "viewer", ledger.list_entries, Listing[LedgerEntry],
          filters=filters.LedgerFilters),
    Route("POST", _LEDGER, "operator", ledger.create_entry, EntryChanged,
          body=LedgerEntry, status=201),
    Route("GET", _ENTRY, "viewer", ledger.read_entry, OneEntry),
    Route("POST", f"{_ENTRY}/revoke", "operator", ledger.revoke, EntryChanged, body=Reason),
    Route("GET", _GRANTS, "viewer", ledger.list_grants, Listing[LedgerEntry],
          filters=filters.GrantFilters),
    Route("POST", _GRANTS, "operator", ledger.create_grant, EntryChanged,
          body=GrantRequest, status=201),
    Route("GET", _PAUSES, "viewer", budgets.list_pauses, Listing[LedgerEntry],
          filters=budgets.PauseFilters),
    Route("POST", _PAUSES, "operator", budgets.create_pause, EntryChanged,
          body=budgets.PauseRequest, status=201),
    Route("POST", f"{_PAUSES}/{{id}}/resume", "operator", budgets.resume, EntryChanged,
          body=Reason),
    Route("GET", "/admin/governance/budgets", "viewer", budgets.list_budgets,
          Listing[BudgetStatus], filters=budgets.BudgetFilters),

    Route("GET", "/admin/trajectory/export", "viewer", streams.export_trajectory, TrajectoryLine,
          filters=filters.ExportFilters, media_type=streams.LINES),
    Route("GET", "/admin/events", "viewer", streams.follow_events, JournalEntry,
          filters=filters.EventFilters, media_type=streams.EVENTS),
)
# fmt: on
