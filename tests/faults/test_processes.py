"""A fork, and SIGTERM."""

import asyncio
import json
from pathlib import Path

import aiohttp
import pytest

import pev
from tests.faults.support import charge, effects
from tests.support import ROOT, last_run, line, until

FORKS = """
    import asyncio, json, os, signal, sys
    sys.path.insert(0, sys.argv[1])
    import pev
    from tests.faults.support import charge

    def forked(name, work):
        if not (pid := os.fork()):
            signal.alarm(10)
            try:
                said = work()
            except BaseException as error:
                said = f"{type(error).__name__}: {error}"
            print(json.dumps([name, said]))
            os._exit(0)
        if os.waitpid(pid, 0)[1]:
            print(json.dumps([name, "hung"]))

    async def enter_and_charge(harness, call_id):
        async with harness:
            return await charge(harness, call_id)

    harness, parent = pev.Harness(), os.getpid()
    forked("before it opens", lambda: asyncio.run(enter_and_charge(harness, "early")))
    asyncio.run(harness.__aenter__())
    forked("the same harness", lambda: asyncio.run(charge(harness, "same")))
    forked("a new harness", lambda: asyncio.run(enter_and_charge(pev.Harness(), "new")))
    forked("closing", lambda: asyncio.run(harness.__aexit__()))

    @harness.tool(writes=["path"])
    def forks(path, leave):
        if pid := os.fork():
            return os.waitpid(pid, 0)[1]
        signal.alarm(10)
        return leave and sys.exit()

    for name, leave in [("a tool's child exits", True), ("a tool's child returns", False)]:
        try:
            print(json.dumps([name, forks("data", leave)]))
        except pev.StoreError as error:
            sys.exit(print(json.dumps(["and is told", str(error)])))

    asyncio.run(charge(harness, "parent"))
    asyncio.run(harness.__aexit__())
    forked("after it closes", lambda: asyncio.run(enter_and_charge(harness, "late")))
"""


async def test_a_forked_child_is_refused_an_open_store_and_never_hangs_or_harms_it(harness, spawn):
    output = await asyncio.to_thread(spawn(FORKS, ROOT).stdout.readlines)
    said = dict(map(json.loads, output))
    for refused in ("the same harness", "a new harness"):
        assert said[refused].startswith("StoreError") and "spawn start method" in said[refused]
    assert "fork" in said["and is told"]
    assert said["closing"] is None
    assert said["a tool's child exits"] == said["a tool's child returns"] == 0
    assert said["before it opens"] == said["after it closes"] == "charged"
    assert effects() == ["early", "parent", "late"]
    assert [run.status for run in await harness.runs()] == ["verified"] * 5
    assert (await harness.audit()).ok


AGENT = """
    import asyncio, signal, sys
    sys.path.insert(0, sys.argv[1])
    import pev
    from tests.faults.support import charge

    async def main():
        if sys.argv[2] == "cancels":
            cancel = asyncio.current_task().cancel
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, cancel)
        elif sys.argv[2] == "exits":
            signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        async with pev.Harness() as harness, asyncio.TaskGroup() as calls:
            calls.create_task(charge(harness, "running", asyncio.Event().wait))
            calls.create_task(charge(harness, "waiting", risk="high"))

    try:
        asyncio.run(main())
    except asyncio.CancelledError:
        pass
"""


@pytest.mark.parametrize(
    ("handler", "status", "code"),
    [
        ("none", -15, "owner_died"),
        ("cancels", 0, "caller_cancelled"),
        ("exits", 0, "caller_cancelled"),
    ],
)
async def test_sigterm_escalates_an_agents_tool_and_keeps_its_request(
    harness, spawn, handler, status, code
):
    agent = spawn(AGENT, ROOT, handler)
    (request,) = await until(lambda: effects() and harness.runs(status="awaiting_approval"))
    agent.terminate()
    assert await asyncio.to_thread(agent.wait, 30) == status
    with pytest.raises(pev.Escalated, match="Outcome unknown") as caught:
        await charge(harness, "running")
    assert caught.value.run.reason_code == code
    await harness.approve(request.id)
    assert await charge(harness, "waiting", risk="high") == "charged"
    assert (effects(), len(await harness.runs())) == (["running", "waiting"], 2)


APP = """
import asyncio, pathlib, pev
harness = pev.Harness()

async def refund(call):
    pathlib.Path("refunding").touch()
    await asyncio.Event().wait()

@harness.tool(rollback=refund)
async def charge(order): ...
"""


async def test_sigterm_ends_a_busy_server_and_its_undo_is_recorded_as_broken_off(harness, spawn):
    Path("app.py").write_text(APP)
    server = spawn("from pev.cli import main; main()", "serve", "--port", 0, "--app", "app:harness")
    await charge(harness, "c", rollback=pytest.fail)
    run = await last_run(harness)
    headers = {"Authorization": f"Bearer {await harness.create_token('ops', 'operator')}"}
    async with aiohttp.ClientSession((await line(server)).split()[-1], headers=headers) as http:
        undo = asyncio.ensure_future(http.post(f"/admin/harness/pev/runs/{run.id}/rollback"))
        await until(Path("refunding").exists)
        server.terminate()
        assert await asyncio.to_thread(server.wait, 30) == 0
        with pytest.raises(aiohttp.ClientError):
            await undo
    run = await harness.run(run.id)
    assert (run.status, run.reason_code, run.lease) == ("escalated", "undo_broke_off", None)
    assert (await harness.audit()).ok
