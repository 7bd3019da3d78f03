import io
import sqlite3
from contextlib import closing

import pytest

from pev.evidence import limits
from tests.server.support import BUNDLES, RUNS
from tests.support import park

BAD_BODIES = {
    "no body": (b"", 400, "no body"),
    "cut off": (b'{"title": ', 400, "line 1"),
    "a list": (b"[]", 400, "Expected an object"),
    "null": (b"null", 400, "Expected an object"),
    "not UTF-8": (b'{"title": "\xff"}', 400, "UTF-8"),
    "a wrong type": (b'{"items": [{"title": []}]}', 400, "items[0].title"),
    "a wrong word": (b'{"confidence": "hihg"}', 400, '"high"'),
    "a wrong time": (b'{"createdAtUtc": "today"}', 400, "createdAtUtc"),
    "a repeated key": (b'{"title": "a", "Title": "b"}', 400, "repeated"),
    "a lone surrogate": (b'{"\\ud800": 1, "\\ud800": 2}', 400, "repeated"),
    "not a number": (b'{"checks": [{"exitCode": NaN}]}', 400, "exitCode"),
    "a slash in the id": (b'{"id": "a/b"}', 400, "slashes"),
    "too deep": (b"[" * 200_000, 413, "nested"),
    "too large": (b" " * (limits.INPUT_BYTES + 1), 413, "limit"),
}


async def test_a_bad_body_is_refused_with_its_cause(operator):
    for case, (data, status, cause) in BAD_BODIES.items():
        reply = await operator.call("POST", BUNDLES, status, data=io.BytesIO(data))
        assert cause in reply["error"], case
    assert await operator.ids(BUNDLES) == []


async def test_a_body_that_belies_its_encoding_is_400(operator):
    await operator.call("POST", BUNDLES, 400, data=b"{}" * 20, headers={"Content-Encoding": "gzip"})


async def test_a_bad_filter_is_refused_with_its_cause(viewer):
    for query, cause in {
        "limit=many": "limit",
        "cursor=zz": "nextCursor",
        "status=done": "awaiting_approval",
        "tool_name=x": '"toolName"',
        "status=failed&status=verified": "repeated",
        "createdFromUtc=yesterday": "createdFromUtc",
    }.items():
        assert cause in (await viewer.get(f"{RUNS}?{query}", 400))["error"]


async def test_odd_text_in_a_path_or_filter_finds_nothing(viewer):
    for text in ("%00", "%ff", "%ed%a0%80", "%27%3B--", "x" * 3000):
        await viewer.get(f"{RUNS}/{text}", 404)
        assert await viewer.ids(f"{RUNS}?toolName={text}") == []


async def test_a_bad_reason_decides_nothing(harness, operator, deploy):
    path = f"{RUNS}/{(await park(deploy)).id}/approve"
    await operator.post(path, {"reason": ["yes"]}, 400)
    await operator.post(path, {"reason": "x" * (limits.REASON_CHARS + 1)}, 413)
    await operator.call("POST", path, 400, data=b"yes")
    assert not (await harness.runs())[0].approved


async def test_a_wrong_route_or_method_is_json(operator):
    await operator.get("/admin/nothing", 404)
    await operator.call("PUT", BUNDLES, 405)
    assert operator.response.headers["Allow"] == "GET, POST"


@pytest.mark.parametrize("path", ["/health", "/health/ready"])
async def test_a_broken_store_is_503_while_the_process_lives(stranger, viewer, tmp_path, path):
    assert await stranger.get(path) == {"status": "ok"}
    with closing(sqlite3.connect(tmp_path / ".pev/pev.db")) as store:
        store.executescript("DROP TABLE journal; DROP TABLE bundles")
    assert str(tmp_path) not in (await stranger.get(path, 503))["error"]
    await viewer.get(BUNDLES, 503)
    await stranger.get("/health/live")
