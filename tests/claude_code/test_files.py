"""Write and Edit: checked on disk, and undone."""

import pytest

from tests.support import last_run, statuses, stored_bytes

SECRET = "ghp_" + "a1B2c3D4e5" * 3 + "F6g7H8"


async def test_a_write_is_silent_verified_and_can_be_undone(harness, call, tmp_path):
    notes = tmp_path / "notes {content}.md"
    notes.write_text("old\n")
    write = call("Write", file_path=str(notes), content="new {file_path}\n")
    assert await write.before() is None
    notes.write_text("new {file_path}\n")
    assert await write.after() is None
    run = await last_run(harness)
    assert (run.status, run.risk_level, run.call_id) == ("verified", "medium", "toolu_1")
    assert run.verification.effect_checked
    assert (await harness.verify(run.id)).status == "verified"
    await harness.rollback(run.id)
    assert notes.read_text() == "old\n"


def edit(old, new, **more):
    return "Edit", {"old_string": old, "new_string": new, **more}


def write(content):
    return "Write", {"content": content}


MULTI = "MultiEdit", {"edits": [edit("a", "b")[1], edit("b\nc", "d")[1]]}
LATIN = b"caf\xe9 a\n"


@pytest.mark.parametrize(
    ("before", "asked", "after", "passes"),
    [
        (None, write("a\n"), None, False),
        (None, write(""), b"", True),
        (None, write("a \ud800\n"), "a \ufffd\n".encode(), True),
        (b"a\n", write("a\n"), b"a\n", True),
        (b"a\n", write(""), b"a\n", False),
        (b"a\nb\n", write("a\n"), b"a\nb\n", False),
        (b"a\n", write("b\n"), b"a\nb\n", False),
        (b"a\r\n", write("b\nc\n"), b"b\r\nc\r\n", True),
        (b"a\nb\n", edit("a", "x"), b"x\nb\n", True),
        (b"a\nb\n", edit("a", "x"), b"x\n", False),
        (b"a\nx\n", edit("a", "x"), b"a\nx\n", False),
        (b"a\nb\n", edit("a", ""), b"\nb\n", True),
        (b"a\nb\n", edit("a", ""), b"b\n", True),
        (b"a\nb\n", edit("a", ""), b"", False),
        (b"a\nb\n", edit("a", "x  \ny"), b"x\ny\nb\n", True),
        (b"a a\n", edit("a", "x", replace_all=True), b"x x\n", True),
        (b"a a\n", edit("a", "x", replace_all=True), b"x a\n", False),
        (b"a\r\nb\r\nc\r\n", edit("a\nb", "x\ny"), b"x\r\ny\r\nc\r\n", True),
        (b"a\r\nb\r\nc\r\n", edit("a\nb", "x\ny"), b"x\r\ny\r\n", False),
        (b"a\r\nb\n", edit("a", "x"), b"x\r\nb\n", True),
        (b"\xef\xbb\xbfa\n", edit("a", "x"), b"\xef\xbb\xbfx\n", True),
        (None, edit("", "x\n"), b"x\n", True),
        ("\u201ca\u201d".encode(), edit('"a"', '"x"'), "\u201cx\u201d".encode(), True),
        (LATIN, edit("a\n", "x\n"), b"caf\xe9 x\n", True),
        (LATIN, edit("a\n", "x\n"), LATIN, False),
        (b"a\nc\n", MULTI, b"d\n", True),
        (b"a\nc\n", MULTI, b"b\nc\n", False),
        (None, write(f"{SECRET}\n"), f"{SECRET}\n".encode(), True),
        (None, write(f"{SECRET}\n"), b"other\n", False),
        (f"{SECRET}\r\na\r\n".encode(), edit("a\n", "x\n"), f"{SECRET}\r\nx\r\n".encode(), True),
    ],
)
async def test_the_disk_decides(harness, call, tmp_path, before, asked, after, passes):
    path = tmp_path / "file.txt"
    if before is not None:
        path.write_bytes(before)
    made = call(asked[0], file_path=str(path), **asked[1])
    assert await made.before() is None
    if after is not None:
        path.write_bytes(after)
    answer = await made.after(tool_response={"filePath": str(path), "success": True})
    assert (await last_run(harness)).status == ("verified" if passes else "failed")
    if passes:
        assert answer is None
    else:
        assert answer["decision"] == "block"
        assert "failed verification" in answer["reason"] and "file.txt" in answer["reason"]


async def test_a_files_secrets_reach_neither_the_record_nor_a_digest(harness, call, tmp_path):
    path = tmp_path / ".env"
    path.write_text("COLOUR=mauve-taupe\n# a\n")
    made = call("Edit", file_path=str(path), old_string="# a", new_string="# b")
    await made.before()
    path.write_text("COLOUR=mauve-taupe\n# b\n")
    await made.after(tool_response={"originalFile": "COLOUR=mauve-taupe\n# a\n"})
    run = await last_run(harness)
    assert run.status == "verified"
    assert "file_has_digest" not in statuses(run)
    assert b"mauve-taupe" not in stored_bytes(tmp_path)


async def test_a_notebook_must_have_changed(harness, call, tmp_path):
    (tmp_path / "a.ipynb").write_text("{}")
    made = call("NotebookEdit", notebook_path=str(tmp_path / "a.ipynb"), new_source="1")
    await made.before()
    assert "just as it was" in (await made.after())["reason"]


