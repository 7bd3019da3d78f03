import pytest

from tests.server.support import BUNDLES, CONTRACTS, LEDGER


def text(*names):
    return {name: f"my {name}" for name in names}


FIELDS = {
    BUNDLES: {
        **text("sourceSessionId", "harnessContractId", "learningProposalId"),
        **text("actorId", "channelId"),
        "confidence": "high",
    },
    CONTRACTS: {
        **text("sourceSessionId", "actorId", "channelId", "senderId"),
        "status": "proposed",
        "riskLevel": "critical",
    },
    LEDGER: {
        **text("toolName", "actionType", "sessionId", "actorId", "channelId"),
        "decision": "escalated",
        "status": "superseded",
        "riskLevel": "low",
        "scope": "project",
    },
}


@pytest.mark.parametrize("path", FIELDS)
async def test_each_filter_selects_by_its_field(operator, path):
    for name, value in FIELDS[path].items():
        await operator.post(path, {"id": name, name: value}, 201)
    await operator.post(path, {"id": "tagged", "tags": ["a", "b"]}, 201)
    for name, value in FIELDS[path].items():
        assert await operator.ids(path, **{name: value}) == [name]
    assert await operator.ids(path, tag="b") == ["tagged"]


@pytest.mark.parametrize("path", FIELDS)
async def test_dates_bound_a_list_and_a_cursor_survives_new_records(operator, path):
    for day in range(1, 6):
        await operator.post(path, {"id": f"d{day}", "createdAtUtc": f"2026-01-0{day}T12:00Z"}, 201)
    bounds = {"createdFromUtc": "2026-01-02", "createdToUtc": "2026-01-04T23:00:00.1234567+01:00"}
    assert await operator.ids(path, **bounds) == ["d4", "d3", "d2"]
    cursor = (await operator.get(path, limit=2))["nextCursor"]
    await operator.post(path, {}, 201)
    assert await operator.ids(path, cursor=cursor) == ["d3", "d2", "d1"]


async def test_the_ledger_is_filtered_by_the_proved_name(connect, operator):
    await operator.post(LEDGER, {"id": "first", "decidedBy": "night"}, 201)
    await (await connect("night", "operator")).post(LEDGER, {"id": "second"}, 201)
    assert await operator.ids(LEDGER, decidedBy="night") == ["second"]


@pytest.mark.parametrize("path", FIELDS)
async def test_a_limit_out_of_range_is_clamped(operator, path):
    for name in ("older", "newer"):
        await operator.post(path, {"id": name}, 201)
    assert await operator.ids(path, limit=0) == await operator.ids(path, limit=-5) == ["newer"]
    assert await operator.ids(path, limit=10**6) == ["newer", "older"]
