"""`pev hook`."""

import sys
from pathlib import Path

import click

from pev.cli.hook_event import DEFAULT_DEADLINE, MAX_DEADLINE, absolute, answer_event
from pev.cli.options import config_option, given
from pev.cli.output import say, warn
from pev.settings import load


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
    type=click.IntRange(1, MAX_DEADLINE),
    default=DEFAULT_DEADLINE,
    metavar="SECONDS",
    help=f"Block the call if there is no answer by then. Default: {DEFAULT_DEADLINE}.",
)
@click.option(
    "--claude-version",
    metavar="VERSION",
    help="The Claude Code to install for. Default: what `claude --version` says.",
)
@config_option
def claude_code(
    install: bool,
    uninstall: bool,
    scope: str | None,
    file: str | None,
    protect: tuple[str, ...],
    deadline: int,
    claude_version: str | None,
) -> None:
    """Govern the tool calls of Claude Code.

    Start with --install. Claude Code then runs this command around each tool call, with the event
    on standard input. Whatever goes wrong there, the status is 2, which blocks the call.
    """
    if install and uninstall:
        raise click.UsageError("Give --install or --uninstall, not both.")
    if scope and file is not None:
        raise click.UsageError("Give --scope or --file, not both.")
    if install:
        _install(_settings_file(scope, file), absolute(protect), deadline, claude_version)
    elif claude_version is not None:
        raise click.UsageError("--claude-version goes with --install.")
    elif uninstall:
        _uninstall(_settings_file(scope, file))
    elif scope or file is not None:
        raise click.UsageError("--scope and --file go with --install or --uninstall.")
    elif sys.stdin is None or sys.stdin.isatty():
        raise click.UsageError(
            "This reads an event from Claude Code. To set that up, add --install."
        )
    else:
        raise click.exceptions.Exit(answer_event(given("config"), protect, deadline))


def _settings_file(scope: str | None, file: str | None) -> Path:
    from pev.adapters.claude_code._protected import user_settings

    if file is not None:
        return Path(file).expanduser()
    if scope == "user":
        return user_settings()
    return Path(".claude", "settings.json" if scope == "project" else "settings.local.json")


def _install(path: Path, protect: list[str], deadline: int, stated: str | None) -> None:
    from pev.adapters.claude_code import _installing as installing
    from pev.evidence.gitignore import ignore_files

    version = installing.installed_version() if stated is None else installing.parse_version(stated)
    if stated is not None and version is None:
        raise click.UsageError(f"--claude-version {stated}: Write it like 2.1.340.")
    settings = load(given("config"))
    changed, notes = installing.install(path, settings, protect, deadline, version)
    if path.name == "settings.local.json":  # it names this machine's paths
        ignore_files(path.parent, path.name)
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
