import json
from collections import Counter
from pathlib import Path

from tests.mcp_proxy.scripted_server import READS
from tests.mcp_proxy.support import NEWER_ERA, SERVER, calls, offer, received, said
from tests.support import last_run, outside_data

CHANGED = '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}'


async def test_githubs_tools_classify_by_their_annotations(harness, start):
    tools = [json.loads(line) for line in outside_data("mcp_tools.jsonl").read_text().splitlines()]
    offer(tools)
    proxy = await start("--wait", 0)
    for id in [proxy.begin(tool["name"], {"n": n}) for n, tool in enumerate(tools)]:
        await proxy.reply(id)
    runs = {run.arguments["n"]: run for run in await harness.runs(limit=200)}
    sent = {call["params"]["arguments"]["n"] for call in calls()}
    found = Counter(
        (
            tool["annotations"].get("readOnlyHint") or tool["annotations"].get("destructiveHint"),
            runs[n].risk_level if n in runs else "ungoverned",
            n in sent,
        )
        for n, tool in enumerate(tools)
    )
    assert found == {
        (True, "ungoverned", True): 58,
        (True, "high", False): 10,
        (None, "high", False): 25,
        (False, "medium", True): 24,
    }


async def test_the_settings_win_over_annotations(open_harness, start):
    harness = await open_harness(
        tools={"look": {"readOnly": False, "risk": "high"}, "order": {"readOnly": True}},
        rules=[{"tool": "count", "effect": "deny"}],
    )
    proxy = await start("--wait", 0)
    assert "pending approval" in said(await proxy.call("look"))
    assert "Policy denies" in said(await proxy.call("count"))
    assert said(await proxy.call("order")) == "order done"
    assert [run.tool_name for run in await harness.runs()] == ["count", "look"]


async def test_it_lists_once_and_again_after_a_change(harness, start):
    offer([{"name": "look", "annotations": READS}])
    proxy = await start("--wait", 0)
    assert said(await proxy.call("look")) == "look done"
    offer([{"name": "look"}])
    assert said(await proxy.call("look", {"say": CHANGED})) == "look done"
    assert len(received("tools/list")) == 1
    assert json.loads(CHANGED) in proxy.messages
    assert "pending approval" in said(await proxy.call("look"))


async def test_in_the_newer_era_a_listing_has_the_envelope_and_expires(harness, start):
    offer([{"name": "look", "annotations": READS}], ttlMs=0)
    proxy = await start("--wait", 0)
    meta = {**NEWER_ERA, "progressToken": 1}
    assert said(await proxy.call("look", _meta=meta)) == "look done"
    assert [listing["params"] for listing in received("tools/list")] == [{"_meta": NEWER_ERA}]
    offer([{"name": "look"}], ttlMs=0)
    result = await proxy.call("look", _meta=meta)
    assert (result["resultType"], result["isError"]) == ("complete", True)


async def test_doubt_makes_a_tool_destructive(harness, start):
    twice = [{"name": "twice"}, {"name": "twice", "annotations": READS}]
    offer([*twice, {"name": "vague", "annotations": {"readOnlyHint": "no", "destructiveHint": 0}}])
    proxy = await start("--wait", 0)
    for name in ("twice", "vague", "unlisted"):
        assert "pending approval" in said(await proxy.call(name))
    offer([], error={"code": -32601, "message": "No."})
    assert "pending approval" in said(await proxy.call("look"))
    assert calls() == []


async def test_a_path_that_the_server_may_read_otherwise_is_refused(open_harness, start, tmp_path):
    harness = await open_harness(tools={"n*": {"writes": "path"}})
    (tmp_path / "a/b").mkdir(parents=True)
    Path("link").symlink_to("a/b")

    async def is_refused(proxy, path):
        return "with an absolute path" in said(await proxy.call("note", {"path": path}))

    here, elsewhere = await start(server=[*SERVER, "."]), await start(server=[*SERVER, "--in=a"])
    assert await is_refused(here, "~/x") and await is_refused(here, f"{tmp_path}/link/../x")
    assert await is_refused(elsewhere, "x") and await is_refused(elsewhere, ["x"])
    assert calls() == []
    assert not await is_refused(here, "x")
    assert not await is_refused(elsewhere, f"{tmp_path}/a/../x")
    assert (await last_run(harness)).undoable

    await here.call("look", {"say": '{"jsonrpc":"2.0","id":0,"method":"roots/list"}'})
    assert await is_refused(here, "x")


async def test_a_setting_about_an_argument_that_the_tool_lacks_is_named(open_harness, start):
    offer([{"name": "note", "inputSchema": {"properties": {"path": {}, "text": {}}}}])
    await open_harness(
        tools={"note": {"secret": "txt", "writes": "path"}, "*": {"reads": "source"}},
        rules=[{"tool": "note", "args": {"file_path": "*.env"}, "effect": "deny"}],
    )
    proxy = await start("--wait", 0)
    for _ in range(2):
        await proxy.call("note", {"path": "a"})
    logged = Path("stderr.log").read_text()
    assert logged.count("has no effect") == 2
    assert 'tools.note.secret has no effect: note has no argument "txt"' in logged
    assert 'rules[0].args has no effect: note has no argument "file_path"' in logged
