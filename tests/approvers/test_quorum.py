"""Who may approve, on each path of the Python API."""

import asyncio
from datetime import timedelta

import pytest

import pev
from pev.evidence.records.approvals import Approvers, Quorum
from pev.verifiers.builtin import check_approval
from tests.approvers.shop import ONE, TWO, declare, proved
from tests.support import last_run, park, run_in, until

CFO = {**ONE, "approvers": ["cfo", "deputy-*"]}
NOT_SELF = {"selfApproval": False}


async def test_two_different_people_must_agree(open_harness):
    harness = await open_harness(rules=[ONE, TWO])
    refund, paid = declare(harness)
    call = asyncio.create_task(refund("A", 900))
    id = (await run_in(harness, "awaiting_approval")).id

    run = await harness.approve(id, by="Ann Lee")
    assert (run.approved, run.still_needs, run.needs_person) == (False, "1 approval", True)
    for again in ("Ann Lee", " ann  LEE ", "\uff21nn Lee"):
        with pytest.raises(pev.Forbidden, match="done so already"):
            await harness.approve(id, by=again)
    assert (await harness.approve(id, by="bob")).approved
    await call

    assert paid == [("A", 900)]
    assert [entry.action_type for entry in await harness.ledger(run_id=id)] == ["write", "vote"]
    run = await harness.run(id)
    assert "Approved by Ann Lee, bob." in [check.summary for check in run.verification.checks]
    first_vote = (await harness.ledger(run_id=id))[-1]
    assert check_approval(run, [first_vote]) == (
        "failed",
        "The ledger lacks 1 approval of this call.",
    )


async def test_votes_that_race_all_count_and_none_is_extra(open_harness):
    harnesses = [await open_harness(rules=[{**ONE, "approvals": 3}]), await open_harness()]
    id = (await park(declare(harnesses[0])[0], "A", 900)).id

    votes = (harness.approve(id, by=name) for name in "abcd" for harness in harnesses)
    answers = await asyncio.gather(*votes, return_exceptions=True)

    run = await harnesses[0].run(id)
    assert (run.approved, len(set(run.approvers))) == (True, 3)
    assert sum(isinstance(answer, pev.Run) for answer in answers) == 3


@pytest.mark.parametrize("how", ["reject", "revoke"])
async def test_one_no_ends_the_request(open_harness, how):
    harness = await open_harness(rules=[TWO])
    refund, paid = declare(harness)
    id = (await park(refund, "A", 900)).id
    await harness.approve(id, by="ann")

    target = id if how == "reject" else (await harness.ledger(run_id=id))[0].id
    await getattr(harness, how)(target, by="ann")

    with pytest.raises(pev.InvalidTransition):
        await harness.approve(id, by="bob")
    with pytest.raises((pev.Rejected, pev.Cancelled)):
        await refund("A", 900)
    assert paid == []


async def test_every_matching_rule_must_be_met(open_harness):
    harness = await open_harness(rules=[TWO, CFO])
    id = (await park(declare(harness)[0], "A", 900)).id
    await harness.approve(id, by="ann")
    await harness.approve(id, by="bob")

    with pytest.raises(pev.Forbidden, match=r"still needs 1 approval from cfo or deputy-\*"):
        await harness.approve(id, by="cy", claimed_by="cfo")
    assert (await harness.approve(id, by="Deputy-1")).approved


@pytest.mark.parametrize("role", ["actor_id", "sender_id"])
async def test_the_requester_cannot_approve(open_harness, role):
    harness = await open_harness(rules=[ONE], approvals=NOT_SELF)
    refund, _ = declare(harness)
    with pev.context(**{role: "sam"}):
        await harness.grant("refund", by="sam")
        id = (await park(refund, "A", 200)).id
        for args in (None, {"amount": 150}):
            with pytest.raises(pev.Forbidden, match="their own request"):
                await harness.approve(id, by="Sam", args=args)
        await harness.grant("refund", by="ann")

        assert await refund("A", 200) == "Refunded 200."


async def test_an_approver_cannot_pick_up_the_call_that_they_approved(open_harness):
    harness = await open_harness(rules=[ONE], approvals=NOT_SELF)
    refund, _ = declare(harness)
    await harness.approve((await park(refund, "A", 200)).id, by="sam")

    with pev.context(actor_id="sam"), pytest.raises(pev.Rejected, match="not enough now"):
        await refund("A", 200)


