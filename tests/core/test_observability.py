import json
import logging
from contextlib import suppress

from aiohttp.test_utils import TestClient, TestServer
from prometheus_client.parser import text_string_to_metric_families

import pev
from pev.server import create_app
from tests.core.test_policy import fate
from tests.support import last_run

TRACED = """
    import asyncio, contextlib, pev
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

    provider = TracerProvider()
    exporter = ConsoleSpanExporter(formatter=lambda span: span.to_json(None) + "\\n")
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    tracer, harness = trace.get_tracer("agent"), pev.Harness()

    @harness.tool
    def works():
        tracer.start_span("inside").end()

    @harness.tool(secret="pin")
    async def raises(pin):
        raise ValueError(pin)

    with tracer.start_as_current_span("turn"), pev.context(session_id="s", call_id="c"):
        works()
        with contextlib.suppress(ValueError):
            asyncio.run(raises("zx9911"))
        ticket = asyncio.run(harness.begin("hosted", {}))
    asyncio.run(harness.finish(ticket.run_id, error="it broke"))
"""


async def test_spans_join_the_callers_trace(harness, spawn):
    output = spawn(TRACED).communicate()[0]
    spans = {span["name"]: span for span in map(json.loads, output.splitlines())}
    turn = spans["turn"]["context"]
    runs = await harness.runs()
    for run, error in zip(runs, ("tool_failed", "ValueError", None), strict=True):
        span = spans[f"execute_tool {run.tool_name}"]
        assert (span["parent_id"], f"0x{run.trace_id}") == (turn["span_id"], turn["trace_id"])
        expected = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": run.tool_name,
            "gen_ai.tool.call.id": "c",
            "gen_ai.conversation.id": "s",
            "pev.run.id": run.id,
            "pev.run.status": run.status,
        }
        assert expected.items() <= span["attributes"].items()
        assert span["attributes"].get("error.type") == error
    assert spans["inside"]["parent_id"] == span["context"]["span_id"] and "zx9911" not in output


async def test_metrics_count_what_any_process_did(harness, open_harness):
    agent = await open_harness()
    token = await harness.create_token("prometheus", "viewer")

    async def scrape():
        reply = await client.get("/metrics", headers={"Authorization": f"Bearer {token}"})
        families = text_string_to_metric_families(await reply.text())
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}

    async with TestClient(TestServer(create_app(harness))) as client:
        await agent.execute("fine", {}, lambda: None)
        for n in range(2):
            await fate(agent, "risky", {"n": n}, risk="high")
        assert (await scrape())["pev_approvals_pending",] == 2
        await agent.reject((await last_run(agent)).id)
        with suppress(pev.VerificationFailed):
            await agent.execute("liar", {}, lambda: None, verify=[lambda call: False])
        found = await scrape()
    assert [found["pev_runs_total", end] for end in ("verified", "failed", "rejected")] == [1, 1, 1]
    assert (
        found["pev_approval_wait_seconds_count", "rejected"] == found["pev_approvals_pending",] == 1
    )
    assert found["pev_check_seconds_count",] == 2 and found["pev_check_seconds_sum",] > 0
    assert found["pev_outbox_depth", "waiting"] == 0


async def test_log_records_carry_the_runs_id(harness, caplog):
    with caplog.at_level(logging.INFO, logger="pev"):
        await harness.execute("tool", {}, lambda: None)
    run = await last_run(harness)
    found = [(record.run_id, record.run_status) for record in caplog.records]
    assert found == [(run.id, "executing"), (run.id, "verified")]
