"""`pev init`."""

import json
import os
import shlex
from pathlib import Path
from typing import Any

import click

from pev.cli import coding
from pev.cli.options import config_option, given
from pev.cli.output import say
from pev.settings import locate

STARTER: dict[str, Any] = {
    "harness": {
        "executionMode": "plan-execute-verify",
        "planExecuteVerify": {"enabled": True, "requireApprovalForRisk": ["high", "critical"]},
        "store": {"url": ".pev/pev.db"},
        "workspace": {"folder": "."},
        "approvals": {"timeoutSeconds": 3600, "selfApproval": False},
        "tools": {},
        "rules": [],
    }
}


@click.command()
@click.option(
    "--coding", "for_coding", is_flag=True, help="Add rules for a coding agent's daily work."
)
@config_option
def init(for_coding: bool) -> None:
    """Write settings that turn PEV on.

    A file that is already there is never overwritten.
    """
    config = given("config")
    path = Path(os.path.expanduser(config or locate()))
    path.parent.mkdir(parents=True, exist_ok=True)
    harness = STARTER["harness"]
    if for_coding:
        harness = {**harness, "tools": coding.TOOLS, "rules": coding.RULES}
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(json.dumps({"harness": harness}, indent=2) + "\n")
    except FileExistsError:
        raise click.ClickException(
            f"{path} already exists, and was left as it is. Edit it, or name another file with "
            "--config."
        ) from None
    pev = f"pev --config {shlex.quote(config)}" if config else "pev"
    say(
        f"Wrote {path}. PEV is on, and calls of high or critical risk need approval.",
        f"What shell commands change in {path.absolute().parent} is recorded, and can be undone.",
        "",
        *(_next_for_coding(pev) if for_coding else _next_for_tools(pev, path)),
        "Runs are kept in .pev/ beside the settings, which git will ignore.",
    )


def _next_for_tools(pev: str, path: Path) -> list[str]:
    return [
        "Next, wrap a tool in your agent:",
        "",
        f"    harness = pev.Harness({json.dumps(str(path))})",
        "",
        '    @harness.tool(risk="high", writes=["path"])',
        "    async def write_file(path: str, text: str): ...",
        "",
        f"Then answer its requests with `{pev} pending --watch`, or `{pev} serve`.",
    ]


def _next_for_coding(pev: str) -> list[str]:
    return [
        "Edits in that folder, local git steps and reads of remote systems run unasked.",
        "So do builds, tests and linters, which run code that the agent may just have edited.",
        'To be asked about those, remove the rule for the kind "check".',
        "",
        f"Next, try a line with `{pev} explain Bash --arg command='npm test'`,",
        f"and connect Claude Code with `{pev} hook claude-code --install`.",
    ]
