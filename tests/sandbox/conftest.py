"""Each test has a made-up home folder, and a workspace `w` that holds pev's settings and store."""

import json
import os
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from pev.tools._bubblewrap import why_unusable
from tests.sandbox.support import Agent, git
from tests.support import require_program, unavailable
from tests.undo.tools import put


@pytest.fixture(scope="session")
def bubblewrap():
    if problem := why_unusable(require_program("bwrap")):
        unavailable(problem)


@pytest.fixture(autouse=True)
def _surroundings(_own_folder, tmp_path, monkeypatch):
    put("home/.gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n")
    put("w/a.txt", "one\n")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def repository():
    git("init", "-qb", "main")
    git("add", "-A")
    git("commit", "-qm", "first")


@pytest.fixture
async def open_agent(bubblewrap, store_settings):
    """`tool` has the keywords of `pev.tools.shell`. The others are keys of the settings."""
    async with AsyncExitStack() as stack:

        async def open_one(tool=(), file="w/pev.json", **keys):
            keys = {"workspace": {"folder": os.path.abspath("w")}, **store_settings, **keys}
            put(file, json.dumps({"harness": {"executionMode": "plan-execute-verify", **keys}}))
            agent = Agent(Path(file), dict(tool))
            await stack.enter_async_context(agent.harness)
            return agent

        yield open_one


@pytest.fixture
async def agent(open_agent):
    return await open_agent()
