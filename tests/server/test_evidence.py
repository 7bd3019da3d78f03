import json
from urllib.parse import quote

import pytest

from tests.server.support import BUNDLES, RUNS, assert_holds
from tests.support import last_run, outside_data


async def test_openclaws_bundle_comes_back_whole_but_for_the_reviewer(operator, viewer):
    data = outside_data("openclaw/bundle.json").read_bytes()
    created = await operator.call("POST", BUNDLES, 201, data=data)
    sent = json.loads(data)
    [review] = sent["humanReviews"]
    review.update(claimedReviewer=review["reviewer"], reviewer="ops")
    assert_holds(created["bundle"], sent)
    assert await viewer.get(f"{BUNDLES}/{sent['id']}") == {"bundle": created["bundle"]}


async def test_a_taken_id_is_409_and_keeps_the_first_record(operator):
    await operator.post(BUNDLES, {"id": "evb_1", "title": "first"}, 201)
    await operator.post(BUNDLES, {"id": "evb_1", "title": "second"}, 409)
    assert (await operator.get(f"{BUNDLES}/evb_1"))["bundle"]["title"] == "first"


async def test_dotnet_spelling_is_read_and_gaps_are_filled(operator):
    body = {"Title": "t", "CreatedAtUtc": "2026-05-22T10:00:00.1234567+02:00", "Items": [{}]}
    data = json.dumps(body).encode("utf-16")
    bundle = (await operator.call("POST", BUNDLES, 201, data=data))["bundle"]
    assert bundle["createdAtUtc"] == "2026-05-22T08:00:00.123456Z"
    assert bundle["id"].startswith("evb_")
    assert bundle["items"][0]["id"]


async def test_items_checks_and_reviews_are_appended(operator):
    path = f"{BUNDLES}/{(await operator.post(BUNDLES, {}, 201))['bundle']['id']}"
    await operator.post(f"{path}/items", {"kind": "note", "title": "seen"})
    await operator.post(f"{path}/checks", {"name": "build", "status": "PASSED"})
    await operator.post(f"{path}/reviews", {"reviewer": "ops", "decision": "accepted"})
    reply = await operator.post(f"{path}/reviews", {"Reviewer": "root"})
    expected = {
        "items": [{"title": "seen"}],
        "checks": [{"status": "passed"}],
        "humanReviews": [
            {"reviewer": "ops", "claimedReviewer": None},
            {"reviewer": "ops", "claimedReviewer": "root"},
        ],
    }
    assert_holds(reply["bundle"], expected)
    await operator.post(f"{BUNDLES}/evb_none/items", {}, 404)


@pytest.mark.parametrize("id", ["{braces}", "a b?c#d%20", "naïve ✓", "x' OR '1'='1"])
async def test_any_id_that_is_accepted_can_be_read_back(operator, id):
    await operator.post(BUNDLES, {"id": id}, 201)
    assert (await operator.get(f"{BUNDLES}/{quote(id)}"))["bundle"]["id"] == id


async def test_a_posted_command_is_never_run(harness, operator, tmp_path):
    @harness.tool()
    async def note():
        return "ok"

    await note()
    run = await last_run(harness)
    check = {"kind": "command", "command": "touch ran", "required": True}
    await operator.post(BUNDLES, {"checks": [check], "runId": run.id}, 201)
    await operator.post(f"{BUNDLES}/{run.evidence_bundle_id}/checks", check)
    assert (await operator.post(f"{RUNS}/{run.id}/verify"))["run"]["status"] == "verified"
    assert not (tmp_path / "ran").exists()
