"""`pev serve`."""

import os
from collections.abc import Callable

import click

from pev import Harness
from pev.cli.options import app_option
from pev.cli.output import say
from pev.cli.running import until_stopped, with_harness


@click.command()
@click.option("--host", help="Where to listen. Default: the settings' server.host.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="0 takes any free port. Default: the settings' server.port.",
)
@app_option
@with_harness
async def serve(harness: Harness, host: str | None, port: int | None) -> None:
    """Serve the web console and the admin API, until SIGINT or SIGTERM."""
    has_token = any(not token.revoked_at_utc for token in await harness.tokens())

    def announce(url: str) -> None:
        say(f"Serving on {url}")
        if not has_token:
            say(
                "Signing in needs a token, and there is none yet. Make one with:",
                "    pev token create --name NAME --role operator",
            )
        say("Press Ctrl-C to stop.")

    await until_stopped(listen(harness, host, port, announce))


async def listen(
    harness: Harness, host: str | None, port: int | None, on_ready: Callable[[str], None]
) -> None:
    from pev import server

    host = host or harness.settings.server.host
    port = harness.settings.server.port if port is None else port
    try:
        await server.serve(harness, host, port, on_ready)
    except BrokenPipeError:
        raise
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        raise click.ClickException(
            f"Cannot listen on {host} port {port}: {os.strerror(number) if number > 0 else error}. "
            "Choose another --port or --host."
        ) from None
