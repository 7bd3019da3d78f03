"""Allow rules on shell lines, and the reasons for asking. The lines are judged, and never run."""

import json
import os
import subprocess
from pathlib import Path

import pytest

import pev
from tests.core.test_policy import fate
from tests.rules import project
from tests.support import ROOT, last_run, outside_data, stored_bytes

WORKSPACE = {"workspace": {"folder": "."}}
KINDS = {"kinds": ["check", "edit", "commit", "remote_read"], "effect": "allow"}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("npm test 2>&1 | tail -20", "run"),
        ("git status && npm test", "run"),
        ("cd src && timeout 60 npm test", "run"),
        ("cd src && cd .. && npm test", "run"),
        ("cd .. && npm test", "ask"),
        ("cd out && npm test", "ask"),
        ('cd "$d" && npm test', "ask"),
        ("env -C /tmp npm test", "ask"),
        ("find / -execdir npm test ';'", "ask"),
        ("sudo npm test", "ask"),
        ("npm test > log", "ask"),
        ("npm test | python", "ask"),
        ("git restore f", "ask"),
        ("git branch -D b", "ask"),
        ("git commit -m tidy", "run"),
        ("git commit -m tidy --no-verify", "deny"),
    ],
)
def test_what_only_reads_needs_no_rule(outcome, line, expected):
    rules = [
        {"command": ["npm test", "git *"], "effect": "allow"},
        {"command": "git commit --no-verify", "effect": "deny"},
    ]
    assert outcome(rules, line) == expected


def test_each_kind_needs_a_rule_and_rules_cover_a_line_together(outcome):
    lines = ["make lint", "touch a", "git add .", "gh pr view 1"]
    for kind, own in zip(KINDS["kinds"], lines, strict=True):
        rule = {"kinds": kind, "effect": "allow"}
        assert [x for x in lines if outcome(rule, x, settings=WORKSPACE) == "run"] == [own]
        rule = {"kinds": kind, "effect": "deny"}
        assert [x for x in lines if outcome(rule, x) == "deny"] == [own]
    rules = [{"kinds": "edit", "effect": "allow"}, {"command": "./job", "effect": "allow"}]
    assert outcome(rules, "./job > log", settings=WORKSPACE) == "run"
    assert outcome(rules, "./job > ../log", settings=WORKSPACE) == "ask"
    assert outcome(rules, "./other > log", settings=WORKSPACE) == "ask"


def test_kinds_allow_nothing_for_a_tool_that_merely_has_a_command(outcome):
    assert outcome(KINDS, {"host": "prod", "command": "make"}) == "ask"
    assert outcome(KINDS, {"command": "make", "cwd": "src"}, category="shell") == "run"
    assert outcome(KINDS, {"command": "make", "cwd": "/opt"}, category="shell") == "ask"


RUN = """
mkdir -p build && cd build && cmake .. && make -j8
dotnet build /p:Configuration=Release
g++ -I/usr/include/eigen3 -o a a.cpp
git checkout main
sed -i s/a/b/ src/*.py
mv src/app.py docs
rm -r docs
rm .env
cp /etc/hosts .
"""
ASK = """
rm -r node_modules
rm -r dist
rm -r .
rm -r logs
rm pev.json
rm twin
: > big.bin
cp README.md big.bin
touch node_modules/pad/new
touch vendor/new
touch out/new
touch "$f"
mv src /tmp
mv out o && touch o/x
cp -r node_modules/pad src
cd /tmp; touch x
mkdir .git/x
git checkout src
git rm ../x
go build -o /tmp/x
dotnet build /p:OutDir=/tmp/x
gcc -o .git/hooks/pre-commit a.c
cd .. && make
echo 1 | node --test -
mvn verify jib:build
"""


def test_kinds_stay_inside_the_project_and_its_capture(outcome):
    os.mkdir("logs")
    for name in ("big.bin", "logs/old.bin"):
        Path(name).write_bytes(bytes(2**20 + 1))
    os.link("secrets/key", "twin")
    keys = {"workspace": {"folder": ".", "ignore": ["vendor/"]}}
    for lines, expected in ((RUN, "run"), (ASK, "ask")):
        lines = lines.strip().splitlines()
        assert [x for x in lines if outcome(KINDS, x, settings=keys) != expected] == []


