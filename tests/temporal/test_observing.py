from tests.support import last_run
from tests.temporal import tools


async def test_an_observed_activity_runs_and_has_its_workflows_intent(temporal, open_harness):
    harness = await open_harness(observe=True)
    await temporal.serve(harness.tool(tools.charge, risk="high", verify=[lambda call: False]))
    context = {"intent": "Charge ten."}
    assert await temporal.call("charge", {"amount": 10}, context=context) == "charged 10"
    run = await last_run(harness)
    assert (run.would, run.status, run.intent) == ("ask", "failed", "Charge ten.")
