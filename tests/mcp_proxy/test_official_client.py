"""The official client, through the proxy, against real servers."""

import asyncio
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pev
from pev.cli.mcp import mcp as command
from tests.mcp_proxy.support import PEV_MCP
from tests.support import ROOT, last_run, require_module, require_program, run_in, until

PAGE = (ROOT / "docs/guides/mcp.md").read_text()


def connect(words, cwd=None, **options):
    require_module("mcp")
    from mcp import Client, StdioServerParameters

    server = StdioServerParameters(command=words[0], args=words[1:], env=dict(os.environ), cwd=cwd)
    return Client(server, **options)


async def approved(harness, call):
    task = asyncio.ensure_future(call)
    await harness.approve((await run_in(harness, "awaiting_approval")).id)
    return await task


def operate(line, folder):
    words = [sys.executable, "-m", *shlex.split(line)]
    return subprocess.run(words, cwd=folder, check=True, capture_output=True, text=True).stdout


async def test_the_recipe_writes_a_file_that_is_verified_and_undone(tmp_path):
    require_program("mcp-server-filesystem")
    project = tmp_path / "project"
    project.mkdir()
    shutil.copy(ROOT / "config/mcp-filesystem.json", project / "pev.json")
    notes, moved = project / "notes.md", project / "old/notes.md"
    notes.write_bytes(b"before \xff")
    recipe = re.search(r"```json\n(.*?)```", PAGE, re.S)[1]
    entry = json.loads(recipe.replace("/path/to/project", str(project)))["mcpServers"]["files"]
    words = [sys.executable, "-m", entry["command"], *entry["args"]]

    async with pev.Harness(project / "pev.json") as harness, connect(words) as client:
        assert client.protocol_version == "2025-11-25"
        lost = await client.call_tool("write_file", {"path": "notes.md", "content": "after"})
        assert lost.is_error and "absolute path" in lost.content[0].text
        done = await client.call_tool("write_file", {"path": str(notes), "content": "after"})
        assert not done.is_error and "notes.md" in done.structured_content["content"]
        read = await client.call_tool("read_text_file", {"path": "notes.md"})
        assert read.content[0].text == "after"
        [written] = await harness.runs()
        assert (written.status, written.verification.effect_checked) == ("verified", True)

        edits = [{"oldText": "after", "newText": "later"}]
        await client.call_tool("edit_file", {"path": str(notes), "edits": edits})
        await client.call_tool("create_directory", {"path": str(moved.parent)})
        move = {"source": str(notes), "destination": str(moved)}
        await approved(harness, client.call_tool("move_file", move))
        assert moved.read_text() == "later"
        for run in (await harness.runs())[:3]:
            assert run.status == "verified"
            await harness.rollback(run.id)

        outside = {"path": str(tmp_path / "outside.md"), "content": "x"}
        assert "Access denied" in (await client.call_tool("write_file", outside)).content[0].text
        assert (await last_run(harness)).status == "failed"
        secret = await approved(harness, client.call_tool("read_text_file", {"path": ".env"}))
        assert "ENOENT" in secret.content[0].text

    listing, undo = re.findall(r"^\$ (.*)", PAGE, re.M)
    assert "write_file" in operate(listing, project)
    operate(undo.replace("RUN_ID", written.id), project)
    assert notes.read_bytes() == b"before \xff"
    assert not moved.parent.exists()


async def test_the_git_server(harness, tmp_path):
    server = [require_program("mcp-server-git"), "--repository", "repo"]
    repo = {"repo_path": str(tmp_path / "repo")}

    def git(*words):
        return subprocess.check_output(["git", "-C", "repo", *words], text=True)

    Path("repo").mkdir()
    git("init", "-q")
    git(
        "-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "--allow-empty", "-qm", "0"
    )
    Path("repo/a.txt").write_text("a")
    async with connect([*PEV_MCP, "--", *server]) as client:
        assert client.protocol_version == "2026-07-28"
        assert "a.txt" in (await client.call_tool("git_status", repo)).content[0].text
        assert not (await client.call_tool("git_add", {**repo, "files": ["a.txt"]})).is_error
        assert git("status", "--short") == "A  a.txt\n"

        refused = asyncio.ensure_future(client.call_tool("git_reset", repo))
        await harness.reject((await run_in(harness, "awaiting_approval")).id, reason="Keep it.")
        assert (await refused).is_error and "Keep it." in (await refused).content[0].text
        assert git("status", "--short") == "A  a.txt\n"
        assert not (await approved(harness, client.call_tool("git_reset", repo))).is_error
        assert git("status", "--short") == "?? a.txt\n"
    assert [(run.tool_name, run.risk_level, run.status) for run in await harness.runs()] == [
        ("git_reset", "high", "verified"),
        ("git_reset", "high", "rejected"),
        ("git_add", "medium", "verified"),
    ]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    require_module("mcp")
    folder = tmp_path_factory.mktemp("shop")
    words = [sys.executable, Path(__file__).with_name("sdk_server.py")]
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        yield f"http://127.0.0.1:{int(server.stdout.readline())}/mcp", folder
        server.kill()


@pytest.mark.parametrize(("mode", "era"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
async def test_the_sdks_server_over_http(harness, shop, mode, era):
    url, folder = shop
    progress = []

    async def note(done, total, message):
        progress.append((done, total))

    async with connect([*PEV_MCP, "--url", url], mode=mode) as client:
        assert client.protocol_version == era
        call = client.call_tool("order", {"region": "Zürich"}, progress_callback=note)
        assert (await approved(harness, call)).structured_content == {"result": "ordered in Zürich"}
        assert await until(lambda: progress) == [(1, 2)]
        assert (await client.call_tool("stock", {"item": "flour"})).content[0].text == "5"
        assert (await client.read_resource("shop://hours")).contents[0].text == "9 to 5"

        baking = asyncio.ensure_future(client.call_tool("bake", {"name": mode}))
        await until((folder / f"{mode}.begun").exists)
        await harness.cancel((await last_run(harness)).id)
        assert (await baking).is_error
        await until((folder / f"{mode}.stopped").exists)
    assert [run.status for run in await harness.runs()] == ["cancelled", "verified"]


def test_the_pages_options_exist_and_its_default_is_true():
    options = {option.opts[0]: option.default for option in command.params}
    assert set(re.findall(r"`(--[a-z-]+)", PAGE)) <= set(options)
    assert f"`--wait` seconds, {options['--wait']:g} by default" in PAGE
