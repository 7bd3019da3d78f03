"""A verifier written from docs/reference/receipts.md. It uses nothing of pev.

Sigstore's client reads its notes and checks its inclusion proofs.
"""

import json
from base64 import b64decode
from decimal import Decimal
from hashlib import sha256
from types import SimpleNamespace

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


def canonical(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{canonical(k)}:{canonical(value[k])}" for k in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(canonical, value)) + "]"
    if not isinstance(value, float):
        return json.dumps(value, ensure_ascii=False)
    digits = Decimal(repr(value)).normalize()
    if value == 0 or 1e-5 <= abs(value) < 1e16:
        plain = f"{digits:f}"
        return plain if "." in plain else f"{plain}.0"
    return f"{digits:e}".replace("+", "")


def digest(value):
    return sha256(canonical(value).encode()).hexdigest()


def signed_text(note, public_key):
    from sigstore._internal.rekor.checkpoint import SignedNote

    name, id, encoded = public_key.split("+", 2)
    key = b64decode(encoded)
    assert key[0] == 1 and sha256(f"{name}\n".encode() + key).hexdigest()[:8] == id

    def verify(key_id, signature, data):
        Ed25519PublicKey.from_public_bytes(key[1:]).verify(signature, data)

    parsed = SignedNote.from_text(note)
    parsed.verify(SimpleNamespace(verify=verify), bytes.fromhex(id))
    assert parsed.signatures[0].name == name
    return parsed.note


def verify(data, public_key):
    from sigstore._internal.merkle import verify_merkle_inclusion
    from sigstore._internal.rekor.checkpoint import LogCheckpoint

    receipt = json.loads(data)
    head = LogCheckpoint.from_text(signed_text(receipt["checkpoint"], public_key))
    for entry in receipt["events"]:
        proof = SimpleNamespace(
            log_index=entry["index"],
            tree_size=head.log_size,
            hashes=list(map(b64decode, entry["proof"])),
            root_hash=bytes.fromhex(head.log_hash),
        )
        body = canonical(entry["event"]).encode()
        inner = SimpleNamespace(inclusion_proof=proof, canonicalized_body=body)
        verify_merkle_inclusion(SimpleNamespace(_inner=inner))
    writes = [write for entry in receipt["events"] for write in entry["event"]["records"]]
    for table, records in receipt["records"].items():
        for record in records:
            own = [w for w in writes if (w["table"], w["id"]) == (table, record["id"])]
            assert [write["revision"] for write in own] == list(range(1, len(own) + 1))
            assert own[-1]["sha256"] == digest(record)
    runs = {run["id"]: run for run in receipt["records"]["runs"]}
    scope = receipt.get("scope")
    assert receipt["version"] == (2 if scope else 1)
    if scope:
        check_scope(scope, runs, [entry["event"] for entry in receipt["events"]])
    text = signed_text(receipt.pop("signature"), public_key)
    what = scope["kind"] if scope else f"run {receipt['runId']}"
    assert text == f"pev-receipt/v{receipt['version']}\n{what}\nsha256 {digest(receipt)}\n"
    return runs[receipt["runId"]] if receipt["runId"] else scope


def check_scope(scope, runs, events):
    assert scope["runs"] == list(runs)
    field = {"session": "sourceSessionId", "task": "taskId", "plan": "planId"}.get(scope["kind"])
    members = {id for id, run in runs.items() if field and run.get(field) == scope["id"]}
    whole = {scope["id"]} if scope["kind"] in ("task", "plan") else set()
    assert set(runs) == members | whole | {runs[id]["planId"] for id in members} - {None}
    if whole:
        own = [n for n, e in enumerate(events) if e["subject"] in whole and e["kind"] != "pruned"]
        earlier = members & {event["subject"] for event in events[: own[-1]]}
        assert len(earlier) >= runs[scope["id"]].get("memberCount", 0)
