"""Handlers for agents' sessions, and for the reports of tasks and plans."""

from aiohttp import web

from pev import NotFound
from pev.evidence import Report, Run, SessionSummary
from pev.evidence.records.base import Record
from pev.evidence.reports.wording import session_undone
from pev.server._bodies import UndoRequest
from pev.server._replies import Done, Listing
from pev.server._route import Ask

MARKDOWN = "text/markdown"


class OneReport(Record, frozen=True, kw_only=True):
    report: Report


class SessionUndone(Done, frozen=True, kw_only=True):
    """Each run that had an effect, newest first. One with no `undo` has no way back."""

    items: list[Run]


async def list_sessions(ask: Ask[None]) -> Listing[SessionSummary]:
    """List agents' sessions, the one with the latest run first."""
    return Listing.of(await ask.harness.sessions(**ask.filters))


async def read_session_report(ask: Ask[None]) -> OneReport:
    """Report on a session."""
    return OneReport(report=await ask.harness.report(ask.id))


async def read_session_markdown(ask: Ask[None]) -> web.Response:
    """Report on a session, as Markdown for a pull request."""
    return await _markdown(ask)


async def read_session_receipt(ask: Ask[None]) -> web.Response:
    """Issue one signed file for all of a session's runs and bundles."""
    return web.json_response(body=await ask.harness.receipt(ask.id))


async def rollback_session(ask: Ask[UndoRequest]) -> SessionUndone:
    """Undo a session's runs, newest first. If one meets a conflict, none is undone."""
    harness, dry = ask.harness, ask.body.dry_run
    if not await harness.runs(source_session_id=ask.id, limit=1):
        raise NotFound("No run has this session.")
    runs = await harness.rollback_session(ask.id, by=ask.by, reason=ask.body.reason, dry_run=dry)
    return SessionUndone(items=runs, message=session_undone(runs, dry_run=dry))


async def read_run_report(ask: Ask[None]) -> OneReport:
    """Report on a task or a plan."""
    return OneReport(report=await ask.harness.report(ask.id))


async def read_run_markdown(ask: Ask[None]) -> web.Response:
    """Report on a task or a plan, as Markdown for a pull request."""
    return await _markdown(ask)


async def _markdown(ask: Ask[None]) -> web.Response:
    report = await ask.harness.report(ask.id)
    return web.Response(text=report.markdown(), content_type=MARKDOWN)
