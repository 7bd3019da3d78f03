"""The pages on receipts and audits, against the product and against another verifier."""

import json
import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pev
from pev.evidence.journal import Event, encode
from pev.evidence.proofs.receipts import Receipt
from tests.proofs import second_verifier
from tests.support import ROOT, require_module

SPECIFICATION = (ROOT / "docs/reference/receipts.md").read_text()

scalars = st.none() | st.booleans() | st.text() | st.integers(-(2**999), 2**999)
scalars |= st.floats(allow_nan=False, allow_infinity=False) | st.floats(-1e17, 1e17)


@given(st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner)))
def test_the_canonical_form_is_as_specified(value):
    assert encode(value).decode() == second_verifier.canonical(value)
    assert encode(json.loads(json.dumps(value))) == encode(value)


def test_the_examples_of_numbers():
    rows = re.findall(r"^\| `([-0-9][^`]*)` \| `([^`]*)` \|$", SPECIFICATION, re.MULTILINE)
    assert len(rows) == 8
    for written, canonical in rows:
        assert encode(json.loads(written)).decode() == canonical
        assert second_verifier.canonical(json.loads(written)) == canonical


def test_every_field_is_specified():
    for field in (*Receipt.__struct_encode_fields__, *Event.__struct_encode_fields__):
        assert re.search(rf"^\| [^|]*`{field}`", SPECIFICATION, re.MULTILINE), field


async def test_another_verifier_accepts_our_receipts_and_no_changed_one(story):
    require_module("sigstore")
    from sigstore.errors import VerificationError

    odd = await story.approved({"n": [1e16, 1e-7, 10**30, 1.0], "\U0001f600": "é\n", "\uffff": 0})
    (key,) = await story.harness.public_keys()
    for run in await story.harness.runs():
        assert second_verifier.verify(await story.harness.receipt(run.id), key)["id"] == run.id
    changed = (await story.harness.receipt(odd.id)).replace(b'"by": "approver"', b'"by": "other"')
    with pytest.raises(VerificationError):
        second_verifier.verify(changed, key)


@pytest.mark.parametrize("page", ["reference/receipts.md", "guides/audit.md"])
async def test_the_examples_run(story, cli, page):
    text = (ROOT / "docs" / page).read_text()
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines()
    assert lines
    for line in lines:
        command, _, file = line.replace("RUN_ID", story.run.id).partition(" > ")
        result = await cli(*shlex.split(command)[1:])
        if file:
            Path(file).write_bytes(result.stdout_bytes)
    for settings in re.findall(r"```json\n(.*?)```", text, re.DOTALL):
        assert pev.Harness(json.loads(settings)).settings.audit.key
