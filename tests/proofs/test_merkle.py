import json
from hashlib import sha256

import pytest

from pev.evidence.journal import Event, leaf_hash
from pev.evidence.proofs import merkle
from pev.evidence.proofs.log import Log
from pev.evidence.proofs.notes import Checkpoint
from pev.evidence.store import open_store
from tests.support import outside_data


@pytest.fixture
def vectors():
    return json.loads(outside_data("rfc6962_vectors.json").read_text())


def unhex(values):
    return [bytes.fromhex(value) for value in values or ()]


def test_the_roots_and_nodes_of_the_vectors(vectors):
    leaves = [leaf_hash(leaf) for leaf in unhex(vectors["leaf_inputs"])]
    roots = [merkle.root_of(leaves[:size]) for size in range(9)]
    assert roots == unhex(vectors["root_hashes_by_tree_size"])
    frontier, levels = merkle.Frontier(), [[], [], [], []]
    for leaf in leaves:
        for height, node in enumerate(frontier.add(leaf)):
            levels[height].append(node.hex())
    assert levels == vectors["node_hashes_by_level"]


def test_every_inclusion_vector(vectors):
    cases = vectors["inclusion_proofs"]
    assert len(cases) == 98
    for case in cases:
        leaf, root = unhex([case["leaf_hash"], case["root_hash"]])
        found = merkle.is_included(
            leaf, case["leaf_index"], case["tree_size"], root, unhex(case["proof"])
        )
        assert found == case["valid"], case["name"]


def test_every_consistency_vector(vectors):
    cases = vectors["consistency_proofs"]
    assert len(cases) == 98
    for case in cases:
        old, new = unhex([case["old_root_hash"], case["new_root_hash"]])
        found = merkle.is_consistent(
            case["old_size"], old, case["new_size"], new, unhex(case["proof"])
        )
        assert found == case["valid"], case["name"]


def test_we_make_the_very_proofs_that_the_vectors_hold(vectors):
    leaves = [leaf_hash(leaf) for leaf in unhex(vectors["leaf_inputs"])]
    made = 0
    for kind, spans, first, second in [
        ("inclusion_proofs", merkle.inclusion_spans, "leaf_index", "tree_size"),
        ("consistency_proofs", merkle.consistency_spans, "old_size", "new_size"),
    ]:
        for case in filter(lambda case: case["valid"], vectors[kind]):
            proof = [merkle.root_of(leaves[a:b]) for a, b in spans(case[first], case[second])]
            assert proof == unhex(case["proof"]), case["name"]
            made += 1
    assert made == 12


def defined_root(leaves):
    if len(leaves) == 1:
        return leaves[0]
    half = 1
    while half * 2 < len(leaves):
        half *= 2
    return sha256(b"\x01" + defined_root(leaves[:half]) + defined_root(leaves[half:])).digest()


async def test_the_stored_tree_proves_every_size_however_it_was_sealed(tmp_path):
    store = await open_store(tmp_path / "log.db")
    try:
        log = Log(store)
        for count in (1, 14, 1, 1, 30, 23):
            for _ in range(count):
                await store.commit(Event(kind="k", subject="s", at_utc=store.now()), [])
            size = await Log(store).seal()
        assert (size, await log.audit.sealed_size()) == (70, 64)
        leaves = [bytes.fromhex(entry.hash) for entry in await store.journal(0, 100, None)]
        heads = [Checkpoint("o", n, defined_root(leaves[:n])) for n in range(1, 71)]
        for head in heads:
            assert await log.root(head.size) == head.root
            proofs = await log.inclusion_proofs(range(head.size), head.size)
            for index, proof in enumerate(proofs):
                assert merkle.is_included(leaves[index], index, head.size, head.root, proof)
            for old in heads[head.size % 7 : head.size : 7]:
                assert len(await log.consistency_proof(old, head, "It")) <= 8
    finally:
        await store.close()
