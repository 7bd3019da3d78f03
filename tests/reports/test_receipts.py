"""Receipts of version 2."""

import json
from datetime import timedelta

import pytest

import pev
from pev.evidence.proofs import issuing
from tests.proofs import second_verifier
from tests.proofs.test_receipts import signed_again, verified
from tests.reports.support import write
from tests.support import require_module, sql


@pytest.fixture
async def wholes(harness):
    """By kind, the id of a session, and of a task, a plan and a bundle within it."""
    echo = harness.tool(lambda text: text, name="echo", risk="high")
    await write(harness, "a.txt", "before")
    async with harness.task("Work") as task:
        await write(harness, "a.txt", "within")
        async with harness.plan("Say", [pev.step(echo, "1"), pev.step(echo, "2")]) as plan:
            await echo.aio("1")
            await echo.aio("2")
    bundle = await harness.create_bundle({"title": "By hand"})
    with pev.context(session_id="other"):
        await write(harness, "a.txt", "of another session")
        await harness.create_bundle({"title": "of another session"})
    return {"session": "s1", "task": task.run.id, "plan": plan.run.id, "bundle": bundle.id}


def without(receipt, id):
    """The receipt with no record or event of that run."""
    records = {
        table: [one for one in found if id not in (one["id"], one.get("runId"))]
        for table, found in receipt["records"].items()
    }
    events = [entry for entry in receipt["events"] if entry["event"]["subject"] != id]
    return {**receipt, "records": records, "events": events}


def unlisted(receipt, id):
    runs = [one for one in receipt["scope"]["runs"] if one != id]
    return {**without(receipt, id), "scope": {**receipt["scope"], "runs": runs}}


async def test_each_holds_its_whole_and_nothing_else(harness, wholes):
    require_module("sigstore")
    (key,) = await harness.public_keys()
    for kind, runs in (("session", 6), ("task", 5), ("plan", 3), ("bundle", 0)):
        data = await harness.receipt(wholes[kind], steps=True)
        proved = pev.verify_receipt(data, key)
        assert (proved.kind, proved.run_id) == (kind, wholes[kind])
        assert second_verifier.verify(data, key)["id"] == wholes[kind]
        assert len(json.loads(data)["scope"]["runs"]) == runs
        assert (b"By hand" in data) == (kind in ("session", "bundle"))
        assert b"another session" not in data


async def test_a_plans_own_is_of_version_1_and_holds_no_step(harness, wholes):
    receipt = json.loads(await harness.receipt(wholes["plan"]))
    assert (receipt["version"], "scope" in receipt, verified(receipt).kind) == (1, False, "run")
    assert [run["id"] for run in receipt["records"]["runs"]] == [wholes["plan"]]
    assert receipt["summary"][0].endswith("is a plan; each step has its own receipt.")


@pytest.mark.parametrize("kind", ["session", "task", "plan"])
async def test_a_call_that_is_left_out_shows(harness, wholes, kind):
    require_module("sigstore")
    receipt = json.loads(await harness.receipt(wholes[kind], steps=True))
    calls = [run["id"] for run in receipt["records"]["runs"] if run["kind"] == "call"]
    for id in calls:
        with pytest.raises(pev.NotProved, match=f"{id} was left out"):
            verified(without(receipt, id))
        with pytest.raises(pev.NotProved):
            verified(unlisted(receipt, id))
        if kind != "session":
            forged = signed_again(unlisted(receipt, id))
            with pytest.raises(pev.NotProved, match="of which 1 was left out"):
                verified(forged)
            with pytest.raises(AssertionError):
                second_verifier.verify(json.dumps(forged), (await harness.public_keys())[0])


async def test_a_receipt_cannot_pass_for_another_wholes(harness, wholes):
    receipt = json.loads(await harness.receipt("s1"))
    for kind, id in (("session", "other"), ("bundle", wholes["bundle"]), ("task", wholes["task"])):
        scope = {**receipt["scope"], "kind": kind, "id": id}
        forged = {**receipt, "scope": scope, "runId": id if kind == "task" else None}
        with pytest.raises(pev.NotProved, match="no part of"):
            verified(signed_again(forged))


@pytest.mark.parametrize(
    "edits",
    [
        ["DELETE FROM runs WHERE id = ?", "DELETE FROM bundles WHERE doc LIKE '%' || ? || '%'"],
        ["UPDATE runs SET source_session_id = 'x', doc = replace(doc, 's1', 'x') WHERE id = ?"],
        ["UPDATE journal SET subject = 'hidden' WHERE subject = ?"],
    ],
)
async def test_a_call_that_is_hidden_in_the_store_stops_the_receipt(harness, edits):
    first = await write(harness, "a.txt", "1")
    await write(harness, "a.txt", "2")
    for edit in edits:
        sql(edit, first.id)
    with pytest.raises(pev.NotProved, match=first.id):
        await harness.receipt("s1")


async def test_a_deleted_run_stops_the_receipt_only_of_a_task_that_may_have_held_it(harness):
    async with harness.task("First") as first:
        await write(harness, "a.txt", "1")
    async with harness.task("Second") as second:
        lost = await write(harness, "a.txt", "2")
        sql("DELETE FROM runs WHERE id = ?", lost.id)
        with pytest.raises(pev.NotProved, match=lost.id):
            await harness.receipt(second.run.id)
    async with harness.task("Third") as third:
        await write(harness, "a.txt", "3")
    with pytest.raises(pev.NotProved, match=lost.id):
        await harness.receipt(second.run.id)
    for task in (first, third):
        assert verified(await harness.receipt(task.run.id)).kind == "task"


async def test_it_survives_pruning_and_extends_a_checkpoint(harness, wholes):
    saved = await harness.checkpoint()
    assert (await harness.prune(timedelta(0))).runs
    for id in wholes.values():
        assert verified(await harness.receipt(id, checkpoint=saved, steps=True), saved).anchored
    for run in await harness.runs():
        assert verified(await harness.receipt(run.id)).run_id == run.id
    report = await harness.report("s1")
    assert (report.calls, report.pruned) == (4, 6)
    assert "**Incomplete.**" in report.markdown()


async def test_one_that_no_verifier_would_read_is_not_issued(harness, wholes, monkeypatch):
    monkeypatch.setattr(issuing, "RECEIPT_BYTES", 1000)
    with pytest.raises(pev.InvalidInput, match="Ask for its parts"):
        await harness.receipt("s1")
