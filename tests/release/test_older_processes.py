"""A process of the last release, still running when its store is upgraded, starts no tool."""

import json
from pathlib import Path

import pytest

import pev
from tests.support import line

OLDER = """
import asyncio, json, sys
from pathlib import Path
import pev

async def main(settings, owner):
    assert not hasattr(pev.Harness, "pause")
    async with pev.Harness(owner) as ops:
        if owner != settings:
            await ops.assign_roles(agents=[sys.argv[3]])
        async with pev.Harness(settings) as harness:
            await serve(harness, ops)

async def serve(harness, ops):
    released = asyncio.Event()

    async def pay(name):
        Path(name).touch()
        if name == "running":
            await released.wait()

    async def call(name, risk="high", wait=False):
        with pev.context(call_id=name, wait=wait):
            await harness.execute("pay", {"name": name}, pay, risk=risk)

    async def request(name):
        try:
            await call(name)
        except pev.ApprovalPending as pending:
            return pending.run.id

    async def ending(work):
        try:
            await work
        except pev.PevError as error:
            return f"{type(error).__name__}: {error}"

    ids = {name: await request(name) for name in ("approved", "undecided", "waiting")}
    await ops.approve(ids["approved"])
    await ops.grant("pay", args={"name": "granted"})
    ids["grant"] = (await ops.grant("other", seconds=0.001)).id
    waiting = asyncio.create_task(call("waiting", wait=True))
    running = asyncio.create_task(call("running", "medium"))
    while not (Path("running").exists() and (await harness.run(ids["waiting"])).lease):
        await asyncio.sleep(0.02)
    print(json.dumps(ids))
    await asyncio.to_thread(input)
    released.set()
    attempts = [call("new", "medium"), call("approved"), call("granted"), waiting, running]
    attempts += [ops.approve(ids["undecided"]), ops.grant("pay")]
    print(json.dumps([await ending(attempt) for attempt in attempts]))

asyncio.run(main(*map(json.loads, sys.argv[1:3])))
"""


@pytest.fixture(params=["sqlite", "postgres"])
def urls(request, store_schema):
    """The agent's, and the owner's."""
    if request.param == "sqlite":
        return "pev.db", "pev.db"
    cluster = request.getfixturevalue("cluster")
    cluster.psql(f"CREATE ROLE {store_schema} LOGIN PASSWORD '{cluster.password}'")
    return cluster.url(store_schema, user=store_schema), cluster.url(store_schema)


def settings(url, **keys):
    return {"harness": {"executionMode": "plan-execute-verify", "store": {"url": url}, **keys}}


async def test_it_fails_closed_and_the_new_version_takes_over(spawn_released, urls, store_schema):
    older = spawn_released(OLDER, *(json.dumps(settings(url)) for url in urls), store_schema)
    ids = json.loads(await line(older))
    budgets = [{"tool": "pay", "max": 1}]
    async with (
        pev.Harness(settings(urls[1])) as ops,
        pev.Harness(settings(urls[0], budgets=budgets)) as agent,
    ):
        await ops.approve(ids["waiting"])
        size = await ops.journal_size()
        print(file=older.stdin, flush=True)
        endings = json.loads(await line(older))
        assert len(endings) == 7 and await ops.journal_size() == size
        for ending in endings:
            assert ending.startswith("StoreError") and "a newer " in ending
        assert "Do not repeat the call" in endings[4]
        names = ("new", "approved", "granted", "waiting", "running")
        assert [name for name in names if Path(name).exists()] == ["running"]

        # With the rights and the grants that the older version stored.
        assert (await agent.ledger_entry(ids["grant"])).status == "expired"
        with pev.context(call_id="approved"):
            assert await agent.execute("pay", {"name": "approved"}, dict, risk="high")
        with pytest.raises(pev.Rejected, match="over budget"):
            await agent.execute("pay", {"name": "granted"}, pytest.fail, risk="high")
        assert (await ops.audit()).ok
