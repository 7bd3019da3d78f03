"""Settings, exit statuses and the process itself."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import pev
from tests.cli.support import HOSTILE, PEV, is_plain, parsed, process


async def test_init_turns_pev_on(cli):
    await cli("init")
    settings = pev.Harness().settings
    assert settings.enabled
    assert not settings.notices


async def test_init_never_overwrites(cli):
    Path("pev.json").write_text("mine")
    assert "already exists" in (await cli("init", status=1)).stderr
    assert Path("pev.json").read_text() == "mine"


@pytest.mark.parametrize(
    "line",
    [
        "--config a/b.json token list --json",
        "token --config a/b.json list --json",
        "token list --json --config a/b.json",
        "--config other.json token list --json --config a/b.json",
    ],
)
async def test_config_stands_anywhere(cli, line):
    await cli("init", "--config", "a/b.json")
    async with pev.Harness("a/b.json") as harness:
        await harness.create_token("ci", "viewer")
    assert [token["name"] for token in parsed(await cli(*line.split()))["items"]] == ["ci"]


async def test_missing_settings_exit_2(cli):
    assert "pev init" in (await cli("runs", status=2)).stderr
    assert not Path(".pev").exists()


async def test_a_typo_in_the_settings_is_named(cli, configure):
    configure(rulez=[])
    assert "rulez" in (await cli("pending", status=2)).stderr


async def test_settings_that_leave_pev_off_are_pointed_out(cli):
    Path("pev.json").write_text("{}")
    result = await cli("runs", "--json")
    assert "PEV off" in result.stderr
    assert parsed(result)["items"] == []


async def test_a_broken_store_exits_1(cli, configure):
    configure(store={"url": "junk.db"})
    Path("junk.db").write_text("not a database" * 100)
    assert "junk.db" in (await cli("runs", status=1)).stderr


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("aprove x", "Did you mean approve"),
        ("runs --status done", "verified"),
        ("runs --from yesterday", "--from: Expected a time"),
        ("runs --limit 0", "--limit"),
        ("runs --cursor nonsense", "cursor"),
        ("runs --config=", "empty"),
        ("reject pev_1", "--reason"),
        ("resolve pev_1 --reason x", "--outcome"),
        ("cancel", "--all"),
        ("cancel pev_1 --tool x", "either"),
        ("cancel --older-than 5", "15m"),
        ("cancel --status verified", "awaiting_approval"),
        ("token create --name x --role admin", "operator"),
        ("token revoke", "token list"),
        ("verify pev_1 --app agent", "module:name"),
        ("verify pev_1 --app nowhere:harness", "No module named"),
        ("verify pev_1 --app json:loads", "pev.Harness"),
        ("pending --watch --json", "JSON"),
        ("explain x --arg path", "NAME=VALUE"),
        ("explain x --args [1]", "JSON object"),
        ("explain x --args {", "not valid JSON"),
        ("explain x --arg a=1 --arg a=2", "twice"),
        ("grants create x --for 0s", "--for: A grant must expire"),
        ("grants --json create x", "after create"),
        ("export --format csv --from soon", "--from: Expected a time"),
        ("rollback", "--session"),
        ("rollback pev_1234 --session s", "either"),
        ("demo --port 1", "--serve"),
    ],
)
async def test_bad_usage_exits_2_and_says_why(cli, configure, monkeypatch, line, said):
    monkeypatch.setattr(sys, "path", list(sys.path))
    configure()
    assert said in (await cli(*line.split(), status=2)).stderr


@pytest.mark.parametrize("args", [[HOSTILE], ["runs", HOSTILE], ["runs", "--config", HOSTILE]])
async def test_error_messages_stay_text(cli, configure, args):
    configure()
    error = (await cli(*args, status=2)).stderr
    assert is_plain(error)
    assert r"\x1b[2J" in error


async def test_a_closed_pipe_is_quiet(park):
    await park()
    reader, writer = os.pipe()
    os.close(reader)
    for args in (["runs"], ["pending", "--json"], ["export"]):
        ended = subprocess.run([*PEV, *args], stdout=writer, stderr=subprocess.PIPE)
        assert (ended.returncode, ended.stderr) == (141, b"")
    os.close(writer)


async def test_an_ascii_terminal_gets_escapes(park):
    await park(args={"city": "Zürich"})
    for command in ("runs", "pending"):
        ended = process(command, env={**os.environ, "PYTHONIOENCODING": "ascii"})
        assert r"Z\xfcrich" in ended.stdout


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("pev.cli, pev.cli.running, pev.cli.tables", {"rich", "aiohttp"}),
        ("pev.terminal", {"rich", "aiohttp", "click", "pev.cli"}),
    ],
)
def test_imports_are_light(modules, unwanted):
    source = f"import json, sys, {modules}; print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", source]))
    assert not unwanted & set(loaded)
