"""`pev hook`."""

import asyncio
import gc
import json
import os
import sys
import threading
import time
from pathlib import Path

import click

from pev import Harness, PevError
from pev.cli.options import config_option, given
from pev.cli.output import say, warn
from pev.settings import load

# The one status that makes Claude Code stop a call. With any other, the tool runs.
BLOCK = 2

_ANSWER_SECONDS = 10


@click.group()
@config_option
def hook() -> None:
    """Govern an agent through its hooks."""


@hook.command("claude-code")
@click.option("--install", is_flag=True, help="Add this hook to Claude Code's settings.")
@click.option("--uninstall", is_flag=True, help="Take it out again.")
@click.option(
    "--scope",
    type=click.Choice(["local", "project", "user"], case_sensitive=False),
    help="Which settings: .claude/settings.local.json (the default), .claude/settings.json, "
    "or ~/.claude/settings.json.",
)
@click.option("--file", metavar="FILE", help="A settings file of Claude Code, in place of a scope.")
@click.option(
    "--protect",
    multiple=True,
    metavar="PATH",
    help="A further file or folder that the agent must not change. Repeatable.",
)
@click.option(
    "--deadline",
    type=click.IntRange(1, 7 * 86400),
    default=120,
    metavar="SECONDS",
    help="Block the call if there is no answer by then. Default: 120.",
)
@config_option
def claude_code(
    install: bool,
    uninstall: bool,
    scope: str | None,
    file: str | None,
    protect: tuple[str, ...],
    deadline: int,
) -> None:
    """Govern the tool calls of Claude Code.

    Start with --install. Claude Code then runs this command around each tool call, with the event
    on standard input. Whatever goes wrong there, the status is 2, which blocks the call.
    """
    protected = [os.path.abspath(os.path.expanduser(path)) for path in protect]
    if install and uninstall:
        raise click.UsageError("Give --install or --uninstall, not both.")
    if scope and file is not None:
        raise click.UsageError("Give --scope or --file, not both.")
    if install:
        _install(_settings_file(scope, file), protected, deadline)
    elif uninstall:
        _uninstall(_settings_file(scope, file))
    elif scope or file is not None:
        raise click.UsageError("--scope and --file go with --install or --uninstall.")
    elif sys.stdin is None or sys.stdin.isatty():
        raise click.UsageError(
            "This reads an event from Claude Code. To set that up, add --install."
        )
    else:
        _answer_or_block(protected, deadline)


def _settings_file(scope: str | None, file: str | None) -> Path:
    from pev.adapters.claude_code._places import user_settings

    if file is not None:
        return Path(file).expanduser()
    if scope == "user":
        return user_settings()
    return Path(".claude", "settings.json" if scope == "project" else "settings.local.json")


def _install(path: Path, protect: list[str], deadline: int) -> None:
    from pev.adapters.claude_code import _installing as installing

    settings = load(given("config"))
    changed, notes = installing.install(path, settings, protect, deadline)
    say(
        f"The hook is {'now' if changed else 'already'} in {path}, governed by {settings.file}.",
        "Start Claude Code anew, and look for it under /hooks.",
    )
    if not settings.enabled:
        notes.append("These settings leave PEV off, so no call is governed. See `pev doctor`.")
    warn(*(f"Warning: {note}" for note in notes))


def _uninstall(path: Path) -> None:
    from pev.adapters.claude_code import _installing as installing

    if installing.uninstall(path):
        say(f"The hook is no longer in {path}.")
    else:
        say(f"The hook is not in {path}. If it is elsewhere, give --scope or --file.")


def _answer_or_block(protect: list[str], deadline: int) -> None:
    # A thread, since the delay may be a read or a lock that no cancellation reaches.
    watchdog = threading.Timer(deadline, _give_up, [deadline])
    watchdog.daemon = True
    watchdog.start()
    try:
        _answer(protect, time.monotonic() + max(deadline / 2, deadline - _ANSWER_SECONDS))
    except BaseException as error:
        if os.environ.get("PEV_DEBUG"):
            sys.excepthook(type(error), error, error.__traceback__)
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        cause = str(error) if isinstance(error, PevError) else f"{type(error).__name__}: {error}"
        _complain(cause)
        raise click.exceptions.Exit(BLOCK) from None
    finally:
        watchdog.cancel()
    # The process is about to end, and Claude Code is waiting: spare it the last collections.
    gc.freeze()


def _answer(protect: list[str], wait_until: float) -> None:
    from pev.adapters.claude_code._handling import handle
    from pev.adapters.claude_code._protocol import read_event

    if (event := read_event(sys.stdin.buffer)) is None:
        return
    harness = Harness(given("config"))
    if answer := asyncio.run(handle(harness, event, protect, wait_until - time.monotonic())):
        sys.stdout.write(json.dumps(answer) + "\n")
        sys.stdout.flush()


def _give_up(deadline: int) -> None:
    try:
        _complain(
            f"It had no answer within its deadline of {deadline} s. Another run may be holding "
            "the store or the same file: see `pev runs --status executing`."
        )
    finally:
        os._exit(BLOCK)


def _complain(cause: str) -> None:
    warn(f"pev cannot govern this call. {cause}")
