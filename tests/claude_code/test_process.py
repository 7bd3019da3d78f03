"""The hook as Claude Code meets it: a process, its streams and its exit status."""

import asyncio
import io
import json
import os
import subprocess
import sys

import pytest

import pev
from pev.adapters.claude_code._protocol import read_event


def assert_blocks(done, cause):
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr and "Traceback" not in done.stderr


async def test_it_answers_on_standard_output(configure, call, hook):
    configure()
    done = await hook(stdin=call("Bash", command="make caf\u00e9").event())
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout)["hookSpecificOutput"]["permissionDecision"] == "ask"


async def test_parallel_calls_can_make_the_store_together(configure, open_harness, call, hook):
    configure()
    events = [call("Bash", command="ls").event() for _ in range(4)]
    for done in await asyncio.gather(*(hook(stdin=event) for event in events)):
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert len(await (await open_harness()).runs(status="executing")) == 4


@pytest.mark.parametrize("name", ["Stop", "UserPromptSubmit", "AnEventOfTomorrow"])
async def test_an_event_that_it_does_not_need_is_ignored(hook, name):
    done = await hook(stdin=json.dumps({"hook_event_name": name}))
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


async def test_bad_input_blocks(configure, hook):
    configure()
    assert_blocks(await hook(stdin='{"hook_event_name": "PreTo'), "not a tool event")


def test_each_kind_of_bad_event_is_refused(call):
    event = call("Bash", command="ls").event
    texts = ["", "null", "[]", "{}", "[" * 100_000, '{"hook_event_name": []}']
    texts += [event(tool_input=None), event(tool_use_id=""), event(session_id=1), event(cwd=None)]
    for data in [b"\xff{}", *map(str.encode, texts)]:
        with pytest.raises(pev.InvalidInput, match="not a tool event"):
            read_event(io.BytesIO(data))


async def test_a_call_that_lacks_its_parts_is_refused(configure, call):
    configure()
    for made, fields, cause in [
        (call("Bash", command=["ls"]), {}, "no text in command"),
        (call("Write", content=""), {}, "no text in file_path"),
        (call("Write", file_path="a\0", content=""), {}, "not a path"),
    ]:
        with pytest.raises(pev.InvalidInput, match=cause):
            await made.before(**fields)


async def test_missing_or_bad_settings_block(configure, call, hook):
    event = call("Bash", command="ls").event()
    assert_blocks(await hook(stdin=event), "There are no settings")
    configure(claudeCode={"approvals": "nobody"})
    assert_blocks(await hook(stdin=event), "claudeCode.approvals")


async def test_a_broken_store_blocks(configure, call, hook, tmp_path):
    configure(store={"url": "runs.db"})
    (tmp_path / "runs.db").write_bytes(b"not a database" * 100)
    assert_blocks(await hook(stdin=call("Bash", command="make").event()), "runs.db")


async def test_a_fault_of_its_own_blocks(configure, call, hook, tmp_path, monkeypatch):
    configure()
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / "tree_sitter.py").write_text("raise SystemExit(0)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "broken"), prepend=os.pathsep)
    assert_blocks(await hook(stdin=call("Bash", command="make").event()), "SystemExit")


def test_its_deadline_blocks():
    command = [sys.executable, "-m", "pev", "hook", "claude-code", "--deadline", "1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.wait() == 2
        assert b"deadline of 1 s" in process.stderr.read()


async def test_it_parks_before_its_deadline(configure, call, hook):
    configure(claudeCode={"approvals": "operators", "waitSeconds": 3600})
    done = await hook("--deadline", 8, stdin=call("Bash", command="make").event())
    assert done.returncode == 0 and "pending approval" in done.stdout


async def test_a_fault_never_keeps_a_turn_from_ending(configure, call, hook, tmp_path):
    configure(store={"url": "runs.db"})
    (tmp_path / "runs.db").write_bytes(b"not a database" * 100)
    done = await hook(stdin=call("Bash", command="make").event("Stop"))
    assert done.returncode == 0 and "runs.db" in json.loads(done.stdout)["systemMessage"]


async def test_any_spelling_of_its_options_gives_the_same_answer(configure, call, hook):
    config = configure()
    event = call("Write", file_path="kept.txt", content="").event
    for id, options in enumerate([("--protect", "kept.txt"), ("--protect=kept.txt",)]):
        done = await hook("--config", config, *options, stdin=event(tool_use_id=str(id)))
        assert "protected by the hook's command" in done.stdout
    assert_blocks(await hook("--deadline", 0, stdin=event()), "--deadline")


@pytest.mark.parametrize("name", ["PreToolUse", "PostToolUse"])
async def test_a_call_that_opens_no_run_loads_no_harness(configure, call, hook, monkeypatch, name):
    configure(rules=[{"args": {"file_path": "*.env"}, "effect": "deny"}])
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = await hook(stdin=call("Read", file_path="a.txt").event(name))
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, done.stdout) == (0, "") and "msgspec" in loaded
    assert not loaded & {"asyncio", "click", "sqlite3", "statemachine", "subprocess", "ssl"}


async def test_a_write_loads_nothing_heavy(configure, call, hook, monkeypatch):
    configure()
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = await hook(stdin=call("Write", file_path="a.txt", content="a").event())
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "aiosqlite" in loaded
    assert not loaded & {"aiohttp", "rich", "cryptography", "tree_sitter"}


def test_a_line_that_only_reads_loads_little(configure, call):
    configure(planExecuteVerify={"contractRequiredFor": ["high_risk_tools"]})
    command = [sys.executable, "-X", "importtime", "-m", "pev", "hook", "claude-code"]
    event = call("Bash", command="git status | head").event()
    done = subprocess.run(command, input=event, capture_output=True, text=True, check=True)

    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pev.shell._classifying" in loaded
    assert not loaded & {"asyncio", "click", "pev.harness", "pev.shell._kinds", "urllib.request"}
