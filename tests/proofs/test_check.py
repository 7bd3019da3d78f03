import asyncio
import json
import os
import shutil
from hashlib import sha256
from pathlib import Path

import pytest

import pev
from pev.evidence.journal import leaf_hash
from pev.evidence.proofs import check_log
from pev.evidence.proofs.errors import NotProved
from pev.evidence.proofs.notes import PrivateKey
from pev.evidence.store.tables import KINDS
from tests.proofs.support import Story, copy_store, faults
from tests.support import STORE, sql

WORK_IN_PROGRESS = {"outbox", "leases", "sessions", "turns", "totals", "charges"}


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(check_log, "BATCH", 7)


@pytest.fixture
async def after(story):
    """Edit a signed copy of the store, and check that."""
    await story.harness.checkpoint()
    keys = await story.harness.public_keys()
    assert (await story.harness.audit()).ok

    async def check(*statements, checkpoints=()):
        shutil.rmtree("copy", ignore_errors=True)
        os.mkdir("copy")
        copy_store(STORE, "copy/pev.db")
        for statement in statements:
            sql(statement, path="copy/pev.db")
        settings = {"executionMode": "plan-execute-verify", "store": {"url": "copy/pev.db"}}
        async with pev.Harness({"harness": settings}) as harness:
            return await harness.audit(keys=keys, checkpoints=checkpoints)

    return check


def tables():
    found = sql("SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name")
    return [name for (name,) in found if name not in WORK_IN_PROGRESS]


def columns(table):
    return [name for (name,) in sql(f"SELECT name FROM pragma_table_info('{table}')")]


def one_row(table):
    """The condition that picks one row, and the id of the record that it is about."""
    named = {"journal": "subject"}.get(table, "id")
    if named not in columns(table):
        return f"{columns(table)[0]} = (SELECT min({columns(table)[0]}) FROM {table})", ""
    ((id,),) = sql(f"SELECT {named} FROM {table} WHERE rowid = 1")
    return "rowid = 1", id


async def test_an_edit_of_any_column_of_any_table_is_found_and_named(after):
    assert {*KINDS, "journal", "tags", "tree", "checkpoints", "store"} <= set(tables())
    for table in tables():
        where, id = one_row(table)
        for column in columns(table):
            other = f"""CASE typeof({column}) WHEN 'integer' THEN {column} + 1000
                WHEN 'blob' THEN randomblob(32) WHEN 'null' THEN 7 ELSE {column} || ' ' END"""
            report = await after(f"UPDATE {table} SET {column} = {other} WHERE {where}")
            assert not report.ok and id in faults(report), (table, column, faults(report))


async def test_a_deleted_row_is_found_and_named(after):
    for table in set(tables()) - {"checkpoints", "store"}:
        where, id = one_row(table)
        report = await after(f"DELETE FROM {table} WHERE {where}")
        assert not report.ok and id in faults(report), (table, faults(report))


async def test_an_added_row_is_found_and_named(after):
    for table in KINDS:
        new = {"seq": "NULL", "id": "'added'", "live_name": "NULL", "secret_hash": "''"}
        values = ", ".join(new.get(column, column) for column in columns(table))
        report = await after(f"INSERT INTO {table} SELECT {values} FROM {table} LIMIT 1")
        assert faults(report) == f"added: No event wrote this row of {table}."
    for tag in ("tag", "'new'"):
        report = await after(f"INSERT INTO tags SELECT owner, {tag}, created, id FROM tags LIMIT 1")
        assert faults(report).startswith("posted: The tag")
    again = "INSERT INTO journal SELECT NULL, subject, kind, hash, doc FROM journal WHERE seq = 2"
    assert "revisions 1, 2, 2" in faults(await after(again))


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        ("UPDATE runs SET doc = CAST(x'ff00' AS TEXT) WHERE seq = 1", "Its document"),
        ("UPDATE runs SET doc = CAST(doc AS BLOB) WHERE seq = 1", "Its document"),
        ("UPDATE runs SET id = CAST(x'ff' AS TEXT), revision = 'x' WHERE seq = 1", "No event"),
        ("UPDATE runs SET revision = revision - 1 WHERE seq = 1", "Its document"),
        ("UPDATE journal SET doc = '{}' WHERE seq = 3", "cannot be read"),
        ("UPDATE journal SET seq = -1 WHERE seq = 1", "count from 1"),
        ("UPDATE checkpoints SET size = 'x'", "size column"),
        ("UPDATE tags SET rowid = 99 WHERE rowid = 1", "out of order"),
        ("DROP INDEX runs_call", "runs_call was dropped"),
        ("CREATE TRIGGER t AFTER INSERT ON runs BEGIN SELECT 1; END", "trigger t"),
    ],
)
async def test_odd_edits(after, edit, words):
    assert words in faults(await after(edit))


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        ("ALTER TABLE runs DROP COLUMN revision", "table runs"),
        ("DROP TABLE tags", "table tags"),
        ("UPDATE store SET salt = 'text'", "salt"),
        ("UPDATE checkpoints SET key = CAST(x'ff' AS TEXT)", "store"),
    ],
)
async def test_an_edit_that_stops_the_check_is_told_in_words(story, cli, edit, words):
    await story.harness.checkpoint()
    sql(edit)
    assert words in (await cli("audit", "check", status=1)).stderr


