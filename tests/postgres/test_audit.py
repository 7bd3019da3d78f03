"""`pev audit check` on PostgreSQL, and the copy from SQLite."""

import json
from datetime import timedelta
from pathlib import Path

import pytest

import pev
from pev.evidence.store.tables import KINDS
from tests.postgres.cluster import free_port
from tests.postgres.support import harness_at
from tests.proofs.support import Story, faults
from tests.support import cli, last_run, until

EDITS = {
    "text": "{0} = coalesce({0}, '') || ' '",
    "bigint": "{0} = coalesce({0}, 0) + 1000",
    "boolean": "{0} = {0} IS NOT TRUE",
    "bytea": "{0} = sha256({0})",
}


async def tell(harness):
    story = Story(harness)
    story.run = await story.approved({"amount": 100, "to": "nul\0"})
    await harness.create_bundle({"id": "posted", "tags": ["a", "b"]})
    await harness.grant("unused")
    story.token = await harness.create_token("reader", "viewer")
    for number in range(8):
        await story.plain(f"text-{number}", call_id=f"call-{number}")
    story.checkpoint = await harness.checkpoint()
    return story


@pytest.fixture
async def signed(open_harness):
    harness = await open_harness(audit={"key": "pev.key"})
    await harness.rotate_key()
    await tell(harness)
    assert (await harness.audit()).problems == []
    return harness


@pytest.mark.parametrize("table", [*KINDS, "journal", "tags", "tree", "checkpoints"])
async def test_a_change_to_any_column_or_a_lost_row_is_found(signed, db, table):
    columns = await db.fetch(
        "SELECT column_name, data_type FROM information_schema.columns "
        "WHERE table_schema = current_schema() AND table_name = $1 AND column_name <> 'place'",
        table,
    )
    first = f"WHERE ctid = (SELECT ctid FROM {table} ORDER BY 1 LIMIT 1)"
    edits = [f"UPDATE {table} SET {EDITS[kind].format(name)} {first}" for name, kind in columns]
    if table != "checkpoints":  # only a saved checkpoint can show that one is gone
        edits.append(f"DELETE FROM {table} {first}")
    await db.execute(f"CREATE TEMP TABLE kept AS TABLE {table}")
    for edit in edits:
        await db.execute(edit)
        assert not (await signed.audit()).ok, edit
        await db.execute(
            f"DELETE FROM {table}; INSERT INTO {table} OVERRIDING SYSTEM VALUE TABLE kept"
        )
    assert (await signed.audit()).ok


@pytest.mark.parametrize("table", [*KINDS, "tags"])
async def test_an_added_row_is_named(signed, db, table):
    await db.execute(f"CREATE TEMP TABLE added AS TABLE {table} LIMIT 1")
    unique = {"runs": ", call_key = NULL", "tokens": ", live_name = NULL, secret_hash = ''"}
    await db.execute(
        f"UPDATE added SET id = 'smuggled' {unique.get(table, '')};"
        f"INSERT INTO {table} OVERRIDING USER VALUE TABLE added"
    )
    assert "smuggled: " in faults(await signed.audit())


async def test_a_cut_log_fails_only_against_a_saved_checkpoint(signed, db):
    await signed.create_bundle({"id": "unwanted"})
    saved = await signed.checkpoint()
    await db.execute(
        "DELETE FROM checkpoints; DELETE FROM bundles WHERE id = 'unwanted';"
        "DELETE FROM journal WHERE subject = 'unwanted'"
    )
    assert (await signed.audit()).ok
    assert "saved checkpoint" in faults(await signed.audit(checkpoints=[saved]))


async def test_a_process_with_the_key_signs_and_queues_its_checkpoints(signed, open_harness, db):
    hook = {"url": f"http://127.0.0.1:{free_port()}/", "events": ["audit.checkpoint"]}
    hook["secret"] = f"whsec_{'A' * 32}"
    await open_harness(audit={"key": "pev.key", "checkpointSeconds": 0.05}, webhooks=[hook])
    await signed.create_bundle({})
    body = await until(lambda: db.fetchval("SELECT body FROM outbox"))
    assert json.loads(body)["data"]["size"] == (await signed.audit()).signed


