"""How a task ends, and what it records on the way."""

import asyncio
from datetime import timedelta
from pathlib import Path

import pytest

import pev
from pev.verifiers import command_succeeds, file_changed, file_contains, file_exists
from tests.support import cli, kill, last_run, line, run_in, statuses
from tests.tasks import project

DONE = file_exists("w/done")
AUTOMATIC = {"autoRollbackOnFailedVerification": True}


async def test_each_check_is_on_record_and_the_last_decides(harness, write):
    with pev.context(session_id="s1"):
        async with harness.task("Finish {goal}", verify=[DONE]) as task:
            assert (await task.check()).status == "failed"
            assert (await harness.run(task.run.id)).status == "executing"
            await write("done")
    run = await harness.run(task.run.id)
    assert run == task.run
    assert (run.kind, run.goal, run.status) == ("task", "Finish {goal}", "verified")
    assert [found.status for found in run.earlier_verifications] == ["failed"]
    detail = await harness.detail(run.id)
    assert [(member.task_id, member.tool_name) for member in detail.members] == [
        (run.id, "write_file")
    ]
    assert (detail.contract.status, detail.bundle.confidence) == ("verified", "high")
    assert (run.member_count, run.source_session_id) == (1, "s1")
    assert "Finish" in (await cli("show", run.id)).output


async def test_its_receipt_verifies(open_harness):
    harness = await open_harness(audit={"key": "pev.key"})
    await harness.rotate_key()
    async with harness.task("Finish") as task:
        await harness.execute("note", {}, lambda: None)
    assert pev.verify_receipt(await harness.receipt(task.run.id), await harness.public_keys())


async def test_a_change_after_a_passing_check_is_checked_too(harness, write, sh):
    with pytest.raises(pev.VerificationFailed, match="is not done") as failure:
        async with harness.task("Finish", verify=[DONE]) as task:
            await write("done")
            assert (await task.check()).status == "passed"
            await sh("rm done")
    assert failure.value.run == task.run and task.run.status == "failed"


async def test_a_call_during_the_checks_voids_them(harness, write):
    began, written = asyncio.Event(), asyncio.Event()

    async def slow(call):
        began.set()
        return await written.wait()

    async with harness.task("Finish", verify=[slow]) as task:
        checking = asyncio.create_task(task.check())
        await began.wait()
        await write("late")
        written.set()
        assert (await checking).status == "unknown"
    assert task.run.status == "verified"


async def test_a_task_with_no_checks_says_that_it_is_unchecked(harness, write):
    async with harness.task("Finish") as task:
        await write("done")
    found = task.run.verification
    assert not found.effect_checked and "unchecked" in found.summary
    assert found.untested_areas == [found.summary]


async def test_a_check_that_cannot_tell_escalates(harness):
    with pytest.raises(pev.Escalated, match="ZeroDivisionError"):
        async with harness.task("Finish", verify=[lambda call: 1 / 0]) as task:
            pass
    assert (task.run.status, task.run.reason_code) == ("escalated", "check_unknown")


async def test_a_check_sees_the_net_change(harness, write):
    async with harness.task("Edit", verify=[file_changed("w/NOTES.md")]) as task:
        await write("NOTES.md")
        await write("NOTES.md", "Keep me.\n")
        assert (await task.check()).status == "failed"
        await write("NOTES.md")


async def test_an_error_in_the_block_fails_the_task_and_is_raised(harness, write):
    with pytest.raises(KeyError):
        async with harness.task("Finish", verify=[DONE]) as task:
            await write("done")
            raise KeyError("model")
    assert task.run.status == "failed" and "KeyError" in task.run.verification.summary
    assert (await harness.verify(task.run.id)).status == "failed"


async def test_a_failed_call_is_no_failed_task(harness, write):
    async with harness.task("Finish", verify=[DONE]) as task:
        with pytest.raises(pev.VerificationFailed):
            await harness.execute("lie", {}, lambda: "ok", verify=[lambda call: False])
        await write("done")
    assert statuses(task.run)["calls"] == "warning"


