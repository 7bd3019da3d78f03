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


@pytest.mark.parametrize(
    ("glob", "same", "different"),
    [
        (
            "git commit --no-verify",
            "git commit -m tidy --no-verify; git commit -anm x; git -C a commit --no-veri",
            "git commit -m '--no-verify'; git commit -m \"$x\"; git push --no-verify",
        ),
        (
            "rm -rf *",
            "rm -fr x; rm x -r -f; rm --recursive --force x; /bin/rm -Rfv x; rm $flags x",
            "rm -r x; rm -f -- -r; git rm -rf x",
        ),
        (
            "git push --force*",
            "git push origin main --force; git push origin --force-with-lease",
            "git push origin main",
        ),
        (
            "git push --force",
            "git push origin main -f; git push -uf origin; git push origin +main",
            "git push origin main; git stash push --force",
        ),
        (
            "git push origin main",
            "git push -u origin main; git push origin HEAD:main; git push origin a:refs/heads/main",
            "git push origin topic; git push origin main:topic",
        ),
        ("git push", "git --no-pager push", "git --no-pager stash push; git log --grep push"),
        ("npm install", "npm i x; npm add x; npm --registry r install", "npm run install"),
        ("npm install -g", "npm i x --global", "npm i x"),
        ("npm publish:*", "npm publish; npm publish --tag x", "npm pack"),
        (
            "pip install",
            "pip3 install x; python3.12 -m pip -q install x; uv pip install x",
            "pip list; python -m pytest install",
        ),
        ("prisma migrate reset", "npx -y prisma@6 migrate reset", "npx prisma migrate status"),
        ("kubectl delete ns", "kubectl -n a delete namespace a", "kubectl get ns"),
        ("curl -X POST", "curl u -XPOST; curl --request=POST u", "curl -X GET u; curl POST"),
        ("tool --env prod", "tool run --env=prod; tool -v --env prod", "tool --env dev"),
        ("make deploy", "make -j4 test deploy", "make test"),
        ("cat .env", "cat -n ./.env; cat a sub/../.env", "cat .env.example"),
        ("./deploy.sh prod", "sub/../deploy.sh -v prod", "./deploy.sh dev"),
    ],
)
def test_deny_compares_meaning(glob, same, different):
    def matched(lines):
        return [line for line in lines.split("; ") if matches(classify(line), glob, every=False)]

    assert matched(same) == same.split("; ")
    assert matched(different) == []
