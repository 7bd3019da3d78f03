import asyncio
import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

import pev
from pev.evidence import Bundle, Check, Contract, Item, LedgerEntry, Review, Run
from pev.evidence.errors import Conflict
from pev.evidence.store import Query, open_store
from pev.evidence.store.sqlite import schema
from pev.evidence.store.tables import TABLES
from tests.postgres.support import put
from tests.support import last_run, outside_data, sql


@pytest.fixture
async def store(tmp_path, store_settings):
    url = store_settings.get("store", {}).get("url")
    store = await open_store(url or tmp_path / "odd name?#%.db")
    yield store
    await store.close()


def assert_journal_covers_the_store():
    events = sql("SELECT seq, hash, doc FROM journal ORDER BY seq")
    assert [seq for seq, _, _ in events] == list(range(1, len(events) + 1))
    latest = {}
    for _, digest, doc in events:
        assert digest == hashlib.sha256(b"\0" + doc.encode()).digest()
        for written in json.loads(doc)["records"]:
            assert written["revision"] == latest.get(written["id"], (0,))[0] + 1
            latest[written["id"]] = (written["revision"], written["sha256"])
    stored = {
        id: (revision, hashlib.sha256(doc.encode()).hexdigest())
        for table in ("runs", "contracts", "bundles", "ledger", "tokens")
        for id, revision, doc in sql(f"SELECT id, revision, doc FROM {table}")
    }
    assert stored == latest


async def test_a_commit_is_all_or_nothing_and_spoils_no_other_in_its_batch(store):
    await put(store, Bundle(id="taken", revision=1))
    results = await asyncio.gather(
        *(
            put(store, Bundle(id=f"b{n}", revision=1), *[Bundle(id="taken", revision=1)] * (n % 2))
            for n in range(20)
        ),
        return_exceptions=True,
    )
    for n, result in enumerate(results):
        assert isinstance(result, Conflict) == (await store.get(Bundle, f"b{n}") is None) == n % 2
    assert [entry.seq for entry in await store.journal(0, 100, None)] == list(range(1, 12))


async def test_an_update_must_follow_the_stored_revision(store):
    first = Bundle(id="b", revision=1)
    await put(store, first)
    await put(store, replace(first, revision=2, title="won"))
    for revision in (1, 2, 4):
        with pytest.raises(Conflict):
            await put(store, replace(first, revision=revision))
    assert (await store.get(Bundle, "b")).title == "won"


async def test_a_cancelled_caller_leaves_no_transaction_open(store):
    task = asyncio.create_task(put(store, Bundle(id="a", revision=1)))
    await asyncio.sleep(0)
    task.cancel()
    await store.flush()
    assert await store.get(Bundle, "a")


async def test_a_loop_that_closes_in_mid_query_does_not_break_the_store(store):
    def abandon():
        loop = asyncio.new_event_loop()
        task = loop.create_task(put(store, Bundle(id="a", revision=1)))
        loop.run_until_complete(asyncio.sleep(0))
        task.cancel()
        loop.run_until_complete(asyncio.wait([task]))
        loop.close()

    await asyncio.to_thread(abandon)
    await put(store, Bundle(id="b", revision=1))
    assert await store.journal_size() == 2


async def test_commits_are_fsynced_to_a_private_wal_file(store, tmp_path):
    def pragmas(db):
        return [
            db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("journal_mode", "synchronous")
        ]

    assert await store._writing.run(pragmas) == ["wal", 2]
    assert {path.stat().st_mode & 0o077 for path in tmp_path.glob("*.db*")} == {0}


async def test_a_store_from_a_newer_version_is_refused_untouched(configure):
    async with pev.Harness(configure()):
        pass
    sql("PRAGMA user_version = 999")
    before = Path(".pev/pev.db").read_bytes()
    with pytest.raises(pev.StoreError, match="newer version"):
        await pev.Harness().runs()
    assert (Path(".pev/pev.db").read_bytes(), sorted(os.listdir(".pev"))) == (
        before,
        [".gitignore", "pev.db"],
    )


async def test_a_migration_keeps_the_records_and_is_all_or_nothing(
    configure, tmp_path, monkeypatch
):
    async with pev.Harness(configure()) as harness:
        await harness.create_bundle({"id": "old"})
    ((version,),) = sql("PRAGMA user_version")
    folder = shutil.copytree(schema.MIGRATIONS, tmp_path / "migrations")
    monkeypatch.setattr(schema, "MIGRATIONS", folder)
    (folder / "0999_next.sql").write_text("CREATE TABLE later (x);\nnonsense;\n")
    with pytest.raises(pev.StoreError):
        await harness.bundles()
    assert sql("PRAGMA user_version") == [(version,)]
    (folder / "0999_next.sql").write_text("CREATE TABLE later (x);\n")
    async with harness:
        assert (await harness.bundle("old")).id == "old"
    assert sql("PRAGMA user_version") == [(version + 1,)]


def test_two_processes_on_a_new_file_write_one_gap_free_journal(configure, spawn):
    configure()
    source = """
        import asyncio, pev
        async def main():
            async with pev.Harness() as harness:
                for _ in range(50):
                    await harness.create_bundle({})
        asyncio.run(main())
    """
    assert [writer.wait() for writer in [spawn(source), spawn(source)]] == [0, 0]
    assert sql("SELECT count(*) FROM journal") == [(100,)]
    assert_journal_covers_the_store()


