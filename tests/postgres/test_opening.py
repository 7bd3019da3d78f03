import asyncio
import shutil
import subprocess
import sys

import pytest

import pev
from pev.evidence import Bundle
from pev.evidence.store import open_store
from pev.evidence.store.postgres import schema
from tests.postgres.cluster import free_port
from tests.postgres.support import harness_at, put


async def test_many_may_open_an_empty_database_at_once(open_at):
    stores = await asyncio.gather(*(open_at() for _ in range(12)))
    assert len({store.salt for store in stores}) == 1


async def test_a_newer_store_is_refused_untouched(store, open_at, db, cluster, store_schema):
    await db.execute("UPDATE pev_format SET version = 999")

    def dump():  # pg_dump fences its output with a random key
        return [line for line in cluster.dump(store_schema).splitlines() if "restrict" not in line]

    before = dump()
    with pytest.raises(pev.StoreError, match="newer version"):
        await open_at()
    assert dump() == before


async def test_another_programs_schema_is_refused_untouched(open_at, db, store_schema):
    await db.execute(f"CREATE SCHEMA {store_schema}; CREATE TABLE runs (miles int)")
    with pytest.raises(pev.StoreError, match="other program's"):
        await open_at()
    tables = await db.fetch("SELECT tablename FROM pg_tables WHERE schemaname = $1", store_schema)
    assert [name for (name,) in tables] == ["runs"]


async def test_a_migration_keeps_the_records_and_is_all_or_nothing(
    store, open_at, db, tmp_path, monkeypatch
):
    await put(store, Bundle(id="old", revision=1))
    version = await db.fetchval("SELECT version FROM pev_format")
    folder = shutil.copytree(schema.MIGRATIONS, tmp_path / "migrations")
    monkeypatch.setattr(schema, "MIGRATIONS", folder)
    (folder / "0999_next.sql").write_text("CREATE TABLE later (x int);\nSELECT 1 / 0;\n")
    with pytest.raises(pev.StoreError, match="division by zero"):
        await open_at()
    (folder / "0999_next.sql").write_text("CREATE TABLE later (x int);\n")
    upgraded = await open_at()
    assert (upgraded.salt, (await upgraded.get(Bundle, "old")).id) == (store.salt, "old")
    assert await db.fetchval("SELECT version FROM pev_format") == version + 1


async def test_a_database_that_cannot_hold_every_text_is_refused(cluster, db, store_schema):
    await db.execute(f"CREATE DATABASE {store_schema} ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(pev.StoreError, match="ENCODING 'UTF8'"):
        await open_store(cluster.url(database=store_schema))


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("postgresql://admin:hunter2@127.0.0.1:{port}/postgres", "Check the user and password"),
        ("postgresql://127.0.0.1:{port}/postgres?user=admin&password=hunter2", "Check the user"),
        ("postgresql://admin:hunter2@127.0.0.1:{port}/postgres?sslmode=hunter2", "Write it as"),
        ("postgresql://admin:hunter2@127.0.0.1:{port}/postgres?schema=a;b", "Name the schema"),
        ("postgresql://admin:hunter2@127.0.0.1:{closed}/postgres", "server is running"),
        ("postgresql://admin:hunter2/x@127.0.0.1:{port}/postgres", "percent-encode"),
        ("postgresql://admin:x@hunter2@127.0.0.1:{port}/postgres", "percent-encode"),
        ("postgresql://admin:hunter2#@127.0.0.1:{port}/postgres", "percent-encode"),
        ("postgresql://127.0.0.1:{port}/postgres?password=x&hunter2", "percent-encode"),
        ("mysql://admin:hunter2@127.0.0.1:{port}/postgres", "starts with postgresql://"),
    ],
)
async def test_a_bad_url_stops_the_tool_and_never_shows_the_password(
    cluster, caplog, url, complaint
):
    harness = harness_at(url.format(port=cluster.port, closed=free_port()))
    with pytest.raises(pev.StoreError, match=complaint) as caught:
        await harness.execute("tool", {}, pytest.fail)
    error, shown = caught.value, caplog.text
    while error is not None:
        shown += str(error)
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    assert "hunter2" not in shown


async def test_a_missing_driver_is_named(store_url, monkeypatch):
    monkeypatch.setitem(sys.modules, "asyncpg", None)
    with pytest.raises(pev.StoreError, match="extra `postgres`"):
        await open_store(store_url)


def test_sqlite_loads_no_driver():
    source = (
        "import asyncio, sys, pev; asyncio.run(pev.Harness({}).runs());"
        "sys.exit('asyncpg' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", source]).returncode == 0


async def test_the_signing_key_is_never_made_unasked(open_harness, tmp_path):
    harness = await open_harness(audit={"key": "pev.key"})
    await harness.execute("tool", {}, lambda: None)
    for signing in (harness.checkpoint, harness.public_keys):
        with pytest.raises(pev.PevError, match="no signing key"):
            await signing()
    assert not list(tmp_path.rglob("*.key"))
    await harness.rotate_key()
    await harness.checkpoint()
    assert (await harness.audit()).signed == await harness.journal_size()