async def test_a_relative_path_is_taken_from_the_events_folder(harness, call, tmp_path):
    (tmp_path / "sub").mkdir()
    made = call("Write", file_path="a.txt", content="a")
    await made.before(cwd=str(tmp_path / "sub"))
    (tmp_path / "sub" / "a.txt").write_text("a")
    assert await made.after() is None
    assert (await last_run(harness)).status == "verified"
    assert not (tmp_path / "sub" / ".pev").exists()


async def test_a_failed_edit_that_did_damage_is_reported_and_undone(open_harness, call, tmp_path):
    await open_harness(planExecuteVerify={"autoRollbackOnFailedVerification": True})
    path = tmp_path / "a.txt"
    path.write_text("a\n")
    made = call("Edit", file_path=str(path), old_string="a", new_string="b")
    await made.before()
    path.write_text("")
    said = (await made.failed("No space left"))["hookSpecificOutput"]
    assert said["hookEventName"] == "PostToolUseFailure"
    assert "a.txt. That has been undone." in said["additionalContext"]
    assert path.read_text() == "a\n"


async def test_a_declined_write_gives_its_path_to_the_next(harness, call, tmp_path):
    path = tmp_path / "a.txt"
    await call("Write", file_path=str(path), content="first").before()
    second = call("Write", file_path=str(path), content="second")
    assert await second.before() is None
    path.write_text("second")
    await second.after()
    assert [(run.status, run.reason_code) for run in await harness.runs()] == [
        ("verified", "checks_passed"),
        ("cancelled", "dropped_by_host"),
    ]


@pytest.mark.parametrize("shown_in", ["tool_input", "tool_response"])
async def test_what_a_person_changed_at_the_prompt_is_not_undone(
    open_harness, call, tmp_path, shown_in
):
    harness = await open_harness(planExecuteVerify={"autoRollbackOnFailedVerification": True})
    path = tmp_path / "a.txt"
    made = call("Write", file_path=str(path), content="the model's")
    await made.before()
    path.write_text("the person's")
    fields = {
        "tool_input": {"file_path": str(path), "content": "the person's"},
        "tool_response": {"userModified": True},
    }
    assert await made.after(**{shown_in: fields[shown_in]}) is None
    run = await last_run(harness)
    assert (run.status, path.read_text()) == ("escalated", "the person's")
    assert "+the person's" in run.changes[0].diff
    items = (await harness.bundle(run.evidence_bundle_id)).items
    assert items[-1].title == "Ran with other input"


NOTE = "---\nname: style\n---\nPrefers {tabs}. \nAnd {{short}} lines.\n"
STAMPED = NOTE.replace("style\n", "style\nmodified: 2026-01-02T03:04:05.000Z\n")


@pytest.mark.parametrize(
    ("folder", "before", "asked", "after", "passes"),
    [
        (".claude/projects/p/memory", None, write(NOTE), STAMPED, True),
        (".claude/projects/p/memory", None, write(NOTE), NOTE, True),
        (".claude/projects/p/memory", None, write(NOTE), STAMPED.replace(" \n", "\n"), True),
        (".claude/projects/p/memory", None, write(NOTE), STAMPED[:-8], False),
        (".claude/projects/p/memory", None, write("No front matter"), STAMPED, False),
        (".claude/agent-memory/a", STAMPED, edit("And", "Or"), NOTE.replace("And", "Or"), True),
        (".claude/agent-memory/a", STAMPED, edit("Prefers", "Likes"), NOTE, False),
        (".claude/agent-memory/a", STAMPED, edit("style", "taste"), STAMPED, False),
        ("chosen", None, write(NOTE), STAMPED, True),
        ("notes/memory", None, write(NOTE), STAMPED, False),
    ],
)
async def test_claude_code_may_stamp_a_memory_file(
    open_harness, call, home, folder, before, asked, after, passes
):
    harness = await open_harness(planExecuteVerify={"autoRollbackOnFailedVerification": True})
    path = home / folder / "style.md"
    path.parent.mkdir(parents=True)
    (home / ".claude").mkdir(exist_ok=True)
    (home / ".claude/settings.json").write_text('{"autoMemoryDirectory": "~/chosen"}')
    if before is not None:
        path.write_text(before)
    made = call(asked[0], file_path=str(path), **asked[1])
    await made.before()
    path.write_text(after)
    assert (await made.after() is None) == passes
    assert ((await last_run(harness)).status == "verified") == passes
    assert not passes or path.read_text() == after


NFC, NFD = "r\u00e9sum\u00e9", "re\u0301sume\u0301"


@pytest.mark.parametrize(("on_disk", "named"), [(NFD, NFC), (NFC, NFD)])
@pytest.mark.parametrize("rest", ["", "/notes.md"])
async def test_a_name_that_could_mean_another_file_is_denied(
    harness, call, tmp_path, on_disk, named, rest
):
    path = tmp_path / (on_disk + rest)
    path.parent.mkdir(exist_ok=True)
    path.write_text("old")
    if (tmp_path / named).exists():
        pytest.skip("On this file system both names are one file.")
    decision, reason = await call("Write", file_path=named + rest, content="new").before()
    assert decision == "deny" and "normal form" in reason
    assert await call("Write", file_path=on_disk + rest, content="new").before() is None


async def test_a_file_written_under_its_composed_name_is_on_record(harness, call, tmp_path):
    made = call("Write", file_path=NFD, content="new")
    await made.before()
    (tmp_path / NFC).write_text("new")
    await made.after()
    await harness.rollback((await last_run(harness)).id)
    assert not (tmp_path / NFC).exists()
