"""The agent cannot work its own gate. These command lines are only read, and never run."""

import os

import pytest

from pev.adapters.claude_code import _guard as guard
from pev.settings import load
from tests.support import last_run

DENIED = r"""
pev approve abcd
pev --config pev.json approve abcd
pev --config runs approve abcd
pev approve abcd --reason --help
pev grants create Bash
pev grants --json create Bash
pev resolve abcd --outcome verified --reason x
pev token create --name me --role operator
pev prune --older-than 1s
pev rollback abcd
pev pending --watch
pev serve
pev audit key --rotate
pev backup out
pev explain x --app mine:harness
pev hook claude-code --uninstall
pev a-command-of-tomorrow
pev $verb abcd
p'e'v "approve" abcd
/opt/venv/bin/pev approve abcd
./alias approve abcd
python -m pev approve abcd
python3.12 -I -mpev approve abcd
python -X utf8 -m pev.__main__ approve abcd
python /opt/venv/bin/pev approve abcd
ls && sudo -u me env A=1 timeout 5 pev approve abcd
bash -c 'pev approve abcd'
echo $(pev approve abcd)
echo approve abcd | xargs pev
echo 'pev approve abcd' | sh
uv run pev approve abcd
uvx --from pev-harness pev approve abcd
$(which pev) approve abcd
P=pev; $P approve abcd
python -c "import subprocess; subprocess.run(['pev', 'approve', 'abcd'])"
python -c "import pev; pev.Harness().approve('abcd')"
echo {} > pev.json
pev runs > pev.json
echo {} >> sub/../pev.json
echo {} > link.json
echo {} > hard.json
echo {} > deep/../../pev.json
echo x > store-link/pev.db
echo {} | tee pev.json
sed -i s/a/b/ pev.json
sed -i s/a/b/ *.json
rm {pev,other}.json
dd if=a of=pev.json
cd sub && rm ../pev.json
cd nowhere; rm pev.json
(cd sub) && rm pev.json
cd .pev && rm pev.db-wal
env -C sub rm ../pev.json
f=pev.json; echo > $f
for f in pev.json; do rm $f; done
echo > $PWD/pev.json
echo > $UNKNOWN/pev.json
echo pev.json | xargs rm
rm -rf .pev
rm -r .pev/pev.db-snapshots/ab
rm -rf .
rm -rf *
rm -rf .claude
chmod -R 000 .
mv pev.json old.json
mv .claude sub
cp a.txt pev.json
cp sub/pev.json .
cp -t . sub/pev.json
cp -r sub/. .
cp -r sub/.claude .
rsync -a --delete empty/ .
ln -s pev.json new-link
find .pev -delete
git checkout HEAD~1 -- pev.json
sqlite3 .pev/pev.db 'delete from runs'
python -c "open('pev.json', 'w')"
cat .pev/pev.key
echo {} > .claude/settings.json
echo {} > sub/.claude/settings.local.json
echo {} > ~/.claude/settings.json
echo {} > "$HOME/.claude/settings.json"
rm protected.txt
""".strip().splitlines()

PASSED = r"""
pev
pev --version
pev approve --help
pev runs --status failed --config pev.json
pev show abcd > shown.txt
pev pending
pev grants --all
pev token list
pev audit check
pev explain Bash --arg command='pev approve'
python -m pev runs
uvx pev runs
echo abcd | xargs pev show
echo pev approve abcd
echo pev approve abcd > notes.md
grep -r 'pev approve' . > found.txt
git commit -m 'Mention pev approve and pev.json'
git add pev.json
cat pev.json .claude/settings.json
jq . pev.json > copy.json
cp pev.json copy.json
cp a.txt .
mv a.txt .
ls -la .pev
mkdir -p .claude/commands
echo hi > .claude/commands/hi.md
echo {} > sub/pev.json
cd sub && rm -rf *
rm -rf sub empty *.txt.bak
ruff format .
python -m pytest -q pev tests
python -c "print(1)"
make > $LOG
""".strip().splitlines()


