"""What a workflow gets from a call, and how often the tool runs."""

import uuid
from datetime import timedelta
from pathlib import Path

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import WorkflowFailureError
from temporalio.common import RetryPolicy

import pev
from pev.adapters.temporal import activities, as_activity
from tests.support import last_run, run_in, sql, until
from tests.temporal import flows, tools
from tests.temporal.support import on_sqlite, pending, retried
from tests.temporal.tools import effects

SECRET = "open-sesame-42"
SOON = RetryPolicy(initial_interval=timedelta(milliseconds=100))


def jam():
    sql("CREATE TRIGGER jam BEFORE INSERT ON journal BEGIN SELECT RAISE(ABORT, 'jam'); END")


async def failures_in(handle):
    events = (await handle.fetch_history()).events
    found = [event.activity_task_failed_event_attributes.failure for event in events]
    found += [event.activity_task_started_event_attributes.last_failure for event in events]
    return b"".join(failure.SerializeToString() for failure in found)


async def test_a_retried_workflow_gets_the_typed_result_again_with_no_second_effect(
    temporal, harness
):
    seen = []

    async def check(call):
        seen.append((call.args["order"], call.result[0].item))
        return True

    class Shop(tools.Shop):
        greet = harness.tool(tools.Shop.greet)

    await temporal.serve(harness.tool(tools.pack, verify=[check]), Shop("Hats").greet)
    handle = await temporal.start(flows.Typed, retry_policy=SOON)
    expected = (tools.Order("HAT", (1, 2, 9)), b"\xff")
    assert await handle.result() == f"{expected!r}; Hats greets you"
    assert (seen, effects()) == ([(tools.Order("hat", (1, 2)), "HAT")], 1)
    (run,) = await harness.runs(tool_name="pack")
    assert (run.status, run.source_session_id) == ("verified", f"default/{handle.id}")
    assert run.call_id == f"{handle.first_execution_run_id}/1"


async def test_equal_calls_are_new_ones_but_a_reset_repeats_none(temporal, harness):
    await temporal.serve(harness.tool(tools.charge))
    handle = await temporal.start(flows.Twice, 2)
    assert (await handle.result(), effects()) == (["charged 10"] * 2, 4)

    events = (await handle.fetch_history()).events
    first = next(e for e in events if e.HasField("workflow_task_completed_event_attributes"))
    reset = await temporal.client.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace="default",
            workflow_execution=WorkflowExecution(workflow_id=handle.id),
            workflow_task_finish_event_id=first.event_id,
            request_id=uuid.uuid4().hex,
        )
    )
    again = temporal.client.get_workflow_handle(handle.id, run_id=reset.run_id)
    assert (await again.result(), effects()) == (["charged 10"] * 2, 4)

    await (await temporal.start(flows.Twice, 1, id=handle.id)).result()
    assert effects() == 6


async def test_the_context_of_the_workflow_names_the_call(temporal, harness):
    await temporal.serve(harness.tool(tools.charge))
    context = {"session_id": "shop", "call_id": "order-7", "actor_id": "agent"}
    for _ in range(2):
        assert await temporal.call("charge", {"amount": 10}, context=context) == "charged 10"
    (run,) = await harness.runs()
    assert (run.source_session_id, run.call_id, run.actor_id) == tuple(context.values())
    assert effects() == 1


@pytest.mark.parametrize(
    ("kind", "status", "check"),
    [
        ("pev.VerificationFailed", "failed", lambda call: False),
        ("pev.Escalated", "escalated", lambda call: 1 / 0),
    ],
)
async def test_a_bad_verdict_is_caught_and_not_retried(temporal, harness, kind, status, check):
    await temporal.serve(harness.tool(tools.charge, verify=[check], retry_safe=True))
    caught = await temporal.call("charge", {"amount": 10})
    run = await last_run(harness)
    assert (caught["type"], caught["run"], run.status, effects()) == (kind, run.id, status, 1)


@pytest.mark.parametrize("governed", [True, False])
async def test_an_exception_is_not_retried_and_shows_no_secret(temporal, harness, governed, caplog):
    await temporal.serve(harness.tool(tools.sign_in, secret="phrase", read_only=not governed))
    options = {"context": {"session_id": "s", "call_id": "c"}}
    handle = await temporal.start_call("sign_in", {"phrase": SECRET}, **options)
    caught = await handle.result()
    run_id = (await last_run(harness)).id if governed else None
    assert caught == {"type": "ConnectionError", "run": run_id, "message": "[REDACTED] is wrong"}
    failures = await failures_in(handle)
    assert b"is wrong" in failures and SECRET.encode() not in failures
    assert "is wrong" in caplog.text and SECRET not in caplog.text
    if governed:
        again = await temporal.call("sign_in", {"phrase": SECRET}, **options)
        assert (again["type"], again["run"]) == ("pev.AlreadyRan", run_id)
        assert SECRET not in again["message"]
    assert effects() == 1


async def test_a_retry_safe_tool_is_retried_as_a_linked_run(temporal, harness):
    await temporal.serve(harness.tool(tools.sign_in, name="log_in", retry_safe=True))
    assert await temporal.call("sign_in", {"phrase": SECRET}) == "in"
    second, first = await harness.runs()
    assert (first.status, second.previous_run_id, effects()) == ("failed", first.id, 2)


