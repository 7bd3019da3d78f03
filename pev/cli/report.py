"""`pev report` and `pev sessions`."""

from contextlib import suppress
from datetime import UTC, datetime

import click

from pev import Harness, NotFound
from pev.cli.options import json_option
from pev.cli.output import print_document, print_items, print_json, say
from pev.cli.running import with_harness
from pev.cli.tables import print_table
from pev.evidence import limits
from pev.evidence.text import shorten
from pev.terminal import span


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
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    default=limits.PAGE_DEFAULT,
    metavar="N",
    help=f"Sessions on a page: {limits.PAGE_DEFAULT}, and at most {limits.PAGE_MAX}.",
)
@click.option("--cursor", help="Go on from where the last page ended.")
@json_option
@with_harness
async def sessions(harness: Harness, limit: int, cursor: str | None, as_json: bool) -> None:
    """List agents' sessions, the latest first."""
    page = await harness.sessions(limit=limit, cursor=cursor)
    if as_json:
        print_items(page, page.next_cursor)
        return
    if not page:
        say("No run has a session yet. Name one with pev.context(session_id=...).")
        return
    now = datetime.now(UTC)
    rows = [
        [
            one.id,
            shorten(one.actor_id or "", 48),
            f"{one.runs:,}",
            span((now - one.last_run_at_utc).total_seconds()),
            shorten(one.title or "", 100),
        ]
        for one in page
    ]
    print_table(["ID", "ACTOR", "RUNS", "IDLE", "ASKED"], rows)
    if page.next_cursor:
        say(f"There are more. For the next page, add: --cursor {page.next_cursor}")
