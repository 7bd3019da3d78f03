import pev
from tests.server.support import Client, serving


async def test_the_console_can_tell_that_nothing_is_enforced(open_harness):
    harness = await open_harness(observe=True)
    with pev.context(intent="Ship it."):
        await harness.execute("deploy", {}, lambda: None, risk="high")
    token = await harness.create_token("audit", "viewer")
    async with serving(harness) as url, Client(url, token) as viewer:
        assert (await viewer.get("/auth/session"))["observe"] is True
        [run] = (await viewer.get("/admin/harness/pev/runs"))["items"]
    assert (run["observed"], run["would"], run["intent"]) == (True, "ask", "Ship it.")
