import asyncio
import dataclasses
import hashlib
import os
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path

import pydantic
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

import pev
from pev.verifiers import (
    command_succeeds,
    eventually,
    file_absent,
    file_changed,
    file_contains,
    file_equals,
    file_exists,
    file_has_digest,
    http_responds,
    result_is,
    sqlite_returns,
)
from tests.support import last_run, statuses, stored_bytes, until
from tests.undo.tools import put


async def outcome(harness, check, args=None, tool=lambda **_: None, **options):
    """The result of `check` after a call."""
    with suppress(pev.RunError):
        await harness.execute("tool", args or {}, tool, verify=[check], **options)
    return (await last_run(harness)).verification.checks[-1]


async def test_a_tool_that_claims_a_file_it_never_wrote_is_caught(harness):
    @harness.tool(writes="path", verify=[file_contains("{path}", "{text}")])
    async def write(path, text):
        return f"Created {path}"

    with pytest.raises(pev.VerificationFailed, match=r"docs/spec\.md .* the file is missing"):
        await write("docs/spec.md", "hello")


@pytest.mark.parametrize(
    ("check", "status", "said"),
    [
        (file_exists("a.txt"), "passed", "to exist"),
        (file_exists("broken"), "failed", "missing"),
        (file_absent("none/a.txt"), "passed", "absent"),
        (file_absent("broken"), "failed", "it exists"),
        (file_absent("loop/x"), "unknown", "raised"),
        (file_absent("{typo}"), "unknown", "names no argument"),
        (file_contains("a.txt", "{text}"), "passed", "{other}"),
        (file_contains("a.txt", "{{other}}"), "passed", "{other}"),
        (file_contains("a.txt", "{other}"), "failed", 'contain "boom", but found "é {other}"'),
        (file_contains("pipe", "x"), "failed", "not a file"),
        (file_contains("big", "needle"), "passed", "needle"),
        (file_exists(Path("{odd}")), "passed", "{odd}"),
        (file_has_digest("{{odd}}", ["0", hashlib.sha256().hexdigest()]), "passed", "exactly"),
        (file_has_digest("a.txt", hashlib.sha256().hexdigest()), "failed", "other content"),
        (file_changed("a.txt"), "unknown", "writes"),
    ],
)
async def test_file_checks(harness, check, status, said):
    put("a.txt", "é {other}")
    put("{odd}", "")
    put("big", b"x" * (1024 * 1024 - 3) + b"needle")
    os.symlink("nowhere", "broken")
    os.symlink("loop", "loop")
    os.mkfifo("pipe")
    found = await outcome(harness, check, {"text": "{other}", "other": "boom"})
    assert found.status == status and said in found.summary


LONG = "".join(f"line {number}\n" for number in range(150))


@pytest.mark.parametrize(
    ("held", "text", "status", "said"),
    [
        ("é\n", "é\n", "passed", "to hold exactly"),
        ("", "", "passed", "to hold exactly"),
        ("a\nb\n", "a\n", "failed", r'"a\nb\n" in place of "a\n": it goes on too long'),
        ("old", "", "failed", "goes on too long"),
        ("a\r\n", "a\n", "failed", r'"a\r\n" in place of "a\n": it differs on line 1'),
        (LONG[:-9], LONG, "failed", r'148\nline 149\n": it ends early, on line 150'),
        (LONG.replace("e 99", "e 9"), LONG, "failed", "differs on line 100"),
        (b"\xff", "\ufffd", "failed", "other content from line 1"),
        (None, "", "failed", "missing"),
    ],
    ids=range(9),
)
async def test_file_equals(harness, held, text, status, said):
    if held is not None:
        put("f", held)
    found = await outcome(harness, file_equals("f", "{text}"), {"text": text})
    assert found.status == status and said in found.summary
    again = await harness.verify((await last_run(harness)).id)
    assert again.verification.checks[-1].status == status


async def test_a_long_text_that_a_file_nearly_contains_is_shown_where_it_differs(harness):
    put("f", LONG[:-9])
    found = await outcome(harness, file_contains("f", "{text}"), {"text": LONG})
    assert "ends early, on line 150" in found.summary


async def test_the_place_of_a_difference_gives_no_secret_away(harness, tmp_path):
    put("f", "pin zx9911-old")
    found = await outcome(
        harness, file_equals("f", "pin {pin}"), {"pin": "zx9911-new"}, secret="pin"
    )
    assert found.status == "failed" and "line 1" in found.summary
    put("g", f"password='{'qv77' * 30}' a")
    found = await outcome(
        harness, file_equals("g", "{text}"), {"text": f"password='{'qv77' * 30}' b"}
    )
    assert found.status == "failed"
    assert b"zx9911" not in stored_bytes(tmp_path) and b"qv77" not in stored_bytes(tmp_path)


