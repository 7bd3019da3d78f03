"""`pev budgets`."""

import click

from pev import Harness
from pev.cli.options import json_option
from pev.cli.output import listing, moment, print_json, say
from pev.cli.running import with_harness
from pev.cli.tables import print_table


@click.command()
@click.option("--holder", metavar="ID", help="Only this session, actor, sender or channel.")
@click.option("--limit", type=int, default=10, help="Holders for each budget. Default: 10.")
@json_option
@with_harness
async def budgets(harness: Harness, holder: str | None, limit: int, as_json: bool) -> None:
    """Show each budget, and what its latest holders have used."""
    found = await harness.budgets(holder=holder, limit=limit)
    if as_json:
        print_json(listing(found))
        return
    if not found:
        say('The settings have no "budgets".')
    for index, status in enumerate(found):
        terms = status.budget
        then = "asks" if terms.effect == "ask" else "denies"
        if index:
            say("")
        say(f"{terms.setting} allows {status.summary}, and then {then}.")
        nobody = "(everyone)" if terms.per == "all" else f"(no {terms.per})"
        rows = [
            [f"{use.used:f} of {terms.max:f}", moment(use.frees_at_utc), use.holder or nobody]
            for use in status.uses
        ]
        if rows:
            print_table(["USED", "FREES FROM", "HOLDER"], rows)
        else:
            say("Nothing is used.")
