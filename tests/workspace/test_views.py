"""Every view shows a command that exited non-zero as that, and says what an undo leaves."""

import json
import subprocess
from types import SimpleNamespace

import pytest
from aiohttp.test_utils import TestClient, TestServer

import pev
import pev.server
from tests.support import last_run
from tests.undo.tools import tree
from tests.workspace.tools import SETTINGS, bash, sh, start

EXITED = "The command exited with 3. Its effect was not checked."


@pytest.fixture
async def post(harness):
    headers = {"Authorization": f"Bearer {await harness.create_token('ops', 'operator')}"}
    async with TestClient(TestServer(pev.server.create_app(harness)), headers=headers) as client:

        async def post(run, action, **body):
            reply = await client.post(
                f"/admin/harness/pev/runs/{run.id}/{action}", json=body or None
            )
            return await reply.json()

        yield post


@pytest.mark.parametrize(
    ("result", "code"),
    [
        (subprocess.CompletedProcess([], -9), -9),
        ({"exit_code": 0}, 0),
        (SimpleNamespace(returncode=2), 2),
        ({"exit_code": True, "returncode": "1", "exitCode": 2**70}, None),
        (7, None),
    ],
)
async def test_the_exit_code_is_found_in_the_result_and_changes_no_status(harness, result, code):
    assert await harness.tool(lambda: result, name="job").aio() is result
    run = await last_run(harness)
    assert (run.status, run.outcome.exit_code) == ("verified", code)


async def test_every_view_gives_the_exit_code(harness, cli, post, configure):
    configure(**SETTINGS, audit={"key": "signing.key"})
    await cli("audit", "key", "--rotate")
    run = await sh(harness, "touch c; exit 3")
    assert run.verification.summary == EXITED
    assert "verified, exit 3" in (await cli("runs")).stdout
    for command in ("show", "verify"):
        said = (await cli(command, run.id)).stdout
        assert EXITED in said and "reported success" not in said
    assert EXITED in json.loads((await cli("audit", "receipt", run.id)).stdout)["summary"]
    assert json.loads((await cli("export")).stdout.splitlines()[-1])["exitCode"] == 3
    answer = await post(run, "verify")
    assert EXITED in answer["message"] and answer["run"]["outcome"]["exitCode"] == 3


async def test_a_repeat_is_not_told_that_the_command_succeeded(harness):
    with pev.context(session_id="s", call_id="c"):
        await sh(harness, "touch c; exit 3")
        with pytest.raises(pev.AlreadyRan, match="It exited with 3, but its result"):
            await sh(harness, "touch c; exit 3")


async def test_a_plan_says_that_a_step_exited_non_zero(harness):
    tool = harness.tool(bash)
    async with harness.plan("Build", [pev.step(tool, "touch c; exit 3")]) as plan:
        await tool.aio("touch c; exit 3")
    assert plan.run.verification.summary == EXITED


@pytest.mark.parametrize("way", ["CLI", "HTTP"])
async def test_overlapping_commands_are_undone_together(harness, cli, post, way):
    first, finish = tree("w"), await start(harness, "touch early")
    run = await sh(harness, "sh -c 'echo x > a.txt' && sync a.txt")
    other = await finish()
    if way == "CLI":
        assert "--together" in (await cli("rollback", run.id, status=1)).stderr
        said = (await cli("rollback", run.id, "--together")).stdout
    else:
        assert "--together" in (await post(run, "rollback"))["error"]
        said = (await post(run, "rollback", together=True))["message"]
    assert tree("w") == first
    assert "It may act outside the workspace" in said and "is kept in" in said
    assert f"together with run {other.id}" in said


async def test_a_new_project_captures_its_commands(cli, tmp_path):
    await cli("init", "--config", "new/pev.json")
    async with pev.Harness("new/pev.json", approver=lambda run: True) as harness:
        await harness.execute("make", {}, (tmp_path / "new/out").touch, category="shell")
        assert [change.path for change in (await last_run(harness)).changes] == [
            str(tmp_path / "new/out")
        ]
