"""A real server on a free port of loopback, and a client for it."""

import asyncio
from contextlib import asynccontextmanager, suppress

import aiohttp
import pytest

import pev
from pev.server import serve
from tests.support import last_run

RUNS = "/admin/harness/pev/runs"
INBOX = "/admin/harness/pev/inbox"
BUNDLES = "/admin/harness/evidence"
CONTRACTS = "/admin/harness/contracts"
LEDGER = "/admin/governance/ledger"
GRANTS = "/admin/governance/grants"
EXPORT = "/admin/trajectory/export"
EVENTS = "/admin/events"


@asynccontextmanager
async def serving(harness, port=0):
    ready = asyncio.get_running_loop().create_future()
    task = asyncio.create_task(serve(harness, "127.0.0.1", port, ready.set_result))
    try:
        await asyncio.wait([ready, task], return_when=asyncio.FIRST_COMPLETED)
        yield ready.result()
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


class Client:
    """Each call asserts the status that it expects, and returns the reply's JSON."""

    def __init__(self, url, token=None):
        self.url = url
        self.token = token
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        # The default jar drops the cookies of a host that is an IP address.
        self.http = aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True))

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.http.close()

    def open(self, method, path, headers=None, **options):
        headers = {**self.headers, **(headers or {})}
        return self.http.request(method, self.url + path, headers=headers, **options)

    async def call(self, method, path, expect=200, **options):
        async with self.open(method, path, **options) as self.response:
            reply = await self.response.json()
        assert self.response.status == expect, reply
        if expect >= 400:
            assert reply["success"] is False
            assert reply["error"]
        return reply

    async def get(self, path, expect=200, **params):
        return await self.call("GET", path, expect, params=params)

    async def post(self, path, body=None, expect=200, **options):
        return await self.call("POST", path, expect, json=body, **options)

    async def ids(self, path, **params):
        return [item["id"] for item in (await self.get(path, **params))["items"]]

    async def use_cookie(self):
        """Sign in as a browser does, and stop sending the token."""
        self.headers = {}
        session = await self.post("/auth/session", {"accountToken": self.token})
        self.headers = {"X-CSRF-Token": session["csrfToken"]}
        return session


def assert_holds(whole, part):
    """Every field of `part` is in `whole`, unchanged."""
    if isinstance(part, dict):
        for key, value in part.items():
            assert_holds(whole[key], value)
    elif isinstance(part, list):
        for got, value in zip(whole, part, strict=True):
            assert_holds(got, value)
    else:
        assert whole == part


async def next_frame(response):
    """The fields of the stream's next frame that has an id."""
    while True:
        frame = (await response.content.readuntil(b"\n\n")).decode()
        assert frame, "the stream ended"
        fields = dict(line.split(": ", 1) for line in frame.strip().split("\n"))
        if "id" in fields:
            return fields


async def escalate(harness):
    """Let a tool time out, and return its run."""

    @harness.tool(timeout=0.01)
    async def hang():
        await asyncio.Event().wait()

    with pytest.raises(pev.Escalated):
        await hang()
    return await last_run(harness)
