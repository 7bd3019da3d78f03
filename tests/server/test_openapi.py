import asyncio
import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import OpenAPIV31SpecValidator

import pev
from pev.server import create_app
from pev.server._routes import ROUTES
from tests.reports.support import SESSIONS
from tests.server.support import (
    BUNDLES,
    CONTRACTS,
    EVENTS,
    EXPORT,
    GRANTS,
    INBOX,
    LEDGER,
    RUNS,
    next_frame,
)
from tests.support import last_run, park

QUERIES = {EXPORT: {"includeEvidence": "true", "includeGovernance": "true"}, EVENTS: {"after": 0}}


async def test_the_document_is_valid_openapi(stranger):
    document = await stranger.get("/openapi.json")
    assert list(OpenAPIV31SpecValidator(document).iter_errors()) == []
    filters = document["paths"][RUNS]["get"]["parameters"]
    assert {"status", "riskLevel", "cursor"} <= {parameter["name"] for parameter in filters}


def test_the_router_has_only_the_tables_routes_and_the_consoles_files(configure):
    router = create_app(pev.Harness(configure())).router
    served = {(route.method, route.resource.canonical) for route in router.routes()}
    others = served - {(route.method, route.path) for route in ROUTES}
    assert len(served) - len(others) == len(ROUTES)
    for method, path in others:
        assert method in ("GET", "HEAD")
        assert path in ("", "/") or path.startswith("/console/")
    assert {route.path for route in ROUTES if route.role is None} == {
        *("/health", "/health/live", "/health/ready", "/openapi.json", "/auth/session")
    }


@pytest.fixture
async def examples(harness, deploy):
    """For each operation that needs them, an id and a body with which it succeeds."""

    @harness.tool(timeout=0.01)
    async def hang():
        await asyncio.Event().wait()

    @harness.tool()
    async def note(text, secret_key):
        return {"saved": text}

    @harness.tool(writes=["path"])
    async def write(path):
        Path(path).write_text("new\n")

    async with harness.plan("Write", [pev.step(write, "a.txt")]) as plan:
        await write("a.txt")
    with pytest.raises(pev.Escalated):
        await hang()
    escalated = await last_run(harness)
    with pev.context(session_id="s"):
        await note(b"bytes", "hidden")
    done = await last_run(harness)
    waiting = [(await park(deploy, f"t{n}")).id for n in range(4)]
    bundle, contract = await harness.create_bundle({}), await harness.create_contract({})
    grant = await harness.grant("other", args={"n": {"below": 3}})
    run = f"{RUNS}/{{id}}"
    return {
        run: (done.id, None),
        f"{run}/detail": (plan.run.id, None),
        f"{run}/cautions": (waiting[0], None),
        f"{run}/changes": (done.id, None),
        f"{run}/rollback": (plan.run.id, {"dryRun": False}),
        f"{run}/receipt": (done.id, None),
        f"{run}/report": (plan.run.id, None),
        f"{run}/markdown": (plan.run.id, None),
        **{f"{SESSIONS}/{{id}}{part}": ("s", None) for part in ("", "/markdown", "/receipt")},
        f"{SESSIONS}/{{id}}/rollback": ("s", {"dryRun": True}),
        f"{run}/approve": (waiting[0], {"reason": "fine"}),
        f"{run}/reject": (waiting[1], None),
        f"{run}/cancel": (waiting[2], None),
        f"{run}/verify": (done.id, None),
        f"{run}/resolve": (escalated.id, {"outcome": "failed"}),
        f"{INBOX}/reject": (None, {"ids": [waiting[3], "none"]}),
        BUNDLES: (None, {"risks": [{}], "untestedAreas": [{}], "metadata": {}}),
        f"{BUNDLES}/{{id}}": (done.evidence_bundle_id, None),
        f"{BUNDLES}/{{id}}/items": (bundle.id, {"source": {}}),
        f"{BUNDLES}/{{id}}/checks": (bundle.id, {}),
        f"{BUNDLES}/{{id}}/reviews": (bundle.id, {}),
        f"{BUNDLES}/{{id}}/risks": (bundle.id, {"description": "Slow"}),
        f"{BUNDLES}/{{id}}/assumptions": (bundle.id, {"text": "Small"}),
        f"{BUNDLES}/{{id}}/untested-areas": (bundle.id, {"description": "Large"}),
        f"{BUNDLES}/{{id}}/confidence": (bundle.id, {"confidence": "low"}),
        f"{BUNDLES}/{{id}}/receipt": (bundle.id, None),
        CONTRACTS: (None, {"constraints": [{}], "writeSet": [{}]}),
        f"{CONTRACTS}/{{id}}": (done.harness_contract_id, None),
        f"{CONTRACTS}/{{id}}/status": (contract.id, {"status": "approved"}),
        LEDGER: (None, {"policyHint": {}}),
        f"{LEDGER}/{{id}}": (grant.id, None),
        f"{LEDGER}/{{id}}/revoke": (grant.id, None),
        GRANTS: (None, {"tool": "other", "maxUses": 2}),
        "/admin/governance/pauses": (None, {"tool": "other"}),
        "/admin/governance/pauses/{id}/resume": ((await harness.pause(tool="other")).id, None),
    }


async def values_in(response):
    if response.content_type == "text/event-stream":
        await next_frame(response)
        return [json.loads((await next_frame(response))["data"])]
    if response.content_type == "application/json":
        return [await response.json()]
    if response.content_type in ("text/plain", "text/markdown"):
        return [await response.text()]
    return [json.loads(line) for line in (await response.read()).splitlines()]


async def test_every_routes_real_replies_match_the_document(operator, stranger, examples):
    document = await stranger.get("/openapi.json")
    for schema in document["components"]["schemas"].values():
        schema["additionalProperties"] = False  # so that a field that is not described fails

    def validate(value, content):
        schema = {**content["schema"], "components": document["components"]}
        Draft202012Validator(schema).validate(value)

    async def check(client, route, id, sent):
        operation = document["paths"][route.path][route.method.lower()]
        options = {"json": sent} if route.body else {"params": QUERIES.get(route.path)}
        async with client.open(route.method, route.path.format(id=id), **options) as response:
            described = operation["responses"][str(response.status)]["content"]
            values = await values_in(response)
        assert values, route
        for value in values:
            validate(value, described[response.content_type])
        if route.body and sent is not None:
            validate(sent, operation["requestBody"]["content"]["application/json"])
        return response.status

    for route in ROUTES:
        id, sent = examples.get(route.path, (None, None))
        assert await check(operator, route, id, sent) == route.status, route
        if route.role:
            assert await check(stranger, route, id, sent) == 401
        if id:
            assert await check(operator, route, "none", sent) == 404
