"""`may_change`: declared writes are refused beforehand, and captured changes fail afterwards."""

import os
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pev
from pev._policy.area import Area
from pev.settings.patterns import checked_patterns
from pev.verifiers import command_succeeds
from tests.support import last_run, statuses
from tests.tasks import project
from tests.undo.tools import put


@pytest.mark.parametrize(
    ("patterns", "allowed", "refused"),
    [
        (["demo/"], ["demo/a", "demo/b/c", "demo"], ["demo2/a", "NOTES.md", "demo/../a", "../a"]),
        (["./demo"], ["demo/a"], ["x/demo/a"]),
        (["*.py"], ["a.py", "demo/a.py"], ["a.pyc", "../a.py"]),
        (["demo/", "!demo/secret.py"], ["demo/a.py"], ["demo/secret.py"]),
        (["."], ["a", "demo/a", ""], ["../a"]),
        ([], [], ["a"]),
    ],
)
async def test_patterns(harness, patterns, allowed, refused):
    async with harness.task("Edit", may_change=patterns):
        for path in (*allowed, *refused):
            found = await harness.explain("write_file", {"path": f"w/{path}", "text": ""})
            assert (found.outcome == "run") == (path in allowed), path


async def test_a_declared_write_outside_is_rejected_before_anyone_is_asked(harness, write):
    os.symlink("../NOTES.md", "w/demo/link")
    async with harness.task("Edit", may_change=["demo/"]) as task:
        for path in ("NOTES.md", "demo/link"):
            with pytest.raises(pev.Rejected, match=r"only demo/\. It may not change NOTES") as no:
                await write(path)
            assert (no.value.run.reason_code, no.value.run.task_id) == ("outside_task", task.run.id)
        args = {"path": "w/NOTES.md", "text": ""}
        assert await harness.request("write_file", args, risk="high") is None
    assert task.run.status == "verified" and Path("w/NOTES.md").read_text() == "Keep me.\n"


async def test_the_refusal_does_not_answer_the_same_call_outside_the_task(harness, write):
    async with harness.task("Edit", may_change=[]):
        with pev.context(call_id="c1"), pytest.raises(pev.Rejected):
            await write("a")
    with pev.context(call_id="c1"):
        assert await write("a") == "Saved."


async def test_it_holds_for_tools_that_policy_would_not_govern(open_harness):
    harness = await open_harness(planExecuteVerify={"contractRequiredFor": []})
    write = harness.tool(writes="path")(project.write_file)

    @harness.tool(read_only=True)
    def look():
        return "seen"

    async with harness.task("Edit", may_change="a") as task:
        await write.aio("a", "new")
        assert look() == "seen"
        with pytest.raises(pev.Rejected):
            await write.aio("b", "new")
    assert task.run.member_count == 2


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("rm NOTES.md", "deleted NOTES.md"),
        ("echo more >> NOTES.md", "changed NOTES.md"),
        ("mkdir new && touch new/a", "created new/a"),
        ("mv NOTES.md demo/", "deleted NOTES.md"),
        ("chmod 755 NOTES.md", "changed the mode of NOTES.md"),
        ("rm -r build", "deleted build"),
        ("echo docs/ >> .gitignore; rm docs/a", "deleted docs/a"),
        ("touch demo/{1..250} z", "created z"),
    ],
)
async def test_a_captured_change_outside_fails_its_call_and_the_task(harness, sh, command, said):
    put("w/build/out", "ignored")
    put("w/docs/a", "text")
    with pytest.raises(pev.VerificationFailed, match=said):
        async with harness.task("Edit", may_change=["demo/"]) as task:
            with pytest.raises(pev.VerificationFailed, match=said):
                await sh(command)
    assert statuses(task.run)["may_change"] == "failed"


async def test_caches_are_no_changes(harness, sh):
    async with harness.task("Edit", may_change=["demo/*.py"]):
        await sh("mkdir __pycache__ .pytest_cache && touch __pycache__/a.pyc .pytest_cache/v")
        await sh("echo again > .pytest_cache/v")
        await sh("rm -r __pycache__ .pytest_cache")