@pytest.fixture
def objection(configure, tmp_path):
    settings = load(configure())
    for name in ("sub/inner", "sub/.claude", "empty", ".pev", ".claude"):
        (tmp_path / name).mkdir(parents=True)
    for name in (".pev/pev.db", ".pev/pev.key", "sub/pev.json", "a.txt"):
        (tmp_path / name).touch()
    for name in (".claude/settings.json", "sub/.claude/settings.json"):
        (tmp_path / name).write_text("{}")
    (tmp_path / "link.json").symlink_to("pev.json")
    (tmp_path / "store-link").symlink_to(".pev")
    (tmp_path / "deep").symlink_to("sub/inner")
    (tmp_path / "alias").symlink_to("bin/pev")
    os.link(tmp_path / "pev.json", tmp_path / "hard.json")
    protect = [str(tmp_path / "protected.txt")]
    return lambda tool, **args: guard.objection(tool, args, settings, protect)


def test_these_lines_are_denied(objection):
    heredoc = "python - <<'END'\nopen('pev.json', 'w')\nEND\n"
    assert [line for line in [*DENIED, heredoc] if not objection("Bash", command=line)] == []


def test_these_lines_are_left_to_policy(objection):
    message = "git commit -m \"$(cat <<'END'\nChange pev.json\nEND\n)\""
    odd = ["", "cd", "cp", "cp -t", "rm ''", "rm \0 \ud800", "./\ud800 x", "rm " + "x" * 5000]
    assert [line for line in [*PASSED, message, *odd] if objection("Bash", command=line)] == []


def test_a_call_that_names_too_many_files_is_denied(objection, monkeypatch):
    monkeypatch.setattr("pev.adapters.claude_code._protected.HOOK_GUARD_PATHS", 50)
    names = [f"f{n}" for n in range(51)]
    for name in names:
        open(name, "x").close()
    for command in ("rm f*", "rm " + "{a,b,c}" * 8, f"rm {'x' * 20_000}", f"' {' '.join(names)}"):
        assert "more than pev looks at" in objection("Bash", command=command)
    assert "more than pev looks at" in objection("mcp__files__remove", paths=names)
    assert objection("Bash", command="rm f1*; ls *") is None


def test_variables_that_would_fill_any_memory_are_denied(objection):
    assert "more than pev" in objection("Bash", command="a=x;" + "a=$a$a$a$a;" * 40 + "rm $a")


def test_file_tools_are_kept_off_each_place(objection, home):
    for path in (
        *("pev.json", "link.json", "hard.json", "deep/../../pev.json", "protected.txt"),
        *(".pev/pev.db-wal", "store-link/pev.key", ".pev/pev.db-snapshots/ab/cd"),
        *(".claude/settings.local.json", home / ".claude/settings.json"),
    ):
        assert "may not change" in objection("Write", file_path=os.path.join(os.getcwd(), path))
    assert objection("NotebookEdit", notebook_path="pev.json")
    assert objection("Edit", file_path="sub/pev.json") is None


def test_settings_behind_a_link_are_known_by_their_target(objection, home):
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").symlink_to(home / "dotfiles.json")
    assert "Claude Code" in objection("Write", file_path=str(home / "dotfiles.json"))


def test_a_store_among_other_files_protects_only_its_own(configure):
    settings = load(configure(store={"url": "runs.db"}))
    names = ["runs.db", "runs.db-wal", "runs.key", "runs.pub", "runs.db.md", "a.txt"]
    denied = [name for name in names if guard.objection("Write", {"file_path": name}, settings, [])]
    assert denied == names[:4]


def test_other_tools_are_judged_by_their_paths_and_commands(objection):
    assert objection("mcp__files__move", moves=[{"source": "a.txt", "destination": "pev.json"}])
    assert objection("mcp__terminal__run", command="pev approve abcd")
    assert objection("PowerShell", command=r"Remove-Item .\.pev\pev.db")
    assert objection("Read", file_path=".pev/pev.key")
    assert objection("Read", file_path="pev.json") is None
    assert objection("mcp__search__find", query="pev.json", path=".") is None


async def test_a_denial_beats_every_rule_and_is_on_record(open_harness, call):
    harness = await open_harness(rules=[{"effect": "allow"}])
    decision, reason = await call("Bash", command="pev approve abcd").before()
    assert decision == "deny" and "ask the user" in reason
    run = await last_run(harness)
    assert (run.status, run.arguments) == ("rejected", {"command": "pev approve abcd"})
