from pathlib import Path

from tests.mcp_proxy.support import calls, received, said
from tests.support import last_run, run_in, sql, until

SLOW = {"until": "go"}


async def test_the_servers_own_failures_fail_the_run_and_reach_the_client(proxy, harness):
    result = {"isError": True, "content": [{"type": "text", "text": "Disk full."}], "x": 1}
    assert await proxy.call("note", {"result": result}) == result
    run = await last_run(harness)
    assert (run.status, run.outcome.error) == ("failed", "ToolError: Disk full.")

    error = {"code": -32602, "message": "No such note.", "data": {"hint": 1}}
    assert (await proxy.reply(proxy.begin("note", {"error": error})))["error"] == error
    run = await last_run(harness)
    assert (run.status, run.outcome.error) == ("failed", "ToolError: No such note.")


async def test_a_reply_that_is_no_result_is_no_success(proxy, harness):
    assert "holds no result" in said(await proxy.call("note", {"result": None}))
    assert "not valid JSON" in said(await proxy.call("note", {"raw": '{"content":['}))
    assert await proxy.call("note", {"result": {"resultType": "later"}}) == {"resultType": "later"}
    await proxy.close()
    assert [run.reason_code for run in await harness.runs()] == ["outcome_unknown"] * 3


async def test_a_failed_check_reaches_the_model(open_harness, start):
    check = {"check": "file_exists", "path": "{path}"}
    harness = await open_harness(tools={"note": {"verify": [check]}})
    result = await (await start()).call("note", {"path": "spec.md"})
    assert result["isError"] and "spec.md to exist, but found that it is missing" in said(result)
    assert result["content"][1]["text"] == "note done"
    assert (await last_run(harness)).reason_code == "check_failed"


async def test_a_server_that_dies_in_mid_call_is_not_sent_the_call_again(harness, start):
    proxy = await start()
    bystander = proxy.begin("look", SLOW)
    await until(calls)
    result = await proxy.call("note", {"die": True})
    assert result["isError"] and "Outcome unknown" in said(result)
    assert "exited with status 3" in (await proxy.reply(bystander))["error"]["message"]
    assert await proxy.ended() == 1
    assert "Error: The MCP server exited with status 3." in Path("stderr.log").read_text()
    lost = await run_in(harness, "escalated")

    proxy = await start("--wait", 0)
    assert "pending approval" in said(await proxy.call("note", {"die": True}))
    assert lost.id in (await last_run(harness)).approval_reason
    assert len(calls()) == 2


async def test_a_result_that_comes_after_a_timeout_is_kept_for_one_repeat(proxy, harness):
    id = proxy.begin("note", SLOW)
    await until(calls)
    await proxy.cancel(id, "McpError: MCP error -32001: Request timed out")
    await proxy.request("ping")
    Path("go").touch()
    await run_in(harness, "verified")
    assert said(await proxy.call("note", SLOW)) == "note done"
    assert (len(calls()), received("notifications/cancelled"), proxy.replies(id)) == (1, [], [])
    await proxy.call("note", SLOW)
    assert len(calls()) == len(await harness.runs()) == 2


async def test_a_stop_is_passed_on_and_a_repeat_joins_the_call_that_runs_on(proxy, harness):
    id = proxy.begin("note", SLOW)
    await until(calls)
    await proxy.cancel(id)
    repeat = proxy.begin("note", SLOW)
    await proxy.request("ping")
    Path("go").touch()
    assert said((await proxy.reply(repeat))["result"]) == "note done"
    [call], [cancellation] = calls(), received("notifications/cancelled")
    assert cancellation["params"] == {"requestId": call["id"], "reason": "The user pressed Escape."}


async def test_a_call_that_was_stopped_has_an_unknown_outcome(proxy, harness):
    complaining = {**SLOW, "error": {"code": 0, "message": "Request cancelled"}}
    both = (complaining, {"until": "never"})
    ids = [proxy.begin("note", args) for args in both]
    await until(lambda: len(calls()) == 2)
    for id in ids:
        await proxy.cancel(id)
    await until(lambda: len(received("notifications/cancelled")) == 2)
    Path("go").touch()
    for args in both:
        assert "Outcome unknown" in said(await proxy.call("note", args))
    assert [run.unresolved for run in await harness.runs()] == [True, True]


async def test_an_answer_that_crossed_the_cancellation_is_kept_too(proxy):
    id = proxy.begin("note")
    await proxy.reply(id)
    await proxy.cancel(id)
    assert said(await proxy.call("note")) == "note done"
    assert len(calls()) == 1

    proxy.send(id=id + 1, method="ping")
    await proxy.cancel(id + 1)
    await proxy.call("note")
    assert len(calls()) == 2, "that cancellation was of the ping"


async def test_an_operators_cancel_and_a_timeout_are_passed_on(open_harness, start):
    harness = await open_harness(tools={"tag": {"timeout": 0.1}})
    proxy = await start()
    id = proxy.begin("note", SLOW)
    await until(calls)
    await harness.cancel((await last_run(harness)).id, by="operator")
    assert "cancelled by operator" in said((await proxy.reply(id))["result"])
    assert "timed out" in said(await proxy.call("tag", SLOW))
    await proxy.request("ping")
    cancelled = [found["params"]["requestId"] for found in received("notifications/cancelled")]
    assert cancelled == [call["id"] for call in calls()]


async def test_the_rounds_of_input_required_are_one_run_with_one_approval(proxy, harness):
    args = {"ask": True}
    id = proxy.begin("order", args)
    await harness.approve((await run_in(harness, "awaiting_approval")).id)
    question = (await proxy.reply(id))["result"]
    assert question == {"resultType": "input_required", "requestState": "round 1"}
    assert (await last_run(harness)).status == "executing"
    assert await proxy.call("order", args) == question

    answers = {"requestState": "round 1", "inputResponses": {"size": "large"}}
    changed = proxy.begin("order", {"ask": "for more"}, **answers)
    await harness.reject((await run_in(harness, "awaiting_approval")).id)
    assert (await proxy.reply(changed))["result"]["isError"]

    assert said(await proxy.call("order", args, **answers)) == "order done"
    assert [call["params"].get("inputResponses") for call in calls()] == [None, {"size": "large"}]
    assert [run.status for run in await harness.runs()] == ["rejected", "verified"]


async def test_input_that_never_comes_is_no_success(proxy, harness):
    await proxy.call("note", {"ask": True})
    assert await proxy.close() == 0
    assert (await last_run(harness)).reason_code == "outcome_unknown"


async def test_with_a_broken_store_nothing_governed_runs(proxy, harness):
    await proxy.request("ping")
    sql("ALTER TABLE runs RENAME TO mislaid")
    result = await proxy.call("note")
    assert result["isError"] and "did not run" in said(result)
    assert calls() == []
