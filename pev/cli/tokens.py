"""`pev token`."""

from typing import Any, get_args

import click
import msgspec

from pev import Harness
from pev.cli.options import by_option, config_option, json_option
from pev.cli.output import listing, moment, print_change, print_json, say
from pev.cli.running import changes_records, with_harness
from pev.cli.tables import print_table
from pev.evidence.records.access import Role, Token


@click.group()
@config_option
def token() -> None:
    """Make, list and revoke the tokens that sign in to the server."""


@token.command()
@click.option("--name", required=True, help="Decisions made with the token carry this name.")
@click.option(
    "--role",
    required=True,
    type=click.Choice(get_args(Role), case_sensitive=False),
    help="A viewer reads; an operator also decides.",
)
@by_option
@with_harness
async def create(harness: Harness, name: str, role: Role, by: str | None) -> None:
    """Make a token and print it. It is never shown again."""
    say(await harness.create_token(name, role, by=by))


@token.command("list")
@json_option
@with_harness
async def list_tokens(harness: Harness, as_json: bool) -> None:
    """List tokens, without their secrets."""
    tokens = await harness.tokens()
    if as_json:
        print_json(listing([_public(token) for token in tokens]))
    elif not tokens:
        say("There are no tokens. Make one with `pev token create --name NAME --role operator`.")
    else:
        print_table(["NAME", "ROLE", "STATUS", "CREATED"], [_row(token) for token in tokens])


def _row(token: Token) -> list[str]:
    status = "revoked" if token.revoked_at_utc else "live"
    return [token.name, token.role, status, moment(token.created_at_utc)]


@token.command()
@click.argument("name", required=False)
@click.option("--name", "named", metavar="NAME", help="The same as the argument.")
@changes_records
async def revoke(
    harness: Harness, name: str | None, named: str | None, by: str | None, as_json: bool
) -> None:
    """End a token, and the browser sessions that it opened, at once."""
    if (name is None) == (named is None):
        raise click.UsageError("Give the name of one token. `pev token list` shows them.")
    revoked = await harness.revoke_token(name or named or "", by=by)
    print_change("token", _public(revoked), f"Revoked the token {revoked.name}.", as_json)


def _public(token: Token) -> dict[str, Any]:
    return {key: item for key, item in msgspec.to_builtins(token).items() if key != "secretHash"}
