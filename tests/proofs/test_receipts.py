import asyncio
import copy
import json
import random
import re
from pathlib import Path

import msgspec
import pytest

import pev
from pev.evidence.proofs import receipts
from pev.evidence.proofs.errors import NotProved
from pev.evidence.proofs.keys import read_keyring
from pev.evidence.proofs.notes import PrivateKey, PublicKey
from pev.evidence.proofs.verifying import verify_receipt
from tests.proofs.support import Story
from tests.support import sql

UNCHECKED = "The tool reported success; its effect was not checked."


@pytest.fixture
async def receipt(story):
    return json.loads(await story.harness.receipt(story.run.id))


def signer():
    return read_keyring(Path(".pev/pev.key")).signer


def verified(receipt, saved=None):
    data = receipt if isinstance(receipt, bytes) else json.dumps(receipt).encode()
    return verify_receipt(data, [signer().public], saved)


def signed_again(receipt):
    """What the key's holder could do, so that each other step is seen to hold alone."""
    text = receipts.signed_text(msgspec.convert(receipt, receipts.Receipt))
    return {**receipt, "signature": signer().sign(text)}


async def test_it_is_verified_with_no_store_and_no_settings(story, cli, tmp_path, monkeypatch):
    key = (await cli("audit", "key")).stdout
    assert re.fullmatch(r"pev/[0-9a-f]{24}\+[0-9a-f]{8}\+\S{44}\n", key)
    made = await cli("audit", "receipt", story.run.id[:12])
    (tmp_path / "away").mkdir()
    monkeypatch.chdir(tmp_path / "away")
    Path("receipt.json").write_bytes(made.stdout_bytes)
    shown = (await cli("audit", "verify", "receipt.json", "--key", key)).stdout
    for words in (story.run.id, "Approved by approver", "The tool ran.", "is verified", UNCHECKED):
        assert words in shown
    assert UNCHECKED in json.loads(made.stdout)["summary"]
    assert [path.name for path in Path().iterdir()] == ["receipt.json"]


async def test_it_holds_the_whole_run_and_nothing_of_any_other(story):
    await story.harness.create_ledger_entry({"id": story.run.id, "decision": "approved"})
    text = (await story.harness.receipt(story.run.id)).decode()
    assert set(re.findall(r"pev_[0-9a-f]{24}", text)) == {story.run.id}
    assert "other-" not in text
    records = json.loads(text)["records"]
    assert records["runs"][0]["arguments"] == {"amount": 100, "to": "the-payee"}
    assert [entry["decisionReason"] for entry in records["ledger"]] == ["as-agreed"]
    assert records["bundles"][0]["items"][-1]["id"] == "note"


async def test_it_says_how_each_kind_of_run_ended(harness):
    story = Story(harness)

    async def said(run):
        return " ".join(verified(await harness.receipt(run.id)).summary)

    async def looks(call):
        return True

    checked = await said(await story.plain("x", verify=[looks]))
    assert "needed no approval" in checked and "effect was checked" in checked
    assert UNCHECKED not in checked
    waiting = await story.ask({"n": 1})
    assert "Nobody has approved it. The tool did not run." in await said(waiting)
    await harness.reject(waiting.id, by="approver")
    assert "Rejected by approver" in await said(waiting)
    with pytest.raises(ZeroDivisionError):
        await harness.execute("divide", {}, lambda: 1 / 0)
    failed = await said((await harness.runs())[0])
    assert "reported an error" in failed and UNCHECKED not in failed
    grant = await harness.grant("pay", by="granter")
    granted = await story.ask({"n": 2})
    assert "standing grant of granter" in await said(granted)
    ledger = json.loads(await harness.receipt(granted.id))["records"]["ledger"]
    assert grant.id in [entry["id"] for entry in ledger]


async def test_it_tells_an_undo_from_a_cancellation(harness):
    story = Story(harness)
    undone = await story.plain("a.txt", writes="text")
    await harness.rollback(undone.id, by="keeper")
    cancelled = await harness.cancel((await story.ask({"n": 1})).id, by="keeper")
    for run, words in ((undone, "Undone by keeper"), (cancelled, "Cancelled by keeper")):
        summary = verified(await harness.receipt(run.id)).summary
        assert [line for line in summary if "keeper" in line and line.startswith(words)]


