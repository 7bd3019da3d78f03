import sqlite3
from contextlib import closing

from pev.evidence.proofs.notes import PublicKey
from pev.evidence.proofs.verifying import verify_receipt
from tests.server.support import RUNS
from tests.support import park


async def test_a_served_receipt_verifies_with_the_public_key(harness, viewer, deploy):
    run = await harness.reject((await park(deploy)).id, by="ops")
    async with viewer.open("GET", f"{RUNS}/{run.id}/receipt") as response:
        assert (await response.json())["runId"] == run.id
        verify_receipt(await response.read(), [PublicKey.parse((await harness.public_keys())[0])])


async def test_an_edited_run_gets_no_receipt(viewer, deploy, tmp_path):
    run = await park(deploy)
    with closing(sqlite3.connect(tmp_path / ".pev/pev.db")) as store:
        store.executescript("UPDATE runs SET doc = replace(doc, 'staging', 'prod')")
    await viewer.get(f"{RUNS}/{run.id}/receipt", 503)
