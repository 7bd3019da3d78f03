from pathlib import Path
from urllib.parse import quote

import pytest

import pev
from tests.reports.support import SESSIONS, write
from tests.server.support import BUNDLES


async def test_sessions_are_listed_by_their_latest_run_in_pages(harness, viewer):
    for session in ("a", "b", "c", "a"):
        with pev.context(session_id=session):
            await write(harness, "a.txt", session)
    with pev.context(session_id=""):
        await write(harness, "a.txt", "of no session")
    first = await viewer.get(SESSIONS, limit=2)
    assert [(one["id"], one["runs"]) for one in first["items"]] == [("a", 2), ("c", 1)]
    assert first["items"][0]["statuses"] == {"verified": 2}
    assert await viewer.ids(SESSIONS, cursor=first["nextCursor"]) == ["b"]


@pytest.mark.parametrize("session", ["s1", "agent:main/a b?#%é", "{x}", "long" * 100])
async def test_a_session_is_reported_and_proved(harness, viewer, session):
    with pev.context(session_id=session):
        await write(harness, "a.txt", "x")
    path = f"{SESSIONS}/{quote(session, safe='')}"
    assert (await viewer.get(path))["report"]["id"] == session
    async with viewer.open("GET", f"{path}/markdown") as reply:
        assert reply.content_type == "text/markdown"
        assert await reply.text() == (await harness.report(session)).markdown()
    async with viewer.open("GET", f"{path}/receipt") as reply:
        proved = pev.verify_receipt(await reply.read(), await harness.public_keys())
    assert (proved.kind, proved.run_id) == ("session", session)


async def test_a_session_is_undone_by_an_operator(harness, viewer, operator):
    await write(harness, "a.txt", "x")
    await write(harness, "new.txt", "y")
    path = f"{SESSIONS}/s1/rollback"
    await viewer.post(path, expect=403)
    await operator.post(f"{SESSIONS}/other/rollback", expect=404)
    await viewer.get(f"{SESSIONS}/other", expect=404)
    assert len((await operator.post(path, {"dryRun": True}))["items"]) == 2
    Path("w/a.txt").write_text("mine")
    await operator.post(path, expect=409)
    assert Path("w/new.txt").exists()
    Path("w/a.txt").write_text("x")
    done = await operator.post(path, {"reason": "No."})
    assert done["message"] == "Undid 2 runs."
    assert {run["undo"]["by"] for run in done["items"]} == {"ops"}
    assert (Path("w/a.txt").read_text(), Path("w/new.txt").exists()) == ("one\n", False)


async def test_a_bundle_grows_after_its_creation(harness, operator):
    path = f"{BUNDLES}/{(await operator.post(BUNDLES, {'title': 'T'}, 201))['bundle']['id']}"
    await operator.post(f"{path}/risks", {"description": "R", "accepted": True, "acceptedBy": "x"})
    await operator.post(f"{path}/assumptions", {"text": "A"})
    await operator.post(f"{path}/untested-areas", {"description": "U"})
    await operator.post(f"{path}/risks", {}, expect=400)
    await operator.post(f"{path}/confidence", {"confidence": "sure"}, expect=400)
    await operator.post(f"{path}/confidence", {"confidence": "low"})
    reply = await operator.post(f"{path}/checks", {"name": "t", "status": "passed", "exitCode": 1})
    flag = "The check t says passed, but its exit code is 1."
    assert reply["warnings"] == [flag]
    bundle = reply["bundle"]
    risks = [(risk["description"], risk["acceptedBy"]) for risk in bundle["risks"]]
    assert risks == [("R", "ops"), (flag, None)]
    assert (bundle["assumptions"][0]["text"], bundle["confidence"]) == ("A", "low")
    assert bundle["untestedAreas"][0]["description"] == "U"
    assert (await operator.get(f"{path}/receipt"))["scope"]["kind"] == "bundle"
    of_run = (await write(harness, "a.txt", "x")).evidence_bundle_id
    await operator.post(f"{BUNDLES}/{of_run}/confidence", {"confidence": "high"}, expect=409)
    assert (await harness.audit()).ok
