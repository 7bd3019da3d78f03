import asyncio
import io
import itertools
import json
import os
import subprocess
import sys

import pytest

from pev.adapters.claude_code import _installing as installing
from pev.adapters.claude_code._handling import handle
from pev.adapters.claude_code._protocol import read_event
from pev.settings import load


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test may come near the real Claude Code settings."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("USERPROFILE", str(folder))
    monkeypatch.setattr(installing, "installed_version", lambda: None)
    for name in ("CLAUDE_CONFIG_DIR", "CLAUDE_PROJECT_DIR", "PEV_DEBUG"):
        monkeypatch.delenv(name, raising=False)
    return folder


class Call:
    """The events of one tool call, each given to a harness of its own, as a hook's process has."""

    def __init__(self, folder, id, tool, tool_input):
        self.folder = folder
        self.fields = {
            "session_id": "s1",
            "transcript_path": str(folder / "transcript.jsonl"),
            "cwd": str(folder),
            "permission_mode": "default",
            "tool_name": tool,
            "tool_input": tool_input,
            "tool_use_id": id,
        }

    def event(self, name="PreToolUse", **fields):
        return json.dumps({**self.fields, "hook_event_name": name, **fields})

    async def send(self, name, **fields):
        event = read_event(io.BytesIO(self.event(name, **fields).encode()))
        try:
            return await asyncio.to_thread(handle, load(self.folder / "pev.json"), event, [], 60)
        finally:
            os.chdir(self.folder)

    async def before(self, **fields):
        """The decision and its reason, or None for silence."""
        if answer := await self.send("PreToolUse", **fields):
            said = answer["hookSpecificOutput"]
            assert said["hookEventName"] == "PreToolUse"
            return said["permissionDecision"], said["permissionDecisionReason"]

    async def ended(self, name, **fields):
        """An event about the whole turn."""
        turn = {"session_id": "s1", "cwd": str(self.folder), "hook_event_name": name, **fields}
        event = read_event(io.BytesIO(json.dumps(turn).encode()))
        return await asyncio.to_thread(handle, load(self.folder / "pev.json"), event, [], 60)

    async def after(self, **fields):
        return await self.send("PostToolUse", **{"tool_response": {}, **fields})

    async def failed(self, error, **fields):
        return await self.send("PostToolUseFailure", error=error, **fields)


@pytest.fixture
def call(tmp_path):
    numbers = itertools.count(1)
    return lambda tool, **tool_input: Call(tmp_path, f"toolu_{next(numbers)}", tool, tool_input)


@pytest.fixture
def hook():
    """Run `pev hook claude-code` as a process."""

    async def run(*args, stdin=""):
        command = [sys.executable, "-m", "pev", "hook", "claude-code", *map(str, args)]
        return await asyncio.to_thread(
            subprocess.run, command, input=stdin, capture_output=True, encoding="utf-8"
        )

    return run
