import asyncio
import os
import random
import shutil
import threading
from contextlib import suppress
from pathlib import Path

import pytest

import pev
from pev.verifiers import file_contains
from tests.support import last_run, run_in
from tests.undo.tools import change, put, tree, write


def furnish():
    put("w/binary", bytes(range(256)))
    put("w/deep/er/file", "deep")
    put("w/odd \udcff\n", "odd")
    put("w/script", "#!")
    os.chmod("w/script", 0o751)
    os.chmod("w/deep", 0o750)
    os.symlink("binary", "w/link")


def swap(path, make):
    shutil.rmtree(path) if os.path.isdir(path) else os.remove(path)
    make()


def upheaval():
    put("w/binary", b"\xff")
    put("w/new/sub/file", "")
    os.chmod("w/script", 0o600)
    swap("w/deep", lambda: put("w/deep", "now a file"))
    swap("w/link", lambda: put("w/link/inner", "now a folder"))


ACTIONS = {
    "overwrite": (["w/binary"], lambda: put("w/binary", "text")),
    "odd name": (["w"], lambda: put("w/odd \udcff\n", "changed")),
    "create": (["w/a/b/c"], lambda: put("w/a/b/c", "new")),
    "delete": (["w/script"], lambda: os.remove("w/script")),
    "chmod": (["w/script", "w/deep"], lambda: [os.chmod(p, 0o500) for p in ("w/script", "w/deep")]),
    "through a link": (["w/link"], lambda: put("w/link", "through")),
    "over a link": (["w/link"], lambda: swap("w/link", lambda: put("w/link", "plain"))),
    "move": (["w/deep", "w/moved"], lambda: os.rename("w/deep", "w/moved")),
    "folder to link": (["w"], lambda: swap("w/deep", lambda: os.symlink(".", "w/deep"))),
    "remove tree": (["w"], lambda: shutil.rmtree("w")),
    "upheaval": (["w"], upheaval),
}


@pytest.mark.parametrize("name", ACTIONS)
async def test_everything_comes_back_from_another_harness(harness, open_harness, name):
    furnish()
    before = tree("w")
    run = await change(harness, *ACTIONS[name])
    after = tree("w")
    other = await open_harness()
    dry = await other.rollback(run.id, dry_run=True)
    assert dry.undo.steps and tree("w") == after != before and await other.run(run.id) == run
    run = await other.rollback(run.id, by="ops", reason="Wrong.")
    assert (tree("w"), run.status, run.undo.status) == (before, "rolled_back", "completed")
    assert (await other.contract(run.harness_contract_id)).status == "rolled_back"
    assert (await other.bundle(run.evidence_bundle_id)).checks[-1].name == "Undo"
    assert (await other.ledger())[0].decided_by == "ops"
    with pytest.raises(pev.InvalidTransition):
        await other.rollback(run.id)


async def test_a_hard_link_is_kept(harness):
    put("a", "old")
    os.link("a", "b")
    await harness.rollback((await write(harness, "a", "new")).id)
    assert Path("b").read_text() == "old" and os.path.samefile("a", "b")


@pytest.mark.parametrize("declared", ["out/a.txt", "out"])
async def test_a_newer_file_and_its_folder_stay(harness, declared):
    run = await change(harness, [declared], lambda: put("out/a.txt", "a"))
    put("out/results.jsonl", "theirs")
    assert (await harness.rollback(run.id)).status == "rolled_back"
    assert os.listdir("out") == ["results.jsonl"]


@pytest.mark.parametrize(
    "meddle",
    [
        lambda: put("w/deep/b", "by hand"),
        lambda: os.remove("w/deep/b"),
        lambda: os.chmod("w/deep/b", 0o600),
        lambda: (os.rename("w/deep", "w/other"), os.symlink("other", "w/deep")),
    ],
)
async def test_a_conflict_anywhere_writes_nothing(harness, meddle):
    put("w/deep/b", "old")
    run = await change(
        harness, ["w/a", "w/deep/b"], lambda: (put("w/a", "1"), put("w/deep/b", "2"))
    )
    meddle()
    before = tree("w")
    with pytest.raises(pev.RollbackConflict) as caught:
        await harness.rollback(run.id)
    assert caught.value.paths == [os.path.abspath("w/deep/b")]
    assert (tree("w"), await harness.run(run.id)) == (before, run)