async def test_a_record_rewritten_with_its_event_and_hash_is_caught_by_the_signature(story):
    await story.harness.checkpoint()
    ((old,),) = sql("SELECT doc FROM ledger WHERE run_id = ?", story.run.id)
    new = old.replace("as-agreed", "never-said")
    sql("UPDATE ledger SET doc = ? WHERE run_id = ?", new, story.run.id)
    ((event,),) = sql("SELECT doc FROM journal WHERE kind = 'approved'")
    event = event.replace(sha256(old.encode()).hexdigest(), sha256(new.encode()).hexdigest())
    changed = (event, leaf_hash(event.encode()))
    sql("UPDATE journal SET doc = ?, hash = ? WHERE kind = 'approved'", *changed)
    sql("DELETE FROM tree")
    assert "not those that it signed" in faults(await story.harness.audit())
    with pytest.raises(NotProved, match="Nothing was signed"):
        await story.harness.checkpoint()


async def test_a_cut_or_rewritten_log_fails_against_a_saved_checkpoint(open_harness, cli):
    story = Story(await open_harness())
    for text in "abc":
        await story.plain(text)
    Path("saved").write_bytes((await cli("audit", "checkpoint")).stdout_bytes)
    assert (await cli("audit", "check", "--checkpoint", "saved")).stdout.startswith("Passed.")

    def cut(runs):
        sql("DELETE FROM checkpoints")
        sql("DELETE FROM journal WHERE seq > ?", runs * 2)
        for table in ("runs", "contracts", "bundles"):
            sql(f"DELETE FROM {table} WHERE seq > ?", runs)

    async def against_saved():
        return (await cli("audit", "check", "--checkpoint", "saved", status=1)).stdout

    cut(2)
    assert "cut short" in await against_saved()
    assert (await cli("audit", "check")).stdout.startswith("Consistent, but not anchored.")
    cut(0)
    assert "cut short" in await against_saved()
    assert (await cli("audit", "check")).stdout.startswith("Nothing was proved")
    for text in "abcd":
        await story.plain(text)
    await story.harness.checkpoint()
    assert "not those that it signed" in await against_saved()


async def test_a_cut_log_fails_against_its_own_checkpoint_and_is_not_signed(story):
    await story.harness.checkpoint()
    sql("DELETE FROM journal WHERE seq > 10")
    assert "cut short" in faults(await story.harness.audit())
    with pytest.raises(NotProved, match="Nothing was signed"):
        await story.harness.checkpoint()


async def test_it_says_how_much_no_signature_covers(story, cli):
    size = len(await story.harness.journal())
    assert f"Not yet covered: {size}." in (await cli("audit", "check")).stdout
    assert not Path(".pev/pev.key").exists()
    await story.harness.checkpoint()
    await story.plain("later")
    report = json.loads((await cli("audit", "check", "--json")).stdout)
    assert (report["events"], report["signed"], report["anchored"]) == (size + 2, size, 0)
    seen = []
    await story.harness.audit(progress=lambda done, total: seen.append((done, total)))
    assert seen[0] == (7, size + 2) and seen[-1] == (size + 2, size + 2)


async def test_the_key_that_the_store_names_is_not_trusted(story):
    saved = await story.harness.checkpoint()
    other = PrivateKey("other")
    note = other.sign(saved.rpartition("\n\n")[0] + "\n")
    sql("UPDATE checkpoints SET key = ?, note = ?", str(other.public), note)
    assert "is not trusted" in faults(await story.harness.audit())
    os.remove(".pev/pev.key")
    assert (await story.harness.audit()).signed == 0
    with pytest.raises(pev.InvalidInput, match="public key"):
        await story.harness.audit(checkpoints=[saved])


async def test_a_bad_checkpoint_file_is_refused_in_words(story, cli):
    saved = await story.harness.checkpoint()
    for text, words in [
        (saved.replace("\n", "\n1", 1), "changed after"),
        (saved.replace("\u2014", "-"), "em dash"),
        ("", "not a signed note"),
    ]:
        Path("saved").write_text(text)
        assert words in (await cli("audit", "check", "--checkpoint", "saved", status=1)).stderr
    await cli("audit", "check", "--checkpoint", "absent", status=2)


async def test_many_problems_are_cut_short_and_shown_as_text(story, cli, monkeypatch):
    monkeypatch.setattr("pev.evidence.limits.LISTED_PROBLEMS", 3)
    sql("UPDATE journal SET doc = '', subject = char(27) || '[2J'")
    shown = (await cli("audit", "check", status=1)).stdout
    assert "More than 3 problems" in shown and r"\x1b[2J" in shown


async def test_two_processes_write_seal_and_sign_one_log(open_harness, spawn):
    harness = await open_harness(audit={"checkpointSeconds": 0.01})
    source = """
        import asyncio, pev
        async def main():
            async with pev.Harness() as harness:
                for number in range(50):
                    await harness.create_bundle({})
                    if number % 7 == 0:
                        await harness.checkpoint()
        asyncio.run(main())
    """
    writers = [spawn(source), spawn(source)]
    while any(writer.poll() is None for writer in writers):
        assert faults(await harness.audit()) == ""
        await asyncio.sleep(0.05)
    assert [writer.returncode for writer in writers] == [0, 0]
    report = await harness.audit()
    assert (report.ok, report.events, report.signed) == (True, 100, 100)
