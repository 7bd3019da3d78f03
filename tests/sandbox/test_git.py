"""A line that commits needs approval or a rule, and then works."""

import asyncio
import os
import time
from pathlib import Path

import pytest

import pev
from pev.evidence.files.listings import is_settled
from tests.sandbox.support import git
from tests.support import until
from tests.undo.tools import put

COMMIT = "echo two >> a.txt && git add -A && git commit -qm second"
pytestmark = pytest.mark.usefixtures("repository")


def committed(folder="w"):
    return git("show", "--name-only", "--format=%s by %an", folder=folder).split()


async def test_a_commit_waits_for_approval(agent):
    agent.answer = False
    with pytest.raises(pev.Rejected):
        await agent.shell(COMMIT)
    assert "It can write to .git" in agent.asked[0].approval_reason
    assert Path("w/a.txt").read_text() == "one\n"

    agent.answer = True
    run = await agent.run(COMMIT)
    assert committed() == ["second", "by", "Ada", "a.txt"]
    assert run.risk_level == "high" and "HEAD moved" in " ".join(run.snapshot.notes)
    assert "outside the workspace" not in " ".join(run.snapshot.notes)


async def test_a_rule_lets_it_commit(open_agent):
    agent = await open_agent(rules=[{"effect": "allow", "command": ["git add", "git commit"]}])
    await agent.output("echo two >> a.txt")
    await agent.output("git add -A && git commit -qm second")
    assert agent.asked == [] and committed()[0] == "second"
    await agent.output("git tag v1")
    assert len(agent.asked) == 1


async def test_a_rule_for_the_kind_lets_it_commit(open_agent):
    agent = await open_agent(rules=[{"effect": "allow", "kinds": ["commit", "edit"]}])
    await agent.output(COMMIT)
    assert agent.asked == [] and committed()[0] == "second"


async def test_a_commit_cannot_change_hooks_or_settings_but_git_config_can(agent):
    await agent.fails("git add -A; touch .git/hooks/pre-commit")
    await agent.fails("git add -A; echo >> .git/config")
    await agent.fails("git add -A; touch ~/new")
    await agent.output("git config user.name Bea && git switch -qc b --track main")
    assert git("config", "user.name") == "Bea\n" and git("config", "branch.b.remote") == ".\n"


async def test_git_never_takes_hidden_files_for_emptied_ones(open_agent):
    put("w/.env", "made-up secret")
    agent = await open_agent(sandbox={"hidden": [".env"]})
    assert await agent.output("git status --short; cat pev.json .env") == ""
    git("add", "pev.json")
    git("commit", "-qm", "settings")
    assert await agent.output("git status --short; git diff; cat .env") == ""
    await agent.output(COMMIT)
    assert committed()[3:] == ["a.txt"]
    await agent.fails("git add -A; echo > pev.json")
    assert await agent.output("cat pev.json") == ""


async def test_of_a_hidden_folder_git_sees_only_what_it_tracks(open_agent):
    put("w/keys/README", "about")
    git("add", "keys")
    git("commit", "-qm", "keys")
    put("w/keys/key", "made-up secret")
    agent = await open_agent(sandbox={"hidden": ["keys"]})
    assert await agent.output("git status --short; cat keys/*") == "about"


@pytest.mark.parametrize("kind", ["worktree", "subfolder"])
async def test_a_repository_that_is_outside_the_workspace(open_agent, kind):
    folder = os.path.abspath("tree" if kind == "worktree" else "w/sub")
    if kind == "worktree":
        git("worktree", "add", "-q", folder)
    os.makedirs(folder, exist_ok=True)
    agent = await open_agent(file="pev.json", workspace={"folder": folder})
    await agent.fails("touch $(git rev-parse --git-common-dir)/x")
    await agent.output("touch new && git add new && git commit -qm second")
    assert committed(folder)[0] == "second" and len(agent.asked) == 1


async def test_a_repository_that_a_command_makes(open_agent):
    os.mkdir("fresh")
    agent = await open_agent(file="fresh/pev.json", workspace={"folder": "."})
    await agent.output("git init -q")
    await agent.fails("touch .git/x")
    await agent.output("touch new && git add -A && git commit -qm second")
    assert committed("fresh")[3:] == ["new"]


async def test_read_only_settings_outrank_an_approval(open_agent):
    agent = await open_agent(sandbox={"readOnly": [".git"]})
    assert "Read-only file system" in await agent.fails(COMMIT)


async def test_git_is_not_shown_what_was_added_to_a_hidden_file_since_its_commit(open_agent):
    put("w/.env", "KEY=\n")
    git("add", ".env")
    git("commit", "-qm", "template")
    put("w/.env", "KEY=made-up secret\n")
    agent = await open_agent(sandbox={"hidden": [".env"]})
    assert await agent.output("git status --short; git diff; cat .env") == "KEY=\n"
    await agent.output(COMMIT)
    assert committed()[3:] == ["a.txt"]
    assert git("status", "--short", ".env") == " M .env\n"


@pytest.mark.parametrize(
    ("script", "is_kept"),
    [
        ("git init -q", True),
        ("git init -q; git config core.fsmonitor true", False),
        ("git init -q; mkdir -p .git/hooks; touch .git/hooks/pre-commit", False),
        ("git init -q --separate-git-dir elsewhere", False),
        ("git init -q; mv .git elsewhere; ln -s elsewhere .git", False),
    ],
)
@pytest.mark.parametrize("place", [".", "sub"])
async def test_a_repository_that_a_script_makes_can_run_nothing(open_agent, script, is_kept, place):
    put("fresh/setup.sh", f"mkdir -p {place}; cd {place}; {script}")
    agent = await open_agent(file="fresh/pev.json", workspace={"folder": "."})
    output = await agent.output("sh setup.sh")
    assert agent.asked == []
    assert os.path.lexists(f"fresh/{place}/.git") == is_kept == ("renamed" not in output)
    assert len(list(Path("fresh", place).glob(".git-disabled-*"))) == (not is_kept)


async def test_the_users_own_repositories_are_left_as_they_are(agent):
    git("init", "-q", "lib/inner")
    git("config", "core.editor", "true", folder="w/lib/inner")
    command = asyncio.create_task(
        agent.output("mv lib moved; until [ -e done ]; do sleep 0.02; done")
    )
    await until(Path("w/moved").exists)
    git("worktree", "add", "-q", "tree")
    put("w/done", "")
    assert await command == ""
    assert Path("w/moved/inner/.git").is_dir() and Path("w/tree/.git").is_file()


async def test_a_repository_is_protected_once_it_is_no_longer_ignored(agent):
    put("w/.gitignore", "lib\n")
    git("init", "-q", "lib/inner")
    # A folder that has only just changed is not remembered.
    await until(lambda: is_settled(Path("w/lib/inner").stat().st_ctime_ns, time.time_ns()))
    await agent.output("touch lib/inner/.git/x")
    put("w/.gitignore", "")
    await agent.fails("touch lib/inner/.git/y")
