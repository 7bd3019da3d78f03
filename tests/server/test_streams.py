import json
import sqlite3
from contextlib import closing

import aiohttp
import pytest

import pev
from pev.server import _app, _streams
from tests.server.support import BUNDLES, EVENTS, EXPORT, Client, next_frame, serving
from tests.support import park


async def export(client, **params):
    async with client.open("GET", EXPORT, params=params) as response:
        assert (response.status, response.content_type) == (200, "application/x-ndjson")
        return [json.loads(line) async for line in response.content]


@pytest.fixture
async def two_sessions(harness, operator, deploy):
    for session in ("session-one", "session-two"):
        await harness.approve((await park(deploy, session_id=session)).id)
        with pev.context(session_id=session):
            await deploy()
    await operator.post(BUNDLES, {"id": "posted", "sourceSessionId": "session-one"}, 201)


async def test_the_export_adds_evidence_and_decisions_only_on_request(viewer, two_sessions):
    assert [line["type"] for line in await export(viewer)] == ["tool_call", "tool_result"] * 2
    lines = await export(viewer, sessionId="session-one", includeEvidence="True")
    assert [line["type"] for line in lines[2:]] == ["evidence_bundle"] * 2
    assert lines[-1]["evidenceBundle"]["id"] == "posted"
    lines = await export(viewer, sessionId="session-two", includeGovernance="true")
    assert [line["governanceLedgerEntry"]["decision"] for line in lines[2:]] == ["approved"]
    assert await export(viewer, toUtc="2001-01-01") == []
    assert await export(viewer, fromUtc="2999-01-01") == []


async def test_an_anonymized_export_names_no_session(viewer, two_sessions):
    lines = await export(viewer, anonymize="true", includeEvidence="true", includeGovernance="true")
    assert {line["anonymized"] for line in lines} == {True}
    assert "session-one" not in json.dumps(lines)


@pytest.mark.parametrize("query", ["anonymise=true", "anonymize=maybe", "fromUtc=soon"])
async def test_a_doubtful_export_is_refused(viewer, query):
    await viewer.get(f"{EXPORT}?{query}", 400)


async def test_an_export_that_breaks_off_does_not_look_whole(viewer, two_sessions, tmp_path):
    with closing(sqlite3.connect(tmp_path / ".pev/pev.db")) as store:
        store.executescript("ALTER TABLE bundles RENAME TO lost")
    with pytest.raises(aiohttp.ClientPayloadError):
        await export(viewer, includeEvidence="true")


async def test_events_come_from_another_process(viewer, spawn):
    async with viewer.open("GET", EVENTS) as stream:
        assert stream.content_type == "text/event-stream"
        start = int((await next_frame(stream))["id"])
        spawn("import asyncio, pev; asyncio.run(pev.Harness().create_bundle({'id': 'afar'}))")
        frame = await next_frame(stream)
    assert int(frame["id"]) == start + 1
    assert json.loads(frame["data"])["event"]["subject"] == "afar"


async def test_a_dropped_stream_resumes_without_a_gap(harness, viewer):
    async with viewer.open("GET", EVENTS) as stream:
        last = (await next_frame(stream))["id"]
    for id in ("one", "two"):
        await harness.create_bundle({"id": id})
    async with viewer.open("GET", f"{EVENTS}?after=0", {"Last-Event-ID": last}) as stream:
        frames = [await next_frame(stream) for _ in range(3)]
    assert [json.loads(frame["data"])["event"]["subject"] for frame in frames[1:]] == ["one", "two"]


async def test_an_id_from_another_store_resumes_at_the_end(harness, viewer):
    async with viewer.open("GET", EVENTS, {"Last-Event-ID": "999999"}) as stream:
        assert int((await next_frame(stream))["id"]) == len(await harness.journal())


@pytest.mark.parametrize("id", ["soon", "-1", "1.5", "9" * 30])
async def test_a_bad_event_id_is_400(viewer, id):
    reply = await viewer.call("GET", EVENTS, 400, headers={"Last-Event-ID": id})
    assert "Last-Event-ID" in reply["error"]


async def test_a_revoked_tokens_stream_ends_before_any_later_event(harness, viewer, operator):
    async with viewer.open("GET", EVENTS) as stream, operator.open("GET", EVENTS) as other:
        await harness.revoke_token("audit")
        await harness.create_bundle({"id": "later"})
        assert b"later" not in await stream.read()
        assert "later" in [await next_frame(other) for _ in range(3)][-1]["data"]


async def test_signing_out_ends_the_sessions_stream(viewer, monkeypatch):
    monkeypatch.setattr(_streams, "HEARTBEAT_SECONDS", 0.01)
    await viewer.use_cookie()
    async with viewer.open("GET", EVENTS) as stream:
        await viewer.call("DELETE", "/auth/session")
        assert b"data:" not in await stream.read()


async def test_an_open_stream_does_not_hold_up_shutdown(harness, monkeypatch):
    monkeypatch.setattr(_app, "_SHUTDOWN_SECONDS", 3600)
    async with Client("", await harness.create_token("ops", "viewer")) as client:
        async with serving(harness) as client.url:
            stream = await client.open("GET", EVENTS)
        assert (await stream.read()).startswith(b"retry:")
