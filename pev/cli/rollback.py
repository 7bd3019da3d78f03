"""`pev rollback`."""

import click

from pev import Escalated, Harness, NotFound, Run
from pev.cli.options import app_option, reason_option
from pev.cli.output import print_change, say, width
from pev.cli.running import changes_records
from pev.cli.show import describe_undo
from pev.evidence.records.runs import has_empty_undo
from pev.evidence.reports.wording import is_undone, session_undone


@click.command()
@click.argument("id", required=False)
@click.option("--session", metavar="ID", help="Undo this session's runs, newest first.")
@click.option("--together", is_flag=True, help="Also undo the runs that share its changes.")
@click.option("--dry-run", is_flag=True, help="Say what would be done, and change nothing.")
@reason_option
@app_option
@changes_records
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
    try:
        if id is not None and session is None:
            id = await harness.expand_id(id)
            run = await harness.rollback(
                id, by=by, reason=reason, dry_run=dry_run, together=together
            )
            _print_undos([run], as_json)
            print_change("run", run, _summary(run, dry_run), as_json)
            return
        if id is not None or session is None:
            raise click.UsageError("Say what to undo: either an ID, or --session.")
        if together:
            raise click.UsageError("--together goes with an ID, and not with --session.")
        if not await harness.runs(source_session_id=session, limit=1):
            raise NotFound(f"No run has the session {session}. `pev show ID` names a run's.")
        runs = await harness.rollback_session(session, by=by, reason=reason, dry_run=dry_run)
    except Escalated as broke_off:
        _print_undos([broke_off.run], as_json)
        raise
    _print_undos(runs, as_json)
    print_change("items", runs, session_undone(runs, dry_run=dry_run), as_json)


def _summary(run: Run, dry_run: bool) -> str:
    if is_undone(run) and has_empty_undo(run):
        marked = "would only be" if dry_run else "is only"
        return f"There is nothing to put back: {run.id} {marked} marked as rolled back."
    return f"Would undo {run.id}. Nothing was changed." if dry_run else f"Undid {run.id}."


def _print_undos(runs: list[Run], as_json: bool) -> None:
    if as_json:
        return
    for run in runs:
        say(f"Run {run.id} ({run.tool_name})")
        if run.undo is None:
            say("    It has no way back, so its effect stays.")
        else:
            say(*describe_undo(run.undo, width()))
