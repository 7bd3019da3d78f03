import asyncio
import os
import re
from pathlib import Path

import aiohttp

import pev
from pev.cli import demo_scenes
from tests.cli.support import process
from tests.support import until


async def test_the_demo_leaves_records_that_bear_it_out():
    ended = process("demo", "--dir", "kept")
    assert (ended.returncode, ended.stderr) == (0, ""), ended.stdout
    async with pev.Harness("kept/pev.json") as harness:
        runs = (await harness.runs())[::-1]
    codes = ["checks_passed", "checks_passed", "rejected_by_person", "check_failed", "owner_died"]
    assert [run.reason_code for run in runs[:5]] == codes
    assert [run.status for run in runs[5:8]] == ["rolled_back", "verified", "rolled_back"]
    assert (runs[8].kind, runs[8].status) == ("task", "verified")
    report = process("--config", "kept/pev.json", "report", runs[8].id).stdout
    assert report.startswith("## Verified") and report in ended.stdout
    assert Path("kept/project/NOTES.md").exists()
    assert "deleted site/prices.html" in " ".join(ended.stdout.split())
    assert Path("kept/site/prices.html").read_text() == "From 5 a month"
    assert Path("kept/server.conf").read_text() == "host = web, port = 80"
    assert Path("kept/plan.md").read_text().endswith("my own work")
    assert "(status -9)" in ended.stdout
    assert Path("kept/orders.txt").read_text() == "one laptop\n"


def test_the_demo_reads_no_settings_and_leaves_nothing_behind(tmp_path):
    ended = process("demo", env={**os.environ, "TMPDIR": str(tmp_path), "PEV_CONFIG": "none.json"})
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert list(tmp_path.iterdir()) == []


async def test_the_demo_keeps_out_of_a_folder_in_use(cli):
    Path("notes.md").write_text("mine")
    await cli("demo", "--dir", ".", status=2)
    assert Path("notes.md").read_text() == "mine"


async def test_a_scene_that_goes_wrong_exits_1(cli, monkeypatch):
    async def with_a_tool_that_lies(stage):
        stage.tools.write_file = stage.tools.save_report
        return await demo_scenes.verified_write(stage)

    monkeypatch.setattr("pev.cli.demo.SCENES", {"A write": with_a_tool_that_lies})
    assert "did not turn out as they should: 1" in (await cli("demo", status=1)).stdout


async def test_the_served_demo_signs_a_newcomer_in_and_obeys_them(screen):
    demo = screen("-m", "pev", "demo", "--serve", "--dir", "kept")
    url, token = re.search(r"(\S+)/#token=(\S+)", await demo.expect("Ctrl-C")).groups()
    async with aiohttp.ClientSession(url, headers={"Authorization": f"Bearer {token}"}) as client:

        async def requests():
            query = {"status": "awaiting_approval", "toolName": "delete_file"}
            async with client.get("/admin/harness/pev/runs", params=query) as reply:
                return (await reply.json())["items"]

        run = (await until(requests))[0]
        for path in ("harness/pev/sessions", "governance/pauses", "governance/grants"):
            async with client.get(f"/admin/{path}") as reply:
                assert (await reply.json())["items"], path

        async def budget_uses():
            async with client.get("/admin/governance/budgets") as reply:
                return (await reply.json())["items"][0]["uses"]

        assert (await until(budget_uses))[0]["holder"] == "ticket-1"
        async with client.post(f"/admin/harness/pev/runs/{run['id']}/approve") as reply:
            assert reply.status == 200
    await demo.expect("Deleted build-1.log")
    assert not await asyncio.to_thread(Path("kept/build-1.log").exists)
    demo.child.sendintr()
    await demo.end()
