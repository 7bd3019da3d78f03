import asyncio

import asyncpg
import pytest

import pev
from pev.evidence.store.postgres import link
from tests.faults.support import charge, effects
from tests.postgres.cluster import find_pgbouncer, pgbouncer
from tests.postgres.support import harness_at
from tests.support import run_in, unavailable, until

IGNORED = "search_path,synchronous_commit,default_transaction_isolation,lock_timeout,options"


@pytest.fixture(autouse=True)
def installed():
    if not find_pgbouncer():
        unavailable("PgBouncer is not installed")


@pytest.mark.parametrize("settings", [{}, {"ignore_startup_parameters": IGNORED}])
async def test_session_mode_reaches_the_same_store(cluster, store_schema, db, harness, settings):
    await charge(harness, "direct")
    with pgbouncer(cluster, **settings) as port:
        async with harness_at(cluster.url(store_schema, port=port)) as pooled:
            await charge(pooled, "direct")
            waiting = asyncio.create_task(charge(pooled, "pooled", risk="high"))
            await harness.approve((await run_in(harness, "awaiting_approval")).id)
            await waiting
            assert (await pooled.audit()).ok
    await charge(harness, "pooled", risk="high")
    assert effects() == ["direct", "pooled"]
    assert not await db.fetch("SELECT FROM pg_tables WHERE schemaname = 'public'")


async def test_settings_take_effect_though_the_pooler_ignores_them(cluster, store_schema, open_at):
    with pgbouncer(cluster, ignore_startup_parameters=IGNORED) as port:
        options = "&options=-c%20work_mem%3D7MB%20-c%20synchronous_commit%3Doff"
        store = await open_at(cluster.url(store_schema, port=port) + options)
        names = ("work_mem", "synchronous_commit", "lock_timeout")
        shown = [await store._read(f"SHOW {name}") for name in names]
        assert shown == [[("7MB",)], [("on",)], [("10s",)]]
        assert await store._read("SELECT current_schema()") == [(store_schema,)]


async def fill_pool(db, clients, size):
    """Hold up a query of each client, until the pooler has opened so many sessions."""
    key = db.get_server_pid()
    waiting = "SELECT count(*) >= $2 FROM pg_locks WHERE $1 = ANY(pg_blocking_pids(pid))"
    async with db.transaction():
        await db.execute(f"SELECT pg_advisory_xact_lock({key})")
        query = f"SELECT pg_advisory_xact_lock_shared({key})"
        queries = asyncio.gather(*(client.execute(query) for client in clients))
        await until(lambda: db.fetchval(waiting, key, size))
    await queries


@pytest.mark.parametrize(
    "settings",
    [
        {"pool_mode": "transaction"},
        {"pool_mode": "transaction", "default_pool_size": 1},
        {"pool_mode": "transaction", "server_round_robin": 1},
        {"pool_mode": "statement"},
    ],
)
async def test_a_shared_session_is_refused_by_name_and_left_clean(
    cluster, store_schema, db, settings
):
    with pgbouncer(cluster, **settings) as port:
        url = cluster.url(port=port)
        others = [await asyncpg.connect(url, statement_cache_size=0) for _ in range(3)]
        await fill_pool(db, others, settings.get("default_pool_size", len(others)))
        for _ in range(2):
            with pytest.raises(pev.StoreError, match=r"transaction mode.*pool_mode = session"):
                await charge(harness_at(cluster.url(store_schema, port=port)), "c")
        for other in others:
            assert await other.fetchval("SHOW enable_seqscan") == "on"
            other.terminate()
    assert effects() == []
    assert not await db.fetch("SELECT FROM pg_namespace WHERE nspname = $1", store_schema)


async def test_a_setting_that_does_not_last_is_an_error(cluster, store_schema, monkeypatch):
    async def unnoticed(*_):
        pass

    monkeypatch.setattr(link, "require_own_session", unnoticed)
    resetting = {"server_reset_query": "RESET ALL", "server_reset_query_always": 1}
    with (
        pgbouncer(cluster, pool_mode="transaction", default_pool_size=1, **resetting) as port,
        pytest.raises(pev.StoreError, match="search_path did not take effect"),
    ):
        await charge(harness_at(cluster.url(store_schema, port=port)), "c")