async def test_every_change_is_in_the_journal_and_a_bundle_only_grows(harness):
    with pev.context(wait=False), pytest.raises(pev.ApprovalPending) as caught:
        await harness.execute("tool", {}, pytest.fail, risk="high")
    run = caught.value.run
    seen = []

    async def look():
        seen.append((await harness.bundle(run.evidence_bundle_id)).items)

    async def tool():
        await harness.add_evidence(run.evidence_bundle_id, Item(kind="note", title="meanwhile"))
        await look()

    await harness.approve(run.id)
    await look()
    await harness.execute("tool", {}, tool, risk="high")
    await look()
    await harness.verify(run.id)
    await look()
    await harness.create_token("ci", "viewer")
    for before, after in zip(seen, seen[1:], strict=False):  # noqa: RUF007
        assert after[: len(before)] == before and len(after) > len(before)
    assert_journal_covers_the_store()


async def test_a_bundle_with_no_run_even_where_pev_is_off():
    async with pev.Harness({}) as harness:
        bundle = await harness.create_bundle(Bundle(title="Docs", tags=["a", "a"], run_id="pev_x"))
        assert bundle.id.startswith("evb_") and bundle.run_id is None
        await asyncio.gather(*(harness.add_evidence(bundle.id, Item()) for _ in range(10)))
        await harness.add_evidence(bundle.id, Check(id="c", details="password=hunter22"))
        await harness.add_evidence(bundle.id, Review(reviewer="ops", decision="accepted"))
        (grown,) = await harness.bundles(tag="a")
        assert (len({item.id for item in grown.items}), len(grown.human_reviews)) == (10, 1)
        assert grown.checks[0].details == "password=[REDACTED]"
        with pytest.raises(pev.AlreadyExists):
            await harness.create_bundle({"id": bundle.id})
        with pytest.raises(pev.AlreadyExists):
            await harness.add_evidence(bundle.id, Check(id="c"))
        with pytest.raises(pev.InvalidInput, match="status"):
            await harness.add_evidence(bundle.id, Check(status="fine"))
        assert await harness.bundle(bundle.id) == grown


async def test_a_bundle_as_dotnet_writes_it(harness):
    bundle = await harness.create_bundle(
        {
            "Title": "\ud800",
            "Confidence": "High",
            "CreatedAtUtc": "2026-05-22T10:00:00.1234567+02:00",
            "UpdatedAtUtc": "0001-01-01T00:00:00+00:00",
            "Items": None,
        }
    )
    assert (bundle.confidence, bundle.title, bundle.items) == ("high", "\\ud800", [])
    assert bundle.created_at_utc.isoformat() == "2026-05-22T08:00:00.123456+00:00"
    assert bundle.updated_at_utc > bundle.created_at_utc
    assert await harness.bundles(created_to_utc="2026-05-23") == [bundle]
    assert await harness.bundles(created_from_utc="2026-05-23") == []


async def test_openclaws_example_bundle_is_kept_whole(harness):
    given = json.loads(outside_data("openclaw/bundle.json").read_text())
    bundle = await harness.bundle((await harness.create_bundle(given)).id)
    assert bundle.checks[0].command == given["checks"][0]["command"]
    assert (bundle.id, bundle.tags) == (given["id"], given["tags"])


async def test_a_damaged_record_is_a_store_error(harness):
    await harness.execute("tool", {}, lambda: None)
    sql("UPDATE runs SET doc = '{'")
    with pytest.raises(pev.StoreError, match="damaged"):
        await last_run(harness)


@pytest.fixture
def plans(store, monkeypatch):
    """The plan of each query that the store reads with."""
    read, plans = store._read, []

    async def explained(sql, **parameters):
        plans.append(str(await read(f"EXPLAIN QUERY PLAN {sql}", **parameters)))
        return await read(sql, **parameters)

    monkeypatch.setattr(store, "_read", explained)
    return plans


@pytest.mark.parametrize("oldest_first", [False, True])
async def test_every_filter_pages_on_an_index(store, plans, oldest_first):
    for kind in (Run, Contract, Bundle, LedgerEntry):
        names = {*TABLES[kind].copied, "tag"}
        for name in names - (
            {"harness_contract_id", "evidence_bundle_id"} if kind is Run else set()
        ):
            await store.page(kind, Query({name: "x"}, cursor="1.1", oldest_first=oldest_first))
            assert f"{name}=?" in plans[-1] and "TEMP B-TREE" not in plans[-1], plans[-1]


@pytest.mark.parametrize("oldest_first", [False, True])
@pytest.mark.parametrize("rare", ["actor_id", "channel_id"])
async def test_two_filters_page_on_the_index_of_the_rarer_value(store, plans, rare, oldest_first):
    common = {"actor_id": "x", "channel_id": "x"}
    bundles = [Bundle(id=f"b{n}", revision=1, **{**common, rare: "xy"[n % 2]}) for n in range(2100)]
    await put(store, *bundles)
    for value, count in (("x", 100), ("absent", 0)):
        page = await store.page(Bundle, Query({**common, rare: value}, oldest_first=oldest_first))
        assert len(page) == count and f"{rare}=?" in plans[-1], plans[-1]
