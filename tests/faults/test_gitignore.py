"""`git add -A` takes none of pev's files, and all of the user's."""

import os
import subprocess
from pathlib import Path

import pytest

import pev


def git(*args):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *args]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def staged():
    git("add", "-A")
    return set(git("ls-files", "-z").split("\0")[:-1])


def harness_with(**keys):
    return pev.Harness({"harness": {"executionMode": "plan-execute-verify", **keys}})


async def use(harness):
    """Leaves a snapshot and a key."""
    Path("mine").write_text("secret")
    await harness.execute("w", {"path": "mine"}, lambda path: os.remove(path), writes=["path"])
    await harness.checkpoint()


@pytest.mark.parametrize("repository_first", [True, False])
@pytest.mark.parametrize("store", [".pev/pev.db", "pev.db", "data/pev.db", "a [1]/#! *.db"])
async def test_only_the_users_files_are_staged(store, repository_first):
    if repository_first:
        git("init")
    async with harness_with(store={"url": store}, audit={"key": "keys/k"}) as harness:
        await use(harness)
        mine = {"keys/other", "deep/pev.db"}
        if not store.startswith(".pev"):
            mine |= {str(Path(store).with_name(name)) for name in ("#! x.db", "pev.db-notes")}
        for name in mine:
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).touch()
        git("init")
        lists = {name for name in staged() if name.endswith(".gitignore")}
        assert staged() - lists == mine and not (repository_first and lists)


async def test_an_old_folder_ignores_itself_once_it_is_opened():
    git("init")
    async with harness_with() as harness:
        await use(harness)
    os.remove(".pev/.gitignore")
    assert ".pev/" in git("status", "--short")
    await harness.runs()
    assert staged() == set()


async def test_the_users_list_is_kept_and_added_to_once():
    Path(".gitignore").write_bytes(b"\xef\xbb\xbfcaf\xe9\r\nlast")
    sizes = set()
    for _ in range(2):
        async with harness_with(store={"url": "pev.db"}) as harness:
            await use(harness)
        sizes.add(Path(".gitignore").stat().st_size)
    Path("last").touch()
    git("init")
    assert staged() == {".gitignore"} and len(sizes) == 1
    assert Path(".gitignore").read_bytes().startswith(b"\xef\xbb\xbfcaf\xe9\r\nlast\n")


async def test_a_store_in_a_worktree(monkeypatch):
    git("init", "main")
    git("-C", "main", "commit", "--allow-empty", "-m", "first")
    git("-C", "main", "worktree", "add", "../side")
    monkeypatch.chdir("side")
    async with harness_with(store={"url": "pev.db"}) as harness:
        await use(harness)
        assert staged() == set()


async def test_a_backup_ignores_itself():
    git("init")
    async with harness_with() as harness:
        await use(harness)
        await harness.backup("saved")
    assert any(Path("saved").glob("*-snapshots/*")) and staged() == set()


@pytest.mark.parametrize("folder", ["shots", ".pev/shots", "data"])
async def test_snapshots_in_a_folder_of_the_users_choice(folder):
    git("init")
    os.mkdir("data")
    Path("data/notes").touch()
    async with harness_with(snapshots={"folder": folder}) as harness:
        await use(harness)
    assert any(Path(folder).glob("?" * 64)) and staged() == {"data/notes"}
