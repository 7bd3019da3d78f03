"""What is left of a run's content, its people and its machine, in each way that it can leave."""

import json
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import msgspec
import pytest
from opentelemetry import trace

import pev
from tests.proofs.support import faults
from tests.support import last_run

SPAN = trace.NonRecordingSpan(trace.SpanContext(0xABCDEF, 0xFEDCBA, is_remote=False))


@pytest.fixture
async def undone(harness):
    """A run that was approved, wrote a file and was undone, so that its fields are all in use."""

    @harness.tool(risk="high", writes="path", content="text", goal="Write {text}")
    async def write(path, text):
        Path(path).write_text(text)

    Path("private.txt").write_text("private-before")
    with trace.use_span(SPAN), pev.context(wait=False):
        with suppress(pev.ApprovalPending):
            await write("private.txt", "private-after")
        await harness.approve((await last_run(harness)).id, by="approver", reason="private-yes")
        await write("private.txt", "private-after")
    return await harness.rollback((await last_run(harness)).id, by="undoer", reason="private-no")


async def test_a_receipt_holds_the_whole_run_until_it_is_pruned(harness, undone):
    contract = await harness.contract(undone.harness_contract_id)
    marks = [undone.directory, undone.trace_id, undone.span_id, contract.target_fingerprint]
    marks += [undone.snapshot.before, json.dumps(undone.host), "private"]
    assert undone.preview and undone.changes and undone.undo.steps and all(marks)
    receipt = (await harness.receipt(undone.id)).decode()
    assert json.loads(receipt)["records"]["runs"] == [msgspec.to_builtins(undone)]
    assert [mark for mark in marks if mark not in receipt] == []

    assert (await harness.prune(timedelta(0))).runs == 1
    receipt = (await harness.receipt(undone.id)).decode()
    assert [mark for mark in marks if mark in receipt] == []
    assert "Approved by approver" in receipt and "Undone by undoer" in receipt


async def test_snapshots_of_another_host_are_that_hosts_to_check(open_harness, undone, monkeypatch):
    # As on a database server, whose store several machines share.
    monkeypatch.setattr(pev.Settings, "spans_hosts", True)
    harness = await open_harness()
    (harness.settings.snapshot_folder() / undone.snapshot.before).unlink()
    assert "is missing" in faults(await harness.audit())
    monkeypatch.setattr("pev._run.files.host_name", lambda: "another-host")
    assert faults(await harness.audit()) == ""


async def anonymous(harness):
    export = harness.export(anonymize=True, include_evidence=True, include_governance=True)
    return [line async for line in export]


async def test_an_anonymous_export_names_no_host_and_nobody_who_acted(harness, undone):
    await harness.add_evidence(
        undone.evidence_bundle_id, pev.evidence.Item(summary=f"Seen on ({undone.host})")
    )
    text = json.dumps(await anonymous(harness))
    private = [f"({undone.host})", undone.trace_id, undone.span_id, "approver", "undoer"]
    assert [word for word in private if word in text] == []


@pytest.mark.parametrize("before", [" ", "\n", "\t", '"'])
async def test_an_anonymous_export_sees_through_the_escapes_of_json(harness, before):
    private = ["kim-7", 'D "Dee" Lee', "203.0.113.9", "2001:db8::17", "+44 20 7946 0000"]
    private += ["555-010-0199", "ann@mail.example", "C:\\Users\\someone", "/home/someone"]
    args = {"text": "".join(before + word for word in private), "kept": "at 2026:10:30, a[1::2]"}
    with pev.context(actor_id=private[0], sender_id=private[1]):
        await harness.execute("mail", args, dict)
    lines = await anonymous(harness)
    parts = ["kim", "Dee", "113.9", "db8:", "7946 ", "010-0199", "ann@", "someone"]
    assert [part for part in parts if part in json.dumps(lines)] == []
    assert json.loads(lines[0]["arguments"])["kept"] == args["kept"]


async def test_an_anonymous_export_reads_the_keys_and_words_of_posted_records(harness):
    own = {"status": "kim-7", "sentUtc": "kim-7", "kim-7": "yes"}
    item = {"status": "ann@mail.example", "metadata": own}
    await harness.create_bundle(
        {"actorId": "kim-7", "items": [item], "metadata": {"properties": own}}
    )
    text = json.dumps(await anonymous(harness))
    assert "kim-7" not in text and "ann@" not in text and '"properties"' in text