async def test_an_unresolved_call_keeps_it_from_being_verified(harness, write):
    def pay():
        raise pev.OutcomeUnknown("The bank hung up.")

    with pytest.raises(pev.Escalated, match=r"pay .* must be resolved"):
        async with harness.task("Finish", verify=[DONE]) as task:
            await write("done")
            with pytest.raises(pev.Escalated) as unsure:
                await harness.execute("pay", {}, pay)
            assert (await task.check()).status == "unknown"
    assert (await harness.verify(task.run.id)).reason_code == "calls_open"

    await harness.resolve(unsure.value.run.id, "verified")
    assert (await harness.verify(task.run.id)).status == "verified"
    Path("w/done").unlink()
    assert (await harness.verify(task.run.id)).status == "failed"


async def test_a_pending_request_leaves_it_open_to_be_entered_again(open_harness):
    harness = await open_harness(planExecuteVerify=AUTOMATIC)

    async def work():
        with pev.context(wait=False):
            async with harness.task("Ship", verify=[file_exists("shipped")]) as task:
                await harness.execute("ship", {}, Path("shipped").touch, risk="high")
        return task.run

    with pytest.raises(pev.ApprovalPending) as pending:
        await work()
    assert (await harness.run(pending.value.run.task_id)).status == "escalated"
    await harness.approve(pending.value.run.id)
    run = await work()
    assert (run.id, run.status) == (pending.value.run.task_id, "verified")


async def test_a_call_that_outlives_the_block_is_refused(harness, write):
    ended = asyncio.Event()

    async def straggler():
        await ended.wait()
        await write("late")

    async with harness.task("Finish"):
        late = asyncio.create_task(straggler())
    ended.set()
    with pytest.raises(pev.Rejected, match="task has ended"):
        await late
    assert not Path("w/late").exists()


async def test_an_operator_can_stop_it(harness, write):
    with pytest.raises(pev.Cancelled, match="alice"):
        async with harness.task("Finish") as task:
            await harness.cancel(task.run.id, by="alice")
            with pytest.raises(pev.Rejected):
                await write("done")
    assert (task.run.status, task.run.still_running) == ("cancelled", False)


async def test_members_are_the_calls_of_the_block_and_of_their_tools(harness, open_harness, write):
    other = await open_harness()

    async def outer():
        await write("inner")

    async def check(call):
        return await harness.execute("probe", {}, lambda: True)

    async with harness.task("Finish", verify=[check]) as task:
        await harness.execute("outer", {}, outer)
        await other.execute("foreign", {}, lambda: None)
        async with harness.plan("One step", [pev.step("step")]):
            await harness.execute("step", {}, lambda: None)
    names = {run.tool_name for run in await harness.runs(task_id=task.run.id)}
    assert names == {"outer", "write_file", "plan", "step"}


async def test_a_call_id_names_the_task_and_not_its_calls(harness):
    made = []

    async def work():
        with pev.context(session_id="s1", call_id="job-1"):
            async with harness.task("Count") as task:
                for _ in range(2):
                    await harness.execute("count", {}, lambda: made.append(1))
        return task.run

    assert (await work()).status == "verified"
    with pytest.raises(pev.Rejected, match="task has ended"):
        await work()
    assert len(made) == 2


async def test_alike_tasks_run_side_by_side(harness):
    both = asyncio.Barrier(2)

    async def work():
        async with harness.task("Finish") as task:
            await both.wait()
            await harness.execute("note", {}, lambda: None)
        return task.run

    first, second = await asyncio.gather(work(), work())
    assert first.id != second.id and first.member_count == second.member_count == 1


