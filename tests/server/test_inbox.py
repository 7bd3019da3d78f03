import pytest

import pev
from tests.server.support import INBOX, RUNS, escalate
from tests.support import park


@pytest.fixture
def shell(harness):
    @harness.tool(risk="high")
    async def run(note, command):
        return "done"

    return run


async def test_the_inbox_is_filtered_searched_and_counted(harness, viewer, deploy, shell):
    web = await park(deploy, "web", session_id="s1", actor_id="ann")
    api = await park(deploy, "api", session_id="s2", actor_id="ann")
    long = await park(shell, "x" * 5000 + " Größe", 'echo "a b"', session_id="s2")
    await harness.approve((await park(deploy, "approved", session_id="s3")).id)
    for filters, found in [
        ({}, [long, api, web]),
        ({"oldestFirst": "true"}, [web, api, long]),
        ({"sourceSessionId": "s2"}, [long, api]),
        ({"sourceSessionId": "s2", "actorId": "ann"}, [api]),
        ({"toolName": "run"}, [long]),
        ({"riskLevel": "low"}, []),
        ({"search": 'GRÖSSE "a'}, [long]),
        ({"search": "deploy  api"}, [api]),
        ({"search": web.id}, [web]),
    ]:
        assert await viewer.ids(INBOX, **filters) == [run.id for run in found], filters
    reply = await viewer.get(INBOX, actorId="ann", limit=1)
    assert (reply["matching"], reply["toDecide"], reply["toResolve"]) == (2, 3, 0)
    assert (reply["sessions"], reply["actors"]) == ({"s1": 1, "s2": 2}, {"ann": 2})


@pytest.mark.parametrize("rising", [True, False])
async def test_a_cursor_survives_the_decision_of_its_request(harness, viewer, deploy, rising):
    ids = [(await park(deploy, n)).id for n in range(4)][:: 1 if rising else -1]
    order = {"oldestFirst": str(rising).lower(), "limit": 2}
    cursor = (await viewer.get(INBOX, **order))["nextCursor"]
    await harness.reject(ids[1])
    rest = await viewer.get(INBOX, **order, cursor=cursor)
    assert ([item["id"] for item in rest["items"]], rest["nextCursor"]) == (ids[2:], None)
    await viewer.get(INBOX, 400, cursor="zz")


async def test_a_subject_leads_with_the_main_argument(harness, viewer, deploy, shell):
    await park(deploy, {"region": "eu"})
    await park(shell, "tidy", "cd build\nrm -rf out\n")
    await park(harness.plan("Both", [pev.step(deploy, "a"), pev.step(deploy, "b")]).__aenter__)
    wanted = ["deploy a; deploy b", "cd build ↵ rm -rf out · note=tidy", '{"region":"eu"}']
    assert [item["subject"] for item in (await viewer.get(INBOX))["items"]] == wanted
    assert list((await viewer.get(RUNS))["subjects"].values()) == wanted


async def test_runs_to_resolve_follow_the_requests(configure, harness, viewer, deploy):
    escalated, request = await escalate(harness), await park(deploy)
    await harness.cancel((await park(deploy, "other")).id)
    assert await viewer.ids(INBOX) == [request.id]
    assert await viewer.ids(INBOX, needs="resolution") == [escalated.id]
    assert await viewer.ids(INBOX, needs="any", oldestFirst="true") == [request.id, escalated.id]
    await harness.resolve(escalated.id, "failed")
    assert await viewer.ids(INBOX, needs="resolution") == []


async def test_many_are_rejected_and_the_others_named(harness, operator, deploy):
    first, taken, kept = [(await park(deploy, n)).id for n in range(3)]
    await harness.approve(taken, by="night")
    body = {"ids": [first, taken, first, "none"], "reason": "Runaway."}
    reply = await operator.post(f"{INBOX}/reject", body)
    assert (reply["rejected"], set(reply["skipped"])) == ([first], {taken, "none"})
    assert "night" in reply["skipped"][taken]
    run = await harness.run(first)
    assert (run.status, run.decided_by, run.reason) == ("rejected", "ops", "Runaway.")
    for bad in ({"ids": []}, {"ids": [kept] * 501}, {"ids": [kept], "reasn": "x"}):
        await operator.post(f"{INBOX}/reject", bad, 400)
    assert await operator.ids(INBOX) == [kept]
