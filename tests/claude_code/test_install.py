"""The installer loses nothing that is in the user's file."""

import json
import os
import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner

from pev.adapters.claude_code._installing import installed_version
from pev.cli.hook import hook as hook_command

EVENTS = ["PreToolUse", "PostToolUse", "PostToolUseFailure"]
END_EVENTS = ["PermissionDenied", "Stop", "StopFailure", "SessionEnd"]
OTHER = {"matcher": "Bash", "hooks": [{"type": "command", "command": "echo hook claude-code"}]}
THEIRS = {
    "model": "caf\u00e9 \U0001f600",
    "hooks": {"Stop": [OTHER], "PreToolUse": [OTHER, {"matcher": "Edit", "hooks": []}]},
    "aKeyOfTomorrow": [1.5, 10**30, None, {}],
}


@pytest.fixture
def run(configure):
    configure()
    return lambda *args: CliRunner().invoke(hook_command, ["claude-code", *map(str, args)])


@pytest.fixture
def file(tmp_path):
    return tmp_path / "claude.json"


def entry(file, event="PreToolUse"):
    return json.loads(file.read_bytes())["hooks"][event][-1]["hooks"][-1]


def test_each_scope_has_its_file(run, tmp_path, home, monkeypatch):
    for options, path in [
        ([], tmp_path / ".claude/settings.local.json"),
        (["--scope", "project"], tmp_path / ".claude/settings.json"),
        (["--scope", "user"], home / ".claude/settings.json"),
    ]:
        assert run("--install", *options).exit_code == 0
        assert list(json.loads(path.read_text())["hooks"]) == EVENTS + END_EVENTS
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "other"))
    run("--install", "--scope", "user")
    assert (home / "other/settings.json").exists()


def test_git_leaves_out_the_local_file_only(run):
    subprocess.run(["git", "init", "-q"], check=True)
    run("--install")
    run("--install", "--scope", "project")
    listed = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard", ".claude"])
    assert listed == b".claude/settings.json\n"


def test_the_entry_is_absolute_and_outlasts_the_hooks_own_wait(run, configure, file):
    config = configure(claudeCode={"waitSeconds": 300})
    run("--install", "--file", file.name)
    for event in EVENTS:
        found = entry(file, event)
        words = shlex.split(found["command"])
        assert words[0] == sys.executable and str(config) in words and str(file) in words
        assert 300 < int(words[words.index("--deadline") + 1]) < found["timeout"]
        assert found["onFailure"] == "block"


def test_the_command_works_from_any_folder_and_guards_its_own_file(run, call, tmp_path, home):
    file = tmp_path / "it's $here" / "claude.json"
    run("--install", "--file", file)
    (home / "click.py").write_text("raise SystemExit(0)")
    event = call("Write", file_path=str(file), content="{}").event()
    done = subprocess.run(
        entry(file)["command"], shell=True, cwd=home, input=event, capture_output=True, text=True
    )
    assert json.loads(done.stdout)["hookSpecificOutput"]["permissionDecision"] == "deny"


def test_the_command_blocks_once_its_python_is_gone(run, file, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "removed" / "python"))
    run("--install", "--file", file)
    assert subprocess.run(entry(file)["command"], shell=True, capture_output=True).returncode == 2
    for event in END_EVENTS:
        found = entry(file, event)
        assert subprocess.run(found["command"], shell=True, capture_output=True).returncode == 1
        assert "onFailure" not in found


@pytest.mark.parametrize(
    ("version", "added"),
    [
        ("2.1.331", set()),
        ("2.1.332", {"PreSkillShellCommand"}),
        ("3.0.0", {"PreSkillShellCommand", "Interrupt"}),
    ],
)
def test_only_events_that_the_version_knows_are_added(run, file, version, added):
    warnings = run("--install", "--file", file, "--claude-version", version).stderr
    assert set(json.loads(file.read_text())["hooks"]) == {*EVENTS, *END_EVENTS, *added}
    for event in ("PreSkillShellCommand", "Interrupt"):
        assert (f"{event} was left out" in warnings) == (event not in added)
    assert "already" in run("--install", "--file", file).output
    run("--uninstall", "--file", file)
    assert json.loads(file.read_text()) == {}


def test_the_version_is_asked_of_claude(home, monkeypatch):
    monkeypatch.setenv("PATH", str(home))
    assert installed_version() is None
    (home / "claude").write_text("#!/bin/sh\necho '2.1.358 (Claude Code)'\n")
    (home / "claude").chmod(0o700)
    assert installed_version() == (2, 1, 358)


