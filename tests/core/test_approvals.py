import asyncio
import os
from datetime import UTC, datetime, timedelta

import pytest

import pev
from pev.evidence import limits
from tests.support import last_run, park, run_in, sql, statuses, until


def risky(harness, name="deploy", **options):
    """A high-risk tool, and the list of the calls that really ran."""
    ran = []

    @harness.tool(name=name, risk="high", **options)
    async def tool(target="prod"):
        ran.append(target)
        return f"deployed {target}"

    return tool, ran


async def test_a_waiting_call_runs_once_approved_from_another_harness(harness, open_harness):
    deploy, ran = risky(harness)
    with pev.context(actor_id="agent"):
        task = asyncio.create_task(deploy())
    operator = await open_harness()
    run = await run_in(operator, "awaiting_approval")
    assert (run.decision, run.approval_required, ran) == ("require_approval", True, [])
    assert (await operator.contract(run.harness_contract_id)).status == "proposed"
    approved = await operator.approve(run.id, by="ops", reason="Fine.")
    assert (approved.status, approved.approved, approved.decision) == (run.status, True, "proceed")
    assert await task == "deployed prod"
    assert statuses(await operator.run(run.id))["approval"] == "passed"
    (entry,) = await operator.ledger()
    assert (entry.decision, entry.decided_by, entry.actor_id) == ("approved", "ops", "agent")
    assert (entry.argument_digest, entry.decision_reason) == (run.argument_digest, "Fine.")
    assert entry.expires_at_utc > entry.created_at_utc


@pytest.mark.parametrize("call_id", ["call_1", None])
async def test_a_parked_call_is_picked_up_and_its_approval_is_for_one_use(open_harness, call_id):
    harness = await open_harness()
    deploy, _ = risky(harness)
    tasks = len(asyncio.all_tasks())
    with pev.context(session_id="s", call_id=call_id):
        run = await park(deploy)
        assert (await park(deploy)).id == run.id and len(asyncio.all_tasks()) == tasks
        await harness.approve(run.id)
        assert (await harness.contract(run.harness_contract_id)).status == "approved"
        deploy, ran = risky(await open_harness())
        assert await deploy() == "deployed prod"
        if call_id:
            assert await deploy() == "deployed prod"
        else:
            assert (await park(deploy)).id != run.id
    assert ran == ["prod"] and (await harness.run(run.id)).status == "verified"


async def test_an_approval_covers_no_other_argument_tool_or_session(harness):
    deploy, ran = risky(harness)
    destroy, destroyed = risky(harness, "destroy")
    with pev.context(session_id="s", call_id="c"):
        run = await park(deploy, "a")
        await harness.approve(run.id)
        others = [await park(deploy, "b"), await park(destroy, "a")]
        with pev.context(session_id="other"):
            others.append(await park(deploy, "a"))
    assert run.id not in [other.id for other in others] and ran == destroyed == []


async def test_an_approval_does_not_follow_a_relative_path_to_another_folder(harness, monkeypatch):
    deploy, ran = risky(harness, writes="target")
    await harness.approve((await park(deploy)).id)
    os.mkdir("elsewhere")
    monkeypatch.chdir("elsewhere")
    with pytest.raises(pev.Rejected) as caught:
        await deploy()
    assert (caught.value.run.reason_code, ran) == ("stale_target", [])


async def test_a_run_marked_approved_without_a_ledger_entry_does_not_start(harness):
    deploy, ran = risky(harness)
    await park(deploy)
    sql("UPDATE runs SET doc = json_set(doc, '$.approved', json('true'))")
    with pytest.raises(pev.Rejected, match="ledger holds no approval"):
        await deploy()
    assert ran == []


async def test_of_many_deciders_exactly_one_wins(harness, open_harness):
    deploy, _ = risky(harness)
    operators = [await open_harness() for _ in range(4)]
    for index in range(5):
        run = await park(deploy, index)
        decide = [op.approve for op in operators] + [op.reject for op in operators]
        answers = await asyncio.gather(*(f(run.id) for f in decide), return_exceptions=True)
        (winner,) = [answer for answer in answers if not isinstance(answer, pev.InvalidTransition)]
        (entry,) = await harness.ledger(run_id=run.id)
        assert (entry.decision == "approved") is winner.approved
        assert await harness.run(run.id) == winner


