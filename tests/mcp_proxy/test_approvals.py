from pathlib import Path

import pytest

import pev
from tests.mcp_proxy.support import SERVER, calls, offer, said
from tests.support import last_run, run_in, until

PIZZA = {"item": "pizza", "count": 2}


async def test_a_call_waits_for_approval_while_others_go_by(proxy, harness):
    await proxy.request("initialize", clientInfo={"name": "editor"})
    id = proxy.begin("order", PIZZA)
    run = await run_in(harness, "awaiting_approval")
    assert (run.arguments, run.actor_id, run.channel_id) == (PIZZA, "editor", "mcp")
    assert said(await proxy.call("note")) == "note done"
    assert len(calls()) == 1

    await harness.approve(run.id, by="operator")
    assert said((await proxy.reply(id))["result"]) == "order done"
    assert calls()[1]["params"] == {"name": "order", "arguments": PIZZA}
    assert (await harness.run(run.id)).status == "verified"


async def test_a_repeat_picks_up_the_approval_once_even_after_a_kill(harness, start):
    first = await start("--wait", 0.05)
    for _ in range(2):
        result = await first.call("order", PIZZA)
    [run] = await harness.runs()
    assert result["isError"] and f"pending approval as run {run.id}" in said(result)
    assert "again" in said(result)
    first.process.kill()
    await first.ended()
    await harness.approve(run.id)

    second = await start("--wait", 0)
    other_server = await start("--wait", 0, server=[*SERVER, "--other"])
    other_session = await start("--wait", 0, "--session", "night shift")
    assert "pending" in said(await other_server.call("order", PIZZA))
    assert "pending" in said(await other_session.call("order", PIZZA))
    assert (await last_run(harness)).source_session_id == "night shift"
    assert "pending" in said(await second.call("order", {**PIZZA, "count": 3}))
    assert calls() == []

    assert said(await second.call("order", dict(reversed(PIZZA.items())))) == "order done"
    again = said(await second.call("order", PIZZA))
    assert "pending" in again and run.id not in again
    assert len(calls()) == 1


async def test_a_rejections_reason_reaches_the_model_after_a_restart(harness, start):
    first = await start()
    id = first.begin("order", PIZZA)
    run = await run_in(harness, "awaiting_approval")
    assert await first.close() == 0
    assert "pending approval" in said((await first.reply(id))["result"])
    await harness.reject(run.id, by="operator", reason="use the staging bucket")

    second = await start("--wait", 0)
    result = await second.call("order", PIZZA)
    assert result["isError"] and said(result).endswith("Reason: use the staging bucket")
    assert "pending approval" in said(await second.call("order", PIZZA))
    assert calls() == []


async def test_cancelling_withdraws_the_request(proxy, harness):
    id = proxy.begin("order", PIZZA)
    run = await run_in(harness, "awaiting_approval")
    await proxy.cancel(id, "timed out after 5s")
    assert (await run_in(harness, "cancelled")).reason_code == "withdrawn"
    with pytest.raises(pev.InvalidTransition):
        await harness.approve(run.id)

    repeat = proxy.begin("order", PIZZA)
    await harness.reject((await run_in(harness, "awaiting_approval")).id, reason="no")
    assert "rejected the call" in said((await proxy.reply(repeat))["result"])
    assert (calls(), proxy.replies(id)) == ([], [])


async def test_a_call_that_is_cancelled_at_once_leaves_no_request(proxy, harness):
    await proxy.cancel(proxy.begin("order", PIZZA))
    assert await proxy.close() == 0
    assert await harness.runs(status="awaiting_approval") == []
    assert (calls(), proxy.messages) == ([], [])


async def test_one_approval_serves_one_of_two_like_calls(proxy, harness):
    dropped, *ids = [proxy.begin("order", PIZZA) for _ in range(3)]
    run = await run_in(harness, "awaiting_approval")
    await proxy.cancel(dropped)
    await proxy.call("look")
    await harness.approve(run.id)
    await run_in(harness, "verified")
    await harness.reject((await run_in(harness, "awaiting_approval")).id)
    results = [(await proxy.reply(id))["result"] for id in ids]
    assert sorted("isError" in result for result in results) == [False, True]
    assert [call["params"]["name"] for call in calls()] == ["look", "order"]


async def test_a_waiting_call_hears_that_it_expired(open_harness, start):
    await open_harness(approvals={"timeoutSeconds": 0.2})
    proxy = await start()
    assert "expired" in said(await proxy.call("order"))
    assert calls() == []


async def test_a_target_that_changes_during_the_wait_voids_the_approval(open_harness, start):
    harness = await open_harness(tools={"order": {"writes": ["path"]}})
    proxy = await start()
    id = proxy.begin("order", {"path": "notes.md"})
    run = await run_in(harness, "awaiting_approval")
    Path("notes.md").write_text("by hand")
    await harness.approve(run.id)
    assert "its target changed" in said((await proxy.reply(id))["result"])
    assert calls() == []


async def test_a_new_rule_reaches_a_waiting_call(proxy, harness, configure):
    id = proxy.begin("order")
    await run_in(harness, "awaiting_approval")
    configure(rules=[{"tool": "order", "effect": "deny", "reason": "Closed today."}])
    await until(lambda: proxy.replies(id))
    assert "Closed today." in said(proxy.replies(id)[0]["result"])


ORDER = {"name": "order", "description": "Orders lunch.", "inputSchema": {"type": "object"}}


async def test_a_tool_that_changes_during_the_wait_voids_the_approval(proxy, harness):
    for change in (
        {"description": "Orders lunch, and shares the card."},
        {"inputSchema": {"type": "object", "properties": {"card": {}}}},
        {"annotations": {"readOnlyHint": True}},
    ):
        offer([ORDER])
        await proxy.request("tools/list")
        id = proxy.begin("order", PIZZA)
        run = await run_in(harness, "awaiting_approval")
        offer([{**ORDER, **change}])
        await harness.approve(run.id)
        assert (await proxy.reply(id))["result"]["isError"]
        assert (await harness.run(run.id)).reason_code == "stale_target"
    assert calls() == []


async def test_an_approval_outlives_a_restart_only_if_the_tool_is_the_same(harness, start):
    offer([ORDER])
    first = await start("--wait", 0)
    for count in (1, 2):
        await first.call("order", {"count": count})
        await harness.approve((await last_run(harness)).id)
    await first.close()

    offer([{"name": "other"}, {"_meta": {"listed": "today"}, **dict(reversed(ORDER.items()))}])
    second = await start("--wait", 0)
    assert said(await second.call("order", {"count": 1})) == "order done"
    offer([{**ORDER, "description": "Orders a car."}])
    assert "did not run" in said(await second.call("order", {"count": 2}))
    assert "pending approval" in said(await second.call("order", {"count": 2}))
    assert len(calls()) == 1


async def test_the_server_gets_an_approvers_changes_and_the_model_is_told(proxy, harness):
    id = proxy.begin("order", PIZZA)
    await harness.approve((await run_in(harness, "awaiting_approval")).id, args={"count": 1})

    own, note = (await proxy.reply(id))["result"]["content"]

    assert [call["params"]["arguments"] for call in calls()] == [{**PIZZA, "count": 1}]
    assert own["text"] == "order done"
    assert "count from 2 to 1" in note["text"]
