import pytest

import pev
from tests.server.support import RUNS

BUDGETS, PAUSES = "/admin/governance/budgets", "/admin/governance/pauses"


async def refund(harness, amount):
    with pev.context(session_id="s", wait=False):
        await harness.execute("refund", {"amount": amount}, dict)


async def test_a_request_shows_its_budget_as_it_stands_now(harness, configure, viewer):
    budget = {"tool": "refund", "sum": "amount", "max": 200, "per": "session", "effect": "ask"}
    configure(budgets=[budget])
    assert (await viewer.get(BUDGETS))["items"][0]["uses"] == []
    await refund(harness, 150.1)
    with pytest.raises(pev.ApprovalPending) as pending:
        await refund(harness, 100)
    await refund(harness, 0.2)
    (status,) = (await viewer.get(f"{RUNS}/{pending.value.run.id}/detail"))["budgets"]
    assert (status["used"], status["fits"], status["charge"]["amount"]) == ("150.3", False, "100")
    (listed,) = (await viewer.get(BUDGETS))["items"]
    assert listed["uses"] == [{"holder": "s", "used": "150.3", "freesAtUtc": None}]


async def test_only_an_operator_pauses_and_resumes(harness, operator, viewer):
    await viewer.post(PAUSES, {}, 403)
    await operator.post(PAUSES, {"session": "s"}, 400)  # dropping the key would pause everyone
    entry = (await operator.post(PAUSES, {"sessionId": "s", "reason": "Fraud"}, 201))["entry"]
    assert entry["decidedBy"] == "ops" and (await viewer.get(PAUSES))["items"] == [entry]
    with pytest.raises(pev.Rejected, match="Fraud"):
        await refund(harness, 1)
    resume = f"{PAUSES}/{entry['id']}/resume"
    await viewer.post(resume, {}, 403)
    await operator.post(resume, {})
    await operator.post(resume, {}, 409)
    await refund(harness, 1)
