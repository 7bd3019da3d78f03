import pytest

from pev.shell import classify, matches


@pytest.mark.parametrize(
    ("command", "glob", "covered"),
    [
        ("git status -s", "git status", True),
        ("git statusx", "git status", False),
        ("git", "git *", True),
        ("gitk", "git *", False),
        ("git  'status' 2>/dev/null", "git status", True),
        ("cd sub && python3 job.py", "cd", False),
        ("cd sub; python3 job.py", "cd *", False),
        ("cd sub\npython3 job.py", ["cd", "python3 job.py"], True),
        ("echo $(rm x)", "echo *", False),
        ("timeout 5 make", "timeout *", False),
        ("timeout 5 make", ["timeout *", "make"], True),
        ("./git status", "git *", False),
        ("/usr/bin/git status", "git *", False),
        ("git/../x", "git*", False),
        ("./git status", "*git *", False),
        ("'git status'", "git status", False),
        ("./git status", "./git *", True),
        ("scripts/a.sh x", "scripts/*", True),
        ("scripts/../../a.sh", "scripts/*", False),
        ("$cmd x", "*", False),
        ("$cmd x", "$cmd *", True),
        ("echo a > f", "*", False),
        ("echo a > f", "echo *", False),
        ("echo a >f", "echo * > f", True),
        ("echo a > g > f", "echo * > f", False),
        ("echo a > f", "echo * >> f", False),
        ("echo a > out/f", "echo * > out/*", True),
        ("echo a > out/../f", "echo * > out/*", False),
        ("echo a > out/$f", "echo * > out/*", False),
        ("(echo a) > f", "echo *", False),
        ("X=1 make", "*", False),
        ("X=1 make", "make", False),
        ("X=1 make all", "X=* make", True),
        ("X=1 Y=2 make", "X=* make", False),
        ("env X=1 make", ["env *", "make"], False),
        ("PATH=.; make", "make", False),
        ("for PATH in .; do make; done", "make", False),
        ("make() { ls; }; make", ["make*", "ls"], False),
        ("[ -f a ] && make", ["[ *", "make"], True),
        ("ls 'a", "*", False),
        ("ls 'a", "ls 'a", True),
        ("ls", [], False),
        ("ls", "", False),
        ("", "*", False),
    ],
)
def test_allow(command, glob, covered):
    assert matches(classify(command), glob, every=True) == covered


@pytest.mark.parametrize(
    "command",
    [
        *("rm", "/bin/rm x", "\\rm x", "'r'm x", "$'\\x72m' x", "RM x", "X=1 rm x > log"),
        *("sudo -u me rm x", "env X=1 rm x", "env - rm x", "env -S 'rm x'", "ls | xargs -n 1 rm"),
        *("command rm x", "exec rm x", "nohup rm x &", "timeout -s KILL 5 rm x", "busybox rm x"),
        *("find . -execdir rm {} +", "su -c 'rm x'", "trap 'rm x' EXIT", "watch -n 1 rm x"),
        *("ls 'a", "$cmd x", "/bin/r? x", 'eval "$x"', "cat script | sh", "ls | xargs env"),
    ],
)
def test_deny_sees_through_spellings_and_wrappers(command):
    assert matches(classify(command), "rm *", every=False)


@pytest.mark.parametrize(
    ("command", "glob", "matched"),
    [
        ("echo rm x; git rm x; rmdir x; command -v rm", "rm *", False),
        ("ls", ["rm *", "ls"], True),
        ("ls 'a", [], False),
        ("git -C sub push origin", "git push", True),
        ("git $verb origin", "git push *", True),
        ("echo push | xargs git", "git push", True),
        ('git commit -m "$text"', "git push *", False),
        ("cat .en?", "cat .env", True),
        ("cat *.py", "cat .env", False),
        ("echo a > /etc/hosts", "* > /etc/*", True),
        ("echo a > hosts", "* > /etc/*", False),
        ("echo a >> /etc/hosts", "* /etc/*", True),
        ("LD_PRELOAD=x ls", "LD_PRELOAD=*", True),
        ("ls", "LD_PRELOAD=*", False),
    ],
)
def test_deny(command, glob, matched):
    assert matches(classify(command), glob, every=False) == matched