async def test_many_callers_of_one_approved_call_run_it_once(harness, open_harness):
    tools = [risky(await open_harness()) for _ in range(3)]
    with pev.context(call_id="c"):
        tasks = [asyncio.create_task(tool()) for tool, _ in tools for _ in range(3)]
    await harness.approve((await run_in(harness, "awaiting_approval")).id)
    assert set(await asyncio.gather(*tasks)) == {"deployed prod"}
    assert sum(len(ran) for _, ran in tools) == len(await harness.runs()) == 1


async def test_like_calls_without_an_id_each_need_their_own_approval(harness, open_harness):
    first, second = risky(harness)[0], risky(await open_harness())[0]
    tasks = [asyncio.create_task(first())]
    await run_in(harness, "awaiting_approval")
    tasks += [asyncio.create_task(first()), asyncio.create_task(second())]

    async def all_asked():
        return runs if len(runs := await harness.runs()) == 3 else None

    for run in await until(all_asked):
        await harness.approve(run.id)
    assert await asyncio.gather(*tasks) == ["deployed prod"] * 3


@pytest.mark.parametrize("call_id", ["call_1", None])
async def test_a_rejections_reason_reaches_the_model_after_a_restart(configure, call_id):
    with pev.context(call_id=call_id):
        async with pev.Harness(configure()) as before:
            run = await park(risky(before)[0])
            await before.reject(run.id, by="ops", reason="use the {staging} bucket")
        async with pev.Harness() as after:
            with pytest.raises(pev.Rejected) as caught:
                await risky(after)[0]()
    assert str(caught.value) == (
        "A person (ops) rejected the call to deploy, so it did not run. "
        "Reason: use the {staging} bucket"
    )


async def test_expiry_denial_and_waiting_are_each_told_apart_from_a_persons_no(open_harness):
    harness = await open_harness(
        approvals={"timeoutSeconds": 0.3}, rules=[{"tool": "banned", "effect": "deny"}]
    )
    deploy, ran = risky(harness)
    with pytest.raises(pev.Rejected) as expired:
        await deploy()
    with pytest.raises(pev.Rejected) as denied:
        await risky(harness, "banned")[0]()
    with pev.context(wait=False), pytest.raises(pev.ApprovalPending, match="pending") as waiting:
        await deploy()
    assert all(words in str(expired.value) for words in ("expired", "did not run", "resubmitted"))
    assert "Policy denies" in str(denied.value)
    assert not any(word in f"{expired.value}{denied.value}" for word in ("person", "pending"))
    assert waiting.value.run.id != expired.value.run.id and ran == []
    (entry,) = await harness.ledger(run_id=expired.value.run.id)
    assert (entry.decision, entry.source) == ("expired", "approval_timeout")


@pytest.mark.parametrize("approved", [False, True])
async def test_a_request_expires_while_nothing_is_running(configure, approved):
    with pev.context(call_id="c"):
        async with pev.Harness(configure(approvals={"timeoutSeconds": 1})) as before:
            run = await park(risky(before)[0])
            if approved:
                await before.approve(run.id)
        later = datetime.now(UTC) + timedelta(seconds=2)
        async with pev.Harness(configure(), clock=lambda: later) as after:
            assert await after.runs(status="awaiting_approval") == []
            assert (await after.bundle(run.evidence_bundle_id)).items[-1].status == "expired"
            with pytest.raises(pev.InvalidTransition, match="expired"):
                await after.approve(run.id)
            deploy, ran = risky(after)
            with pytest.raises(pev.Rejected, match="expired"):
                await deploy()
            again = await park(deploy)
    assert (again.previous_run_id, again.approved, ran) == (run.id, False, [])