async def test_a_tool_can_forbid_its_own_retry(temporal, harness):
    await temporal.serve(harness.tool(tools.sign_in, secret="phrase", retry_safe=True))
    handle = await temporal.start_call("sign_in", {"phrase": SECRET, "own": True})
    caught = await handle.result()
    assert (caught["type"], caught["message"], effects()) == ("Locked", "[REDACTED] is wrong", 1)
    assert SECRET.encode() not in await failures_in(handle)


async def test_the_ending_of_an_inner_call_is_the_tools_own_exception(temporal, harness):
    inner = harness.tool(tools.ping, risk="high")

    @harness.tool
    async def charge(amount: int) -> str:
        return await inner()

    await temporal.serve(charge)
    handle = await temporal.start_call("charge", {"amount": 10})
    await harness.reject((await run_in(harness, "awaiting_approval")).id)
    caught = await handle.result()
    (outer,) = await harness.runs(tool_name="charge")
    assert (caught["type"], caught["run"], outer.status) == ("Rejected", outer.id, "failed")


@on_sqlite
async def test_a_store_error_is_retried_only_before_the_tool(temporal, harness):
    @harness.tool(retry_safe=True)
    def charge(amount: int) -> str:
        tools.effect()
        jam()
        return "charged"

    await temporal.serve(charge)
    jam()
    handle = await temporal.start_call("charge", {"amount": 10})
    failure = await retried(handle, "charge")
    assert (failure.application_failure_info.type, effects()) == ("pev.StoreError", 0)
    sql("DROP TRIGGER jam")
    caught = await handle.result()
    sql("DROP TRIGGER jam")
    run = await last_run(harness)
    assert (caught["type"], caught["run"], effects()) == ("pev.StoreError", run.id, 1)
    assert "The tool charge ran" in caught["message"]


async def test_a_result_that_cannot_be_sent_is_not_made_again(temporal, harness):
    await temporal.serve(harness.tool(tools.opaque))
    caught = await temporal.call("opaque", {})
    run = await last_run(harness)
    assert (caught["type"], caught["run"], effects()) == ("pev.AlreadyRan", run.id, 1)


async def test_bad_calls_fail_at_once_and_name_the_cause(temporal, harness):
    await temporal.serve(harness.tool(tools.charge))
    for arguments, cause in [({"amount": SECRET}, "amount as int"), ({"sum": 1}, "takes amount")]:
        caught = await temporal.call("charge", arguments)
        assert caught["type"] == "pev.InvalidInput"
        assert cause in caught["message"] and SECRET not in caught["message"]
    with pytest.raises(WorkflowFailureError) as failed:
        await (await temporal.start(flows.Bare, "charge", [10])).result()
    assert "as_activity" in failed.value.cause.cause.message
    assert effects() == 0


@pytest.mark.parametrize("on", [True, False])
async def test_the_activity_heartbeats_while_a_sync_tool_blocks(temporal, tmp_path, on):
    async def has_beaten():
        return any(one.HasField("last_heartbeat_time") for one in await pending(handle))

    mode = {"executionMode": "plan-execute-verify"} if on else {}
    store = tmp_path / "own" / "pev.db"
    async with pev.Harness({"harness": {**mode, "store": {"url": str(store)}}}) as harness:
        await temporal.serve(harness.tool(tools.block), harness=harness)
        handle = await temporal.start_call("block", {})
        await until(effects)
        await until(has_beaten)
        Path("go").touch()
        assert (await handle.result(), effects(), store.exists()) == ("block", 1, on)


async def test_an_earlier_attempt_whose_history_is_gone_is_not_guessed_at(temporal):
    await temporal.serve(tools.ping)
    handle = await temporal.start(flows.Bare, "pev.origin", ["gone", str(uuid.uuid4())])
    with pytest.raises(WorkflowFailureError) as failed:
        await handle.result()
    assert failed.value.cause.cause.type == "pev.NotFound"


def test_a_missing_extra_is_named(spawn):
    source = """
        import sys
        sys.modules["temporalio"] = None
        try:
            import pev.adapters.temporal
        except ImportError as error:
            print(error)
    """
    assert 'pip install ".[temporal]"' in spawn(source).stdout.read()


async def test_mistakes_in_setting_up_are_named(harness):
    def spread(*items): ...

    with pytest.raises(TypeError, match="Harness first"):
        activities(tools.charge, tools.ping)
    with pytest.raises(TypeError, match="Give the tools"):
        activities(harness)
    with pytest.raises(TypeError, match="function, not a list"):
        activities(harness, [tools.ping])
    with pytest.raises(ValueError, match="named ping"):
        activities(harness, tools.ping, harness.tool(tools.ping))
    with pytest.raises(TypeError, match="from an instance"):
        activities(harness, tools.Shop.greet)
    with pytest.raises(TypeError, match="items is variadic"):
        activities(harness, spread)
    with pytest.raises(RuntimeError, match="for workflows"):
        await as_activity(tools.ping)()


async def test_a_tool_that_returns_a_generator_fails(temporal, harness):
    await temporal.serve(tools.stream)

    caught = await temporal.call("stream", {})

    assert "its work was not done" in caught["message"]
    assert ((await last_run(harness)).status, effects()) == ("failed", 0)
