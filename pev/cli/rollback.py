"""`pev rollback`."""

from collections.abc import Iterator

import click

from pev import Escalated, Harness, NotFound, Run
from pev.cli.options import app_option, by_option, json_option
from pev.cli.output import print_change, print_json, say, width
from pev.cli.running import changes
from pev.cli.show import describe_undo
from pev.evidence.records.runs import has_empty_undo
from pev.evidence.reports.wording import is_undone, session_undone


@click.command()
@click.argument("id", required=False)
@click.option("--session", metavar="ID", help="Undo this session's runs, newest first.")
@click.option("--together", is_flag=True, help="Also undo the runs that share its changes.")
@click.option("--dry-run", is_flag=True, help="Say what would be done, and change nothing.")
@click.option("--reason", help="Kept on record.")
@app_option
@by_option
@json_option
@changes
async def rollback(
    harness: Harness,
    id: str | None,
    session: str | None,
    together: bool,
    dry_run: bool,
    reason: str | None,
    by: str | None,
    as_json: bool,
) -> None:
    """Undo a run, a plan, a task or a session.

    If a file has changed since, nothing is undone. A tool's own rollback function needs --app. If
    an undo breaks off midway, the same command finishes it. With --session, runs that never had a
    way back are listed and left as they are.
    """
    done, unchanged = ("Would undo", " Nothing was changed.") if dry_run else ("Undid", "")
    try:
        if id is not None and session is None:
            id = await harness.expand_id(id)
            run = await harness.rollback(
                id, by=by, reason=reason, dry_run=dry_run, together=together
            )
            if not as_json:
                say(*_report(run))
            message = f"{done} {run.id}.{unchanged}"
            if _is_empty(run):
                marked = "would only be" if dry_run else "is only"
                message = f"There is nothing to put back: {run.id} {marked} marked as rolled back."
            print_change("run", run, message, as_json)
            return
        if id is not None or session is None:
            raise click.UsageError("Say what to undo: either an ID, or --session.")
        if together:
            raise click.UsageError("--together goes with an ID, and not with --session.")
        if not await harness.runs(source_session_id=session, limit=1):
            raise NotFound(f"No run has the session {session}. `pev show ID` names a run's.")
        runs = await harness.rollback_session(session, by=by, reason=reason, dry_run=dry_run)
    except Escalated as broke_off:
        if not as_json:
            say(*_report(broke_off.run))
        raise
    message = session_undone(runs, dry_run=dry_run)
    if as_json:
        print_json({"success": True, "items": runs, "message": message, "error": None})
    else:
        say(*(line for run in runs for line in _report(run)), message)


def _is_empty(run: Run) -> bool:
    return is_undone(run) and has_empty_undo(run)


def _report(run: Run) -> Iterator[str]:
    yield f"Run {run.id} ({run.tool_name})"
    if run.undo is None:
        yield "    It has no way back, so its effect stays."
    else:
        yield from describe_undo(run.undo, width())