@pytest.mark.parametrize(("text", "status"), [("new", "passed"), ("old", "failed")])
async def test_file_changed(harness, text, status):
    put("dir/a", "old")
    check = file_changed("{path}/a")
    found = await outcome(
        harness, check, {"path": "dir"}, lambda path: put("dir/a", text), writes="path"
    )
    assert found.status == status


def test_a_misspelt_placeholder_is_refused_when_the_tool_is_declared():
    with pytest.raises(ValueError, match="no argument pth"):
        pev.Harness({}).tool(verify=[eventually(file_absent("{pth}"), within=1)])(lambda path: None)


async def test_a_command_gets_values_as_words_and_its_output_is_evidence(harness):
    script = "import sys; print(sys.argv[1:]); sys.exit(3)"
    check = command_succeeds([sys.executable, "-c", script, "{text}", "{pin}"])
    found = await outcome(harness, check, {"text": "a b; $(c)", "pin": "it's-9911"}, secret="pin")
    assert (found.status, found.exit_code) == ("failed", 3)
    stored = (await harness.bundles())[0].checks[-1]
    assert "'a b; $(c)'" in stored.details and "9911" not in str(stored)
    assert (await outcome(harness, command_succeeds([sys.executable, "-c", ""]))).status == "passed"
    assert (await outcome(harness, command_succeeds(["./no-such-program"]))).status == "unknown"
    with pytest.raises(ValueError, match="list"):
        command_succeeds("make test")


@pytest.mark.parametrize(("then", "status"), [("time.sleep(600)", "unknown"), ("pass", "passed")])
async def test_a_commands_whole_process_group_dies(harness, then, status):
    script = (
        "import subprocess, sys, time, pathlib\n"
        "child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'])\n"
        f"pathlib.Path('pid').write_text(str(child.pid)); {then}"
    )
    found = await outcome(harness, command_succeeds([sys.executable, "-c", script], timeout=3))
    assert found.status == status

    def is_dead():
        try:
            return Path(f"/proc/{Path('pid').read_text()}/stat").read_text().split()[2] == "Z"
        except (FileNotFoundError, ProcessLookupError):
            return True

    assert await until(is_dead)


@pytest.fixture
async def service():
    async def answer(request):
        seen.append(request.raw_path)
        if request.path == "/moved":
            raise web.HTTPFound("/orders/7")
        status = 200 if request.path == "/orders/7" else 404
        return web.json_response({"id": 7, "state": "paid", "lines": [{"n": 1}]}, status=status)

    app, seen = web.Application(), []
    app.router.add_get("/{tail:.*}", answer)
    async with TestServer(app) as server:
        yield str(server.make_url("")).rstrip("/"), seen


async def test_http_checks(harness, service):
    base, seen = service
    url = base + "/orders/{result.id}"
    for check, status in [
        (http_responds(url, contains="paid", json={"id": "{result.id}", "lines": [{}]}), "passed"),
        (http_responds(url, json={"state": "shipped"}), "failed"),
        (http_responds(url, status=404), "failed"),
        (http_responds(base + "/moved"), "failed"),
    ]:
        found = await outcome(harness, check, tool=lambda: {"id": 7})
        assert found.status == status
    assert "to answer 200, but found 302" in found.summary
    await outcome(harness, http_responds(base + "/{id}"), {"id": "/@x.invalid/?a#b"})
    assert seen[-1] == "/%2F%40x.invalid%2F%3Fa%23b"
    assert (
        await outcome(harness, http_responds(base + "/a/{id}"), {"id": ".."})
    ).status == "unknown"


@pytest.mark.parametrize("url", ["{url}", "http://{host}/", "http://a.invalid{path}", "file:///x"])
def test_a_value_cannot_stand_in_a_urls_host(url):
    with pytest.raises(ValueError, match="host"):
        http_responds(url)


