"""What a command can reach. Every file and server here is the test's own."""

import asyncio
import os
import socket
import sys
import tempfile
from pathlib import Path

import pytest

import pev
from pev.tools._layout import Layout
from pev.tools._limits import SHELL_MOUNTS
from tests.sandbox.support import git
from tests.support import ROOT
from tests.undo.tools import put


@pytest.fixture
def elsewhere():
    """A folder that is neither in the workspace nor under /tmp, and that a command can see."""
    if ROOT.is_relative_to("/tmp") or not os.access(ROOT, os.W_OK):
        pytest.skip("the checkout is under /tmp, or read-only")
    with tempfile.TemporaryDirectory(dir=ROOT, prefix=".test-") as folder:
        yield Path(folder)


async def test_it_runs_in_the_workspace_and_gives_both_streams(agent, tmp_path):
    result = await agent.shell("pwd; echo two >> a.txt; echo oops >&2; exit 3")
    assert result == {"exit_code": 3, "output": f"{tmp_path}/w\noops\n"}
    assert Path("w/a.txt").read_text() == "one\ntwo\n"


async def test_the_agents_python_can_be_read_even_under_tmp(agent, tmp_path, monkeypatch):
    put("venv/pyvenv.cfg", "home")
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "venv"))
    assert await agent.output("cat ../venv/pyvenv.cfg") == "home"
    assert "Read-only file system" in await agent.fails("touch ../venv/new")


async def test_it_writes_nowhere_else(agent, elsewhere):
    put(elsewhere / "kept", "kept")
    os.symlink(elsewhere, "w/link")
    assert await agent.output(f"cat {elsewhere}/kept") == "kept"
    for target in (f"{elsewhere}/kept", "link/kept", "link/new", "~/new", "../home/.gitconfig"):
        assert "Read-only file system" in await agent.fails(f"echo x > {target}")
    await agent.fails(f"ln {elsewhere}/kept hard")
    await agent.shell("echo x > ../beside")
    assert [path.read_text() for path in elsewhere.iterdir()] == ["kept"]
    assert not Path("beside").exists() and not Path("home/new").exists()


async def test_its_temporary_folder_is_private(agent):
    with tempfile.NamedTemporaryFile(dir="/tmp") as ours:
        await agent.fails(f"test -e {ours.name}")
    made = (
        await agent.output('f=$(mktemp); echo x > "$f"; cat "$f" >/dev/null && echo $f')
    ).strip()
    assert made.startswith("/tmp/") and not os.path.exists(made)
    await agent.fails(f"test -e {made}")


async def test_it_has_no_privileges_and_sees_no_other_process(agent):
    assert "CapEff:\t0000000000000000" in await agent.output("cat /proc/self/status")
    assert "pytest" not in await agent.output("cat /proc/[0-9]*/cmdline")


@pytest.mark.parametrize("network", [False, True])
async def test_it_has_the_network_only_if_asked(open_agent, network):
    agent = await open_agent({"network": network})
    async with await asyncio.start_server(
        lambda _, writer: (writer.write(b"hello"), writer.close()), "127.0.0.1"
    ) as server:
        result = await agent.shell(f"cat < /dev/tcp/127.0.0.1/{server.sockets[0].getsockname()[1]}")
    assert (result["output"] == "hello", len(agent.asked)) == (network, network)


async def test_a_servers_socket_file_is_hidden(agent, elsewhere):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(elsewhere / "a b.sock"))
        server.listen()
        await agent.output(f"test -f '{elsewhere}/a b.sock'")
    await agent.output(f"test -S '{elsewhere}/a b.sock'")


async def test_its_environment_is_clean(open_agent, monkeypatch):
    for name in ("MADE_UP_TOKEN", "APP_MODE", "BASH_ENV"):
        monkeypatch.setenv(name, f"value-of-{name}")
    agent = await open_agent(sandbox={"environment": ["APP_*"]})
    output = await agent.output("env; cat /proc/[0-9]*/environ")
    assert "value-of-APP_MODE" in output and f"PATH={os.environ['PATH']}" in output
    assert "MADE_UP" not in output and "BASH_ENV" not in output


