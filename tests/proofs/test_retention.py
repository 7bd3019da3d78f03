import asyncio
import json
import os
import stat
from datetime import timedelta
from pathlib import Path

import pytest

import pev
from pev.evidence.files.blobs import Blobs
from pev.evidence.proofs import pruning
from pev.evidence.proofs.notes import PublicKey
from pev.evidence.proofs.snapshots import Collector
from pev.evidence.proofs.verifying import verify_receipt
from tests.proofs.support import Story, faults
from tests.support import last_run, run_in, sql, until

NOW = timedelta(0)
SNAPSHOTS = Path(".pev/pev.db-snapshots")


def writer(harness, **options):
    @harness.tool(writes=["path"], goal="Write {text}", success_criteria=["{text}"], **options)
    async def write(path, text):
        Path(path).write_text(text)
        return text

    return write


def age_snapshots():
    for file in SNAPSHOTS.iterdir():
        os.utime(file, (0, 0))


def all_stored():
    return b"".join(path.read_bytes() for path in Path(".pev").rglob("*") if path.is_file())


async def said(harness, id):
    keys = list(map(PublicKey.parse, await harness.public_keys()))
    return " ".join(verify_receipt(await harness.receipt(id), keys).summary)


async def test_pruning_removes_content_everywhere_and_every_proof_still_holds(story, cli):
    harness = story.harness
    Path("private.txt").write_text("private-before")
    await writer(harness)("private.txt", "private-after")
    await harness.rollback((await last_run(harness)).id, reason="private-reason")
    with pytest.raises(ValueError):
        await harness.execute("fail", {}, lambda: int("private-error"))
    saved, count = await harness.checkpoint(), len(await harness.runs())
    age_snapshots()

    journal = await harness.journal()
    planned = json.loads((await cli("prune", "--older-than", "0s", "--dry-run", "--json")).stdout)
    assert (planned["runs"], planned["snapshots"]) == (count, 3)
    assert await harness.journal() == journal and len(list(SNAPSHOTS.iterdir())) == 3
    assert "Pruned 0 runs and 0 snapshot" in (await cli("prune", "--older-than", "1h")).stdout
    shown = (await cli("prune", "--older-than", "0s", "--by", "keeper")).stdout
    assert f"Pruned {count} runs and 3 snapshot files ({planned['snapshotBytes']:,} bytes)" in shown

    last = (await harness.journal(subject=story.run.id))[-1].event
    assert (last.kind, last.by) == ("pruned", "keeper")
    assert faults(await harness.audit(checkpoints=[saved])) == ""
    proved = await said(harness, story.run.id)
    assert "was pruned" in proved and "Approved by approver" in proved
    assert (await harness.bundle("posted")).tags == ["a", "b"]
    assert (await harness.prune(NOW)).runs == 0
    await cli("show", story.run.id)
    await cli("export", "--include-evidence", "--include-governance")
    # Last, since closing a descriptor of the database drops this process's locks on it.
    stored = all_stored()
    assert not [text for text in (b"private", b"the-payee", b"as-agreed") if text in stored]


async def test_a_pruned_call_never_runs_again(harness):
    calls = []

    async def call(id, fails=False):
        def tool():
            calls.append(id)
            return 1 / (not fails)

        with pev.context(session_id="s", call_id=id):
            return await harness.execute("tool", {}, tool)

    await call("good")
    with pytest.raises(ZeroDivisionError):
        await call("bad", fails=True)
    assert (await harness.prune(NOW)).runs == 2
    for id in ("good", "bad"):
        with pytest.raises(pev.AlreadyRan, match="pruned"):
            await call(id)
    assert calls == ["good", "bad"]
    assert "reported an error" in await said(harness, (await last_run(harness)).id)


async def test_runs_that_are_not_done_with_are_kept(harness, cli):
    story = Story(harness)
    await story.ask({"waits": 1})
    await harness.reject((await story.ask({"unheard": 1})).id)
    with pytest.raises(pev.Escalated):
        await harness.execute("slow", {}, asyncio.Event().wait, timeout=0.01)
    release, undoing = asyncio.Event(), asyncio.Event()

    async def undo(call):
        undoing.set()
        await release.wait()

    await writer(harness, rollback=undo)("a.txt", "text")
    busy = [asyncio.create_task(harness.rollback((await last_run(harness)).id))]
    await undoing.wait()
    busy.append(asyncio.create_task(harness.execute("runs", {}, release.wait)))
    await run_in(harness, "executing")
    assert "Kept 5 old runs" in (await cli("prune", "--older-than", "0s")).stdout
    assert not any(run.pruned_at_utc for run in await harness.runs())
    release.set()
    await asyncio.gather(*busy)
    assert (await harness.prune(NOW)).runs == 2