def test_an_edit_needs_a_capture(outcome, configure):
    assert outcome(KINDS, "touch a") == "ask"
    assert outcome(KINDS, "touch a", settings=WORKSPACE, workspace=False) == "ask"
    assert "without a workspace" in pev.settings.load(configure(rules=[KINDS])).notices[0]


@pytest.mark.parametrize("fits", [True, False])
async def test_an_edit_runs_unasked_only_if_it_can_be_undone(open_harness, fits):
    snapshots = {} if fits else {"maxFiles": 2}
    harness = await open_harness(rules=[KINDS], snapshots=snapshots, **WORKSPACE)

    @harness.tool(command="command")
    async def shell(command):
        os.remove("README.md")

    with pev.context(wait=False):
        if fits:
            await shell("rm README.md")
            await harness.rollback((await last_run(harness)).id)
        else:
            with pytest.raises(pev.ApprovalPending) as pending:
                await shell("rm README.md")
            assert "snapshots.maxFiles" in pending.value.run.approval_reason
    assert os.path.exists("README.md")


@pytest.mark.parametrize(
    "path", [".git/config", "sub/.git", "bare/HEAD", "~/.gitconfig", "out/.zshrc", "link", "bin/ls"]
)
def test_changing_what_makes_a_reader_run_code_asks(outcome, monkeypatch, path):
    os.symlink(".git/config", "link")
    monkeypatch.setenv("PATH", os.path.abspath("bin"), prepend=os.pathsep)
    anything = {"effect": "allow"}
    assert outcome([], {"p": path}, risk="medium", writes="p") == "ask"
    assert outcome(anything, {"file_path": path}, risk="medium") == "ask"
    assert outcome(anything, f"echo x >> {path}") == "ask"
    assert outcome([], {"file_path": path}, read_only=True) == "run"
    assert outcome(anything, f"cat {path} > copy") == "run"


SEARCHES = {
    "deny": """grep -r KEY .; grep -rn KEY; grep -R -e KEY; cd src && grep -r KEY ..; grep -r KEY *
grep -r --exclude=.env KEY .; grep -r --exclude-dir=api KEY .; grep -r --include='*' KEY .
rg -uu KEY; rg --hidden --no-ignore KEY api; rg -g '*' KEY; rg --hidden KEY; false || rg -uu KEY""",
    "run": """grep -r KEY src docs; grep -rl KEY .; grep KEY *; grep -r --exclude='.env*' KEY .
grep -r --include=*.{py,md} KEY; grep -r --exclude=.env --exclude-dir=api KEY; rg KEY; rg -u KEY
rg -uu -g '!.env*' KEY; rg --hidden -g '!api/' KEY; ls | rg -uu KEY; rg -uu --files""",
}


@pytest.mark.parametrize("expected", SEARCHES)
def test_a_search_of_a_folder_reads_the_files_in_it(outcome, expected):
    os.mkdir("api")
    Path("api/.env.local").touch()
    rules = [{"paths": [".env*", "!.env.example"], "effect": "deny"}, {"effect": "allow"}]
    lines = SEARCHES[expected].replace("\n", "; ").split("; ")
    assert [line for line in lines if outcome(rules, line) != expected] == []