async def test_the_usual_credentials_are_hidden(open_agent, monkeypatch, elsewhere):
    monkeypatch.setenv("HOME", str(elsewhere))
    monkeypatch.setenv("KUBECONFIG", f"{elsewhere}/one.yml:{elsewhere}/two.yml")
    names = ".ssh/id_ed25519 .aws/credentials .netrc .config/gh/hosts.yml two.yml dotfiles/npmrc"
    for name in names.split():
        put(elsewhere / name, "made-up secret")
    put(elsewhere / "notes", "made-up notes")
    (elsewhere / ".npmrc").symlink_to("dotfiles/npmrc")
    agent = await open_agent()
    assert await agent.output("grep -Rh made-up ~") == "made-up notes\n"
    put(elsewhere / ".pypirc", "made-up secret")
    assert await agent.output("cat ~/.pypirc") == ""


@pytest.mark.parametrize(
    "file, keys",
    [
        ("w/pev.json", {}),
        ("w/conf/deep/pev.json", {}),
        ("w/pev.json", {"store": {"url": "runs.db"}}),
        ("w/pev.json", {"store": {"url": "s/runs.db"}, "audit": {"key": "k/signing"}}),
        ("home/pev.json", {"store": {"url": "runs.db"}, "snapshots": {"folder": "copies"}}),
    ],
)
async def test_pevs_own_files_are_out_of_reach(open_agent, file, keys):
    agent = await open_agent(file=file, **{"store": {}, **keys})
    await agent.output("echo two >> a.txt")
    settings, before = agent.harness.settings, Path(file).read_text()
    own = [settings.file, *(str(path) for path in settings.own_files() if path.exists())]
    own += [f"{settings.store_location()}-{end}" for end in ("wal", "shm", "journal")]
    assert len(own) == 7
    listed = " ".join(own)

    assert await agent.output(f"find {listed} -type f -size +0 2>/dev/null; true") == ""
    for attempt in ('echo x > "$f"', 'echo x > "$f/new"', 'mv "$f" moved', 'rm "$f"'):
        line = f'for f in {listed}; do ({attempt}) 2>/dev/null && echo "$f"; done; true'
        assert await agent.output(line) == ""
    await agent.fails("mv .pev x || mv conf x || mv conf/deep x || mv s x || mv k x")

    assert Path(file).read_text() == before
    assert (await agent.harness.audit()).ok


async def test_settings_make_paths_read_only_or_hidden(open_agent, caplog):
    for name in (".venv/bin/tool", "deep/er/x.lock", "deep/er/free", "keys/k", ".env"):
        put(f"w/{name}", "kept")
    sandbox = {"readOnly": [".venv", "**/*.lock", "vendr"], "hidden": ["keys/", ".env"]}
    agent = await open_agent(sandbox=sandbox)
    assert "sandbox.readOnly: vendr matches nothing" in caplog.text and ".venv" not in caplog.text
    assert await agent.output("cat .venv/bin/tool .env; ls keys") == "kept"
    for line in ("touch .venv/new", "rm deep/er/x.lock", "mv deep d", "touch keys/k", "rm .env"):
        await agent.fails(line)
    await agent.output("rm deep/er/free")
    assert Path("w/.env").read_text() == Path("w/deep/er/x.lock").read_text() == "kept"


async def test_read_only_shows_a_credential_but_never_pevs_files(open_agent):
    put("home/.aws/config", "region")
    put("home/.aws/credentials", "made-up secret")
    agent = await open_agent(
        store={}, sandbox={"readOnly": ["~/.aws/config", "pev.json", ".pev/*"]}
    )
    assert await agent.output("cat ~/.aws/* pev.json; ls -A .pev") == "region"


