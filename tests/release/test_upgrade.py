"""A store that the released code has just been working on is taken over by this code."""

import json
import signal
from pathlib import Path

import pytest

import pev
from tests.release.agent import ARGUMENTS, WHO

MAKE = """
    import asyncio, pathlib, sys
    import pev
    from tests.release.record import call, work

    async def main():
        assert not hasattr(pev.Harness, "task"), "this is not the released code"
        async with pev.Harness("pev.json") as harness:
            await harness.rotate_key()
            approved = await work(harness)
            await call("refused", harness.execute, "pay", {"to": "refused"}, dict, risk="high")
            await harness.grant("pay", args={"to": "often"}, by="ops")
            pathlib.Path("checkpoint").write_text(await harness.checkpoint())
            pathlib.Path("receipt").write_bytes(await harness.receipt(approved))
            if len(sys.argv) > 1:
                await harness.assign_roles(agents=sys.argv[1:2], operators=sys.argv[2:])

    asyncio.run(main())
"""

MIGRATE_AND_DIE = """
    import asyncio, os, signal, sys
    import pev
    from pev.evidence.store.sqlite.database import Database

    def die_at(sql):
        if sys.argv[1] in sql:
            os.kill(os.getpid(), signal.SIGKILL)

    def wrap(owner, name):
        method = getattr(owner, name)
        setattr(owner, name, lambda db, sql, *args: die_at(sql) or method(db, sql, *args))

    if sys.argv[2] == "postgres":
        import asyncpg
        wrap(asyncpg.Connection, "fetch")
    else:
        wrap(Database, "execute")
    asyncio.run(pev.Harness("pev.json").runs())
"""

COUNT = """
    import asyncio, pev

    async def main():
        async with pev.Harness("pev.json") as harness:
            print(len(await harness.runs()), (await harness.audit()).ok)

    asyncio.run(main())
"""


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, store_schema, spawn_released):
    """The kind of the old store. Its owner, operator and agent have a settings file each."""
    urls, roles = dict.fromkeys(["pev", "operator", "agent"], ".pev/pev.db"), []
    if request.param == "postgres":
        cluster = request.getfixturevalue("cluster")
        urls["pev"] = cluster.url(store_schema)
        for kind in ("agent", "operator"):
            roles.append(f"{kind}_{store_schema}")
            cluster.psql(f"CREATE ROLE {roles[-1]} LOGIN PASSWORD '{cluster.password}'")
            urls[kind] = cluster.url(store_schema, user=roles[-1])
    for name, url in urls.items():
        settings = {
            "executionMode": "plan-execute-verify",
            "store": {"url": url},
            "snapshots": {"folder": "snapshots"},
            "audit": {} if name == "agent" else {"key": "signing.key"},
        }
        Path(f"{name}.json").write_text(json.dumps({"harness": settings}))
    assert spawn_released(MAKE, *roles).wait() == 0
    return request.param


async def test_its_work_goes_on_under_the_roles_that_it_had(store):
    async def pay(call_id, **args):
        with pev.context(call_id=call_id, wait=False, **WHO):
            return await agent.execute("pay", args, lambda **_: "paid", risk="high")

    async with pev.Harness("pev.json") as owner:
        runs = {run.call_id: run for run in await owner.runs()}
    async with pev.Harness("operator.json") as operator, pev.Harness("agent.json") as agent:
        await operator.approve(runs["pending"].id, by="ops")
        await operator.reject(runs["refused"].id, by="ops")
        assert await pay("pending", to="pending", token="hush") == "paid"
        assert await pay("new", to="often") == "paid"
        with pytest.raises(pev.Rejected):
            await pay("refused", to="refused")

        with pev.context(call_id="values", **WHO):
            assert await agent.execute("values", ARGUMENTS, pytest.fail) == {"ok": "é"}
        with pev.context(call_id="pruned", **WHO), pytest.raises(pev.AlreadyRan):
            await agent.execute("note", {}, pytest.fail)

        (plan,) = [run for run in runs.values() if run.kind == "plan"]
        assert Path("a.txt").exists() and Path("b.txt").exists()
        for run in (runs["wrote"], plan):
            assert (await operator.rollback(run.id, by="ops")).status == "rolled_back"
        assert not Path("a.txt").exists() and not Path("b.txt").exists()

        keys, checkpoint = await operator.public_keys(), Path("checkpoint").read_text()
        assert pev.verify_receipt(Path("receipt").read_bytes(), keys).run_id == runs["approved"].id
        for name in ("approved", "pending", "wrote"):
            receipt = await operator.receipt(runs[name].id, checkpoint=checkpoint)
            assert pev.verify_receipt(receipt, keys, checkpoint).run_id == runs[name].id
        pev.verify_receipt(await operator.receipt(WHO["session_id"]), keys)
        assert (await operator.report(WHO["session_id"])).calls
        assert (await operator.audit(checkpoints=[checkpoint])).problems == []


async def test_a_migration_that_is_killed_midway_loses_nothing(store, spawn, spawn_released):
    before = spawn_released(COUNT).stdout.read().split()
    last_statement = {"sqlite": "PRAGMA user_version = ", "postgres": "UPDATE pev_format"}[store]
    assert spawn(MIGRATE_AND_DIE, last_statement, store).wait() == -signal.SIGKILL
    assert spawn_released(COUNT).stdout.read().split() == before
    async with pev.Harness("pev.json") as harness:
        assert [str(len(await harness.runs())), str((await harness.audit()).ok)] == before
    assert before[1] == "True"