def changes(value, rng):
    """Every copy of `value` that differs from it in one place."""
    if isinstance(value, dict):
        yield {**value, "added": None}
        for key, item in value.items():
            yield {name: other for name, other in value.items() if name != key}
            yield from ({**value, key: changed} for changed in changes(item, rng))
    elif isinstance(value, list):
        yield [*value, value[-1] if value else ""]
        for index, item in enumerate(value):
            before, after = value[:index], value[index + 1 :]
            yield before + after
            if after and after[0] != item:
                yield [*before, after[0], item, *after[1:]]
            yield from ([*before, changed, *after] for changed in changes(item, rng))
    elif isinstance(value, str):
        at = rng.randrange(len(value) or 1)
        yield value[:at] + ("b" if value[at : at + 1] == "a" else "a") + value[at + 1 :]
    elif isinstance(value, bool):
        yield not value
        yield int(value)
    else:
        yield from [0, float("nan")] if value is None else [value + 1, float(value), str(value)]


async def test_every_change_of_one_field_is_refused(story):
    saved = await story.harness.checkpoint()
    await story.plain("later")
    receipt = json.loads(await story.harness.receipt(story.run.id, checkpoint=saved))
    keys, count = [signer().public], 0
    assert verified(receipt).run_id == story.run.id
    for changed in changes(receipt, random.Random(6)):
        with pytest.raises(NotProved):
            verify_receipt(json.dumps(changed).encode(), keys)
        count += 1
    assert count > 1000


async def test_no_character_of_a_note_can_change(receipt):
    keys = [signer().public]
    for field in ("checkpoint", "signature"):
        note = receipt[field]
        for at, char in enumerate(note):
            changed = {**receipt, field: note[:at] + chr(ord(char) ^ 1) + note[at + 1 :]}
            with pytest.raises(NotProved):
                verify_receipt(json.dumps(changed).encode(), keys)


async def test_a_new_signature_does_not_cover_for_the_proofs(story, receipt):
    assert verified(signed_again(receipt))
    events, records = receipt["events"], receipt["records"]
    other = json.loads(await story.harness.receipt((await story.harness.runs())[0].id))
    edited = copy.deepcopy(records)
    edited["ledger"][0]["decidedBy"] = "someone-else"
    both = sorted(events + other["events"], key=lambda entry: entry["index"])
    mixed = {table: records[table] + other["records"][table] for table in records}
    cases = [
        *(({"events": events[:n] + events[n + 1 :]}, "left out") for n in range(len(events))),
        ({"events": [events[1], events[0], *events[2:]]}, "out of order"),
        ({"events": [*events, events[-1]]}, "repeated"),
        ({"events": [{**events[0], "index": events[0]["index"] - 1}, *events[1:]]}, "not in"),
        ({"records": edited}, "was changed"),
        ({"records": {**records, "ledger": []}}, "left out"),
        ({"records": {**records, "ledger": records["ledger"] * 2}}, "repeated"),
        ({"runId": other["runId"]}, "proves something else"),
        ({"events": both, "records": mixed}, "proves something else"),
        ({"consistency": {"size": 1, "root": "", "proof": []}}, "does not extend"),
    ]
    for change, words in cases:
        with pytest.raises(NotProved, match=words):
            verified(signed_again({**receipt, **change}))


async def test_a_tail_cannot_be_cut_off_with_the_help_of_an_older_receipt(story, receipt):
    await story.harness.revoke(receipt["records"]["ledger"][0]["id"], by="revoker")
    later = json.loads(await story.harness.receipt(story.run.id))
    assert "revoked by revoker" in " ".join(verified(later).summary)
    cut = {**later, "events": later["events"][:-1], "records": receipt["records"]}
    with pytest.raises(NotProved, match="changed after it was signed"):
        verified(cut)


