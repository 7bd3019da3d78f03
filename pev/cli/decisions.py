"""`pev approve`, `reject`, `cancel`, `verify` and `resolve`."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, Literal

import click

from pev import Harness, InvalidTransition, Run
from pev.cli.exits import REFUSED
from pev.cli.options import (
    app_option,
    call_arguments,
    duration,
    json_or_text,
    reason_option,
    run_filters,
    stacked,
)
from pev.cli.output import print_change, say, warn, width
from pev.cli.running import changes_records, every
from pev.cli.runs import print_runs
from pev.cli.show import describe_checks
from pev.evidence.records.caveats import caveat
from pev.evidence.text import count

_OPEN = ("awaiting_approval", "executing", "verifying")

_one_or_many = stacked(
    click.argument("id", required=False),
    run_filters,
    click.option("--older-than", type=duration, help="Only runs older than, say, 15m or 2h."),
    click.option("--all", "everything", is_flag=True, help="Every one, with no filter."),
    click.option("--dry-run", is_flag=True, help="List what matches, and change nothing."),
)


@click.command()
@click.argument("id")
@reason_option
@click.option(
    "--arg", "pairs", multiple=True, metavar="NAME=VALUE", help="Change an argument. Repeatable."
)
@click.option("--args", "whole", metavar="JSON", help="The changed arguments, as one object.")
@changes_records
async def approve(
    harness: Harness,
    id: str,
    reason: str | None,
    pairs: tuple[str, ...],
    whole: str | None,
    by: str | None,
    as_json: bool,
) -> None:
    """Let a pending call run, once, or vote for it.

    A VALUE is text where the call gave text, and otherwise JSON.
    """
    id, args = await harness.expand_id(id), call_arguments(pairs, whole, str)
    given = (await harness.run(id)).arguments if pairs else {}
    for name in (pair.partition("=")[0] for pair in pairs):
        if not isinstance(given.get(name), str):
            args[name] = json_or_text(args[name])
    run = await harness.approve(id, by=by, reason=reason, args=args or None)
    message = f"Approved {_named(run)}."
    if not run.votes:
        message = f"It is now over budget, so {_named(run)} awaits approval. {run.approval_reason}"
    elif not run.approved:
        message = f"Counted for {_named(run)}. It still needs {run.still_needs}."
    elif await harness.caller_state(run) != "waiting":
        message += " It runs when the agent makes the call again."
    print_change("run", run, message if run.id == id else f"{run.edit} {message}", as_json)


@click.command()
@click.option("--reason", help="Why. The agent is told. Required.")
@_one_or_many
@changes_records
async def reject(
    harness: Harness, reason: str | None, by: str | None, as_json: bool, **choice: Any
) -> None:
    """Refuse a pending call, or all that match the filters."""
    if reason is None and not choice["dry_run"]:
        raise click.UsageError("Give a --reason, so that the agent knows what to do differently.")
    await _decide(harness, "reject", by, reason, as_json, **choice)


@click.command()
@click.option("--reason", help="Why. The agent is told.")
@_one_or_many
@changes_records
async def cancel(
    harness: Harness, reason: str | None, by: str | None, as_json: bool, **choice: Any
) -> None:
    """Stop a waiting or running call, or all that match the filters."""
    await _decide(harness, "cancel", by, reason, as_json, **choice)


@click.command()
@click.argument("id")
@app_option
@changes_records
async def verify(harness: Harness, id: str, by: str | None, as_json: bool) -> int:
    """Run an ended run's checks again. Exits 1 unless they pass.

    Checks that are Python functions of your program can run only with --app.
    """
    run = await harness.verify(await harness.expand_id(id), by=by)
    print_change("run", run, f"Run {_named(run)} is {run.status}.{_caveat(run)}", as_json)
    if not as_json:
        say(*describe_checks(run.verification, width()))
    return 0 if run.status == "verified" else REFUSED


@click.command()
@click.argument("id")
@click.option(
    "--outcome",
    required=True,
    type=click.Choice(["verified", "failed"], case_sensitive=False),
    help="What you found.",
)
@click.option("--reason", required=True, help="How you know.")
@changes_records
async def resolve(
    harness: Harness,
    id: str,
    outcome: Literal["verified", "failed"],
    reason: str,
    by: str | None,
    as_json: bool,
) -> None:
    """Settle an escalated run with what you found."""
    run = await harness.resolve(await harness.expand_id(id), outcome, by=by, reason=reason)
    print_change("run", run, f"Resolved {_named(run)} as {run.status}.{_caveat(run)}", as_json)


async def _decide(
    harness: Harness,
    verb: Literal["reject", "cancel"],
    by: str | None,
    reason: str | None,
    as_json: bool,
    *,
    id: str | None,
    everything: bool,
    dry_run: bool,
    **filters: Any,
) -> None:
    """Reject or cancel the run with this `id`, or each one that matches the filters."""
    filtered = any(item is not None for item in filters.values())
    if (id is not None) == (filtered or everything):
        raise click.UsageError(f"Say what to {verb}: either an ID, or filters, or --all.")
    rejects = verb == "reject"
    act = partial(harness.reject if rejects else harness.cancel, by=by, reason=reason)
    done, statuses = ("Rejected", ("awaiting_approval",)) if rejects else ("Cancelled", _OPEN)

    def eligible(run: Run) -> bool:
        return run.is_undecided if rejects else run.status in _OPEN

    if id is None:
        found = [run for run in await _select(harness, statuses, **filters) if eligible(run)]
    elif dry_run:
        found = [await harness.run(await harness.expand_id(id))]
        if not eligible(found[0]):
            raise InvalidTransition(f"Run {found[0].id} can no longer be {done.lower()}.")
    else:
        run = await act(await harness.expand_id(id))
        print_change("run", run, f"{done} {_named(run)}.{_runs_on([run])}", as_json)
        return
    if dry_run:
        message = f"Would {verb} {count(len(found), 'run')}. Nothing was changed."
    else:
        found = await _each(act, found)
        message = f"{done} {count(len(found), 'run')}.{_runs_on(found)}"
    if found and not as_json:
        print_runs(found)
    print_change("items", found, message, as_json)


async def _select(
    harness: Harness,
    statuses: Sequence[str],
    *,
    status: str | None,
    older_than: timedelta | None,
    **filters: Any,
) -> list[Run]:
    if status is not None and status not in statuses:
        raise click.UsageError(f"--status must be one of: {', '.join(statuses)}.")
    before = None if older_than is None else datetime.now(UTC) - older_than
    # By id, since a run that moves on meanwhile is listed under two statuses.
    found = {
        run.id: run
        for wanted in ([status] if status else statuses)
        async for run in every(harness.runs, status=wanted, created_to_utc=before, **filters)
    }
    return list(found.values())


async def _each(act: Callable[[str], Awaitable[Run]], found: Sequence[Run]) -> list[Run]:
    changed = []
    for run in found:
        try:
            changed.append(await act(run.id))
        except InvalidTransition as error:
            warn(f"Skipped: {error}")
    return changed


def _named(run: Run) -> str:
    return f"{run.id} ({run.tool_name})"


def _caveat(run: Run) -> str:
    return f" {caveat(run)}".rstrip()


def _runs_on(ended: Sequence[Run]) -> str:
    if not any(run.still_running for run in ended):
        return ""
    return " A tool that had started is told to stop; `pev show` says whether it has."
