"""`pev runs`."""

from collections.abc import Sequence
from typing import Any

import click

from pev import Harness, Run
from pev.cli.options import cursor_option, json_option, limit_option, run_filters
from pev.cli.output import arguments_line, listing, print_json, say, state
from pev.cli.running import with_harness
from pev.cli.tables import age, print_table, say_if_more
from pev.evidence.records.caveats import UNCHECKED, exit_code, is_unchecked
from pev.evidence.subjects import subject_of
from pev.evidence.text import shorten


@click.command()
@run_filters
@click.option("--to-resolve", is_flag=True, default=None, help="Only runs that need resolving.")
@click.option("--from", "created_from_utc", metavar="TIME", help="Started at or after (ISO 8601).")
@click.option("--to", "created_to_utc", metavar="TIME", help="Started up to (ISO 8601).")
@limit_option("Runs")
@cursor_option
@json_option
@with_harness
async def runs(harness: Harness, as_json: bool, limit: int, **filters: Any) -> None:
    """List runs, newest first."""
    page = await harness.runs(limit=limit, **filters)
    if as_json:
        subjects = {run.id: subject_of(run) for run in page}
        print_json({**listing(page), "subjects": subjects})
    elif not page:
        say("No run matches." if any(filters.values()) else "There are no runs yet.")
    else:
        print_runs(page)
        say_if_more(page)


def print_runs(found: Sequence[Run]) -> None:
    any_observed = any(run.observed for run in found)
    rows = [["ID", "STATUS", "WOULD", "RISK", "TOOL", "AGE", "GOAL"], *map(_row, found)]
    if not any_observed:
        rows = [row[:2] + row[3:] for row in rows]
    print_table(rows[0], rows[1:])
    if any_observed:
        say("A call with a WOULD was only observed: it ran, and nothing was enforced.")
    if any(_status(run).endswith("*") for run in found):
        say(f"* {UNCHECKED}")


def _row(run: Run) -> list[str]:
    would = (run.would or "run") if run.observed else ""
    tool, since = shorten(run.tool_name, 48), age(run.started_at_utc)
    return [run.id, _status(run), would, run.risk_level, tool, since, _gist(run)]


def _status(run: Run) -> str:
    code = exit_code(run)
    return f"{state(run)}, exit {code}" if code else state(run) + ("*" if is_unchecked(run) else "")


def _gist(run: Run) -> str:
    """The goal or, where the tool declares none, the arguments, which tell calls apart."""
    if run.goal != f"Run {run.tool_name}" or not run.arguments:
        return shorten(run.goal, 100)
    return arguments_line(run.arguments)