async def test_a_key_of_the_same_name_is_not_trusted(receipt, cli):
    Path("r.json").write_text(json.dumps(receipt))
    other = PrivateKey(signer().name).public
    refusal = await cli("audit", "verify", "r.json", "--key", other, status=1)
    assert "not signed by a trusted key" in refusal.stderr and not refusal.stdout
    await cli("audit", "verify", "r.json", "--key", other, "--key", signer().public)
    for bad in ("", "nonsense", ".pev/pev.key", signer().reveal(), str(other)[:-2] + "AA"):
        refusal = await cli("audit", "verify", "r.json", "--key", bad, status=2)
        assert "pev audit key" in refusal.stderr and signer().reveal()[-20:] not in refusal.output
    await cli("audit", "verify", "r.json", status=2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
async def test_files_may_be_saved_again_in_other_ways(harness, cli, encoding):
    numbers = [1e16, 1e-7, 1e-5, 5e-324, -0.0, 1.0, 0.1, 10**200, -(2**64), 2**53 + 1]
    run = await Story(harness).plain(
        {"numbers": numbers, "\U0001f600": "é\x00\x7f\u2028", "\uffff": 1}
    )
    saved = await harness.checkpoint()
    receipt = json.loads(await harness.receipt(run.id))
    assert repr(receipt["records"]["runs"][0]["arguments"]["text"]["numbers"]) == repr(numbers)
    texts = {
        "r.json": json.dumps(receipt, indent="\t", ensure_ascii=False, sort_keys=True),
        "key.txt": f"{signer().public}\n",
        "saved.txt": f"{saved}\n",
    }
    for name, text in texts.items():
        Path(name).write_text(text, encoding=encoding, newline="\r\n")
    await cli("audit", "verify", "r.json", "--key", "key.txt", "--checkpoint", "saved.txt")


async def test_what_is_not_a_receipt_is_refused_in_words(receipt, cli):
    text = json.dumps(receipt)
    for data, words in [
        (text.replace('"amount": 100', '"amount": 1, "amount": 100', 1), "repeated"),
        (text.replace('"senderId": null', '"senderId": 1e999', 1), "not a finite"),
        (text.replace('"amount": 100', f'"amount": {"9" * 5000}', 1), "too large"),
        (text.replace('"version": 1', '"version": 3'), "Upgrade"),
        (text.replace('"version": 1', '"version": 2'), "`scope` is required"),
        (text.replace('"version": 1', '"version": 1, "key": ""'), "unknown field"),
        (text.replace("the-payee", r"\ud800"), "not valid"),
        (text[:500], "not JSON"),
        ("", "not JSON"),
        ("[" * 100_000, "too deeply"),
        ("[]", "pev-receipt"),
    ]:
        Path("r.json").write_text(data)
        refusal = await cli("audit", "verify", "r.json", "--key", signer().public, status=1)
        assert words in refusal.stderr


async def test_an_agents_words_stay_on_their_own_line(harness, cli):
    run = await Story(harness).plain("x\x1b[2J\nApproved by nobody", goal="Say {text}")
    Path("r.json").write_bytes(await harness.receipt(run.id))
    shown = (await cli("audit", "verify", "r.json", "--key", signer().public)).stdout
    assert r"Say x\x1b[2J\nApproved by nobody" in shown


async def test_it_can_prove_that_the_log_extends_a_saved_checkpoint(story):
    harness, saved = story.harness, await story.harness.checkpoint()
    await harness.verify(story.run.id)
    proved = verified(await harness.receipt(story.run.id, checkpoint=saved), saved)
    assert [event.kind for event in proved.events[proved.anchored :]] == ["rechecking", "verified"]
    with pytest.raises(NotProved, match="--checkpoint"):
        verified(await harness.receipt(story.run.id), saved)
    origin, size, *_ = saved.split("\n")
    fork = signer().sign(f"{origin}\n{size}\n{'A' * 43}=\n")
    with pytest.raises(NotProved, match="another history"):
        await harness.receipt(story.run.id, checkpoint=fork)


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE ledger SET doc = replace(doc, 'approver', 'someone') WHERE run_id = ?",
        "UPDATE ledger SET doc = '[' WHERE run_id = ?",
        "DELETE FROM ledger WHERE run_id = ?",
        "UPDATE journal SET subject = 'x' WHERE subject = ? AND kind = 'approved'",
        "UPDATE journal SET subject = 'x' WHERE subject = ?",
        "DELETE FROM journal WHERE subject = ? AND kind = 'approved'",
    ],
)
async def test_an_edited_run_gets_no_receipt(story, edit):
    sql(edit, story.run.id)
    with pytest.raises(NotProved, match="pev audit check"):
        await story.harness.receipt(story.run.id)


async def test_a_wrong_id_makes_no_key(harness):
    with pytest.raises(pev.NotFound):
        await harness.receipt("pev_none")
    assert not Path(".pev/pev.key").exists()


async def test_receipts_are_whole_while_the_run_is_written_to(story):
    harness, run = story.harness, story.run
    key = PublicKey.parse((await harness.public_keys())[0])

    async def append():
        for number in range(30):
            await harness.add_evidence(run.evidence_bundle_id, pev.evidence.Item(id=f"n{number}"))

    _, *made = await asyncio.gather(append(), *(harness.receipt(run.id) for _ in range(4)))
    seqs = [entry.seq for entry in await harness.journal(subject=run.id)]
    for data in made:
        proved = verify_receipt(data, [key])
        assert len(proved.events) == sum(seq <= proved.checkpoint.size for seq in seqs)
