"""`decided`, and the manual's web application."""

import asyncio
import socket
from contextlib import suppress

import aiohttp
import pytest

import pev
from tests.approvers.shop import ONE, TWO, declare
from tests.support import blocks, park, run_in, until


async def test_decided_outlasts_a_vote_and_follows_an_edit(open_harness):
    agent, operator = await open_harness(rules=[ONE, TWO]), await open_harness()
    request = await park(declare(agent)[0], "A", 900)
    waiting = asyncio.create_task(agent.decided(request.id))

    await operator.approve(request.id, by="ann")
    edited = await operator.approve(request.id, by="ann", args={"amount": 800})
    assert not (await asyncio.wait([waiting], timeout=0.2))[0]
    approved = await operator.approve(edited.id, by="bob")

    assert await waiting == approved == await agent.decided(request.id)


async def test_decided_returns_for_a_grant_that_covers_the_request(open_harness):
    agent, operator = await open_harness(rules=[ONE]), await open_harness()
    refund, paid = declare(agent)
    waiting = asyncio.create_task(agent.decided((await park(refund, "A", 200)).id))

    await operator.grant("refund", args={"order": "B"})
    assert not (await asyncio.wait([waiting], timeout=0.3))[0]
    await operator.grant("refund", args={"order": "A"})

    request = await waiting
    assert request == await agent.decided(request.id)
    await refund("A", 200)
    assert paid == [("A", 200)]


@pytest.mark.parametrize("ending", ["reject", "cancel", "withdraw"])
async def test_decided_returns_however_the_request_ends(open_harness, ending):
    harness = await open_harness(rules=[ONE])
    request = await park(declare(harness)[0], "A", 200)

    run, ended = await asyncio.gather(
        harness.decided(request.id), getattr(harness, ending)(request.id)
    )

    assert run == ended


async def test_decided_returns_on_expiry(open_harness):
    harness = await open_harness(rules=[ONE], approvals={"timeoutSeconds": 0.2})
    request = await park(declare(harness)[0], "A", 200)

    assert (await harness.decided(request.id)).reason_code == "expired"
    with pytest.raises(pev.NotFound):
        await harness.decided("pev_none")


WEB_APPLICATION = """
import sqlite3, sys
from aiohttp import web

jobs, tasks = sqlite3.connect("jobs.db", isolation_level=None), set()
jobs.execute("CREATE TABLE IF NOT EXISTS jobs (id TEXT PRIMARY KEY, amount INT, answer TEXT)")

async def finish(id, amount):
    jobs.execute("UPDATE jobs SET answer = ? WHERE id = ?", [await work(id, amount), id])

async def put_job(request):
    job = request.match_info["id"], int(await request.text())
    if jobs.execute("INSERT OR IGNORE INTO jobs VALUES (?, ?, NULL)", job).rowcount:
        tasks.add(asyncio.create_task(finish(*job)))
    return web.Response(status=202)

async def get_job(request):
    id = request.match_info["id"]
    row = jobs.execute("SELECT answer FROM jobs WHERE id = ?", [id]).fetchone()
    return web.json_response({"answer": row and row[0]})

async def lifetime(app):
    async with harness:
        for job in jobs.execute("SELECT id, amount FROM jobs WHERE answer IS NULL").fetchall():
            tasks.add(asyncio.create_task(finish(*job)))
        yield

app = web.Application()
app.cleanup_ctx.append(lifetime)
app.add_routes([web.put("/jobs/{id}", put_job), web.get("/jobs/{id}", get_job)])
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]))
"""


async def test_the_web_application_goes_on_in_another_process(harness, spawn):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (recipe,) = blocks("docs/guides/resuming.md", "python")
    source = recipe + WEB_APPLICATION

    async def ask(method, id, **options):
        with suppress(aiohttp.ClientConnectionError):
            url = f"http://127.0.0.1:{port}/jobs/{id}"
            async with aiohttp.request(method, url, **options) as reply:
                return reply.status == 202 or (await reply.json())["answer"]

    first, requests = spawn(source, port), {}
    for id in "ab":
        await until(lambda id=id: ask("PUT", id, data="900"))
        requests[id] = await run_in(harness, "awaiting_approval", source_session_id=id)
    first.kill()
    first.wait()

    await harness.approve(requests["a"].id, args={"amount": 600})
    spawn(source, port)
    assert await until(lambda: ask("GET", "a")) == "Refunded 600."
    assert await ask("GET", "b") is None
    await harness.reject(requests["b"].id, by="ann", reason="Paid already.")
    assert "Paid already." in await until(lambda: ask("GET", "b"))
    assert len(await harness.runs(status="verified")) == 1