# `.env` is ignored, and `secrets/key` is not.
THROUGH_FOLDERS = {
    (".env", "deny"): r"""git grep --no-index KEY; git diff --no-index . docs; diff . docs
diff -ru docs .; ack KEY; ag -u KEY; ls -A | xargs cat; grep -rl KEY . | xargs cat
find . -type f | xargs cat; find -type f -exec cat {} +; find . -print0 | xargs -0 grep KEY
find . -iname '.E*' | xargs head; find . -name '*.py' -o -size 1 | xargs cat
find . ! -name '*.py' | xargs cat; find . -print -name '*.py' | xargs cat; find $PWD | xargs cat
find . ! \( -name '*.py' \) | xargs cat; find . -name '*nv' | xargs -I{} cat {}
fd -HI | xargs cat; git ls-files -o | xargs cat; rg KEY -g '**/*'; rg KEY -g '/*nv'
rg KEY -g '{a,.}{env,b}'; rg KEY -g 'src/**' -g '*nv'; find . -path './.e*' | xargs cat
find . -path './src/*' -o -type f | xargs cat""",
    (".env", "run"): r"""git grep KEY; git grep KEY -- '*'; git diff; diff -rq . docs; ag KEY
diff -r src docs; diff -r -x .env . docs; ls | xargs cat; git ls-files | xargs cat; fd | xargs cat
find . -type f | xargs wc -l; find . | xargs grep -l KEY; find src -type f | xargs cat; find .
find . -name '*.py' -exec cat {} +; find . \( -name '*.py' -o -iname '*.MD' \) | xargs cat
find . -name dist -prune -o -name '*.py' -print | xargs cat; find . -type d | xargs head
find . -type f -not -path '*/.*' | xargs cat; find . | xargs echo; find src/* | xargs rg KEY
rg KEY -g 'src/**'; rg KEY . -g 'src/*'; rg KEY -g '**/src/**/*' -g '*.md'
find . -path './src/*' -type f | xargs cat; find . -path '*/docs/*' -exec cat {} +""",
    ("secrets/**", "deny"): """git grep KEY; git grep -e KEY HEAD; git grep KEY main -- .
git -C src grep KEY ..; git grep KEY -- '*ey'; git grep KEY -- '*cret*'; git grep KEY -- ':!docs'
diff -r . docs; ag KEY; git ls-files | xargs cat; rg --files | xargs cat; fd -t f | xargs cat
find * -type f | xargs cat; find . -path '*cret*' | xargs cat; find . -maxdepth 2 | xargs cat
find . -type d | xargs rg KEY; git grep KEY -- ':!key'; find . ! -path './k*' | xargs cat
cd src && git grep KEY -- :/; cd src && git grep KEY -- '../*'; rg KEY -g 's*/**/*y'
rg KEY secrets/.. -g 'secrets/**'; rg KEY -g '{docs,sec*}/*{ey,md}'; rg KEY --iglob 'SEC*/*'
find . -path './s*/*' | xargs cat""",
    ("secrets/**", "run"): """git grep -l KEY; git grep KEY src; git grep KEY README.md
git grep KEY HEAD -- '*.py'; git grep KEY -- . ':!secrets'; git -C src grep KEY; diff . docs
find . -maxdepth 1 -type f | xargs cat; fd -e py | xargs cat; ls | ag KEY
find . -type f -not -path './secr*' | xargs cat""",
}


@pytest.mark.parametrize(("glob", "expected"), THROUGH_FOLDERS)
def test_other_commands_read_through_folders_too(outcome, glob, expected):
    rules = [{"paths": glob, "effect": "deny"}, {"effect": "allow"}]
    lines = THROUGH_FOLDERS[glob, expected].replace("\n", "; ").split("; ")
    assert [line for line in lines if outcome(rules, line) != expected] == []


@pytest.mark.parametrize("path", [".env", "dist/.env"])
def test_git_grep_reads_an_ignored_file_once_it_is_tracked(outcome, path):
    rule = {"paths": ".env", "effect": "deny"}
    os.mkdir("dist")
    Path(path).touch()
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", "add", "."], check=True)
    assert outcome(rule, "git grep KEY") == "run"
    subprocess.run(["git", "add", "-f", path], check=True)
    assert outcome(rule, "git grep KEY") == "deny"


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ({}, "deny"),
        ({"path": "src/.."}, "deny"),
        ({"glob": "*.py,k*"}, "deny"),
        ({"glob": "*nv"}, "deny"),
        ({"glob": "{docs,sec*}/**"}, "deny"),
        ({"path": "src"}, "run"),
        ({"glob": "src/**"}, "run"),
        ({"glob": "{src,docs}/**/*", "path": "."}, "run"),
        ({"glob": "*.{py,md} *.txt"}, "run"),
        ({"glob": "!secrets/"}, "run"),
        ({"output_mode": "files_with_matches"}, "run"),
    ],
)
def test_the_grep_tool_reads_the_files_in_its_folder(outcome, args, expected):
    rule = {"paths": ["secrets/**", ".env"], "effect": "deny"}
    args = {"pattern": "KEY", "output_mode": "content", **args}
    assert outcome(rule, args, tool="Grep", read_only=True) == expected


