"""Deciding runs, one at a time and by filters."""

import asyncio
import getpass
import runpy
from pathlib import Path

import pytest

import pev
from tests.cli.support import parsed, process
from tests.support import last_run, run_in, until

AGENT = """
from pathlib import Path
import pev

harness = pev.Harness()

@harness.tool(verify=lambda call: Path(call.args["path"]).exists())
async def touch(path): ...
"""


async def test_approve_lets_the_waiting_call_run(cli, harness):
    call = asyncio.create_task(harness.execute("deploy", {}, lambda: "done", risk="high"))
    run = await run_in(harness, "awaiting_approval")
    assert (await cli("approve", run.id[:10])).stdout == f"Approved {run.id} (deploy).\n"
    assert await call == "done"
    assert (await harness.run(run.id)).decided_by == getpass.getuser()


async def test_approving_a_parked_call_says_when_it_runs(cli, park):
    assert "makes the call again" in (await cli("approve", (await park()).id)).stdout


async def test_the_reason_of_a_rejection_reaches_the_agent(cli, harness):
    call = asyncio.create_task(harness.execute("deploy", {}, dict, risk="high"))
    run = await run_in(harness, "awaiting_approval")
    reply = parsed(await cli("reject", run.id, "--reason", "Use staging", "--by", "lead", "--json"))
    assert (reply["success"], reply["run"]["decidedBy"]) == (True, "lead")
    with pytest.raises(pev.Rejected, match="Use staging"):
        await call


async def test_a_second_decision_exits_1(cli, park):
    run = await park()
    await cli("approve", run.id)
    assert "already approved" in (await cli("approve", run.id, status=1)).stderr
    assert not parsed(await cli("reject", run.id, "--reason", "no", "--json", status=1))["success"]


async def test_deciding_an_expired_request_exits_1(cli, open_harness):
    harness = await open_harness(approvals={"timeoutSeconds": 0.05})
    with pytest.raises(pev.Rejected) as expired:
        await harness.execute("deploy", {}, dict, risk="high")
    assert "expired" in (await cli("approve", expired.value.run.id, status=1)).stderr


async def test_too_short_an_id_decides_nothing(cli, harness, park):
    run = await park()
    for start in ("", "pev_", run.id[:5]):
        await cli("approve", start, status=2)
    assert not (await harness.run(run.id)).approved


async def test_cancel_stops_a_running_tool(cli, harness):
    call = asyncio.create_task(harness.execute("wait", {}, asyncio.Event().wait))
    await cli("cancel", (await run_in(harness, "executing")).id)
    with pytest.raises(pev.Cancelled):
        await call


async def test_resolve_settles_an_escalated_run(cli, harness):
    with pytest.raises(pev.Escalated) as unknown:
        await harness.execute("wait", {}, asyncio.Event().wait, timeout=0.01)
    resolve = ("resolve", unknown.value.run.id, "--outcome", "failed", "--reason", "No order came")
    await cli(*resolve)
    run = await last_run(harness)
    assert (run.status, run.reason) == ("failed", "No order came")
    await cli(*resolve, status=1)


async def test_verify_needs_the_app_for_its_checks(cli, harness):
    Path("agent.py").write_text(AGENT)
    agent = runpy.run_path("agent.py")
    async with agent["harness"]:
        with pytest.raises(pev.VerificationFailed) as failed:
            await agent["touch"]("made.txt")
    id = failed.value.run.id
    Path("made.txt").touch()
    assert "is failed" in (await cli("verify", id, status=1)).stdout
    Path("pev.json").rename("moved.json")
    ended = process("verify", id, "--app", "agent:harness", "--config", "moved.json")
    assert (ended.returncode, (await harness.run(id)).status) == (0, "verified")


def test_an_app_with_other_settings_than_config_is_refused(configure):
    configure()
    Path("agent.py").write_text("import pev\nharness = pev.Harness('pev.json')")
    ended = process("verify", "pev_1", "--app", "agent:harness", "--config", "other.json")
    assert ended.returncode == 2
    assert "its own settings" in ended.stderr


@pytest.mark.parametrize(
    ("filters", "tools"),
    [
        ("--tool a", "a"),
        ("--session s2", "bc"),
        ("--session s2 --risk critical", "c"),
        ("--older-than 1h", ""),
        ("--older-than 0s --status awaiting_approval", "abc"),
        ("--all", "abc"),
    ],
)
async def test_reject_by_filters(cli, harness, park, filters, tools):
    await park("a", session="s1")
    await park("b", session="s2")
    await park("c", session="s2", risk="critical")
    await harness.approve((await park("d", session="s2")).id)
    trial = parsed(await cli("reject", *filters.split(), "--dry-run", "--json"))
    assert sorted(run["toolName"] for run in trial["items"]) == list(tools)
    assert not await harness.runs(status="rejected")
    said = (await cli("reject", *filters.split(), "--reason", "Backlog")).stdout
    assert f"Rejected {len(tools)} run" in said
    assert sorted(run.tool_name for run in await harness.runs(status="rejected")) == list(tools)


async def test_cancel_all_takes_waiting_approved_and_running_calls(cli, harness, park):
    await harness.execute("done", {}, dict)
    waiting = await park("waiting")
    await harness.approve((await park("approved")).id)
    call = asyncio.create_task(harness.execute("running", {}, asyncio.Event().wait))
    await until(lambda: harness.runs(status="executing"))
    assert "Would cancel 1" in (await cli("cancel", waiting.id, "--dry-run")).stdout
    assert "Cancelled 3" in (await cli("cancel", "--all")).stdout
    with pytest.raises(pev.Cancelled):
        await call
    assert [run.status for run in await harness.runs()] == ["cancelled"] * 3 + ["verified"]
