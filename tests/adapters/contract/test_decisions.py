"""A decision stands in every way that a framework can stream, nest, add tools, pause and resume."""

import asyncio

import pytest

from pev.verifiers import file_equals
from tests.adapters.drivers import NEVER_PAUSE, PAUSE_ONCE, SESSION, WAYS, Answer, Call
from tests.adapters.shop import PAY, TOOLS, effects, pay
from tests.support import run_in

YES, NO = Answer(True), Answer(False, "too dear")
PAUSING = [way for way in WAYS if way not in NEVER_PAUSE]


def ways(names):
    return pytest.mark.parametrize("driver", names, indirect=True)


async def payment(harness):
    """The one run that a payment may have."""
    [run] = await harness.runs(tool_name="pay")
    return run


@ways(WAYS)
@pytest.mark.parametrize("approved", [True, False], ids=["approved", "rejected"])
async def test_a_call_waits_for_its_decision(driver, harness, approved):
    agent = asyncio.create_task(driver(harness, [pay], [PAY]).start())
    run = await run_in(harness, "awaiting_approval")
    assert effects() == []

    decide = harness.approve if approved else harness.reject
    await decide(run.id, by="operator", reason="I checked")

    told = (await agent).told[PAY.id]
    assert effects() == ["paid 10"] * approved
    assert (await payment(harness)).status == ("verified" if approved else "rejected")
    said = ["receipt-10"] if approved else ["A person (operator) rejected", "I checked"]
    assert [words for words in said if words in told] == said


@ways(NEVER_PAUSE)
async def test_a_call_that_cannot_pause_waits(driver, harness):
    agent = asyncio.create_task(driver(harness, [pay], [PAY], wait=False).start())

    await harness.approve((await run_in(harness, "awaiting_approval")).id)

    assert ((await agent).paused, effects()) == ([], ["paid 10"])


@ways(WAYS)
async def test_a_lying_tool_is_found_out(driver, harness):
    @harness.tool(verify=[file_equals("{path}", "{text}")])
    def write(path: str, text: str) -> str:
        """Write a file."""
        return "all written"

    call = Call("c1", "write", {"path": "spec.md", "text": "the spec"})
    told = (await driver(harness, [write], [call]).start()).told["c1"]

    [run] = await harness.runs(tool_name="write")
    assert (run.status, run.reason_code) == ("failed", "check_failed")
    assert "failed verification" in told
    assert "spec.md" in told
    assert "all written" not in told


@ways(PAUSING)
@pytest.mark.parametrize(
    ("operator", "host"),
    [
        (None, YES),
        (None, NO),
        ("approve", None),
        ("approve", YES),
        ("approve", NO),
        ("reject", None),
        ("reject", YES),
        ("cancel", YES),
    ],
    ids=lambda value: {YES: "yes", NO: "no", None: "silent"}.get(value, value),
)
async def test_the_first_decision_stands_at_every_resume(driver, open_harness, operator, host):
    harness = await open_harness(tools={"pay": {"risk": "critical"}})
    agent = driver(harness, [pay], [PAY], wait=False)
    turn = await agent.start()
    run = await payment(harness)
    assert (turn.paused, effects()) == ([PAY.id], [])
    assert (await harness.caller_state(run), run.source_session_id) == ("parked", SESSION)
    if operator:
        await getattr(harness, operator)(run.id, by="operator", reason="I checked")
    status, said = {
        None: ("verified", "receipt-10") if host == YES else ("rejected", "Reason: too dear"),
        "approve": ("verified", "receipt-10"),
        "reject": ("rejected", "A person (operator) rejected"),
        "cancel": ("cancelled", "cancelled by operator"),
    }[operator]
    answers = {PAY.id: host} if host else {}
    if agent.needs_answer and not host:
        turn = await agent.resume(turn.saved)
        assert (turn.paused, effects()) == ([PAY.id], [])
        answers = {PAY.id: NO}

    first, second = [await agent.resume(turn.saved, **answers) for _ in range(2)]

    assert (first.paused, second.paused, said in first.told[PAY.id]) == ([], [], True)
    # The tool that holds an inner agent is replayed whole, so that agent does not run again.
    assert second.told == ({} if driver.__name__ == "InAgentTool" else first.told)
    run = await payment(harness)
    assert (run.status, effects()) == (status, ["paid 10"] * (status == "verified"))
    assert run.decided_by == ("operator" if operator else agent.decider)


@ways([way for way in PAUSING if way not in PAUSE_ONCE])
async def test_a_resume_with_no_decision_pauses_again(driver, harness):
    agent = driver(harness, [pay], [PAY], wait=False)

    turn = await agent.resume((await agent.start()).saved)

    assert (turn.paused, effects()) == ([PAY.id], [])
    assert "receipt-10" in (await agent.resume(turn.saved, c_pay=YES)).told[PAY.id]
    assert (await payment(harness)).status == "verified"


@ways(PAUSING)
async def test_a_late_yes_revives_no_request_that_has_expired(driver, open_harness):
    harness = await open_harness(tools=TOOLS, approvals={"timeoutSeconds": 0.05})
    agent = driver(harness, [pay], [PAY], wait=False)
    saved = (await agent.start()).saved
    await run_in(harness, "rejected")

    assert "expired" in (await agent.resume(saved, c_pay=YES)).told[PAY.id]
    await agent.resume(saved, c_pay=YES)

    assert effects() == []


@ways(["openai", "pydantic"])  # the others keep the session in what they save
async def test_a_rejection_stands_when_the_host_resumes_under_another_session(driver, harness):
    agent = driver(harness, [pay], [PAY], wait=False)
    saved = (await agent.start()).saved
    await harness.reject((await payment(harness)).id, by="operator")
    agent.session = "another"

    for _ in range(2):
        turn = await agent.resume(saved, c_pay=YES)
        assert "A person (operator) rejected" in turn.told[PAY.id]

    assert (effects(), await harness.runs(status="awaiting_approval")) == ([], [])
