import asyncio
import base64
import json
import time
from contextlib import suppress
from email.utils import formatdate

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
        self.times, self.headers = [], {"Location": "/elsewhere"}

    async def hook(self, request):
        self.posts.append((await request.read(), dict(request.headers)))
        self.times.append(time.time())
        answer = self.answers.pop(0) if self.answers else 204
        if answer == "hang":
            await asyncio.Event().wait()
        return web.Response(status=answer, headers=self.headers)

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


async def outbox_says(harness, text):
    return any(c.id == "webhooks" and text in c.summary for c in await harness.diagnose())


@pytest.mark.parametrize(
    ("status", "retry_after", "pause"),
    [(429, "2", 2), (503, "a date", 2), (502, None, 1), (429, "soon", 1)],
)
async def test_an_overloaded_receiver_gets_nothing_for_a_while_and_then_everything(
    open_harness, receiver, status, retry_after, pause
):
    harness = await open_harness(webhooks=[receiver.settings])
    receiver.answers = [status]
    start = time.time()
    if retry_after:
        date = formatdate(start + pause + 1, usegmt=True)
        receiver.headers["Retry-After"] = date if retry_after == "a date" else retry_after
    for number in range(5):
        await fate(harness, "pay", {"number": number}, risk="high")
    events = await receiver.got(6)
    assert len({event["data"]["runId"] for event in events}) == 5
    assert receiver.times[1] >= (start if retry_after == "a date" else receiver.times[0]) + pause


async def test_a_receiver_that_is_gone_gets_nothing_more(open_harness, receiver, caplog):
    receiver.answers = [410]
    harness = await open_harness(webhooks=[receiver.settings])
    for number in range(3):
        await fate(harness, "pay", {"number": number}, risk="high")
    await until(lambda: outbox_says(harness, "Given up: 3"))
    await fate(harness, "later", {}, risk="high")
    await until(lambda: outbox_says(harness, "Given up: 4"))
    assert len(receiver.posts) == 1
    assert caplog.text.count("410 Gone") == 1 and receiver.settings["url"] not in caplog.text


async def test_a_webhook_goes_through_the_proxy(open_harness, receiver, monkeypatch):
    proxy = receiver.settings["url"].removesuffix("/hook").replace("//", "//me:pw@")
    monkeypatch.setenv("http_proxy", proxy)
    monkeypatch.setenv("no_proxy", "")
    harness = await open_harness(webhooks=[{"url": "http://ops.invalid/hook", "secret": SECRET}])
    await fate(harness, "pay", {}, risk="high")
    await receiver.got(1)
    headers = receiver.posts[0][1]
    assert (headers["Host"], headers["Proxy-Authorization"]) == ("ops.invalid", "Basic bWU6cHc=")


async def slack_message(open_harness, receiver, name, args, **options):
    harness = await open_harness(webhooks=[{"url": receiver.settings["url"], "format": "slack"}])
    await fate(harness, name, args, risk="high", **options)
    await until(lambda: receiver.posts)
    return json.loads(receiver.posts[0][0]), await last_run(harness)


async def test_slack_is_told_who_asks_for_what_and_why_and_fetches_nothing(open_harness, receiver):
    args = {"to": "<!channel>\n\u202e *a* :x:", "password": "hunter22"}
    with pev.context(session_id="s1", actor_id="ada"):
        body, run = await slack_message(open_harness, receiver, "deploy", args, goal="Ship {to}")
    *facts, link = (block["text"] for block in body["blocks"])
    assert all((fact["type"], fact["emoji"]) == ("plain_text", False) for fact in facts)
    title, who, what, arguments, why = (fact["text"] for fact in facts)
    assert title == "deploy needs approval (high risk)"
    assert who.startswith("Who: actor ada, session s1")
    assert what == "What: Ship &lt;!channel&gt;\\n\\u202e *a* :x:"
    assert "to=&lt;!channel&gt;" in arguments and "password=" in arguments
    assert why == f"Why: {run.approval_reason}"
    assert link["text"].endswith(f"/#/runs/{run.id}|Review the request>")
    assert body["text"].split("\n") == [title, who, what, arguments, why, link["text"]]
    assert (body["unfurl_links"], body["unfurl_media"]) == (False, False)
    assert "hunter22" not in str(body)


async def test_slack_is_told_the_users_latest_words(open_harness, receiver):
    with pev.context(intent="Hello. " * 200 + "\n\nShip it, <!here>."):
        body, _ = await slack_message(open_harness, receiver, "deploy", {})
    [asked] = [line for line in body["text"].split("\n") if line.startswith("User asked: …")]
    assert asked.endswith("Hello. Ship it, &lt;!here&gt;.")


@pytest.mark.parametrize("char", ["&", "\U0001f600"])
async def test_a_slack_message_keeps_to_slacks_limits(open_harness, receiver, char):
    args = {**{f"text{n}": char * 9000 for n in range(30)}, "path": "a.txt"}
    with pev.context(session_id=char * 400, actor_id=char * 400, sender_id=char * 400):
        body, _ = await slack_message(open_harness, receiver, char * 200, args, goal=char * 500)
    header, *sections = (len(b["text"]["text"].encode("utf-16-le")) // 2 for b in body["blocks"])
    assert header <= 150 and max(sections) <= 3000 and len(body["text"]) <= 4000
    assert "Arguments: path=a.txt" in body["text"] and "needs approval" in body["text"]
    assert "&" not in body["text"].replace("&amp;", "")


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
