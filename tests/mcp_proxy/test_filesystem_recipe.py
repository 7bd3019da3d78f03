"""The recipe's checks, against the real filesystem server and one that only claims to write."""

import json
from pathlib import Path
from unicodedata import normalize

import pytest

from tests.mcp_proxy.support import calls, said
from tests.support import ROOT, last_run, require_program, run_in


@pytest.fixture
async def harness(open_harness):
    recipe = json.loads((ROOT / "config/mcp-filesystem.json").read_text())["harness"]
    rules = [{"effect": "allow"}, *recipe["rules"]]
    return await open_harness(tools=recipe["tools"], rules=rules)


@pytest.fixture
async def real(harness, start, tmp_path):
    proxy = await start(server=[require_program("mcp-server-filesystem"), str(tmp_path)])
    client = {"name": "test", "version": "1"}
    await proxy.request(
        "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client
    )
    return proxy


def edit(*pairs, path="a.txt", **more):
    return {"path": path, "edits": [{"oldText": a, "newText": b} for a, b in pairs], **more}


async def test_a_server_that_does_nothing_is_never_verified(proxy, harness):
    Path("a.txt").write_text("a\nb\n")
    for name, args in [
        ("write_file", {"path": "a.txt", "content": "a\n"}),
        ("write_file", {"path": "a.txt", "content": ""}),
        ("edit_file", edit(("b\n", ""))),
        ("edit_file", edit(("b", "a"))),
        ("edit_file", edit(("missing", "a"))),
        ("create_directory", {"path": "a.txt"}),
        ("move_file", {"source": "missing.txt", "destination": "a.txt"}),
    ]:
        assert (await proxy.call(name, args))["isError"], (name, args)
        assert (await last_run(harness)).reason_code == "check_failed"


async def test_the_real_servers_edits_are_verified(real, harness):
    code = "def f():\n    if a:\n        b()\n    c()\n"
    for before, args in [
        ("a a\n", edit(("a", "$& {path}"), ("{path} a", "b"))),
        ("\ufeffa\r\nb\r\n", edit(("a\nb", "c\r\nd"))),
        ("\ufeff a \nb", edit(("a\n b", "c\nd"))),
        ("a\n", edit(("", "first\n"))),
        ("a\r\n", edit(("a", "b"), dryRun=True)),
        (code, edit(("if a:\n  b()", "if z:\n      y()\n  x()\n\nw()"), ("  y", "v"))),
        (code, edit(("\tif a:  \n\t\t\tb()\nc()", " if z:\n y()\n x()"))),
    ]:
        Path("a.txt").write_bytes(before.encode())
        result = await real.call("edit_file", args)
        run = await last_run(harness)
        assert (run.status, run.verification.effect_checked) == ("verified", True), result

    Path("a.txt").write_text("a b c")
    ids = [real.begin("edit_file", edit((old, old.upper()))) for old in "abc"]
    assert not any([(await real.reply(id))["result"].get("isError") for id in ids])
    assert Path("a.txt").read_text() == "A B C"


async def test_an_edit_that_damages_other_bytes_fails_and_can_be_undone(real, harness):
    Path("a.txt").write_bytes(b"caf\xe9 a")
    assert (await real.call("edit_file", edit((" a", " b"))))["isError"]
    await harness.rollback((await run_in(harness, "failed")).id)
    assert Path("a.txt").read_bytes() == b"caf\xe9 a"


async def test_a_name_in_another_unicode_form_is_refused_with_its_spelling(real, harness, tmp_path):
    for on_disk, asked in [
        (normalize("NFD", "résumé.md"), normalize("NFC", "résumé.md")),
        (normalize("NFC", "año/año.md"), normalize("NFD", "año/año.md")),
        ("\N{KELVIN SIGN}.md", "K.md"),
    ]:
        file = tmp_path / on_disk
        file.parent.mkdir(exist_ok=True)
        file.write_text("old")
        if (tmp_path / asked).exists():
            pytest.skip("This file system takes both forms for one name.")
        refusal = await real.call("write_file", {"path": str(tmp_path / asked), "content": "new"})
        assert refusal["isError"] and file.read_text() == "old"

        spelling = json.loads(said(refusal).partition("JSON string: ")[2])
        await real.call("write_file", {"path": spelling, "content": "new"})
        assert file.read_text() == "new"
        await harness.rollback((await last_run(harness)).id)
        assert file.read_text() == "old"


async def test_a_name_that_appears_during_the_wait_is_refused_too(proxy, harness):
    id = proxy.begin("write_file", {"path": normalize("NFC", "é.env"), "content": "new"})
    run = await run_in(harness, "awaiting_approval")
    Path(normalize("NFD", "é.env")).write_text("old")
    await harness.approve(run.id)
    assert "did not run" in said((await proxy.reply(id))["result"])
    assert calls() == []