async def test_a_grant_is_its_makers_one_approval(open_harness):
    harness = await open_harness(rules=[TWO, CFO])
    refund, paid = declare(harness)
    await harness.grant("refund", by="ann")
    await park(refund, "A", 200)
    await harness.grant("refund", by="cfo")

    await refund("A", 200)
    await park(refund, "B", 900)

    assert paid == [("A", 200)]


@pytest.mark.parametrize(
    ("answer", "rule", "actor", "votes"),
    [
        (pev.Decision(True, "ann"), TWO, "sam", ["ann"]),
        (pev.Decision(True, "ann"), CFO, "sam", []),
        (True, TWO, None, []),
        (True, ONE, "sam", []),
    ],
)
async def test_the_hosts_approver_is_at_most_one_vote(open_harness, answer, rule, actor, votes):
    harness = await open_harness(
        lambda run: answer, rules=[rule], approvals={"selfApproval": False}
    )
    with pev.context(actor_id=actor):
        call = asyncio.create_task(declare(harness)[0]("A", 900))

    async def answered():
        return [run for run in await harness.runs() if run.votes or run.warnings]

    (run,) = await until(answered)
    assert (run.is_undecided, run.approvers) == (True, votes)
    if not (await harness.approve(run.id, by="cfo")).approved:
        await harness.approve(run.id, by="bob")
    assert await call == "Refunded 900."


async def test_a_hosts_prompt_is_not_used_for_a_quorum(open_harness):
    harness = await open_harness(rules=[TWO])

    with pev.context(wait=False), pytest.raises(pev.ApprovalPending):
        await harness.begin("refund", {"amount": 900}, prompt="a dialog")


async def test_a_plan_needs_what_its_steps_need(open_harness):
    harness = await open_harness(rules=[TWO, {**CFO, "args": {"order": "B"}}])
    refund, paid = declare(harness)

    async def run_plan():
        async with harness.plan("Both", [pev.step(refund, "A", 900), pev.step(refund, "B", 5)]):
            await refund("A", 900)
            await refund("B", 5)

    for name in ("ann", "bob", "cfo"):
        await harness.approve((await park(run_plan)).id, by=name)
    await run_plan()

    step = await last_run(harness)
    assert (len(paid), step.status, step.approvers) == (2, "verified", ["ann", "bob", "cfo"])
    await proved(harness, step.id)


async def test_a_stricter_rule_voids_an_unused_approval(open_harness, configure):
    harness = await open_harness(rules=[ONE])
    refund, paid = declare(harness)
    await harness.approve((await park(refund, "A", 900)).id)

    configure(rules=[TWO, ONE])

    with pytest.raises(pev.Rejected, match="lacks 1 approval"):
        await refund("A", 900)
    assert ((await park(refund, "A", 900)).still_needs, paid) == ("2 approvals", [])


async def test_receipts_tell_of_votes_edits_and_reconciling(open_harness):
    harness = await open_harness(rules=[TWO], approvals=NOT_SELF)

    @harness.tool(reconcile=lambda call: pev.Found("paid"))
    async def refund(amount):
        raise pev.OutcomeUnknown("No reply.")

    with pev.context(actor_id="sam"):
        request = await park(refund, 900)
        run = await harness.approve(request.id, by="ann", args={"amount": 777})
        assert "It lacks 1 approval." in await proved(harness, run.id)
        await harness.approve(run.id, by="bob")
        with pytest.raises(pev.Escalated):
            await refund(900)
        await refund(900)

    assert f"Run {run.id} took its place" in await proved(harness, request.id)
    assert "amount from 900 to 777" in await proved(harness, run.id)
    await harness.prune(timedelta(0))
    for words in (
        "2 approvals, but not from sam. That quorum was met.",
        "ann changed",
        "reconciled",
    ):
        assert words in await proved(harness, run.id)
    assert (await harness.run(run.id)).edit.after == {}


async def test_a_receipt_of_a_run_that_skipped_its_quorum_proves_nothing(open_harness, monkeypatch):
    harness = await open_harness(rules=[TWO])
    run = await park(declare(harness)[0], "A", 900)
    with monkeypatch.context() as broken:
        broken.setattr(Quorum, "missing", lambda self, names: [] if names else [Approvers()])
        await harness.approve(run.id, by="ann")

    with pytest.raises(pev.NotProved, match="quorum is not on record"):
        await proved(harness, run.id)