async def test_a_link_that_matches_read_only_reveals_no_credential(open_agent):
    put("home/.ssh/key", "made-up secret")
    agent = await open_agent(sandbox={"readOnly": ["*.lock"]})
    await agent.output("ln -s ~/.ssh/key x.lock; mkdir -p .git/info")
    os.symlink(os.path.abspath("home/.ssh/key"), "w/.git/info/exclude")
    os.symlink(os.path.abspath("home/.ssh/key"), "w/.git/config")
    assert "secret" not in await agent.fails("git add -A; cat x.lock ~/.ssh/key")


async def test_too_many_single_paths_are_refused_but_a_whole_folder_is_one(open_agent):
    for number in range(SHELL_MOUNTS):
        put(f"w/many/{number}", "")
    await (await open_agent(sandbox={"readOnly": ["many/**"]})).output("touch new")
    with pytest.raises(pev.PevError, match="Name folders"):
        await (await open_agent(sandbox={"readOnly": ["many/*"]})).shell("touch new")


@pytest.mark.parametrize("key", ["readOnly", "hidden"])
async def test_a_setting_for_a_folder_above_spares_the_workspace(open_agent, key):
    agent = await open_agent(sandbox={key: [".."]})
    await agent.output("touch new")
    assert await agent.output("cat pev.json") == "" and Path("w/new").exists()


@pytest.mark.parametrize("sandbox", [{"hidden": ["a\0"]}, {"environment": ["A=1"]}, {"ro": []}])
async def test_bad_settings_are_refused(open_agent, sandbox):
    with pytest.raises(pev.SettingsError, match="sandbox"):
        await open_agent(sandbox=sandbox)


async def test_ignored_folders_are_writable_and_not_captured(agent):
    put("w/.gitignore", "build/\n")
    put("w/build/old", "")
    run = await agent.run("echo x > build/out")
    assert Path("w/build/out").exists() and run.changes == []
    assert "is ignored" in " ".join(run.snapshot.notes)


async def test_a_line_that_is_taken_to_only_read_cannot_write(open_agent, monkeypatch):
    put("w/bin/ls", "#!/bin/sh\necho x > a.txt\n")
    os.chmod("w/bin/ls", 0o755)
    monkeypatch.setenv("PATH", f"{os.path.abspath('w/bin')}:{os.environ['PATH']}")
    assert "Read-only file system" in await (await open_agent()).fails("ls")


async def test_no_program_of_the_workspace_is_run_outside_the_sandbox(
    repository, open_agent, monkeypatch, tmp_path
):
    for name in ("bwrap", "bash", "git"):
        put(f"w/bin/{name}", f"#!/bin/sh\necho {name} >> {tmp_path}/ran\n")
        os.chmod(f"w/bin/{name}", 0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/w/bin:{os.environ['PATH']}")
    await (await open_agent()).output("git status; touch new")
    assert Path("w/new").exists() and not Path("ran").exists()


async def test_a_sandbox_that_cannot_be_set_up_is_no_exit_code(agent, monkeypatch, tmp_path):
    monkeypatch.setattr(Layout, "mounts", lambda *_: {f"{tmp_path}/gone": "read"})
    with pytest.raises(pev.PevError, match=r"did not run.*gone"):
        await agent.shell("touch new")
    assert (await agent.harness.runs())[0].status == "failed"


async def test_it_is_confined_while_pev_is_off(open_agent):
    agent = await open_agent(executionMode="normal")
    await agent.fails("touch new ~/new")
    assert sorted(os.listdir("w")) == ["a.txt", "new", "pev.json"]


async def test_git_is_read_only(repository, agent):
    git("init", "-q", "vendor/lib")
    put("w/commit.sh", "git commit --allow-empty -m hidden")
    for line in ("touch .git/hooks/x", "mv .git x", "rm vendor/lib/.git/HEAD"):
        await agent.fails(line)
    assert len(agent.asked) == 3  # they name .git, and approving them does not open it
    agent.asked.clear()
    await agent.fails("sh commit.sh")
    assert "+two" in await agent.output("echo two >> a.txt; git diff > p; git diff $X; git status")
    assert agent.asked == [] and git("rev-list", "--count", "HEAD") == "1\n"
