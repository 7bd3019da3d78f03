"""What a capture reads and stores, and what is left if it breaks off."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import pev
from pev.evidence.files import blobs
from tests.undo.tools import git, put, tree
from tests.workspace.tools import SETTINGS, approve, changes, sh

TOUCH = "for name in build cache keep; do touch $name/new; done"


@pytest.fixture
def folders():
    for name in ("build", "cache", "keep"):
        put(f"w/{name}/old", name)


async def test_ignore_files_above_the_workspace_count(harness, folders):
    subprocess.run(["git", "init", "-q"], check=True)
    put(".git/info/exclude", "cache\nkeep\n")
    put(".gitignore", "/w/build/\n!keep\n")
    assert changes(await sh(harness, TOUCH)) == {"keep/new": "created"}


async def test_those_of_a_repository_that_ignores_the_workspace_do_not(harness, folders):
    subprocess.run(["git", "init", "-q"], check=True)
    put(".gitignore", "*\n")
    assert len((await sh(harness, TOUCH)).changes) == 3


async def test_nor_do_those_above_its_own_repository(harness, folders):
    put(".gitignore", "build\n")
    git("init", "-q")
    put("w/.git/info/exclude", "cache\n")
    assert set(changes(await sh(harness, TOUCH))) == {"build/new", "keep/new"}


@pytest.mark.parametrize("count", [3, 250])
def test_no_blob_has_its_name_before_it_is_flushed(tmp_path, monkeypatch, count):
    store, flushed = blobs.Blobs(tmp_path / "blobs", b"salt"), []

    def spy(flush):
        def spying(path):
            assert all(name.startswith("partial-") for name in os.listdir(store.folder))
            flushed.extend(os.listdir(path) if os.path.isdir(path) else [path])
            flush(path)

        return spying

    for name in ("_flush_file", "_flush_file_system"):
        monkeypatch.setattr(blobs, name, spy(getattr(blobs, name)))
    with blobs.BlobWriter(store) as writer:
        digests = [writer.add(b"%d" % (number % count)) for number in range(2 * count)]
    assert len(flushed) == len(os.listdir(store.folder)) == count
    assert b"".join(store.read(digests[-1])) == b"%d" % (count - 1)


def test_a_batch_that_cannot_be_flushed_leaves_nothing(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError("No space left")

    monkeypatch.setattr(os, "fsync", fail)
    store = blobs.Blobs(tmp_path / "blobs", b"salt")
    with pytest.raises(OSError, match="No space"), blobs.BlobWriter(store) as writer:
        writer.add(b"content")
    assert os.listdir(store.folder) == []


DIES_WHILE_CAPTURING = """
import asyncio, os, sys, pev
sys.addaudithook(lambda name, args: name == "os.rename" and "partial-" in str(args) and os._exit(9))
harness = pev.Harness("pev.json", approver=lambda run: True)
asyncio.run(harness.execute("bash", {"command": "make"}, lambda command: None))
"""


async def test_a_death_during_the_first_capture_leaves_no_lock(store_settings):
    put("w/a.txt", "one\n")
    keys = {"executionMode": "plan-execute-verify", **SETTINGS, **store_settings}
    Path("pev.json").write_text(json.dumps({"harness": keys}))
    assert subprocess.run([sys.executable, "-c", DIES_WHILE_CAPTURING]).returncode == 9
    first = tree("w")
    async with pev.Harness("pev.json", approver=approve) as harness:
        run = await sh(harness, "rm a.txt")
        assert run.snapshot.overlaps == []
        async with harness._lifecycle.engine() as engine:
            assert await engine.store.turns() == []
        await harness.rollback(run.id)
    assert tree("w") == first
