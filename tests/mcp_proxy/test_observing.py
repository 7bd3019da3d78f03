from pathlib import Path

from tests.mcp_proxy.support import said

SETTINGS = {
    "observe": True,
    "tools": {"note": {"verify": [{"check": "file_exists", "path": "missing"}]}},
    "rules": [{"tool": "note", "effect": "ask"}, {"tool": "look", "effect": "deny"}],
}


async def test_the_client_gets_the_servers_own_replies(open_harness, start):
    harness = await open_harness(**SETTINGS)
    proxy = await start()
    assert [said(await proxy.call(name)) for name in ("note", "look")] == ["note done", "look done"]
    assert await proxy.call("note", {"result": None}) is None
    runs = [(run.would, run.status) for run in await harness.runs()]
    assert runs == [("ask", "escalated"), ("deny", "verified"), ("ask", "failed")]


async def test_a_store_that_cannot_be_opened_stops_nothing(configure, start):
    Path("broken.db").write_text("This is no database. " * 20)
    configure(**SETTINGS, store={"url": "broken.db"})
    assert said(await (await start()).call("note")) == "note done"
    assert "nothing is enforced" in Path("stderr.log").read_text()
