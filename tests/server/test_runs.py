import asyncio

import pytest

import pev
from tests.server.support import RUNS, escalate
from tests.support import park, run_in


async def test_an_approval_lets_the_call_run_under_the_tokens_name(harness, operator, deploy):
    call = asyncio.create_task(deploy("prod"))
    run = await run_in(harness, "awaiting_approval")
    body = {"REASON": "looks right", "decidedBy": "someone else"}
    reply = await operator.post(f"{RUNS}/{run.id}/approve", body)
    assert (reply["success"], reply["error"], reply["run"]["approved"]) == (True, None, True)
    assert await call == "deployed prod"
    assert (await operator.get(f"{RUNS}/{run.id}"))["run"]["status"] == "verified"
    [entry] = await harness.ledger(run_id=run.id)
    assert (entry.decided_by, entry.decision_reason) == ("ops", "looks right")
    assert entry.claimed_decided_by == "someone else"


async def test_a_rejections_reason_reaches_the_caller(harness, operator, deploy):
    call = asyncio.create_task(deploy())
    run = await run_in(harness, "awaiting_approval")
    await operator.post(f"{RUNS}/{run.id}/reject", {"reason": "use the staging bucket"})
    with pytest.raises(pev.Rejected, match="use the staging bucket"):
        await call
    assert deploy.calls == []


async def test_a_cancelled_run_takes_no_late_approval(operator, deploy):
    run = await park(deploy)
    assert (await operator.post(f"{RUNS}/{run.id}/cancel"))["run"]["status"] == "cancelled"
    assert "cancelled" in (await operator.post(f"{RUNS}/{run.id}/approve", expect=409))["error"]


async def test_of_several_deciders_one_wins(operator, deploy):
    run = await park(deploy)

    async def decide(action):
        async with operator.open("POST", f"{RUNS}/{run.id}/{action}") as response:
            return response.status

    statuses = await asyncio.gather(*map(decide, ["approve", "reject"] * 3))
    assert sorted(statuses) == [200, 409, 409, 409, 409, 409]


async def test_verify_needs_no_body_and_an_ended_run(harness, operator, deploy):
    healthy = [False]

    async def is_up(call):
        return healthy[0]

    @harness.tool(verify=[is_up])
    async def restart():
        return "ok"

    with pytest.raises(pev.VerificationFailed) as failed:
        await restart()
    healthy[0] = True
    reply = await operator.post(f"{RUNS}/{failed.value.run.id}/verify")
    assert reply["run"]["status"] == "verified"
    await operator.post(f"{RUNS}/{(await park(deploy)).id}/verify", expect=409)


async def test_resolve_settles_an_escalated_run(harness, operator):
    path = f"{RUNS}/{(await escalate(harness)).id}/resolve"
    assert "outcome" in (await operator.post(path, {"reason": "x"}, 400))["error"]
    assert "Use one of" in (await operator.post(path, {"outcome": "ok"}, 400))["error"]
    reply = await operator.post(path, {"Outcome": "Failed", "reason": "nothing was sent"})
    assert (reply["run"]["status"], reply["run"]["decidedBy"]) == ("failed", "ops")


async def test_runs_are_filtered_and_paged_newest_first(harness, viewer, deploy):
    ids = [(await park(deploy, f"t{n}", session_id=f"s{n % 2}")).id for n in range(5)]
    await harness.reject(ids[0])
    assert await viewer.ids(RUNS, status="Rejected") == ids[:1]
    assert await viewer.ids(RUNS, SOURCESESSIONID="s1", toolName="") == [ids[3], ids[1]]
    assert await viewer.ids(RUNS, riskLevel="low") == []
    first = await viewer.get(RUNS, limit=3)
    rest = await viewer.get(RUNS, limit=9999, cursor=first["nextCursor"])
    assert [run["id"] for run in first["items"] + rest["items"]] == ids[::-1]
    assert rest["nextCursor"] is None


@pytest.mark.parametrize("action", ["approve", "reject", "cancel", "verify"])
async def test_an_unknown_run_is_404(operator, action):
    assert "pev_none" in (await operator.post(f"{RUNS}/pev_none/{action}", expect=404))["error"]