async def test_a_run_that_changes_during_the_prune_is_left_alone(harness, monkeypatch):
    run = await Story(harness).plain("text")
    commit = pruning.Pruner._commit

    async def overtaken(pruner, family):
        await harness.verify(run.id)
        return await commit(pruner, family)

    monkeypatch.setattr(pruning.Pruner, "_commit", overtaken)
    assert (await harness.prune(NOW)).runs == 0
    assert (await harness.run(run.id)).arguments == {"text": "text"}


async def test_pruning_does_not_wipe_out_the_trace_of_an_edit(story, cli):
    sql("UPDATE ledger SET doc = replace(doc, 'as-agreed', 'never-said')")
    assert story.run.id in (await cli("prune", "--older-than", "0s", status=1)).stderr
    assert [run.id for run in await story.harness.runs() if not run.pruned_at_utc] == [story.run.id]
    assert not (await story.harness.audit()).ok


async def test_a_snapshot_that_a_kept_run_shares_stays(harness):
    write = writer(harness)
    for name in "ab":
        Path(name).write_text("shared")
    await write("a", "new")
    await write("b", "new")
    kept, old = await harness.runs()
    age_snapshots()
    async with harness._lifecycle.engine() as engine:
        pruner = pruning.Pruner(engine.store, engine.files.blobs, NOW, "keeper", False)
        await harness.verify(kept.id)
        report = await pruner.prune(lambda done, total: None)
    assert (report.runs, report.snapshots) == (1, 2)
    assert faults(await harness.audit()) == ""
    await harness.rollback(kept.id)
    assert Path("b").read_text() == "shared"
    with pytest.raises(pev.PevError, match="pruned"):
        await harness.rollback(old.id)


async def test_a_fresh_snapshot_is_spared_while_any_run_has_a_turn(harness):
    await writer(harness)("a", "text")
    release = asyncio.Event()

    @harness.tool(writes=["path"])
    async def slow(path):
        await release.wait()

    running = asyncio.create_task(slow("b"))
    await run_in(harness, "executing")
    report = await harness.prune(NOW)
    assert (report.runs, report.snapshots, report.recent_snapshots) == (1, 0, 2)
    release.set()
    await running


async def test_another_stores_snapshots_in_the_same_folder_are_left_alone(open_harness):
    ours = await open_harness(snapshots={"folder": "shared"})
    theirs = await open_harness(snapshots={"folder": "shared"}, store={"url": "other.db"})
    await writer(theirs)("a", "text")
    for file in Path("shared").iterdir():
        os.utime(file, (0, 0))
    assert (await ours.prune(NOW)).snapshots == 0
    assert faults(await ours.audit()) == faults(await theirs.audit()) == ""


def test_a_snapshot_that_is_reused_as_it_is_swept_stays(tmp_path, monkeypatch):
    blobs = Blobs(tmp_path / "blobs", b"salt")
    digest = blobs.put([b"content"])
    os.utime(blobs.folder / digest, (0, 0))
    rename = os.rename
    monkeypatch.setattr(os, "rename", lambda *paths: blobs.has(digest) and rename(*paths))
    collector = Collector(blobs)
    collector.sweep(60, dry_run=False)
    collector.close()
    assert (collector.removed, os.listdir(blobs.folder)) == (0, [digest])


async def test_a_plan_is_proved_step_by_step_and_pruned_whole(open_harness):
    async def approver(run):
        return True

    harness = await open_harness(approver)
    write = writer(harness, risk="high")

    async def enter():
        steps = [pev.step(write, "a", "one"), pev.step(write, "b", "two")]
        with pev.context(session_id="s", call_id="c"):
            async with harness.plan("Write both", steps):
                await write("a", "one")
                await write("b", "two")

    await enter()
    second, first, plan = await harness.runs()
    assert "The plan: Approved by" in await said(harness, first.id)
    assert "is a plan" in await said(harness, plan.id)
    receipt = json.loads(await harness.receipt(first.id))
    assert [run["id"] for run in receipt["records"]["runs"]] == [first.id, plan.id]

    async with harness._lifecycle.engine() as engine:
        pruner = pruning.Pruner(engine.store, engine.files.blobs, NOW, "keeper", False)
        await harness.verify(second.id)
        assert (await pruner.prune(lambda done, total: None)).runs == 0
    assert (await harness.prune(NOW)).runs == 3
    assert faults(await harness.audit()) == ""
    for run in (plan, first, second):
        assert "was pruned" in await said(harness, run.id)
    os.remove("a")
    with pytest.raises(pev.AlreadyRan):
        await enter()
    assert not Path("a").exists()
    sql("UPDATE bundles SET revision = 99 WHERE id = ?", plan.evidence_bundle_id)
    assert [problem.record for problem in (await harness.audit()).problems] == [
        plan.evidence_bundle_id
    ]


