"""Calls that the server turns into tasks, in 2025-11-25 and in the 2026-07-28 extension."""

import json
from pathlib import Path

from tests.mcp_proxy.scripted_server import text
from tests.mcp_proxy.support import NEWER_ERA, calls, received, said
from tests.support import last_run, run_in, until

COMPLETED = {"status": "completed", "result": text("built")}
NEVER_POLLED = 3_600_000


def set_state(task, state):
    Path("state.tmp").write_text(json.dumps(state))
    Path("state.tmp").replace(task)


async def begin(proxy, task, poll=50, name="note", **args):
    return await proxy.call(name, {"as_task": task, "poll": poll, **args}, _meta=NEWER_ERA)


async def fetch(proxy, task):
    return (await proxy.request("tasks/get", taskId=task, _meta=NEWER_ERA))["result"]


async def ending(harness):
    async def ended():
        run = await last_run(harness)
        return run.status not in ("executing", "verifying") and run

    return await until(ended)


async def test_the_run_follows_the_task_to_each_ending(proxy, harness):
    endings = [
        (COMPLETED, "verified"),
        ({"status": "completed", "result": text("No.", isError=True)}, "failed"),
        ({"status": "failed", "error": {"code": -32603, "message": "No."}}, "failed"),
        ({"status": "cancelled"}, "escalated"),
        ({"status": "completed"}, "escalated"),
        ({"code": -32602, "message": "Task has expired"}, "escalated"),
    ]
    for number, (state, status) in enumerate(endings):
        task = f"task{number}"
        assert (await begin(proxy, task))["taskId"] == task
        set_state(task, {"status": "input_required", "inputRequests": {}})
        assert (await fetch(proxy, task))["status"] == "input_required"
        assert (await last_run(harness)).status == "executing"
        set_state(task, state)
        assert (await ending(harness)).status == status
    assert (await fetch(proxy, "task0"))["result"] == text("built")
    assert all(poll["params"]["_meta"] == NEWER_ERA for poll in received("tasks/get"))


async def test_a_failed_check_reaches_the_model_however_it_gets_the_result(open_harness, start):
    check = {"check": "file_exists", "path": "{path}"}
    harness = await open_harness(tools={"note": {"verify": [check]}})
    proxy = await start()

    await begin(proxy, "polled", NEVER_POLLED, path="a.md")
    set_state("polled", COMPLETED)
    results = [(await fetch(proxy, "polled"))["result"] for _ in range(2)]

    await begin(proxy, "pushed", NEVER_POLLED, path="a.md")
    pushed = {"method": "notifications/tasks", "params": {"taskId": "pushed", **COMPLETED}}
    await proxy.call("look", {"say": json.dumps({"jsonrpc": "2.0", **pushed})})
    [note] = await until(lambda: [m for m in proxy.messages if "method" in m])
    results.append(note["params"]["result"])

    await proxy.call("note", {"until_fetched": "go", "path": "a.md"}, task={})
    id = proxy.ask("tasks/result", taskId="go")
    Path("go").touch()
    results.append((await proxy.reply(id))["result"])

    for result in results:
        assert result["isError"] and "a.md to exist" in said(result)
        assert len(result["content"]) == 2
    assert [run.reason_code for run in await harness.runs()] == ["check_failed"] * 3


async def test_an_operators_cancel_cancels_the_task(proxy, harness):
    await begin(proxy, "task")
    await harness.cancel((await last_run(harness)).id, by="operator")
    [cancel] = await until(lambda: received("tasks/cancel"))
    assert cancel["params"] == {"taskId": "task", "_meta": NEWER_ERA}


async def test_a_client_that_timed_out_gets_the_handle_on_its_repeat(proxy, harness):
    id = proxy.begin("note", {"as_task": "task", "poll": 50, "until": "go"}, _meta=NEWER_ERA)
    await until(calls)
    await proxy.cancel(id, "timed out")
    await proxy.request("ping")
    Path("go").touch()
    await until(lambda: received("tasks/get"))
    assert (await begin(proxy, "task", until="go"))["taskId"] == "task"
    set_state("task", COMPLETED)
    assert ((await ending(harness)).status, len(calls())) == ("verified", 1)


async def test_a_task_whose_server_dies_has_an_unknown_outcome(proxy, harness):
    await begin(proxy, "task", NEVER_POLLED)
    proxy.begin("look", {"die": True})
    assert await proxy.ended() == 1
    assert (await last_run(harness)).reason_code == "outcome_unknown"


async def test_a_task_of_2025_11_25_is_followed_to_its_result(proxy, harness):
    handle = await proxy.call("note", {"until_fetched": "go"}, task={"ttl": 60000})
    assert handle == {"task": {"taskId": "go", "status": "working"}}
    assert (await last_run(harness)).status == "executing"
    Path("go").touch()
    assert said((await run_in(harness, "verified")).outcome.result) == "task done"
    assert len(proxy.messages) == 1
