import asyncio
import json
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from pev.evidence.proofs.errors import CannotSign, NotProved
from pev.evidence.proofs.notes import Checkpoint, PrivateKey, PublicKey, open_note
from tests.proofs.support import Story, faults
from tests.support import sql, stored_bytes, until

KEY = Path(".pev/pev.key")


def test_signatures_of_unknown_keys_are_ignored_and_a_bad_one_of_a_known_key_is_not():
    text = "two\n\nparagraphs\n"
    ours, second = PrivateKey("example.org/log"), PrivateKey("example.org/log")
    others = "".join(PrivateKey(f"w{n}").sign(text)[len(text) + 1 :] for n in range(15))
    note = ours.sign(text) + others
    assert open_note(note, [second.public, ours.public], "It") == (text, ours.public)
    wrong = second.sign("else\n").removeprefix("else\n\n")
    with pytest.raises(NotProved, match="changed after"):
        open_note(note + wrong, [second.public, ours.public], "It")


@pytest.mark.parametrize(
    "text",
    ["o\n01\n{root}\n", "o\n-1\n{root}\n", "o\n1\nAAAA\n", "\n1\n{root}\n", "o\t\n1\n{root}\n"],
)
def test_a_signed_text_must_be_a_checkpoint(text):
    key, root = PrivateKey("o"), "A" * 43 + "="
    assert Checkpoint.open(key.sign(f"o\n0\n{root}\nextension\n"), [key.public], "It")[0].size == 0
    with pytest.raises(NotProved):
        Checkpoint.open(key.sign(text.format(root=root)), [key.public], "It")


async def test_the_key_is_made_once_for_its_owner_and_stays_out_of_the_store(open_harness):
    harnesses = [await open_harness() for _ in range(4)]
    threads = (asyncio.to_thread(asyncio.run, harness.public_keys()) for harness in harnesses)
    (key,) = {tuple(keys) for keys in await asyncio.gather(*threads)}
    assert stat.S_IMODE(KEY.stat().st_mode) == 0o600
    assert not list(KEY.parent.glob(f".{KEY.name}*"))
    note = await harnesses[0].checkpoint()
    assert Checkpoint.open(note, [PublicKey.parse(key[0])], "It")[0].size == 0
    private = PrivateKey.parse(KEY.read_text().strip())
    assert private.seed not in stored_bytes(".")
    assert private.reveal()[-40:].encode() not in stored_bytes(".")


async def test_rotation_keeps_what_the_old_key_signed_valid(story, cli):
    harness = story.harness
    old, saved = (await harness.public_keys())[0], await harness.checkpoint()
    Path("old.json").write_bytes(await harness.receipt(story.run.id))
    new = (await cli("audit", "key", "--rotate")).stdout.strip()
    assert await harness.public_keys() == [new, old] and new != old
    assert KEY.read_text().count("PRIVATE") == 1
    Path("keys").write_text((await cli("audit", "key", "--all")).stdout)
    Path("new.json").write_bytes(await harness.receipt(story.run.id))
    report = await harness.audit(checkpoints=[saved])
    assert report.ok and report.anchored == report.events
    await cli("audit", "verify", "old.json", "--key", "keys")
    await cli("audit", "verify", "new.json", "--key", new)
    await cli("audit", "verify", "new.json", "--key", old, status=1)


async def test_the_key_can_come_from_the_environment(open_harness, cli, monkeypatch):
    key = PrivateKey("example.org/log")
    harness = await open_harness(audit={"key": "env:SIGNING_KEY"})
    assert "SIGNING_KEY is not set" in (await cli("audit", "key", status=2)).stderr
    monkeypatch.setenv("SIGNING_KEY", key.reveal()[:-4])
    refusal = await cli("audit", "key", status=1)
    assert "audit.key" in refusal.stderr and key.reveal()[-30:-4] not in refusal.output
    monkeypatch.setenv("SIGNING_KEY", key.reveal())
    assert Checkpoint.open(await harness.checkpoint(), [key.public], "It")
    assert "in a file" in (await cli("audit", "key", "--rotate", status=1)).stderr
    assert not KEY.exists()


async def test_a_key_that_is_lost_open_or_only_public_does_not_sign(open_harness):
    harness = await open_harness(audit={"key": "keys/signing"})
    await harness.checkpoint()
    file, (public,) = Path("keys/signing"), await harness.public_keys()
    file.chmod(0o644)
    with pytest.raises(CannotSign, match="chmod 600"):
        await harness.checkpoint()
    file.write_text(public)
    with pytest.raises(CannotSign, match="Only the public key"):
        await harness.checkpoint()
    file.unlink()
    with pytest.raises(CannotSign, match="is gone"):
        await harness.checkpoint()
    await harness.rotate_key()
    assert public in faults(await harness.audit())
    file.write_text(file.read_text() + public)
    assert (await harness.audit()).ok


async def test_an_open_harness_seals_signs_and_sends_checkpoints(open_harness, monkeypatch):
    monkeypatch.setattr("pev._run.engine._SEAL_SECONDS", 0.02)
    received = []

    async def receive(request):
        received.append(await request.json())
        return web.Response()

    app = web.Application()
    app.router.add_post("/", receive)
    async with TestServer(app, host="127.0.0.1") as server:
        story = Story(await open_harness())
        for number in range(9):
            await story.plain(str(number))
        await until(lambda: sql("SELECT size FROM tree") == [(16,)])
        assert not KEY.exists()
        hook = {"url": str(server.make_url("/")), "events": ["audit.checkpoint"]}
        hook["secret"] = "whsec_" + "A" * 32
        harness = await open_harness(audit={"checkpointSeconds": 0.02}, webhooks=[hook])
        await until(lambda: received)
        await harness.checkpoint()
        await until(lambda: not sql("SELECT * FROM outbox"))
    (message,) = received
    assert (message["type"], message["data"]["size"]) == ("audit.checkpoint", 18)
    assert (await harness.audit(checkpoints=[message["data"]["checkpoint"]])).anchored == 18


async def test_a_running_signer_remembers_what_it_signed(story):
    async with story.harness._lifecycle.engine() as engine:
        signer = engine.signer()
        await signer.checkpoint_if_grown()
        for table in ("checkpoints", "tree", "journal WHERE seq > 2"):
            sql(f"DELETE FROM {table}")
        with pytest.raises(NotProved, match="Nothing was signed"):
            await signer.checkpoint_if_grown()


def test_a_governed_call_loads_no_cryptography(configure):
    configure()
    source = """if True:
        import asyncio, json, sys, pev
        async def main():
            async with pev.Harness() as harness:
                for number in range(9):
                    await harness.execute("tool", {}, dict)
                async with harness._lifecycle.engine() as engine:
                    await engine.signer().seal()
        asyncio.run(main())
        print(json.dumps(list(sys.modules)))
    """
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", source]))
    assert sql("SELECT size FROM tree") == [(16,)]
    assert not [name for name in loaded if name.startswith("cryptography")]
    assert "pev.evidence.proofs.receipts" not in loaded