async def test_sqlite_checks_only_read_and_bind_their_values(harness):
    with closing(sqlite3.connect("shop.db")) as db, db:
        db.executescript("CREATE TABLE t (id, name); INSERT INTO t VALUES (1, 'a')")
    query = "SELECT id FROM t WHERE name = ?"
    for check, name, status in [
        (sqlite_returns("shop.db", query, ["{name}"], rows=[("{id}",)]), "a", "passed"),
        (sqlite_returns("shop.db", query, ["{name}"]), "' OR ''='", "failed"),
        (sqlite_returns("shop.db", "DELETE FROM t", rows=[]), "a", "unknown"),
        (sqlite_returns("shop.db", "VACUUM INTO 'copy.db'", rows=[]), "a", "unknown"),
        (sqlite_returns("none.db", "SELECT 1"), "a", "unknown"),
        (
            sqlite_returns("shop.db", "SELECT name FROM t WHERE id = :n", {"n": "{id}"}, rows=[]),
            "a",
            "failed",
        ),
    ]:
        found = await outcome(harness, check, {"id": 1, "name": name})
        assert found.status == status
    assert "[['a']]" in found.summary and not {"copy.db", "none.db"} & set(os.listdir())


@dataclasses.dataclass
class Order:
    id: int


class Model(pydantic.BaseModel):
    id: int


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        (dict, {}, []),
        (int, 1, True),
        (list[int], [1], ["1"]),
        (Order, {"id": 1}, {"id": "x"}),
        (Order, Order(1), None),
        (Model, {"id": 1}, {}),
    ],
)
async def test_a_results_type_is_checked_but_is_not_its_effect(harness, kind, good, bad):
    assert (await outcome(harness, result_is(kind), tool=lambda: bad)).status == "failed"
    assert (await outcome(harness, result_is(kind), tool=lambda: good)).status == "passed"
    assert not (await last_run(harness)).verification.effect_checked


async def test_eventually_outlasts_the_usual_deadline(open_harness):
    harness = await open_harness(timeouts={"checkSeconds": 1})

    async def writes_at_the_usual_deadline(call):
        try:
            await asyncio.Event().wait()
        finally:
            put("late", "")

    checks = [writes_at_the_usual_deadline, eventually(file_exists("late"), within=60)]
    with pytest.raises(pev.Escalated) as caught:
        await harness.execute("tool", {}, dict, verify=checks)
    assert list(statuses(caught.value.run).values())[-2:] == ["unknown", "passed"]
    found = await outcome(harness, eventually(lambda call: False, within=0.05))
    assert (found.status, found.summary[:12]) == ("failed", "After 0.05 s")


async def test_checks_from_the_settings_run_again_anywhere(open_harness, monkeypatch, tmp_path):
    verify = [
        {"Check": "File_Contains", "path": "{path}", "text": "{text}"},
        {
            "check": "eventually",
            "within": "0.01",
            "that": {"check": "file_exists", "path": "pev.json"},
        },
        {"check": "result_is", "type": "null"},
    ]
    harness = await open_harness(tools={"write": {"verify": verify}})
    os.mkdir("work")
    monkeypatch.chdir("work")
    with pytest.raises(pev.VerificationFailed) as caught:
        await harness.execute("write", {"path": Path("a"), "text": "hi"}, lambda path, text: None)
    put("a", "hi")
    monkeypatch.chdir(tmp_path)
    run = await (await open_harness(tools={})).verify(caught.value.run.id)
    assert (run.status, len(run.verification.checks)) == ("verified", 7)
    with pytest.raises(pev.SettingsError, match=r'verify\[0\]\.check: .*mean "file_exists"'):
        await open_harness(tools={"write": {"verify": [{"check": "file_exist"}]}})


async def test_running_a_check_again_neither_uses_a_mask_nor_leaks_the_secret(harness, tmp_path):
    checks = [file_contains("f", "{pin}"), file_contains("f", "other")]
    with pytest.raises(pev.VerificationFailed) as caught:
        await harness.execute(
            "t", {"pin": "zx9911"}, lambda pin: put("f", pin), secret="pin", verify=checks
        )
    run = await harness.verify(caught.value.run.id)
    assert [check.status for check in run.verification.checks[4:]] == ["unknown", "failed"]
    assert b"zx9911" not in stored_bytes(tmp_path)


async def test_a_check_in_a_posted_contract_is_not_taken_in(harness):
    step = {"check": {"check": "command_succeeds", "argv": ["true"]}}
    contract = await harness.create_contract({"verificationPlan": [step]})
    assert contract.verification_plan[0].check is None


async def test_what_a_check_found_is_quoted_on_one_line(harness):
    Path("prices.csv").write_bytes(b"sku\tprice\r\n")
    with pytest.raises(pev.VerificationFailed) as caught:
        await harness.execute("tool", {}, dict, verify=[file_contains("prices.csv", "tea\n")])
    assert str(caught.value).endswith(r'to contain "tea\n", but found "sku\tprice\r\n".')