AGENT = """
    import asyncio, pev
    from pathlib import Path
    from pev.verifiers import file_exists

    async def main():
        async with pev.Harness("pev.json", approver=lambda run: True) as harness:
            async with harness.task("Finish", may_change="done", verify=[file_exists("w/done")]) as task:
                await task.check()
                try:
                    await harness.execute("bash", {"command": "rm NOTES.md"}, lambda command: Path("w/NOTES.md").unlink())
                except pev.VerificationFailed:
                    print(task.run.id)
                await asyncio.Event().wait()

    asyncio.run(main())
"""  # noqa: E501


async def test_entering_it_after_a_crash_goes_on_with_it(harness, spawn, write, sh):
    process = spawn(AGENT)
    id = await line(process)
    kill(process)
    async with harness.task("Finish", may_change="done", verify=[DONE]) as task:
        await write("done")
        assert "deleted NOTES.md" in (await task.check()).summary
        await sh("git checkout NOTES.md")
    assert (task.run.id, task.run.status, task.run.member_count) == (id, "verified", 3)


async def test_a_cancelled_caller_leaves_it_to_be_resumed_under_the_same_terms(harness):
    async def work():
        async with harness.task("Finish", verify=[file_exists("w")]):
            await asyncio.Event().wait()

    working = asyncio.create_task(work())
    begun = await run_in(harness, "executing")
    working.cancel()
    await asyncio.wait([working])
    assert (await run_in(harness, "escalated")).reason_code == "task_interrupted"
    assert (await harness.verify(begun.id)).status == "escalated"
    async with harness.task("Finish", verify=[file_exists("w/demo")]) as other:
        pass
    async with harness.task("Finish", verify=[file_exists("w")]) as same:
        pass
    assert other.run.id != begun.id == same.run.id


async def test_it_is_undone_as_a_whole(harness, write, sh):
    before = project.git("status", "--porcelain")
    async with harness.task("Finish") as task:
        await write("NOTES.md", "one")
        await sh("mv NOTES.md demo/ && cat demo/NOTES.md")
        async with harness.plan("Add", [pev.step("write_file", path="w/a", text="new")]) as plan:
            await write("a")
        await sh("ls")
    await write("a", "someone else's")
    with pytest.raises(pev.RollbackConflict):
        await harness.rollback(task.run.id)
    assert Path("w/demo/NOTES.md").exists()

    await harness.rollback((await last_run(harness)).id)
    assert len((await harness.rollback(task.run.id, dry_run=True)).undo.steps) == 4
    assert (await harness.rollback(task.run.id)).status == "rolled_back"
    assert project.git("status", "--porcelain") == before
    assert (await harness.run(plan.run.id)).status == "rolled_back"


async def test_a_call_with_no_way_back_refuses_the_undo(harness, write):
    async with harness.task("Finish") as task:
        await write("done")
        await harness.execute("send_mail", {}, lambda: None)
    assert "rollback" not in harness.actions(task.run)
    with pytest.raises(pev.RollbackRefused, match=r"\(send_mail\) has no way back"):
        await harness.rollback(task.run.id)
    assert Path("w/done").exists()


async def test_a_failed_task_is_undone_automatically(open_harness):
    harness, refunded = await open_harness(planExecuteVerify=AUTOMATIC), []
    write = harness.tool(writes="path")(project.write_file).aio
    with pytest.raises(pev.VerificationFailed, match="was undone"):
        async with harness.task("Finish", verify=[file_contains("a", "done")]) as task:
            await write("a", "half")
            assert (await task.check()).status == "failed" and Path("a").exists()
            await harness.execute(
                "pay",
                {"token": "hunter2-hunter2"},
                lambda token: None,
                rollback=lambda call: refunded.append(call.args["token"]),
            )
    assert task.run.status == "rolled_back" and not Path("a").exists()
    assert refunded == ["hunter2-hunter2"]


async def test_verifiers_of_the_harness_check_its_calls_only(open_harness):
    seen = []
    harness = await open_harness(verifiers=[lambda call: not seen.append(call.tool_name)])
    async with harness.task("Finish"):
        await harness.execute("note", {}, lambda: None)
    assert seen == ["note"]


