"""The `pev` command group."""

import importlib
from typing import Any, NoReturn

import click

from pev.cli.exits import guarded
from pev.cli.options import config_option

# A module is imported only when its command runs, so that no command pays for another's imports.
COMMANDS = {
    "init": "pev.cli.init:init",
    "demo": "pev.cli.demo:demo",
    "serve": "pev.cli.serve:serve",
    "token": "pev.cli.tokens:token",
    "runs": "pev.cli.runs:runs",
    "show": "pev.cli.show:show",
    "sessions": "pev.cli.report:sessions",
    "report": "pev.cli.report:report",
    "bundle": "pev.cli.bundle:bundle",
    "pending": "pev.cli.pending:pending",
    "approve": "pev.cli.decisions:approve",
    "reject": "pev.cli.decisions:reject",
    "cancel": "pev.cli.decisions:cancel",
    "verify": "pev.cli.decisions:verify",
    "resolve": "pev.cli.decisions:resolve",
    "rollback": "pev.cli.rollback:rollback",
    "grants": "pev.cli.grants:grants",
    "budgets": "pev.cli.budgets:budgets",
    "pause": "pev.cli.pauses:pause",
    "resume": "pev.cli.pauses:resume",
    "pauses": "pev.cli.pauses:pauses",
    "explain": "pev.cli.explain:explain",
    "replay": "pev.cli.replay:replay",
    "suggest": "pev.cli.replay:suggest",
    "export": "pev.cli.export:export",
    "doctor": "pev.cli.doctor:doctor",
    "audit": "pev.cli.audit:audit",
    "prune": "pev.cli.audit:prune",
    "backup": "pev.cli.audit:backup",
    "store": "pev.cli.store:store",
    "mcp": "pev.cli.mcp:mcp",
    "hook": "pev.cli.hook:hook",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, _, name = COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(importlib.import_module(module), name)
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            from difflib import get_close_matches

            guesses = get_close_matches(args[0], COMMANDS, 1)
            hint = f" Did you mean {guesses[0]}?" if guesses else ""
            ctx.fail(f"There is no command {args[0]}.{hint}")
        return super().resolve_command(ctx, args)

    def main(self, *args: Any, **kwargs: Any) -> NoReturn:
        run = super().main
        with guarded():
            code = run(*args, **{**kwargs, "standalone_mode": False})
        raise SystemExit(code if isinstance(code, int) else 0)

    def invoke(self, ctx: click.Context) -> Any:
        # Inside click's own handlers, which would give a closed pipe the status of a refusal.
        with guarded():
            return super().invoke(ctx)


@click.group("pev", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pev-harness", message="pev %(version)s")
@config_option
def main() -> None:
    """See, decide and check the tool calls of AI agents.

    New here? Try `pev demo`, then `pev init`.

    Exit status: 0 success, 1 a refusal or a failed check, 2 bad usage or settings.
    """
