"""Keys, notes, checkpoints and receipts: what is damaged is never believed."""

import io
import json
from contextlib import suppress

import msgspec
import pytest
from hypothesis import given

import pev
from pev.evidence.proofs import receipts
from pev.evidence.proofs.errors import CannotSign, NotProved
from pev.evidence.proofs.keys import parse_keyring
from pev.evidence.proofs.notes import Checkpoint, PrivateKey, PublicKey, read_text
from pev.evidence.proofs.verifying import verify_receipt
from tests.fuzz.support import damaged, examples, garbled
from tests.proofs.support import Story

KEY = PrivateKey("pev/log", bytes(range(32)))
CHECKPOINT = Checkpoint("pev/log", 23, bytes(32))
NOTE = KEY.sign(CHECKPOINT.text)


@examples(80)
@given(garbled(str(KEY.public)), garbled(f"{KEY.reveal()}\n{KEY.public}\n"))
def test_a_garbled_key_is_never_another_key(public, file):
    with suppress(pev.InvalidInput):
        assert PublicKey.parse(public) == KEY.public
    try:
        assert set(parse_keyring(file, "The file").trusted) == {KEY.public}
    except CannotSign as error:
        assert KEY.reveal()[-20:] not in str(error)


@examples(100)
@given(garbled(NOTE) | garbled(NOTE.encode()).map(lambda data: read_text(io.BytesIO(data))))
def test_a_garbled_note_is_never_another_checkpoint(note):
    with suppress(NotProved):
        assert Checkpoint.open(note, [KEY.public], "It") == (CHECKPOINT, KEY.public)


@examples(60)
@given(
    garbled(CHECKPOINT.text).filter(lambda text: not any("\ud800" <= c <= "\udfff" for c in text))
)
def test_a_signed_text_is_a_checkpoint_only_as_it_is_written(text):
    with suppress(NotProved):
        found, _ = Checkpoint.open(KEY.sign(text), [KEY.public], "It")
        assert text.startswith(found.text)


@pytest.mark.parametrize("session", [None, "s"])
async def test_a_damaged_receipt_is_refused_even_if_it_is_signed_again(
    open_harness, monkeypatch, session
):
    monkeypatch.setenv("THE_KEY", KEY.reveal())
    harness = await open_harness(audit={"key": "env:THE_KEY"})
    await Story(harness).plain("earlier")
    saved = await harness.checkpoint()
    run = await Story(harness).approved({"amount": 1})
    await harness.create_bundle({"sourceSessionId": "s"})
    good = await harness.receipt(session or run.id, checkpoint=saved)
    proved, document = verify_receipt(good, [KEY.public], saved), json.loads(good)

    @examples(150)
    @given(damaged(document).map(lambda found: json.dumps(found).encode()) | garbled(good))
    def check(data):
        with suppress(NotProved):
            verify_receipt(data, [KEY.public], saved)
            assert json.loads(data) == document
        with suppress(NotProved):
            receipt = receipts.from_bytes(data)
            signature = KEY.sign(receipts.signed_text(receipt))
            forged = receipts.to_bytes(msgspec.structs.replace(receipt, signature=signature))
            assert verify_receipt(forged, [KEY.public], saved) == proved

    check()