async def test_with_verification_off_it_is_not_called_verified(open_harness):
    harness = await open_harness(planExecuteVerify={"runVerification": False})
    async with harness.task("Finish", verify=[DONE]) as task:
        assert (await task.check()).status == "skipped"
    assert (task.run.status, task.run.reason_code) == ("escalated", "verification_off")


async def test_off_means_off():
    async with pev.Harness({}).task("Finish", verify=[DONE]) as task:
        assert (await task.check()).status == "skipped"
    assert task.run is None and not any(Path().iterdir())


@pytest.mark.parametrize(
    ("goal", "terms", "said"),
    [
        ("", {}, "goal"),
        ("Go", {"may_change": ["../other"]}, "can match nothing"),
        ("Go", {"may_change": ["~/notes"]}, "can match nothing"),
        ("Go", {"may_change": ["a\nb"]}, "one line"),
        ("Go", {"may_change": ["#a"]}, "no .gitignore pattern"),
        ("Go", {"may_change": [3]}, "one line of text"),
        ("Go", {"may_change": 3}, "may_change"),
        ("Go", {"may_change": ["a"] * 1001}, "at most 1,000"),
        ("Go", {"verify": [command_succeeds(["cat", "{path}"])]}, "no arguments"),
        ("Go", {"verify": [DONE] * 21}, "maxVerificationSteps"),
    ],
)
async def test_bad_terms_are_refused(open_harness, goal, terms, said):
    harness = await open_harness()
    with pytest.raises(pev.InvalidInput, match=said):
        async with harness.task(goal, **terms):
            pass
    assert not await harness.runs()


async def test_tasks_do_not_nest(harness):
    async with harness.task("Outer"):
        with pytest.raises(pev.InvalidInput, match="another task"):
            async with harness.task("Inner"):
                pass


async def test_the_calls_of_a_task_that_may_go_on_are_not_pruned(harness, write):
    async with harness.task("Finish") as task:
        await write("done")
        assert (await harness.prune(timedelta(0))).runs == 0
    assert (await harness.prune(timedelta(0))).runs == 2
    assert (await harness.run(task.run.id)).member_count == 1 and (await harness.audit()).ok


async def test_a_request_from_outside_does_not_slip_into_it(open_harness):
    harness = await open_harness()
    write = harness.tool(writes="path", risk="high")(project.write_file).aio
    for path, code in (("a", "stale_target"), ("b", "outside_task")):
        with pev.context(call_id="c1", wait=False), pytest.raises(pev.ApprovalPending) as pending:
            await write(path, "new")
        await harness.approve(pending.value.run.id)
        async with harness.task("Edit", may_change="a"):
            with pev.context(call_id="c1"), pytest.raises(pev.Rejected) as refused:
                await write(path, "new")
        assert refused.value.run.reason_code == code and not Path(path).exists()


async def test_one_that_is_half_undone_is_no_longer_verified(harness, write):
    async with harness.task("Finish", verify=[DONE]) as task:
        await harness.tool(name="pay", rollback=lambda call: 1 / 0)(lambda: None).aio()
        await write("done")
    with pytest.raises((pev.RollbackRefused, pev.Escalated), match="ZeroDivisionError"):
        await harness.rollback(task.run.id)
    run = await harness.run(task.run.id)
    assert (run.status, run.reason_code) == ("escalated", "undo_broke_off")
    assert not Path("w/done").exists()


async def test_it_is_not_called_undone_while_an_uncaptured_write_stands(harness):
    with pytest.raises(pev.Escalated):
        async with harness.task("Finish") as task:
            ticket = await harness.begin("write_file", {"path": "w/a"}, timeout=0.01)
            Path("w/a").write_text("half")
            await run_in(harness, "escalated")
    await harness.resolve(ticket.run_id, "failed")
    with pytest.raises(pev.RollbackRefused, match="no way back"):
        await harness.rollback(task.run.id)
    Path("w/a").unlink()
    assert (await harness.rollback(task.run.id)).status == "rolled_back"