async def test_a_lost_or_changed_snapshot_is_named_by_check_and_by_backup(harness, cli):
    Path("a").write_text("before")
    await writer(harness)("a", "after")
    run = await last_run(harness)
    assert (await harness.audit()).snapshots == 3
    for number, file in enumerate(sorted(SNAPSHOTS.iterdir())):
        content = file.read_bytes()
        file.write_bytes(content + b" ")
        assert f"{run.id}: Its snapshot {file.name} is damaged" in faults(await harness.audit())
        file.unlink()
        assert f"{run.id}: Its snapshot {file.name} is missing" in faults(await harness.audit())
        assert run.id in (await cli("backup", f"backup-{number}", status=1)).stderr
        file.write_bytes(content)


async def test_a_backup_taken_under_load_passes_and_its_runs_can_be_undone(harness, spawn, cli):
    source = """
        import asyncio, itertools, pathlib, sys, pev
        harness = pev.Harness()

        @harness.tool(writes=["path"])
        async def write(path):
            pathlib.Path(path).write_text("after")

        async def agent(name):
            for number in itertools.count():
                path = f"{sys.argv[1]}-{name}-{number}.txt"
                pathlib.Path(path).write_text(f"before {path}")
                await write(path)

        async def main():
            async with harness:
                await asyncio.gather(*map(agent, "abc"))
        asyncio.run(main())
    """
    agents = [spawn(source, name) for name in "xy"]
    await until(lambda: sql("SELECT count(*) >= 12 FROM runs WHERE status = 'verified'")[0][0])
    Path("saved").write_text(await harness.checkpoint())
    await cli("backup", "safe/today")
    assert faults(await harness.audit()) == ""
    for agent in agents:
        assert agent.poll() is None
        agent.kill()
        agent.wait()

    folder = Path("safe/today")
    assert sorted(os.listdir(folder)) == [".gitignore", "pev.db", "pev.db-snapshots", "pev.pub"]
    assert "PRIVATE" not in (folder / "pev.pub").read_text()
    assert not [p for p in (folder, *folder.rglob("*")) if stat.S_IMODE(p.stat().st_mode) & 0o077]
    os.rename(SNAPSHOTS, "out-of-reach")
    settings = {"executionMode": "plan-execute-verify", "store": {"url": "safe/today/pev.db"}}
    Path("restored.json").write_text(json.dumps({"harness": settings}))
    checked = await cli("--config", "restored.json", "audit", "check", "--checkpoint", "saved")
    assert checked.stdout.startswith("Passed.")
    async with pev.Harness("restored.json") as restored:
        runs = await restored.runs(status="verified", limit=12)
        assert len(runs) == 12
        for run in runs:
            await restored.rollback(run.id)
            path = run.arguments["path"]
            assert Path(path).read_text() == f"before {path}"
        assert faults(await restored.audit()) == ""


async def test_bad_requests_change_nothing(story, cli):
    Path("file").write_text("mine")
    for taken in ("file", ".pev", "."):
        assert "Name a new folder" in (await cli("backup", taken, status=1)).stderr
    assert "No backup was made" in (await cli("backup", "file/under", status=1)).stderr
    await cli("backup", "", status=2)
    await cli("prune", status=2)
    assert "90s" in (await cli("prune", "--older-than", "30", status=2)).stderr
    with pytest.raises(pev.InvalidInput):
        await story.harness.prune(timedelta(days=-1))
    assert sorted(os.listdir()) == [".pev", "file", "pev.json"]
    os.mkdir("empty")
    await cli("backup", "empty")


async def test_a_backup_is_made_although_the_key_file_is_damaged(harness, cli):
    await harness.checkpoint()
    Path(".pev/pev.key").write_text("damaged")
    await cli("backup", "safe")
    assert Path("safe/pev.db").exists() and not Path("safe/pev.pub").exists()