async def test_a_read_has_nothing_to_revert_and_a_bare_tool_is_not_relabelled(harness):
    put("notes.txt", "old")
    with pev.context(tool_call_count=2):
        await harness.execute(
            "read", {"path": "notes.txt"}, lambda path: 1, read_only=True, reads="path"
        )
    put("notes.txt", "by hand")
    assert (await harness.rollback((await last_run(harness)).id)).undo.steps == []
    assert Path("notes.txt").read_text() == "by hand"
    await harness.execute("bare", {}, lambda: None)
    with pytest.raises(pev.RollbackRefused, match="neither writes nor"):
        await harness.rollback((await last_run(harness)).id)


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_text("other")])
@pytest.mark.parametrize("target", [b"precious", b"/a"])
async def test_a_lost_snapshot_is_not_read_as_an_absent_file(harness, harm, target):
    put("a", "precious")
    run = await write(harness, "a", "new")
    for blob in harness.settings.snapshot_folder().iterdir():
        if target in blob.read_bytes():
            harm(blob)
    with pytest.raises(pev.RollbackRefused, match="snapshot"):
        await harness.rollback(run.id)
    assert Path("a").read_text() == "new"


async def test_damage_done_by_a_tool_that_failed_is_reported_and_undone(harness):
    put("a", "precious")

    def truncate():
        put("a", "")
        raise OSError("the original was put back")

    with pytest.raises(OSError):
        await change(harness, ["a"], truncate)
    run = await last_run(harness)
    assert (run.decision, run.changes[0].summary) == (
        "rollback",
        "file of 8 bytes -> file of 0 bytes",
    )
    await harness.rollback(run.id)
    assert Path("a").read_text() == "precious"


async def test_nothing_is_deleted_until_the_restores_have_worked(harness, monkeypatch):
    put("y.txt", "old")
    run = await change(harness, ["x.txt", "y.txt"], lambda: (put("x.txt", "x"), put("y.txt", "y")))
    rename = os.replace

    def refuse(source, target):
        if str(target).endswith("y.txt"):
            raise PermissionError(13, "Permission denied")
        rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(pev.Escalated) as caught:
        patch.setattr(os, "replace", refuse)
        await harness.rollback(run.id)
    steps = {Path(step.path).name: step.status for step in caught.value.run.undo.steps}
    assert steps == {"x.txt": "planned", "y.txt": "failed"} and os.path.exists("x.txt")
    assert (await harness.rollback(run.id)).status == "rolled_back"
    assert sorted(os.listdir()) == [".pev", "pev.json", "y.txt"]


async def test_a_process_killed_at_any_point_of_an_undo_leaves_it_to_be_finished(harness, spawn):
    # It kills itself just before its nth change to the disk, or its nth commit.
    undoer = """
        import asyncio, os, signal, sys, pev
        from pev.evidence.store.sqlite.store import SqliteStore
        left = int(sys.argv[2])
        def fused(function):
            def call(*args, **kwargs):
                global left
                if (left := left - 1) < 0:
                    os.kill(os.getpid(), signal.SIGKILL)
                return function(*args, **kwargs)
            return call
        for name in ("replace", "unlink", "rmdir", "mkdir", "symlink", "chmod"):
            setattr(os, name, fused(getattr(os, name)))
        SqliteStore.commit = fused(SqliteStore.commit)
        asyncio.run(pev.Harness().rollback(sys.argv[1]))
    """
    furnish()
    before = tree("w")
    for fuse in range(100):
        run = await change(harness, ["w"], upheaval)
        after = tree("w")
        if await asyncio.to_thread(spawn(undoer, run.id, fuse).wait) == 0:
            break
        for path, state in tree("w").items():
            is_file = isinstance(state, str) or state[1] is not None
            assert (
                not is_file or ".pev-undo" in path or state in (before.get(path), after.get(path))
            )
        assert (await harness.rollback(run.id)).status == "rolled_back"
        assert tree("w") == before
    assert 15 < fuse < 99 and tree("w") == before


