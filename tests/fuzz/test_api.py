"""Drives a real server, on loopback, from the OpenAPI document that it serves."""

import asyncio
import json
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import quote, urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis_jsonschema import from_schema

from tests.console.scene import SETTINGS, scene
from tests.fuzz.support import TIMES, damaged, examples, texts
from tests.proofs.support import faults
from tests.server.support import serving

FORMATS = {"date-time": st.sampled_from(["2026-01-31T09:30:00Z", *TIMES])}
NOT_HTTP = bytes([*range(32), 127])
HEADERS = st.dictionaries(
    st.sampled_from(["Last-Event-ID", "Cookie", "Content-Type", "Origin", "X-CSRF-Token"]),
    texts.map(lambda text: text.encode(errors="surrogatepass").translate(None, NOT_HTTP)),
    max_size=1,
)


def send(url, method, path, body=None, headers=()):
    with closing(HTTPConnection(url.removeprefix("http://"), timeout=60)) as connection:
        connection.request(method, path, body, dict(headers))
        reply = connection.getresponse()
        endless = reply.headers.get_content_type() == "text/event-stream"
        return reply.status, b"" if endless else reply.read()


def as_text(value):
    return value if isinstance(value, str) else json.dumps(value)


def inlined(schema, components):
    """With no references and no unknown keys, which makes examples far quicker to draw."""
    if isinstance(schema, list):
        return [inlined(item, components) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        return inlined(components[schema["$ref"].rpartition("/")[2]], components)
    closed = (
        {"additionalProperties": False} if schema.get("title") and "properties" in schema else {}
    )
    return {key: inlined(item, components) for key, item in schema.items()} | closed


def requests(path, operation, components, ids):
    """Requests as the document describes them, and the same with a part damaged."""

    def valid(schema):
        return from_schema(inlined(schema, components), custom_formats=FORMATS)

    filters = [
        st.tuples(st.just(one["name"]), valid(one["schema"]).map(as_text) | texts)
        for one in operation["parameters"]
        if one["in"] == "query"
    ]
    queries = st.lists(st.one_of(filters), max_size=2) if filters else st.just([])
    bodies = st.none()
    if "requestBody" in operation:
        good = valid(operation["requestBody"]["content"]["application/json"]["schema"])
        bodies = (good | good.flatmap(damaged)).map(json.dumps)
    collection, has_id, _ = path.partition("/{id}")
    known = st.sampled_from(ids[collection.rpartition("/")[2]] if has_id else ["none"])
    return st.tuples(
        st.builds(
            lambda id, query: (
                path.replace("{id}", quote(id or "none", safe="", errors="surrogatepass"))
                + f"?{urlencode(query, errors='surrogatepass')[:8000]}" * bool(query)
            ),
            st.sampled_from([known, known, known, texts]).flatmap(lambda chosen: chosen),
            queries,
        ),
        bodies,
        HEADERS,
    )


def drive(url, token, ids):
    """Returns the statuses that were seen."""
    document = json.loads(send(url, "GET", "/openapi.json")[1])
    credential, seen = {"Authorization": f"Bearer {token}"}, set()

    def try_out(method, path, operation):
        @examples(12 if operation["parameters"] or "requestBody" in operation else 2)
        @given(requests(path, operation, document["components"]["schemas"], ids))
        def check(request):
            target, body, headers = request
            status, reply = send(url, method, target, body, headers | credential)
            assert status < 500 and str(status) in operation["responses"], (method, target, reply)
            assert status < 400 or json.loads(reply)["error"]
            seen.add(status)

        check()

    operations = [(m, path, one) for path, by in document["paths"].items() for m, one in by.items()]
    # Reads come last, to meet whatever the writes have stored.
    for method, path, operation in sorted(operations, key=lambda found: found[0] == "get"):
        try_out(method.upper(), path, operation)
    everything = "anonymize=true&includeEvidence=true&includeGovernance=true"
    assert send(url, "GET", f"/admin/trajectory/export?{everything}", None, credential)[0] == 200
    return seen


@pytest.mark.filterwarnings("ignore:Overriding standard format")
async def test_no_request_makes_the_server_fail(open_harness, caplog):
    harness = await open_harness(**SETTINGS)
    async with serving(harness) as url, scene(harness):
        await harness.create_contract({"id": "drafted"})
        lists = {"runs": harness.runs, "evidence": harness.bundles, "ledger": harness.ledger}
        await harness.pause(tool="deploy")
        lists |= {"contracts": harness.contracts, "sessions": harness.sessions}
        lists["pauses"] = harness.pauses
        ids = {name: [record.id for record in await read()] for name, read in lists.items()}
        token = await harness.create_token("ops", "operator")
        seen = await asyncio.to_thread(drive, url, token, ids)
    assert seen >= {200, 201, 400, 404, 409}
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []
    assert faults(await harness.audit()) == ""
