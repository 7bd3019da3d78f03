"""`pev mcp`."""

import math

import click

from pev import Harness
from pev.adapters.mcp._http import Endpoint
from pev.adapters.mcp._limits import MCP_MESSAGE_BYTES
from pev.adapters.mcp._process import Command
from pev.adapters.mcp._relay import serve
from pev.cli.running import until_stopped, with_harness
from pev.settings.environment import from_environment

_WAIT_SECONDS = 45


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--url", metavar="URL", help="A Streamable HTTP server, in place of a command.")
@click.option(
    "--header",
    "headers",
    metavar="'NAME: VALUE'",
    multiple=True,
    help="Send this to --url. A value of env:NAME is read from that variable.",
)
@click.option(
    "--wait",
    type=click.FloatRange(0),
    default=_WAIT_SECONDS,
    metavar="SECONDS",
    help=f"How long a call waits for approval before it is told to call again. "
    f"Default: {_WAIT_SECONDS}.",
)
@click.option(
    "--session",
    metavar="ID",
    help="The session of the runs. Default: one made from the URL, or the command and folder.",
)
@click.option(
    "--max-message-bytes",
    type=click.IntRange(1024),
    default=MCP_MESSAGE_BYTES,
    metavar="N",
    help=f"A larger message is answered with an error. Default: {MCP_MESSAGE_BYTES}.",
)
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@with_harness
async def mcp(
    harness: Harness,
    url: str | None,
    headers: tuple[str, ...],
    wait: float,
    session: str | None,
    max_message_bytes: int,
    command: tuple[str, ...],
) -> None:
    """Stand between an MCP client and server, and govern tool calls.

    Have the client start this in place of the server's own command:

    \b
        pev mcp -- mcp-server-git
        pev mcp --url https://example.com/mcp --header 'Authorization: env:MCP_AUTH'
    """
    if bool(command) == (url is not None):
        raise click.UsageError("Give either the server's command after --, or its --url.")
    if headers and url is None:
        raise click.UsageError("--header is for --url. A command gets this process's environment.")
    if math.isnan(wait):
        raise click.UsageError("--wait: Give a number of seconds.")
    upstream = (
        Command(command)
        if url is None
        else Endpoint(from_environment(url, "--url"), dict(map(_header, headers)))
    )
    await until_stopped(
        serve(harness, upstream, session=session, wait=wait, max_message_bytes=max_message_bytes)
    )


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not colon:
        # Not quoted, since it may be a token.
        raise click.UsageError("--header: Write it as 'NAME: VALUE'.")
    return name.strip(), from_environment(value.strip(), "--header").strip()
