"""`pev pause`, `pev resume` and `pev pauses`."""

import click

from pev import Harness
from pev.cli.options import json_option, reason_option
from pev.cli.output import moment, print_change, warn
from pev.cli.running import changes_records, every, with_harness
from pev.cli.tables import print_list
from pev.evidence import LedgerEntry


@click.command()
@click.option("--tool", metavar="GLOB", help="Only this tool. It may hold * and ?.")
@click.option("--session", "session_id", metavar="ID", help="Only this session.")
@click.option("--actor", "actor_id", metavar="ID", help="Only this actor.")
@click.option("--reason", help="Kept on record, and told to the agent.")
@changes_records
async def pause(harness: Harness, as_json: bool, **terms: str | None) -> None:
    """Refuse matching calls until they are resumed.

    With no option, that is every governed call. It holds at once in every process, also for
    approved calls. A tool that is already running goes on; `pev cancel` stops one.
    """
    entry = await harness.pause(**terms)
    message = f"Paused {_covered(entry)}. To end that: pev resume {entry.id}"
    print_change("entry", entry, message, as_json)
    session = entry.session_id
    if session is not None and not await harness.runs(source_session_id=session, limit=1):
        warn("Warning: That session has no run yet. Check its id with `pev runs`.")
    tool = entry.tool_name or "*"
    if {*tool}.isdisjoint("*?") and not await harness.runs(tool_name=tool, limit=1):
        warn("Warning: No run has that tool's name yet. Only governed calls are paused.")


@click.command()
@click.argument("id")
@reason_option
@changes_records
async def resume(
    harness: Harness, id: str, reason: str | None, by: str | None, as_json: bool
) -> None:
    """End a pause. `pev pauses` lists their ids."""
    entry = await harness.resume(await harness.expand_id(id), by=by, reason=reason)
    message = f"Resumed {_covered(entry)}."
    if await harness.pauses(limit=1):
        message += " Other pauses are still in force: see `pev pauses`."
    print_change("entry", entry, message, as_json)


@click.command()
@click.option("--all", "ended", is_flag=True, help="List ended pauses too.")
@json_option
@with_harness
async def pauses(harness: Harness, ended: bool, as_json: bool) -> None:
    """List the pauses in force."""
    found = [entry async for entry in every(harness.pauses, live=not ended)]
    headers = ["ID", "STATUS", "SINCE", "BY", "PAUSES"]
    print_list(found, headers, _row, "Nothing is paused.", as_json)


def _row(entry: LedgerEntry) -> list[str]:
    status = "active" if entry.status == "active" else "resumed"
    why = f": {entry.decision_reason}" if entry.decision_reason else ""
    since = moment(entry.created_at_utc)
    return [entry.id, status, since, entry.decided_by or "", _covered(entry) + why]


def _covered(entry: LedgerEntry) -> str:
    return entry.action_summary.removeprefix("Pause ")
