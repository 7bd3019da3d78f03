"""The hook's parsers, on input that nobody thought of. No command here is run."""

import io
import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import pev
from pev.adapters.claude_code import _guard as guard
from pev.adapters.claude_code import _installing as installing
from pev.adapters.claude_code import _tools as tools
from pev.adapters.claude_code._limits import HOOK_EVENT_BYTES, HOOK_FILE_BYTES
from pev.adapters.claude_code._protocol import TOOL_EVENTS as EVENTS
from pev.adapters.claude_code._protocol import read_event
from pev.settings import load

fuzz = settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])

OURS = "pev hook claude-code"
TEXTS = [
    "",
    "a.txt",
    "pev.json",
    "~nobody/x",
    "~\0",
    "~\ud800",
    "\0",
    "\ud800",
    "{x}",
    "a\r\n",
    "/",
    "x" * 300,
]


def json_values(keys, texts):
    atoms = st.sampled_from([None, True, False, 0, 1.5, 10**30, *texts])
    return st.recursive(
        atoms,
        lambda inner: (
            st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(keys), inner, max_size=3)
        ),
        max_leaves=5,
    )


INPUT_KEYS = ["command", "file_path", "notebook_path", "content", "old_string", "new_string"]
texts = st.sampled_from(TEXTS)
odd = json_values([*INPUT_KEYS, "edits", "replace_all", "isError", "error", "success"], TEXTS)
events = st.fixed_dictionaries(
    {
        "hook_event_name": st.sampled_from(EVENTS),
        "tool_name": st.sampled_from([*tools.SHELLS, *tools.WRITERS, "Read", "mcp__a__b"]),
        "tool_input": st.fixed_dictionaries({**dict.fromkeys(INPUT_KEYS, texts), "edits": odd}),
        "tool_response": odd,
        **dict.fromkeys(["session_id", "tool_use_id", "cwd"], st.just(".")),
    }
)


@pytest.fixture
def ours(configure):
    Path("a.txt").write_text("a.txt\n")
    return load(configure())


@fuzz
@given(events, st.data())
def test_an_event_is_understood_or_refused(ours, event, data):
    if holder := data.draw(st.sampled_from([None, event, event["tool_input"]])):
        holder[data.draw(st.sampled_from(sorted(holder)))] = data.draw(odd)
    try:
        read = read_event(io.BytesIO(json.dumps(event).encode()))
        if read is None:  # it now names another kind of event
            assert event["hook_event_name"] not in EVENTS
            return
        args = tools.arguments(read.tool_name, read.tool_input)
    except pev.InvalidInput:
        return
    objection = guard.objection(read.tool_name, args, ours, [])
    if args.get(tools.WRITERS.get(read.tool_name)) == "pev.json":
        assert "pev's settings" in objection
    hints = tools.declaration(read.tool_name, args).get("hints", {})
    assert hints.get("read_only", False) == (read.tool_name == "Read")
    assert isinstance(tools.failure(read), str | None)


@fuzz
@given(events, st.integers(0, 400), st.binary(max_size=2))
def test_a_damaged_event_is_never_taken_for_another_kind(event, at, damage):
    raw = json.dumps(event).encode()
    try:
        read = read_event(io.BytesIO(raw[:at] + damage + raw[at + 1 :]))
    except pev.InvalidInput as error:
        assert "not a tool event" in str(error)
    else:
        name = json.loads(raw[:at] + damage + raw[at + 1 :])["hook_event_name"]
        assert read.hook_event_name == name if name in EVENTS else read is None


PIECES = [*"'\"\\(){},;|$=*[~/ \n\0\ud800", "..", "cd ", "cp ", "mv ", "rm ", "git ", "-t ", "-C "]
PIECES += ["a.txt ", "$a", "a=", "python ", "pev ", "--config ", "export ", "> ", "~a", "$'\\0'"]


@fuzz
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
@example("a=\ud800; rm ~$a")
def test_nothing_that_follows_hides_an_approval_or_breaks_the_guard(ours, line):
    assert isinstance(guard.objection("Bash", {"command": line}, ours, []), str | None)
    assert guard.objection("Bash", {"command": f"pev approve abcd\n{line}"}, ours, [])


COMMANDS = ["lint", OURS, f"{OURS} --protect '", f"{OURS} --protect x # it's", f"a && {OURS}"]
loose = json_values(["hooks", "matcher", "command", "args", *EVENTS], ["", "\ud800", *COMMANDS])
entries = st.fixed_dictionaries({"command": st.sampled_from(COMMANDS)}) | loose
groups = st.fixed_dictionaries(
    {"hooks": st.lists(entries, max_size=2)}, optional={"matcher": loose}
)
hooks = st.dictionaries(st.sampled_from([*EVENTS, "Stop"]), st.lists(groups | loose, max_size=2))
files = st.fixed_dictionaries({}, optional={"hooks": hooks | loose, "env": loose}) | loose


def leaves(value, path=()):
    """What the user has in the file, less the hook's own entries."""
    if isinstance(value, dict) and not (len(path) == 3 and OURS in str(value.get("command"))):
        for key, item in value.items():
            if not (key == "matcher" and len(path) == 2 and OURS in str(value.get("hooks"))):
                yield from leaves(item, (*path, key))
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, path)
    elif not isinstance(value, dict):
        yield path, value


@fuzz
@given(files, st.sampled_from([b"", b"", b"", b",", b"\xff"]))
@example({"hooks": {"PreToolUse": [{"hooks": [{"command": COMMANDS[3]}]}]}}, b"")
def test_a_settings_file_keeps_its_content_or_is_left_alone(ours, content, damage):
    file, raw = Path("settings.json"), json.dumps(content).encode() + damage
    file.write_bytes(raw)
    try:
        installing.install(file, ours, [], 120, (2, 1, 340))
    except pev.InvalidInput as error:
        assert "was left as it is" in str(error) and file.read_bytes() == raw
        return
    installed = json.loads(file.read_bytes())
    assert all(OURS in str(installed["hooks"][event]) for event in EVENTS)
    assert list(leaves(installed)) == list(leaves(content))
    assert installing.uninstall(file)
    assert list(leaves(json.loads(file.read_bytes()))) == list(leaves(content))


def test_an_event_without_end_is_refused():
    with open("/dev/zero", "rb") as endless, pytest.raises(pev.InvalidInput) as caught:
        read_event(endless)
    assert f"{HOOK_EVENT_BYTES:,} bytes" in str(caught.value)


def test_a_settings_file_far_too_large_is_refused_unread(ours):
    with open("settings.json", "wb") as sparse:
        sparse.truncate(1000 * HOOK_FILE_BYTES)
    with pytest.raises(pev.InvalidInput, match="not a settings file"):
        installing.install(Path("settings.json"), ours, [], 120)