async def test_a_cancelled_run_cannot_be_revived(harness):
    deploy, ran = risky(harness)
    task = asyncio.create_task(deploy())
    run = await run_in(harness, "awaiting_approval")
    await harness.cancel(run.id, by="ops")
    with pytest.raises(pev.Cancelled, match="by ops, so it did not run"):
        await task
    with pytest.raises(pev.InvalidTransition):
        await harness.approve(run.id)
    assert ran == []


@pytest.mark.parametrize(("call_id", "left"), [("c", "awaiting_approval"), (None, "cancelled")])
async def test_a_cancelled_caller_parks_with_an_id_and_withdraws_without(harness, call_id, left):
    with pev.context(call_id=call_id):
        task = asyncio.create_task(risky(harness)[0]())
    run = await run_in(harness, "awaiting_approval")
    task.cancel()
    await asyncio.wait([task])
    run = await harness.run(run.id)
    assert (task.cancelled(), run.status, run.lease) == (True, left, None)


async def test_closing_the_harness_parks_those_who_wait(configure, open_harness):
    async with pev.Harness(configure()) as harness:
        task = asyncio.create_task(risky(harness)[0]())
        run = await run_in(harness, "awaiting_approval")
    with pytest.raises(pev.ApprovalPending):
        await task
    after = await open_harness()
    await after.approve(run.id)
    assert await risky(after)[0]() == "deployed prod"


async def test_the_hosts_approver_decides(open_harness):
    async def approver(run):
        fine = run.arguments["target"] == "test"
        return fine or pev.Decision(False, by="on-call", reason="no")

    harness = await open_harness(approver=approver)
    deploy, ran = risky(harness)
    await deploy("test")
    with pytest.raises(pev.Rejected, match=r"A person \(on-call\) .* did not run\. Reason: no"):
        await deploy("prod")
    assert ran == ["test"]
    assert [entry.decided_by for entry in await harness.ledger()] == ["on-call", "approver"]


async def test_the_approver_stays_on_the_harnesss_loop_for_a_sync_tool(open_harness):
    loop = asyncio.get_running_loop()

    async def approver(run):
        return asyncio.get_running_loop() is loop

    harness = await open_harness(approver=approver)
    assert await asyncio.to_thread(harness.tool(lambda: "ran", name="t", risk="high")) == "ran"


async def test_an_operator_can_beat_the_approver(open_harness):
    asked, stopped = asyncio.Event(), []

    async def slow(run):
        asked.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.append(True)

    harness = await open_harness(approver=slow)
    task = asyncio.create_task(risky(harness)[0]())
    await asked.wait()
    await harness.approve((await last_run(harness)).id)
    assert (await task, stopped) == ("deployed prod", [True])


@pytest.mark.parametrize("answer", [ValueError("down"), "yes", 1, None, pev.Decision("yes")])
async def test_an_approver_that_raises_or_babbles_is_a_gate_error(open_harness, answer):
    async def approver(run):
        if isinstance(answer, Exception):
            raise answer
        return answer

    deploy, ran = risky(await open_harness(approver=approver))
    with pytest.raises(pev.Rejected, match="approver failed") as caught:
        await deploy()
    assert (caught.value.run.reason_code, ran) == ("gate_error", [])


async def test_an_approver_that_hangs_is_a_gate_error_too(open_harness):
    async def hangs(run):
        await asyncio.Event().wait()

    deploy, ran = risky(await open_harness(approver=hangs, approvals={"timeoutSeconds": 0.3}))
    with pytest.raises(pev.Rejected) as caught:
        await deploy()
    assert "Gate error" in caught.value.run.warnings[0] and ran == []


async def test_a_request_holds_its_arguments_whole_or_is_refused(harness):
    deploy, _ = risky(harness)
    command = "echo step\n" * 100_000 + "rm -r scratch"
    assert (await harness.run((await park(deploy, command)).id)).arguments == {"target": command}
    with pytest.raises(pev.Rejected, match="larger than the limit") as caught:
        await deploy("x" * (limits.APPROVAL_BYTES + 1))
    assert len(caught.value.run.arguments["target"]) < 3000
