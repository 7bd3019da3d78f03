"""`pev rollback`, and how diffs and plans are shown."""

import runpy
from pathlib import Path

import pytest

import pev
from tests.cli.support import HOSTILE, HOSTILE_SHOWN, is_plain, parsed, process
from tests.support import last_run

AGENT = """
from pathlib import Path
import pev

harness = pev.Harness()

@harness.tool(rollback=lambda call: Path("booking").unlink())
async def book():
    Path("booking").touch()
"""


@pytest.fixture
def write(harness):
    @harness.tool(writes="path", content="text")
    async def write(path, text):
        Path(path).write_text(text)

    Path("a.txt").write_text("old\n")
    return write


async def test_a_dry_run_changes_nothing_and_a_real_one_restores(cli, harness, write):
    await write("a.txt", "new\n")
    id = (await last_run(harness)).id
    assert "      | -old\n      | +new\n" in (await cli("show", id)).stdout
    assert "planned   restore" in (await cli("rollback", id[:10], "--dry-run")).stdout
    assert Path("a.txt").read_text() == "new\n"
    reply = parsed(await cli("rollback", id, "--by", "on-call", "--json"))
    assert (reply["run"]["status"], Path("a.txt").read_text()) == ("rolled_back", "old\n")
    assert "completed, by on-call" in (await cli("show", id)).stdout
    await cli("rollback", id, status=1)


@pytest.mark.parametrize("option", [[], ["--dry-run"]])
async def test_a_newer_edit_refuses_the_undo(cli, harness, write, option):
    await write("a.txt", "new\n")
    Path("a.txt").write_text("mine")
    refused = await cli("rollback", (await last_run(harness)).id, *option, status=1)
    assert "a.txt" in refused.stderr
    assert Path("a.txt").read_text() == "mine"


async def test_a_session_is_undone_and_what_stays_is_named(cli, harness, write):
    with pev.context(session_id="s1"):
        await write("a.txt", "first")
        await harness.execute("send_mail", {}, dict)
        await write("a.txt", "second")
    await write("b.txt", "of another session")
    assert "Would undo 2 runs" in (await cli("rollback", "--session", "s1", "--dry-run")).stdout
    said = (await cli("rollback", "--session", "s1")).stdout
    assert "Undid 2 runs. 1 run cannot be undone." in said
    assert "(send_mail)\n    It has no way back" in said
    assert (Path("a.txt").read_text(), Path("b.txt").exists()) == ("old\n", True)
    await cli("rollback", "--session", "misspelt", status=1)


@pytest.mark.parametrize("works", [True, False])
async def test_a_rollback_function_needs_the_app(cli, harness, works):
    Path("agent.py").write_text(AGENT)
    agent = runpy.run_path("agent.py")
    async with agent["harness"]:
        await agent["book"]()
    id = (await last_run(harness)).id
    assert "--app" in (await cli("rollback", id, status=1)).stderr
    if not works:
        Path("booking").unlink()
    ended = process("rollback", id, "--app", "agent:harness")
    assert ended.returncode == (0 if works else 1)
    assert f"{'done' if works else 'failed':<10}call the tool's rollback" in ended.stdout
    assert not Path("booking").exists()


async def test_the_approver_sees_the_diff_beforehand(cli, park, screen):
    Path("a.txt").write_text(f"{HOSTILE}\n")
    run = await park("write", {"path": "a.txt", "text": "new\n"}, writes="path", content="text")
    watch = screen("-m", "pev", "pending", "--watch", columns=200)
    views = [(await cli(*args)).stdout for args in (["pending"], ["show", run.id])]
    for shown in [*views, await watch.expect("Approve?")]:
        assert f"      | -{HOSTILE_SHOWN}\n      | +new\n" in shown
        assert is_plain(shown)
        assert "cannot be undone" not in shown


async def test_the_approver_is_told_what_cannot_be_undone(cli, open_harness, park):
    await park("send_mail")
    small = await open_harness(snapshots={"maxBytes": 4})
    Path("big.txt").write_text("more than four bytes")
    with pev.context(wait=False), pytest.raises(pev.ApprovalPending):
        await small.execute("write", {"path": "big.txt"}, dict, risk="high", writes="path")
    assert (await cli("pending")).stdout.count("cannot be undone") == 2


async def test_a_plan_is_shown_and_undone_as_a_whole(cli, harness, write):
    @harness.tool(risk="high", writes="path")
    async def delete(path):
        Path(path).unlink()

    async def carry_out():
        steps = [pev.step(write, "b.txt", "one\ntwo\n"), pev.step(delete, "a.txt")]
        with pev.context(call_id="call_1", wait=False):
            async with harness.plan("Move the notes", steps):
                await write("b.txt", "one\ntwo\n")
                await delete("a.txt")

    with pytest.raises(pev.ApprovalPending) as parked:
        await carry_out()
    id = parked.value.run.id
    asked = (await cli("pending")).stdout
    for part in ("2 steps", "Step 1      write", "| two", "Step 2      delete\n    path: a.txt"):
        assert part in asked
    await cli("approve", id)
    await carry_out()

    first, second = parsed(await cli("show", id, "--json"))["steps"]
    shown = (await cli("show", id)).stdout
    for part in (first["id"], second["id"], "| +two", "| -old"):
        assert part in shown
    step = (await cli("show", second["id"])).stdout
    assert f"{id}, as step 2" in step
    assert "b.txt" not in step
    await cli("rollback", id)
    assert (Path("a.txt").read_text(), Path("b.txt").exists()) == ("old\n", False)


async def test_an_undo_that_puts_nothing_back_says_so(cli, harness):
    with pev.context(session_id="s1"):
        for text in ("one", "two"):
            await harness.execute("idle", {"path": "a.txt", "text": text}, dict, writes="path")
    id = (await last_run(harness)).id
    assert "would only be marked" in (await cli("rollback", id, "--dry-run")).stdout
    said = (await cli("rollback", id)).stdout
    assert "There is nothing to put back" in said and "Undid" not in said
    said = (await cli("rollback", "--session", "s1")).stdout
    assert "For 1 run there is nothing to put back." in said


async def test_the_approver_is_told_where_the_call_runs(cli, park):
    run = await park("bash", {"command": "make clean"}, category="shell", command="command")
    for args in (["pending"], ["show", run.id]):
        assert f"Runs in     {Path.cwd()} on {run.host}" in (await cli(*args)).stdout
