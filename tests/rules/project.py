"""A project with the settings of `pev init --coding`. Lines are judged there, and never run."""

import json
import os

from click.testing import CliRunner

import pev
import pev.settings
from pev._policy.judge import judge
from pev._policy.proposal import propose
from pev._policy.tool_policy import tool_policy
from pev._tools.context import current
from pev._tools.declaration import declare
from pev.cli.init import init

FILES = {
    ".gitignore": "node_modules/\n.venv/\ndist/\nbuild/\ntarget/\n*.bin\n.env\n",
    ".git/config": "",
    ".env": "A=1",
    ".env.example": "A=",
    "README.md": "",
    "src/app.py": "",
    "docs/guide.md": "",
    "secrets/key": "",
    "node_modules/pad/index.js": "",
}


def make(folder):
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def coding_harness(folder):
    make(folder)
    result = CliRunner().invoke(init, ["--coding", "--config", str(folder / "pev.json")])
    assert result.exit_code == 0, result.output
    return pev.Harness(folder / "pev.json")


async def outcomes(harness, lines):
    """The outcome of each line, in which `/project` stands for the working directory."""
    found = []
    for line in lines:
        command = line.replace("/project", os.getcwd())
        found.append((line, await harness.explain("Bash", {"command": command})))
    return found


def judged(folder, keys, tool, args, options):
    """The judgement alone, which needs no store."""
    harness = {"executionMode": "plan-execute-verify", **keys}
    (folder / "pev.json").write_text(json.dumps({"harness": harness}))
    policy = tool_policy(declare(tool, options), pev.settings.load(folder / "pev.json"))
    return judge(propose(policy.tool, args, current.get()), policy)
