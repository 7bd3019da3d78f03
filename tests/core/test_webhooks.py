import asyncio
import base64
import json
from contextlib import suppress

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from standardwebhooks import Webhook

import pev
from tests.core.test_policy import fate
from tests.support import last_run, stored_bytes, until

SECRET = "whsec_" + base64.b64encode(b"a key that is only for tests").decode()


class Receiver:
    def __init__(self):
        self.posts, self.answers, self.redirected = [], [], False

    async def hook(self, request):
        self.posts.append((await request.read(), dict(request.headers)))
        answer = self.answers.pop(0) if self.answers else 204
        if answer == "hang":
            await asyncio.Event().wait()
        return web.Response(status=answer, headers={"Location": "/elsewhere"})

    async def elsewhere(self, request):
        self.redirected = True
        return web.Response()

    async def got(self, count):
        await until(lambda: len(self.posts) >= count)
        return [Webhook(SECRET).verify(body, headers) for body, headers in self.posts]


@pytest.fixture
async def receiver():
    receiver, app = Receiver(), web.Application()
    app.add_routes(
        [web.post("/hook", receiver.hook), web.route("*", "/elsewhere", receiver.elsewhere)]
    )
    async with TestServer(app) as server:
        receiver.settings = {"url": str(server.make_url("/hook")), "secret": SECRET}
        yield receiver


async def test_the_default_events_arrive_signed_with_a_link(open_harness, receiver, tmp_path):
    harness = await open_harness(
        webhooks=[receiver.settings],
        approvals={"timeoutSeconds": 1},
        server={"publicUrl": "https://pev.example/ops/"},
    )
    await harness.execute("fine", {}, lambda: None)
    for check in (lambda call: False, lambda call: 1 / 0):
        with suppress(pev.RunError):
            await harness.execute("bad", {}, lambda: None, verify=[check])
    await fate(harness, "login", {"password": "hunter22"}, risk="high", goal="Use {password}")
    run = await harness.approve((await last_run(harness)).id)
    events = {event["type"]: event["data"] for event in await receiver.got(4)}
    assert set(events) == {"approval.requested", "approval.expired", "run.failed", "run.escalated"}
    assert events["approval.requested"]["consoleUrl"] == f"https://pev.example/ops/#/runs/{run.id}"
    assert (events["approval.expired"]["runId"], events["approval.expired"]["approved"]) == (
        run.id,
        True,
    )
    assert "hunter22" not in str(receiver.posts)
    assert SECRET.encode() not in stored_bytes(tmp_path) and SECRET not in repr(harness.settings)


async def test_an_unchecked_success_says_so(open_harness, receiver):
    harness = await open_harness(webhooks=[{**receiver.settings, "events": ["run.verified"]}])
    await harness.execute("tool", {}, lambda: None)
    (event,) = await receiver.got(1)
    assert event["data"]["effectChecked"] is False
    assert "effect was not checked" in event["data"]["summary"]


async def test_a_failure_is_retried_under_the_same_id_and_no_redirect_is_followed(
    open_harness, receiver
):
    receiver.answers = [307]
    harness = await open_harness(webhooks=[receiver.settings])
    await open_harness()
    await fate(harness, "tool", {}, risk="high")
    first, second = await receiver.got(2)
    assert len({headers["webhook-id"] for _, headers in receiver.posts}) == 1
    assert first == second and not receiver.redirected

    async def emptied():
        return ("webhooks", "passed") in [(c.id, c.status) for c in await harness.diagnose()]

    await until(emptied)
    assert len(receiver.posts) == 2


async def test_runs_go_on_while_the_receiver_hangs(open_harness, receiver):
    receiver.answers = ["hang"]
    harness = await open_harness(webhooks=[{**receiver.settings, "events": ["run.verified"]}])
    await harness.execute("tool", {}, lambda: None)
    await receiver.got(1)
    assert await harness.execute("tool", {}, lambda: "ran") == "ran"
    assert len(receiver.posts) == 1


PARKS = """
    import asyncio, sys, pev
    async def main():
        async with pev.Harness() as harness:
            with pev.context(wait=sys.argv[1] == "wait"):
                try:
                    await harness.execute("tool", {}, print, risk="high")
                except pev.ApprovalPending:
                    pass
    asyncio.run(main())
"""


async def test_one_that_was_pending_at_a_kill_is_delivered_after_a_restart(
    configure, open_harness, receiver, spawn
):
    receiver.answers = ["hang"]
    configure(webhooks=[receiver.settings])
    agent = spawn(PARKS, "wait")
    await receiver.got(1)
    agent.kill()
    await open_harness()
    await receiver.got(2)
    assert len({headers["webhook-id"] for _, headers in receiver.posts}) == 1


async def test_a_process_that_parks_and_exits_still_announces_it(configure, receiver, spawn):
    configure(webhooks=[receiver.settings])
    spawn(PARKS, "park")
    assert (await receiver.got(1))[0]["type"] == "approval.requested"


async def test_slack_gets_a_message_in_which_text_stays_text(open_harness, receiver):
    harness = await open_harness(webhooks=[{"url": receiver.settings["url"], "format": "slack"}])
    await fate(harness, "deploy", {"to": "<!channel>\n\u202e"}, risk="high", goal="Ship {to}")
    await until(lambda: receiver.posts)
    title, goal, _, link = json.loads(receiver.posts[0][0])["text"].split("\n")
    assert (title, goal) == (
        "*deploy needs approval* (high risk)",
        "Ship &lt;!channel&gt;\\n\\u202e",
    )
    assert (await last_run(harness)).id in link


@pytest.mark.parametrize(
    ("webhook", "said"),
    [
        ({"url": "ftp://a.invalid", "secret": SECRET}, "url"),
        ({"url": "http://a.invalid"}, "secret"),
        (
            {"url": "http://a.invalid", "secret": "whsec_not base64 at all, though long enough"},
            "secret",
        ),
        ({"url": "http://a.invalid", "secret": "env:PEV_TEST_UNSET"}, "secret"),
        ({"url": "http://a.invalid", "secret": SECRET, "events": ["run.faild"]}, "events"),
    ],
)
def test_a_wrong_webhook_is_a_settings_error(configure, webhook, said):
    with pytest.raises(pev.SettingsError, match=rf"webhooks\[0\]\.{said}"):
        pev.Harness(configure(webhooks=[webhook]))