async def test_a_run_that_died_before_its_changes_were_captured_is_not_guessed_at(harness):
    put("a", "old")
    ticket = await harness.begin("w", {"path": "a"}, writes="path", timeout=0.05)
    put("a", "whose?")
    await run_in(harness, "escalated")
    with pytest.raises(pev.RollbackConflict):
        await harness.rollback(ticket.run_id)
    assert Path("a").read_text() == "whose?"


async def test_a_tool_that_timed_out_can_be_undone_but_not_while_it_runs_on(harness):
    go = threading.Event()
    with pytest.raises(pev.Escalated) as caught:
        await change(harness, ["a"], lambda: (go.wait(60), put("a", "late")), timeout=0.3)
    with pytest.raises(pev.RollbackRefused, match="still be running"):
        await harness.rollback(caught.value.run.id)
    go.set()
    await harness.rollback((await run_in(harness, "verified")).id)

    async def stalls(path):
        put(path, "half")
        await asyncio.Event().wait()

    with pytest.raises(pev.Escalated) as caught:
        await harness.execute("stall", {"path": "a"}, stalls, writes="path", timeout=0.05)
    await harness.rollback(caught.value.run.id)
    assert not os.path.exists("a")


def bank(harness, refund, **options):
    @harness.tool(rollback=refund, **options)
    async def charge(amount, card=None, receipt=None):
        if receipt:
            put(receipt, "paid")
        return {"id": 7}

    return charge


async def test_a_rollback_function_runs_once_and_only_where_it_is_known(harness, open_harness):
    refunds = []
    charge = bank(harness, lambda c: refunds.append((c.args["amount"], c.result)), writes="receipt")
    with pev.context(call_id="c"):
        await charge(10, receipt="r")
        run = await last_run(harness)
        with pytest.raises(pev.RollbackRefused, match="does not have the rollback function"):
            await (await open_harness()).rollback(run.id)
        assert os.path.exists("r") and await harness.run(run.id) == run
        await asyncio.gather(*(harness.rollback(run.id) for _ in range(4)), return_exceptions=True)
        assert refunds == [(10, {"id": 7})] and not os.path.exists("r")
        with pytest.raises(pev.AlreadyRan, match="undone"):
            await charge(10, receipt="r")


async def test_a_rollback_function_that_raised_is_not_called_again(harness):
    calls = []
    await bank(harness, lambda call: calls.append(1) or 1 / 0)(10)
    run = await last_run(harness)
    with pytest.raises(pev.Escalated, match="ZeroDivisionError"):
        await harness.rollback(run.id)
    with pytest.raises(pev.RollbackRefused, match="never called again"):
        await harness.rollback(run.id)
    with pytest.raises(pev.InvalidTransition, match="partly undone"):
        await harness.verify(run.id)
    assert calls == [1]


@pytest.mark.parametrize("receipt", [None, "r"])
async def test_an_undo_that_needs_a_masked_value_is_refused(harness, receipt):
    cards = []
    charge = bank(harness, lambda c: cards.append(c.args["card"]), secret="card", writes="receipt")
    await charge(10, "4000-0000", receipt)
    with pytest.raises(pev.RollbackRefused, match="not on record"):
        await harness.rollback((await last_run(harness)).id)
    assert (cards, (await last_run(harness)).status) == ([], "verified")
    assert os.path.exists("r") == bool(receipt)


