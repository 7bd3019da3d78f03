"""`pev grants`."""

import json
from datetime import UTC, datetime, timedelta
from typing import Any

import click
import msgspec

from pev import Harness, InvalidInput
from pev.cli.options import call_arguments, config_option, duration, json_option, reason_option
from pev.cli.output import moment, print_change
from pev.cli.running import changes_records, every, with_harness
from pev.cli.tables import print_list
from pev.evidence import LedgerEntry
from pev.evidence.text import count
from pev.terminal import span


@with_harness
async def _list(harness: Harness, ended: bool, as_json: bool) -> None:
    found = [entry async for entry in every(harness.grants, live=not ended)]
    left = {} if as_json else {entry.id: await _left(harness, entry) for entry in found}

    def row(entry: LedgerEntry) -> list[str]:
        return [entry.id, entry.status, left[entry.id], entry.decided_by or "", _terms(entry)]

    if_empty = "No grant is in force. `pev grants create TOOL` makes one."
    print_list(found, ["ID", "STATUS", "LEFT", "BY", "ALLOWS"], row, if_empty, as_json)


@click.group(invoke_without_command=True)
@click.option("--all", "ended", is_flag=True, help="List expired and revoked grants too.")
@json_option
@config_option
@click.pass_context
def grants(ctx: click.Context, ended: bool, as_json: bool) -> None:
    """List, make and revoke standing approvals."""
    if ctx.invoked_subcommand is None:
        _list(ended=ended, as_json=as_json)
    elif ended or as_json:
        raise click.UsageError(f"Put the options after {ctx.invoked_subcommand}.")


@grants.command()
@click.argument("tool")
@click.option("--arg", "pairs", multiple=True, metavar="NAME=GLOB", help="Must match. Repeatable.")
@click.option(
    "--args", "whole", metavar="JSON", help='Globs or bounds: {"amount": {"below": 100}}.'
)
@click.option("--session", "session_id", metavar="ID", help="Only for this session.")
@click.option("--actor", "actor_id", metavar="ID", help="Only for this actor.")
@click.option(
    "--for", "seconds", type=duration, default="1h", help="How long it lasts. Default: 1h."
)
@click.option(
    "--directory",
    type=click.Path(resolve_path=True),
    help="Cover commands and relative paths only from this folder.",
)
@click.option("--max-uses", type=int, metavar="N", help="End it after so many calls.")
@reason_option
@changes_records
async def create(
    harness: Harness,
    tool: str,
    pairs: tuple[str, ...],
    whole: str | None,
    seconds: timedelta,
    as_json: bool,
    **terms: Any,
) -> None:
    """Approve every matching call for a while.

    TOOL is a name or a glob. Calls that wait now are approved too; a critical or denied call
    never is.
    """
    args = call_arguments(pairs, whole, str)
    entry = await harness.grant(tool, args=args, seconds=seconds.total_seconds(), **terms)
    message = f"Grant {entry.id} allows {_terms(entry)}, until {moment(entry.expires_at_utc)}."
    print_change("entry", entry, message, as_json)


@grants.command()
@click.argument("id")
@reason_option
@changes_records
async def revoke(
    harness: Harness, id: str, reason: str | None, by: str | None, as_json: bool
) -> None:
    """End a grant at once."""
    entry = await harness.ledger_entry(await harness.expand_id(id))
    if entry.grant is None:
        raise InvalidInput(f"Ledger entry {entry.id} is not a grant. `pev grants` lists them.")
    entry = await harness.revoke(entry.id, by=by, reason=reason)
    print_change("entry", entry, f"Revoked the grant {entry.id}.", as_json)


async def _left(harness: Harness, entry: LedgerEntry) -> str:
    if entry.status != "active" or entry.expires_at_utc is None:
        return ""
    time = span((entry.expires_at_utc - datetime.now(UTC)).total_seconds())
    if entry.grant is None or entry.grant.max_uses is None:
        return time
    used = sum([1 async for _ in every(harness.ledger, grant_id=entry.id)])
    return f"{time}, {count(entry.grant.max_uses - used, 'use')}"


def _terms(entry: LedgerEntry) -> str:
    grant = entry.grant
    assert grant is not None
    args = ", ".join(f"{name} {_pattern(wanted)}" for name, wanted in grant.args.items())
    who = {"session": grant.session_id, "actor": grant.actor_id}
    scope = " and ".join(f"{role} {name}" for role, name in who.items() if name)
    most = "" if grant.max_uses is None else f", {count(grant.max_uses, 'use')} at most"
    place = "" if grant.directory is None else f" in {grant.directory}"
    return f"{grant.tool} ({args or 'any arguments'}){place} for {scope or 'everyone'}{most}"


def _pattern(wanted: Any) -> str:
    if isinstance(wanted, str):
        return f"like {json.dumps(wanted, ensure_ascii=False)}"
    ends = msgspec.structs.asdict(wanted).items()
    return " and ".join(f"{side} {end:.15g}" for side, end in ends if end is not None)