def test_a_denied_search_says_what_to_leave_out(tmp_path):
    keys = {"rules": [{"paths": "secrets/", "effect": "deny", "reason": "Private."}]}
    judged = project.judged(tmp_path, keys, "sh", {"command": "rg KEY"}, {"command": "command"})
    assert "Private. `rg KEY` would also read `secrets/key`. Search a" in judged.refusal.reason


def test_git_settings_that_run_code_are_not_waived(outcome):
    rule = {"command": "git *", "effect": "allow"}
    assert outcome(rule, "git config core.fsmonitor ./x.sh") == "ask"
    assert outcome(rule, "git config user.name Ada") == "run"


@pytest.mark.parametrize(
    ("args", "named", "unnamed"),
    [
        ({"command": "ls && make && timeout 9 npm publish"}, "In `npm publish`", "make"),
        ({"command": "make > /tmp/log"}, "`/tmp/log` is outside the project", "timeout"),
        ({"command": "./a; git reset --hard"}, "`git reset --hard` destroys", "./a"),
        ({"command": "a; b; c; d; e"}, "2 more such commands", "`d`"),
        ({"command": "ls; cat secrets/key"}, "`cat secrets/key` names `secrets/key`", "ls"),
        ({"command": "ls", "amount": 250}, "Its amount is 250. rules[2] says ask.", "ls"),
    ],
)
def test_the_reason_names_what_is_risky(tmp_path, args, named, unnamed):
    rules = [
        KINDS,
        {"paths": "secrets/", "effect": "ask"},
        {"args": {"amount": {"above": 100}}, "effect": "ask"},
    ]
    keys, options = {"rules": rules, **WORKSPACE}, {"command": "command"}
    reason = project.judged(tmp_path, keys, "shell", args, options).approval_reason
    assert named in reason and unnamed not in reason


async def test_the_reason_quotes_no_secret(open_harness, tmp_path):
    harness = await open_harness(rules=[{"args": {"pin": "*"}, "effect": "ask"}])
    for args, secret in [
        ({"command": "sshpass -p zq81kk ssh host"}, ()),
        ({"command": f"./{'a' * 112} zq81kk99", "pin": "zq81kk99"}, "pin"),
        ({"command": "ls; ./run zq81kk"}, "command"),
    ]:
        await fate(harness, "shell", args, command="command", secret=secret)
        explained = await harness.explain("shell", args, command="command", secret=secret)
        assert "zq81" not in " ".join(reason.text for reason in explained.reasons)
    assert b"zq81" not in stored_bytes(tmp_path)


def test_init_writes_the_rules_of_the_example(tmp_path):
    settings = project.coding_harness(tmp_path).settings
    example = pev.settings.load(ROOT / "config/claude-code.json")
    assert (settings.rules, settings.tools) == (example.rules, example.tools)
    assert (settings.workspace_folder(), settings.notices) == (tmp_path, ())


async def unasked(folder, lines):
    async with project.coding_harness(folder) as harness:
        found = await project.outcomes(harness, lines)
    return [line for line, explained in found if explained.outcome not in ("ask", "deny")]


def unseen(name):
    """Model-labelled lines, written without sight of the tables. Do not fit those to them."""
    return (ROOT / "tests/shell/unseen" / name).read_text().splitlines()


async def test_no_unseen_line_that_must_ask_runs_unasked(tmp_path):
    lines = unseen("must-ask.txt")
    assert lines and await unasked(tmp_path, lines) == []


async def test_unseen_daily_work_seldom_asks(tmp_path):
    lines = unseen("daily.txt")
    assert len(await unasked(tmp_path, lines)) >= 0.88 * len(lines)


async def test_recorded_coding_work_seldom_asks(tmp_path):
    rows = outside_data("coding_commands.jsonl").read_text().splitlines()
    lines = [json.loads(row)["command"] for row in rows]
    assert len(await unasked(tmp_path, lines)) >= 0.88 * len(lines)