async def test_automatic_rollback(open_harness):
    harness = await open_harness(planExecuteVerify={"autoRollbackOnFailedVerification": True})
    put("a", "good")
    with pytest.raises(pev.VerificationFailed, match="was undone") as caught:
        await write(harness, "a", "bad", verify=[file_contains("a", "better")])
    assert (caught.value.run.status, Path("a").read_text()) == ("rolled_back", "good")
    with pytest.raises(pev.Escalated):
        await write(harness, "a", "unsure", verify=[lambda call: 1 / 0])
    assert Path("a").read_text() == "unsure"
    with pytest.raises(pev.VerificationFailed) as caught:
        await write(harness, "a", "bad", verify=[lambda call: put("a", "by hand") or False])
    assert (caught.value.run.status, Path("a").read_text()) == ("failed", "by hand")
    assert "not undone" in caught.value.run.warnings[-1]

    cards = []
    refund = lambda call: cards.append(call.args["card"])  # noqa: E731
    with pytest.raises(pev.VerificationFailed):
        await bank(harness, refund, secret="card", verify=[lambda call: False])(1, "4000-0000")
    with pytest.raises(ZeroDivisionError):
        await harness.execute(
            "declined", {"card": "never charged"}, lambda **_: 1 / 0, rollback=refund
        )
    assert cards == ["4000-0000"]


async def test_a_session_is_undone_newest_first_or_not_at_all(harness):
    with pev.context(session_id="other"):
        await write(harness, "theirs", "1")
    with pev.context(session_id="s"):
        for path, text in (("d/a", "1"), ("d/b", "1"), ("d/a", "2")):
            await write(harness, path, text)
        await change(harness, ["d"], lambda: shutil.rmtree("d"))
        await write(harness, "d/a", "3")
        await write(harness, "e", "1")
        await harness.execute("mail", {}, lambda: None)
    put("d/a", "by hand")
    with pytest.raises(pev.RollbackConflict):
        await harness.rollback_session("s")
    assert os.path.exists("e")
    put("d/a", "3")
    runs = await harness.rollback_session("s")
    assert [run.status for run in runs] == ["verified"] + ["rolled_back"] * 6
    assert sorted(os.listdir()) == [".pev", "pev.json", "theirs"]


@pytest.mark.parametrize("seed", range(8))
async def test_no_undo_ever_loses_a_byte_that_its_run_did_not_write(harness, seed):
    chance = random.Random(seed)
    names = ["w/a", "w/b", "w/d/a", "w/d/b", "w/d/e/a"]
    os.mkdir("w")

    def files():
        return {path: state for path, state in tree("w").items() if state[1] is not None}

    def edit(name):
        with suppress(FileNotFoundError):
            match chance.choice(["write", "write", "remove", "chmod"]):
                case "write":
                    put(name, chance.randbytes(chance.choice([0, 1, 50])))
                case "remove":
                    os.remove(name)
                case "chmod":
                    os.chmod(name, chance.choice([0o600, 0o644, 0o755]))

    runs, undone = [], 0
    for _ in range(45):
        now, dice = files(), chance.random()
        if dice < 0.45 or not runs:
            chosen = chance.sample(names, chance.randint(1, 3))
            declared = chance.choice([chosen, ["w"]])
            run = await change(harness, declared, lambda: [edit(name) for name in chosen])  # noqa: B023
            runs.append((run, now, files()))
        elif dice < 0.6:
            edit(chance.choice(names))
        else:
            run, before, after = runs.pop(chance.choice([-1, chance.randrange(len(runs))]))
            wrote = {name for name in names if before.get(name) != after.get(name)}
            clash = any(now.get(name) not in (before.get(name), after.get(name)) for name in wrote)
            try:
                await harness.rollback(run.id)
            except pev.RollbackConflict as conflict:
                assert files() == now and (clash or "folder" in str(conflict))
            else:
                undone += 1
                expected = {name: (before if name in wrote else now).get(name) for name in names}
                assert not clash and files() == {k: v for k, v in expected.items() if v}
    assert undone >= 3
