"""`pev store`."""

import click

from pev import Harness
from pev.cli.options import config_option, json_option
from pev.cli.output import print_json, say, warn
from pev.cli.running import with_harness


@click.group()
@config_option
def store() -> None:
    """Move the store to PostgreSQL, and set up its database roles."""


@store.command()
@click.argument("url")
@json_option
@with_harness
async def copy(harness: Harness, url: str, as_json: bool) -> None:
    """Copy the SQLite store into an empty PostgreSQL store. Receipts stay valid.

    Stop its agents and servers first. Give URL as env:NAME to keep a password off the command line.
    """
    report = await harness.copy_store(url)
    if as_json:
        print_json(report)
        return
    say(
        f"Copied {report.events:,} events and {report.records:,} records. To use the copy, set:",
        "  store.url to the new store",
        f"  snapshots.folder to {report.snapshot_folder}",
    )
    if report.key_file:
        say(f"  audit.key to {report.key_file}")
    if report.unsent_webhooks:
        warn(f"Warning: Webhooks that were not yet sent ({report.unsent_webhooks:,}) stay behind.")


@store.command()
@click.option(
    "--agent", "agents", multiple=True, metavar="ROLE", help="May run calls, but not approve them."
)
@click.option("--operator", "operators", multiple=True, metavar="ROLE", help="May also decide.")
@with_harness
async def roles(harness: Harness, agents: tuple[str, ...], operators: tuple[str, ...]) -> None:
    """Give PostgreSQL roles their rights in the store. Run it as the store's owner."""
    if not agents and not operators:
        raise click.UsageError("Name a database role with --agent or --operator.")
    await harness.assign_roles(agents=agents, operators=operators)
    say(
        *(f"{role} may run calls, and cannot approve them." for role in agents),
        *(f"{role} may approve calls, give grants and make tokens." for role in operators),
    )
