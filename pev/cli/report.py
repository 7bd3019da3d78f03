"""`pev report` and `pev sessions`."""

from contextlib import suppress

import click

from pev import Harness, NotFound
from pev.cli.options import cursor_option, json_option, limit_option
from pev.cli.output import print_document, print_json
from pev.cli.running import with_harness
from pev.cli.tables import age, print_list
from pev.evidence.records.reports import SessionSummary
from pev.evidence.text import shorten


async def whole_id(harness: Harness, id: str) -> str:
    """A session's id as it is, and otherwise the full id of the record that starts like this."""
    if not await harness.runs(source_session_id=id, limit=1):
        with suppress(NotFound):
            if not await harness.bundles(source_session_id=id, limit=1):
                return await harness.expand_id(id)
    return id


@click.command()
@click.argument("id")
@json_option
@with_harness
async def report(harness: Harness, id: str, as_json: bool) -> None:
    """Report on a session, task or plan, in Markdown.

    It says what was asked, changed, checked and decided, and what is still open.
    """
    found = await harness.report(await whole_id(harness, id))
    if as_json:
        print_json({"report": found})
    else:
        print_document(found.markdown())


@click.command()
@limit_option("Sessions")
@cursor_option
@json_option
@with_harness
async def sessions(harness: Harness, limit: int, cursor: str | None, as_json: bool) -> None:
    """List agents' sessions, the latest first."""
    page = await harness.sessions(limit=limit, cursor=cursor)
    if_empty = "No run has a session yet. Name one with pev.context(session_id=...)."
    print_list(page, ["ID", "ACTOR", "RUNS", "IDLE", "ASKED"], _row, if_empty, as_json)


def _row(session: SessionSummary) -> list[str]:
    actor, asked = shorten(session.actor_id or "", 48), shorten(session.title or "", 100)
    return [session.id, actor, f"{session.runs:,}", age(session.last_run_at_utc), asked]