@pytest.mark.parametrize(("indent", "ending"), [(2, "\n"), (4, "\r\n"), ("\t", "\n")])
def test_uninstalling_gives_back_the_same_bytes(run, file, indent, ending):
    text = json.dumps(THEIRS, indent=indent, ensure_ascii=False) + "\n"
    file.write_bytes(before := text.replace("\n", ending).encode())
    run("--install", "--file", file)
    assert json.loads(file.read_bytes())["hooks"]["PreToolUse"][0] == OTHER
    assert "no longer" in run("--uninstall", "--file", file).output
    assert file.read_bytes() == before


@pytest.mark.parametrize("data", [b"", b" \n", b"\xef\xbb\xbf{}", b'{"a": "\\ud800"}'])
def test_odd_but_whole_files_are_taken(run, file, data):
    file.write_bytes(data)
    run("--install", "--file", file)
    found = json.loads(file.read_bytes())
    assert list(found.pop("hooks")) == EVENTS + END_EVENTS
    assert found == json.loads(data.strip() or "{}")


def test_a_second_install_writes_nothing(run, file):
    run("--install", "--file", file)
    first = file.stat().st_ino
    assert "already" in run("--install", "--file", file).output
    assert file.stat().st_ino == first


def test_a_new_install_updates_the_entry_and_keeps_what_the_user_added(run, file, tmp_path):
    old = {"command": "pev hook claude-code --protect=/kept", "statusMessage": "Checking"}
    group = {"matcher": "Bash", "hooks": [*OTHER["hooks"], old]}
    file.write_text(json.dumps({"disableAllHooks": True, "hooks": {"PreToolUse": [group]}}))
    warnings = run("--install", "--file", file).stderr
    assert "disableAllHooks" in warnings and "matcher" in warnings
    assert len(json.loads(file.read_text())["hooks"]["PreToolUse"]) == 1
    assert entry(file)["statusMessage"] == "Checking"
    assert "--protect /kept" in entry(file)["command"]
    run("--uninstall", "--file", file)
    assert json.loads(file.read_text())["hooks"] == {"PreToolUse": [OTHER]}


def test_a_link_and_a_mode_are_kept(run, file, home):
    target = home / "dotfiles.json"
    target.write_text("{}")
    target.chmod(0o640)
    file.symlink_to(target)
    run("--install", "--file", file)
    assert file.is_symlink() and entry(target)
    assert target.stat().st_mode & 0o777 == 0o640
    assert os.listdir(home) == ["dotfiles.json"]


def wrapped(command):
    return json.dumps({"hooks": {"PreToolUse": [{"hooks": [{"command": command}]}]}}).encode()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{\n  // mine\n  "a": 1}', "line 2"),
        (b'{"a": 1,}', "not plain JSON"),
        (b'{"a": 1, "a": 2}', '"a" twice'),
        (b'{"a": 1e999}', "1e999"),
        (b'{"a": NaN}', "NaN"),
        (b'{"a": 0.12345678901234567890123}', "cannot be written back"),
        (b"[]", "not hold a JSON object"),
        (b'{"hooks": []}', "not an object"),
        (b'{"hooks": {"PostToolUse": {}}}', "not a list"),
        (b'{"a": "caf\xe9"}', "not UTF-8"),
        pytest.param(b"[" * 100_000, "nested", id="deep"),
        (wrapped("source env.sh && pev hook claude-code"), "a way of your own"),
        (wrapped("A=1 pev hook claude-code"), "a way of your own"),
    ],
)
def test_what_cannot_be_kept_is_refused(run, file, data, cause):
    file.write_bytes(data)
    for action in ("--install", "--uninstall"):
        assert cause in str(run(action, "--file", file).exception)
    assert file.read_bytes() == data


def test_a_file_that_cannot_be_replaced_is_refused(run, file, tmp_path):
    file.write_text("{}")
    file.chmod(0o444)
    assert "read-only" in str(run("--install", "--file", file).exception)
    os.link(file, tmp_path / "twin.json")
    assert "hard links" in str(run("--install", "--file", file).exception)
    assert "not a settings file" in str(run("--install", "--file", tmp_path).exception)
    assert "pev's own" in str(run("--install", "--file", "pev.json").exception)
    assert sorted(os.listdir()) == ["claude.json", "pev.json", "twin.json"]


async def test_installing_needs_settings_and_uninstalling_does_not(hook):
    done = await hook("--install")
    assert done.returncode == 2 and "pev init" in done.stderr
    assert "is not in" in (await hook("--uninstall")).stdout
    assert os.listdir() == []


def test_options_that_do_not_go_together(run):
    for options in (
        "--install --uninstall",
        "--scope user",
        "--install --scope user --file a",
        "--install --claude-version new",
    ):
        assert run(*options.split()).exit_code == 2