async def test_a_cache_that_the_checks_rewrite_does_not_block_the_undo(harness, sh):
    check = command_succeeds(["sh", "-c", "echo checked > w/.pytest_cache/v"])
    async with harness.task("Edit", verify=[check]) as task:
        await sh("mkdir .pytest_cache && touch .pytest_cache/v a")
    await harness.rollback(task.run.id)
    assert not Path("w/a").exists()


@pytest.mark.parametrize("way", ["command", "write", "undo", "by hand"])
async def test_a_change_that_is_put_back_no_longer_counts(harness, sh, write, way):
    async with harness.task("Edit", may_change=["demo/"]) as task:
        with pytest.raises(pev.VerificationFailed):
            await sh("rm NOTES.md")
        if way == "command":
            await sh("git checkout NOTES.md")
        elif way == "write":
            with pytest.raises(pev.VerificationFailed, match=r"changed NOTES\.md"):
                await write("NOTES.md", "Something else.")
            await write("NOTES.md", "Keep me.\n")
        elif way == "undo":
            await harness.rollback((await last_run(harness)).id)
        else:
            project.git("checkout", "NOTES.md")
        with pytest.raises(pev.Rejected):
            await write("NOTES.md")
    assert task.run.status == "verified"


async def test_a_persons_edit_is_not_blamed_on_the_agent(harness, sh):
    async with harness.task("Edit", may_change=["demo/"]):
        with pytest.raises(pev.VerificationFailed):
            await sh("rm NOTES.md")
        await sh("git checkout NOTES.md")
        Path("w/NOTES.md").write_text("Mine.")
        await sh("touch demo/a")


async def test_a_capture_that_fails_is_not_taken_for_no_change(open_harness):
    project.make()
    harness = await open_harness(lambda run: True, **project.SETTINGS, snapshots={"maxFiles": 2})
    with pytest.raises(pev.Escalated, match="were not captured"):
        async with harness.task("Edit", may_change=["demo/"]):
            await harness.execute("bash", {"command": "rm NOTES.md"}, project.bash)


async def test_tools_that_nothing_watches_are_named(harness):
    async with harness.task("Edit", may_change=["demo/"]) as task:
        await harness.execute("tidy", {}, lambda: None)
    assert statuses(task.run)["may_change"] == "warning"
    assert any("what tidy changed" in warning for warning in task.run.warnings)


@given(st.lists(st.text("ab/*?[]!\\.#~- \n", max_size=8), max_size=3), st.text("ab/.", max_size=8))
def test_any_pattern_is_refused_or_keeps_to_its_root(patterns, name):
    area = None
    with suppress(ValueError):
        area = Area("/root", checked_patterns(patterns))
    if area is not None:
        assert area.holds(os.path.normpath(f"/root/x{name}")) in (True, False)
        assert not area.holds(os.path.normpath(f"/rooted/x{name.replace('..', '')}"))


@pytest.mark.parametrize("mend", ["command", "write"])
async def test_trying_a_failed_task_again_does_not_excuse_its_stray_change(
    harness, sh, write, mend
):
    async def attempt(work):
        with suppress(pev.VerificationFailed), pev.context(session_id="s1"):
            async with harness.task("Edit", may_change=["demo/"]) as task:
                with suppress(pev.VerificationFailed):
                    await work()
        return task.run

    await attempt(lambda: sh("rm NOTES.md"))
    second = await attempt(lambda: write("demo/a"))
    assert second.status == "failed" and "deleted NOTES.md" in second.verification.summary
    work = {
        "command": lambda: sh("git checkout NOTES.md"),
        "write": lambda: write("NOTES.md", "Keep me.\n"),
    }
    assert (await attempt(work[mend])).status == "verified"
    put("w/NOTES.md", "A person's edit.")
    assert (await attempt(lambda: write("demo/b"))).status == "verified"
