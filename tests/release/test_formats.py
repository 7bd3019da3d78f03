"""What was stored with a release opens, whole, in every later one."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime
from hashlib import sha256
from pathlib import Path

import msgspec
import pytest

import pev
from pev.evidence.store.sql import migrations
from tests.release.agent import ARGUMENTS, SETTINGS, WHO
from tests.release.record import SINCE_FORMAT_2
from tests.support import ROOT

FORMATS = sorted(Path(__file__).parent.glob("format-*"))
READERS = {"runs": "run", "contracts": "contract", "bundles": "bundle", "ledger": "ledger_entry"}
RELEASED_MIGRATIONS = {
    "sqlite": ["4f9494553beef59e", "641c86e16514bf94"],
    "postgres": ["e5da08719870afac", "edad04202dbfb0ad"],
}


@pytest.fixture(params=FORMATS, ids=lambda path: path.name)
def recorded(request):
    folder = shutil.copytree(request.param, Path(".pev"))
    (folder / "pev.db").write_bytes(gzip.decompress((folder / "pev.db.gz").read_bytes()))
    return folder


@pytest.fixture(params=["sqlite", "postgres"])
def settings(request, recorded, store_schema):
    """Those of the recorded store, which on PostgreSQL holds the same as on SQLite."""
    if request.param == "sqlite":
        return SETTINGS
    cluster = request.getfixturevalue("cluster")
    cluster.psql(f"CREATE DATABASE {store_schema}")
    url = cluster.url(database=store_schema)
    cluster.psql(gzip.decompress((recorded / "postgres.sql.gz").read_bytes()).decode(), url)
    beside = {"snapshots": {"folder": ".pev/pev.db-snapshots"}, "audit": {"key": ".pev/pev.pub"}}
    return {"harness": {**SETTINGS["harness"], "store": {"url": url}, **beside}}


def holds(new, old):
    """A later version may add keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


async def test_every_record_comes_back_whole(recorded, settings):
    with closing(sqlite3.connect(recorded / "pev.db")) as db:
        stored = {name: db.execute(f"SELECT id, doc FROM {name}").fetchall() for name in READERS}
        events = [json.loads(doc) for (doc,) in db.execute("SELECT doc FROM journal ORDER BY seq")]
        (pending,) = db.execute("SELECT id FROM runs WHERE status = 'awaiting_approval'").fetchone()
    then = datetime.fromisoformat(events[-1]["atUtc"])  # before its grants expired
    async with pev.Harness(settings, clock=lambda: then) as harness:
        for name, rows in stored.items():
            assert {record.id for record in await getattr(harness, name)()} >= dict(rows).keys()
            for id, doc in rows:
                record = await getattr(harness, READERS[name])(id)
                # The request had expired when format 1 was copied to PostgreSQL.
                if pending not in (id, getattr(record, "run_id", None)):
                    assert holds(msgspec.to_builtins(record), json.loads(doc)), id
        assert (await harness.run(pending)).arguments["to"] == "pending"
        journal = [msgspec.to_builtins(entry.event) for entry in await harness.journal()]
        assert holds(journal[: len(events)], events)
        assert [token.name for token in await harness.tokens()] == ["reader"]
        assert len(await harness.bundles(tag="manual")) == 1


async def test_its_calls_are_not_run_again(settings):
    async with pev.Harness(settings) as harness:
        with pev.context(call_id="values", wait=False, **WHO):
            assert await harness.execute("values", ARGUMENTS, pytest.fail) == {"ok": "é"}
        with pev.context(call_id="pruned", **WHO), pytest.raises(pev.AlreadyRan):
            await harness.execute("note", {}, pytest.fail)
        with pev.context(call_id="new", wait=False), pytest.raises(pev.ApprovalPending):
            await harness.execute("order", {"n": 1}, pytest.fail)


async def test_its_proofs_hold(recorded, settings):
    keys = (recorded / "pev.pub").read_text().split()
    checkpoint = (recorded / "checkpoint.txt").read_text()
    proved = pev.verify_receipt((recorded / "receipt.json").read_bytes(), keys)
    assert "Approved by ops" in " ".join(proved.summary)
    async with pev.Harness(settings) as harness:
        assert (await harness.audit(checkpoints=[checkpoint])).ok
        keys.append(await harness.rotate_key())
        receipt = await harness.receipt(proved.run_id, checkpoint=checkpoint)
    assert pev.verify_receipt(receipt, keys, checkpoint).events == proved.events


@pytest.mark.parametrize("recorded", FORMATS[1:], ids=lambda path: path.name, indirect=True)
async def test_its_budgets_and_pauses_still_hold(settings):
    async with pev.Harness({"harness": settings["harness"] | SINCE_FORMAT_2}) as harness:
        for tool, args, code in [
            ("refund", {"amount": 79.76}, "over_budget"),
            ("deploy", {"to": "production"}, "paused"),
        ]:
            with pev.context(wait=False), pytest.raises(pev.Rejected) as refused:
                await harness.execute(tool, args, pytest.fail)
            assert refused.value.run.reason_code == code
        with pev.context(wait=False), pytest.raises(pev.ApprovalPending):
            await harness.execute("refund", {"amount": 79.75}, pytest.fail)
        (task,) = [run for run in await harness.runs() if run.kind == "task"]
        assert "old.txt" in (await harness.report(task.id)).markdown()


@pytest.mark.parametrize("store", RELEASED_MIGRATIONS)
def test_a_released_migration_never_changes(store):
    scripts = migrations(ROOT / "evidence/store" / store / "migrations")
    digests = [sha256(script.encode()).hexdigest()[:16] for script in scripts]
    assert digests == RELEASED_MIGRATIONS[store], "change a schema only by adding a migration"
    assert len(FORMATS) == len(scripts), "record the new format with tests.release.record"
