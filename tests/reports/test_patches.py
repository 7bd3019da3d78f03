"""Combined diffs, judged by git."""

import subprocess
from itertools import pairwise
from pathlib import Path
from random import Random

from hypothesis import given
from hypothesis import strategies as st

from pev.evidence.files import diffs
from pev.evidence.redaction import Redactor
from pev.evidence.reports.patches import Patch
from tests.support import require_program


def diff(name, old, new):
    return diffs._diff(name, name, old, new, Redactor(), 10**6)


def versions(random):
    words = ["a\n", "b\n", "\n", "-- c\n", "\\ d\n", "@@ -1 +1 @@\n", "e\r\n"]
    lines = [random.choice([*words, f"{n}\n"]) for n in range(random.choice([0, 3, 60]))]
    for _ in range(random.randint(2, 8)):
        yield "".join(lines) + random.choice(["", "", "end"])
        for _ in range(random.randint(1, 3)):
            at = random.randint(0, len(lines))
            lines[at : at + random.randint(0, 3)] = random.choices(words, k=random.randint(0, 3))


def test_git_turns_the_first_version_into_the_last_with_the_combined_diff():
    combined, wanted = "", {}
    for seed in range(300):
        texts, patch, name = list(versions(Random(seed))), Patch(), f"f{seed}"
        for old, new in pairwise(texts):
            assert old == new or patch.add(diff(name, old, new)), seed
        Path(name).write_bytes(texts[0].encode())
        combined += patch.text()
        wanted[name] = texts[-1]
    git = [require_program("git"), "apply", "--whitespace=nowarn", "--unidiff-zero"]
    subprocess.run(git, input=combined.encode(), check=True)
    assert {name: Path(name).read_bytes().decode() for name in wanted} == wanted


def test_a_diff_that_does_not_fit_or_is_not_whole_changes_nothing():
    patch = Patch.of(first := diff("f", "a\n", "b\n"))
    assert not patch.add(diff("f", "other\n", "c\n"))
    assert not patch.add(diffs._diff("f", "f", "b\n", "c\n" * 50, Redactor(), 30))
    assert patch.text() == first


_PARTS = ["@@ -1 +1 @@\n", "@@ -0,0 +9999999,1 @@\n", "@@ -1,2 +0,0 @@\n", "+a\n", "-a\n", " \n"]


@given(st.lists(st.lists(st.sampled_from([*_PARTS, "\\ x\n", "+"]), max_size=6), max_size=3))
def test_any_text_is_applied_or_refused_whole(bodies):
    patch = Patch()
    for body in bodies:
        before = patch.text()
        assert patch.add("--- a/f\n+++ b/f\n" + "".join(body)) or patch.text() == before
