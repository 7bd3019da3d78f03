import pytest

import pev
from tests.proofs.support import Story


@pytest.fixture
async def story(harness):
    """A store with one of each kind of record, and more events than one block of the tree."""
    story = Story(harness)
    await story.plain("first")
    story.run = await story.approved({"amount": 100, "to": "the-payee"})
    await harness.add_evidence(story.run.evidence_bundle_id, pev.evidence.Item(id="note"))
    await harness.create_token("reader", "viewer")
    await harness.create_bundle({"id": "posted", "tags": ["a", "b"]})
    await harness.create_contract({"id": "drafted", "tags": ["a"]})
    await harness.grant("unused")
    for number in range(6):
        await story.plain(f"other-{number}")
    return story