async def test_changes_to_the_structure_are_named(signed, db):
    await db.execute(
        "DROP INDEX runs_call;"
        "CREATE OR REPLACE FUNCTION guard(change jsonb) RETURNS void LANGUAGE sql AS '';"
        "CREATE RULE hide AS ON INSERT TO ledger DO INSTEAD NOTHING;"
        "UPDATE log SET salt = 'other'"
    )
    found = faults(await signed.audit())
    for words in ("runs_call was dropped", "guard was changed", "hide was added", "salt: "):
        assert words in found
    await db.execute("ALTER TABLE runs DROP COLUMN due")
    with pytest.raises(pev.StoreError, match="runs was altered"):
        await signed.audit()


async def test_pruning_removes_content_and_keeps_the_proofs(signed, cluster, store_schema):
    assert "text-3" in cluster.dump(store_schema)
    report = await signed.prune(timedelta(0))
    assert (report.runs, report.scrubbed) == (9, False)
    assert "text-3" not in cluster.dump(store_schema) and (await signed.audit()).ok


@pytest.fixture
async def old(open_harness):
    return await open_harness(store={"url": ".pev/pev.db"})


async def test_a_copy_keeps_every_promise_of_the_old_store(old, store_url, monkeypatch):
    story = await tell(old)
    await old.execute("write", {"path": "a"}, lambda path: Path(path).touch(), writes=["path"])
    wrote, parked = await last_run(old), await story.ask({"amount": 7})
    (key,) = await old.public_keys()
    receipt = await old.receipt(story.run.id)
    monkeypatch.setenv("NEW_STORE", store_url)
    report = json.loads((await cli("store", "copy", "env:NEW_STORE", "--json")).stdout)

    moved = {"audit": {"key": report["keyFile"]}, "snapshots": {"folder": report["snapshotFolder"]}}
    async with harness_at(store_url, **moved) as new:
        for listing in ("runs", "contracts", "bundles", "ledger", "journal", "tokens"):
            assert await getattr(new, listing)() == await getattr(old, listing)()
        assert await new.receipt(story.run.id) == receipt
        assert (await new.authenticate(story.token)).name == "reader"
        with pev.context(session_id="s", actor_id="agent", call_id="call-1"):
            assert await new.execute("echo", {"text": "text-1"}, pytest.fail) == "text-1"
        await new.approve(parked.id)
        assert (await Story(new).ask({"amount": 7})).status == "verified"
        await new.rollback(wrote.id)
        assert not Path("a").exists()
        Path("receipt.json").write_bytes(await new.receipt(parked.id, checkpoint=story.checkpoint))
        checked = await new.audit(checkpoints=[story.checkpoint], keys=[key])
    assert checked.ok and checked.anchored and checked.events > report["events"]
    await cli("audit", "verify", "receipt.json", "--key", key)


async def test_a_target_that_is_in_use_is_refused(old, store_url):
    await old.create_bundle({"id": "old"})
    async with harness_at(store_url) as new:
        await new.create_bundle({"id": "new"})
        assert "not empty" in (await cli("store", "copy", store_url, status=1)).stderr
        assert [bundle.id for bundle in await new.bundles()] == ["new"] and (await new.audit()).ok
        with pytest.raises(pev.InvalidInput, match="already"):
            await new.copy_store(store_url)
    assert "postgresql://" in (await cli("store", "copy", "other.db", status=2)).stderr


async def test_nothing_is_copied_from_a_store_that_is_being_written(old, store_url, db, spawn):
    await old.create_bundle({"id": "before"})
    source = "import asyncio, pev; asyncio.run(pev.Harness().create_bundle({}))"
    with pytest.raises(pev.StoreError, match="written to during the copy"):
        await old.copy_store(store_url, progress=lambda done, _: done == 1 and spawn(source).wait())
    assert await db.fetchval("SELECT count(*) FROM bundles") == 0
    assert (await old.copy_store(store_url)).records == 2


async def test_a_process_that_opened_the_target_before_the_copy_runs_nothing(old, store_url):
    async with harness_at(store_url) as early:
        await old.copy_store(store_url)
        with pytest.raises(pev.StoreError, match="Restart this process"):
            await early.execute("tool", {}, pytest.fail)
