from contextlib import AsyncExitStack

import asyncpg
import pytest

from pev.evidence.store import open_store


@pytest.fixture(scope="session")
def _roles(cluster):
    for name in ("agent", "ops"):
        cluster.psql(f"CREATE ROLE {name} LOGIN PASSWORD '{cluster.password}'")


@pytest.fixture
def store_url(cluster, store_schema):
    return cluster.url(store_schema)


@pytest.fixture
def store_settings(store_url):
    """Here every harness is on PostgreSQL, whatever `--store` says."""
    return {"store": {"url": store_url}}


@pytest.fixture
async def open_at(store_url):
    async with AsyncExitStack() as stack:

        async def open_one(url=store_url):
            store = await open_store(url)
            stack.push_async_callback(store.close)
            return store

        yield open_one


@pytest.fixture
async def store(open_at):
    return await open_at()


@pytest.fixture
async def connect(cluster, store_schema):
    """Open a plain connection to this test's schema."""
    async with AsyncExitStack() as stack:

        async def connect_one(user="admin"):
            settings = {"search_path": store_schema}
            db = await asyncpg.connect(cluster.url(user=user), server_settings=settings)
            stack.callback(db.terminate)
            return db

        yield connect_one


@pytest.fixture
async def db(connect):
    return await connect()
