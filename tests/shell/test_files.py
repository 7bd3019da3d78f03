"""The files that a line names, and the folders that it runs in."""

import pytest

from pev.shell import classify


def files(line, access):
    found = (file for segment in classify(line).segments for file in segment._files)
    return [file for file in found if file.access == access]


@pytest.mark.parametrize(
    "line",
    [
        *("cat .env", "cat < .env", "source .env", "bash .env", "cp .env x", "grep -A 3 KEY .env"),
        *("grep -e KEY .env", "grep -r --include=.env KEY", "sed -n 1p .env", "awk 1 .env"),
        *("git show HEAD:.env", "curl -d @.env u", "dd if=.env", "tool --env-file=.env"),
        *("cat .{env,x}", "f=.env; cat $f", "for f in a .env; do cat $f; done", "sudo cat .env"),
        *("echo .env | xargs cat", "find . -name .env -exec cat {} +", "echo $(cat .env)"),
        *("git add .env", "docker run --env-file .env x", "python tool.py .env"),
    ],
)
def test_a_file_that_is_read(line):
    assert ".env" in [file.path for file in files(line, "read")]


@pytest.mark.parametrize(
    "line",
    [
        *(
            "echo .env >> .gitignore",
            "grep -rn .env src",
            "grep -A 3 .env README",
            "jq .env a.json",
        ),
        *("git commit -m .env", "rg -g '!.env' KEY", "grep -r --exclude=.env KEY", "sed /.env/d f"),
        *("git log --grep .env", "find . -name .env", "gh pr create --title .env"),
    ],
)
def test_text_is_no_file(line):
    assert not [file for file in files(line, "read") if ".env" in file.path]


@pytest.mark.parametrize(
    ("line", "written"),
    [
        ("echo a > f 2>/dev/null", {"f": "exact"}),
        ("rm '[id].ts' *.log", {"[id].ts": "exact", "*.log": "pattern"}),
        ('touch "$HOME/a" "$PWD/b" ~/c', {"~/a": "exact", "./b": "exact", "~/c": "exact"}),
        ("touch $dir/a ~-/b", {"*/a": "unknown", "*/b": "unknown"}),
        ("ls | xargs rm", {"*": "unknown"}),
        ("rm .*/x", {".*/x": "unknown"}),
        ("cd sub && touch a", {"sub/a": "exact"}),
        ("cd sub; touch a", {"a": "exact", "sub/a": "exact"}),
        ("cd $d && touch a /b", {"*/a": "unknown", "/b": "exact"}),
        ("sed -i.bak s/a/b/ f", {"f": "exact", "f.bak": "exact"}),
        ("git config core.fsmonitor ./x", {".git/config": "exact"}),
        ("git config user.name me", {}),
    ],
)
def test_files_that_are_written(line, written):
    assert {file.path: file.form for file in files(line, "write")} == written


def test_a_copy_may_go_into_a_folder():
    (file,) = files("cp a/config .git", "write")
    assert (file.path, file.name_inside) == (".git", "config")


@pytest.mark.parametrize(
    ("line", "folders"),
    [
        ("cd a && x 2>&1 | y && cd ../b && LAST", {"a/../b"}),
        ("cd a && echo $(x; y) && LAST", {"a"}),
        ("cd a && (cd b && LAST)", {"a/b"}),
        ("cd a || LAST", {".", "a"}),
        ("cd a && x\nLAST", {".", "a"}),
        ("cd a && x # note\nLAST", {".", "a"}),
        ("cd a && x || LAST", {".", "a"}),
        ("x || cd a && LAST", {".", "a"}),
        ("! cd a && LAST", {".", "a"}),
        ("x | cd a && LAST", {".", "a"}),
        ("(cd a) && LAST", {".", "a"}),
        ("eval 'cd a'; LAST", {".", "a"}),
        ("command cd a; LAST", {".", "a"}),
        ("cd && LAST", {"~"}),
        ("cd a && cd - && LAST", {".", "a"}),
        ("cd - && LAST", set()),
        ("cd a* && LAST", set()),
        ("cd a/b && for i in 1 2 3; do cd ..; done; LAST", set()),
        ("env -C /etc LAST", {"/etc"}),
        ("cd a && bash -c 'cd b && LAST'", {"a/b"}),
        ("ssh host LAST", set()),
        ("find . -execdir LAST ';'", set()),
    ],
)
def test_folders(line, folders):
    (last,) = [segment for segment in classify(line).segments if segment.program == "LAST"]
    assert set(last._folders) == folders
