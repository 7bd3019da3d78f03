"""`pev runs`."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import click

from pev import Harness, Run
from pev.cli.options import json_option, run_filters
from pev.cli.output import print_json, say, state
from pev.cli.running import with_harness
from pev.cli.tables import print_table
from pev.evidence import limits
from pev.evidence.records.caveats import UNCHECKED, exit_code, is_unchecked
from pev.evidence.subjects import subject_of
from pev.evidence.text import shorten
from pev.terminal import span


@click.command()
@run_filters
@click.option("--to-resolve", is_flag=True, default=None, help="Only runs that need resolving.")
@click.option("--from", "created_from_utc", metavar="TIME", help="Started at or after (ISO 8601).")
@click.option("--to", "created_to_utc", metavar="TIME", help="Started up to (ISO 8601).")
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    default=limits.PAGE_DEFAULT,
    metavar="N",
    help=f"Runs on a page: {limits.PAGE_DEFAULT}, and at most {limits.PAGE_MAX}.",
)
@click.option("--cursor", help="Go on from where the last page ended.")
@json_option
@with_harness
async def runs(harness: Harness, as_json: bool, limit: int, **filters: Any) -> None:
    """List runs, newest first."""
    page = await harness.runs(limit=limit, **filters)
    if as_json:
        subjects = {run.id: subject_of(run) for run in page}
        print_json({"items": list(page), "nextCursor": page.next_cursor, "subjects": subjects})
    elif not page:
        say("No run matches." if any(filters.values()) else "There are no runs yet.")
    else:
        print_runs(page)
        if page.next_cursor:
            say(f"There are more. For the next page, add: --cursor {page.next_cursor}")


def print_runs(found: Sequence[Run]) -> None:
    now = datetime.now(UTC)
    would = ["WOULD"] * any(run.observed for run in found)
    print_table(
        ["ID", "STATUS", *would, "RISK", "TOOL", "AGE", "GOAL"],
        [
            [
                run.id,
                _status(run),
                *[(run.would or "run") if run.observed else ""] * len(would),
                run.risk_level,
                shorten(run.tool_name, 48),
                span((now - run.started_at_utc).total_seconds()),
                shorten(_gist(run), 100),
            ]
            for run in found
        ],
    )
    if would:
        say("A call with a WOULD was only observed: it ran, and nothing was enforced.")
    if any(_status(run).endswith("*") for run in found):
        say(f"* {UNCHECKED}")


def _status(run: Run) -> str:
    code = exit_code(run)
    return f"{state(run)}, exit {code}" if code else state(run) + "*" * is_unchecked(run)


def _gist(run: Run) -> str:
    """The goal or, where the tool declares none, the arguments, which tell calls apart."""
    if run.goal != f"Run {run.tool_name}" or not run.arguments:
        return run.goal
    return " ".join(
        f"{name}={json.dumps(item, ensure_ascii=False)}" for name, item in run.arguments.items()
    )
