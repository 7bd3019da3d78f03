import pytest
from aiohttp.test_utils import TestServer

from pev.server import create_app
from tests.server.support import EVENTS, RUNS, Client, next_frame
from tests.support import park

SESSION = "/auth/session"


@pytest.fixture
def users():
    return {"ann": ("ann@example.com", "operator"), "bob": ("bob@example.com", "viewer")}


@pytest.fixture
async def client(harness, users):
    async def identify(request):
        return users.get(request.headers.get("X-User"))

    async with (
        TestServer(create_app(harness, identify=identify)) as server,
        Client(str(server.make_url(""))) as connected,
    ):
        yield connected


async def sign_in(client, user):
    client.headers = {"X-User": user}
    session = await client.get(SESSION)
    client.headers["X-CSRF-Token"] = session["csrfToken"]
    return session


async def test_a_decision_is_recorded_under_the_hosts_name_and_role(client, deploy):
    approve = f"{RUNS}/{(await park(deploy)).id}/approve"
    await client.get(RUNS, 401)
    assert (await sign_in(client, "bob"))["authMode"] == "host"
    await client.get(RUNS)
    assert "viewer" in (await client.post(approve, None, 403))["error"]
    await sign_in(client, "ann")
    assert (await client.post(approve))["run"]["decidedBy"] == "ann@example.com"


async def test_the_hosts_user_needs_their_own_csrf_token_and_its_cookie(client, deploy):
    approve = f"{RUNS}/{(await park(deploy)).id}/approve"
    others = (await sign_in(client, "bob"))["csrfToken"]
    await sign_in(client, "ann")
    for wrong in ("", others):
        await client.post(approve, None, 403, headers={"X-CSRF-Token": wrong})
    client.http.cookie_jar.clear()
    assert (await client.post(approve, None, 403))["code"] == "wrong_csrf_token"


async def test_tokens_still_work_and_a_proxys_bearer_is_left_to_the_host(harness, client):
    client.headers = {"X-User": "ann", "Authorization": "Bearer eyJ.of.proxy"}
    assert (await client.get(SESSION))["name"] == "ann@example.com"
    client.headers["Authorization"] = f"Bearer {await harness.create_token('ci', 'viewer')}"
    assert (await client.get(SESSION))["name"] == "ci"


@pytest.mark.parametrize("answer", [("ann", "admin"), ("", "operator"), "ann", True, False])
async def test_an_answer_that_names_nobody_lets_nobody_in(client, users, answer, caplog):
    users["ann"], client.headers = answer, {"X-User": "ann"}
    await client.get(RUNS, 500)
    assert "identify" in caplog.text


async def test_the_event_stream_ends_when_the_host_forgets_its_user(client, users, monkeypatch):
    monkeypatch.setattr("pev.server._streams.HEARTBEAT_SECONDS", 0.02)
    await sign_in(client, "ann")
    async with client.open("GET", EVENTS) as response:
        await next_frame(response)
        del users["ann"]
        await response.read()
    await client.get(RUNS, 401)
