"""Ignore patterns, the stat cache and listings: a capture never misses or invents a change."""

import os
import random
import subprocess
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

import pev
from pev._policy.area import Area
from pev.evidence.files.ignore_regex import mended
from pev.evidence.files.ignoring import Ignored
from pev.settings import load
from tests.fuzz.support import examples, garbled
from tests.undo.tools import put
from tests.workspace.tools import SETTINGS, approve, changes, sh

FOLDERS = ["a", "b", "a/a", "a/b", "a/b/a"]
FILES = [f"{folder}/{name}".lstrip("/") for folder in ["", *FOLDERS] for name in ("ab", "a.b", "#")]
NAMES = ["a", "b", "ab", "*", "**", "a*", "*.b", "?", "a?", "[ab]", "[!a]", "a[!a]b", "#", "\\#"]
line = st.builds(
    "{}{}{}".format,
    st.sampled_from(["", "", "!", "/", "!/"]),
    st.lists(st.sampled_from(NAMES), min_size=1, max_size=3).map("/".join),
    st.sampled_from(["", "", "/", " ", "/ "]),
)
lines = st.lists(line, max_size=3)


def ignored_by_pev():
    ignored = Ignored(os.path.realpath("."), ())

    def is_left_out(path):
        above = filter(None, [os.path.dirname(path)])
        named = ignored(os.path.realpath(path), is_folder=path in FOLDERS)
        return named or any(map(is_left_out, above))

    return set(filter(is_left_out, FOLDERS + FILES))


def test_an_ignore_file_means_what_it_means_to_git():
    subprocess.run(["git", "init", "-q"], check=True)
    for file in FILES:
        put(file, "")
    ask_git = ["git", "-c", f"core.excludesFile={os.devnull}", "check-ignore", *FOLDERS, *FILES]

    @examples(150)
    @example(["a[!a]b"], [], "\n")
    @given(lines, lines, st.sampled_from(["\n", "\r\n"]))
    def check(outer, inner, end):
        Path(".gitignore").write_bytes((end.join(outer) + end).encode())
        Path("a/.gitignore").write_bytes((end.join(inner) + end).encode())
        by_git = subprocess.run(ask_git, capture_output=True, text=True).stdout
        assert ignored_by_pev() == set(by_git.splitlines())

    check()


stars = st.lists(st.sampled_from(["a", "b", "*", "*", "?", "[ab]"]), min_size=1, max_size=6)
deep_pattern = st.lists(stars.map("".join) | st.just("**"), min_size=1, max_size=6).map("/".join)
deep_path = st.lists(st.text("ab", min_size=1, max_size=4), min_size=1, max_size=7).map("/".join)


@examples(400)
@given(deep_pattern, st.lists(deep_path, min_size=10, max_size=10))
def test_mending_a_pattern_changes_no_match(pattern, paths):
    for kind in (GitIgnoreBasicPattern, GitIgnoreSpecPattern):
        original = kind(pattern).regex
        for path in paths:
            then, now = original.search(path), mended(original.pattern).search(path)
            assert (then and [then.lastindex]) == (now and [now.lastindex])


@pytest.mark.parametrize(
    ("pattern", "start"),
    [("*a" * 100 + "*b", "a" * 250), ("**/a/" * 100 + "**/*b", "a/" * 250 + "a")],
    ids=["in a name", "across folders"],
)
def test_a_pattern_with_many_stars_is_matched_to_its_end(pattern, start):
    """If each star tried every place, no computer would finish this."""
    root = os.path.realpath(".")
    ignored, area = Ignored(root, [pattern]), Area(root, (pattern,))
    for path, matches in ((f"{root}/{start}b", True), (f"{root}/{start}c", False)):
        assert ignored(path, is_folder=False) == area.holds(path) == matches


@examples(60)
@given(garbled(b"*.log\n!keep.log\n/build/\n[a-c]?\n"))
def test_a_garbled_line_leaves_the_others_in_force(content):
    Path(".gitignore").write_bytes(content + b"\nlast\n")
    ignored = Ignored(os.path.realpath("."), ())
    assert ignored(os.path.realpath("last"), is_folder=False)
    assert ignored(os.path.realpath("other"), is_folder=False) in (True, False)


def ignoring(*patterns):
    return load({"harness": {"workspace": {"folder": ".", "ignore": patterns}}}).workspace.ignore


def test_a_pattern_in_the_settings_never_silently_matches_nothing():
    assert ignoring("# Built", "", "./dist/", "!*.keep") == ("/dist/", "!*.keep")
    for wrong in (["../dist"], ["~/cache"], ["a\nb"], ["x" * 1001], ["a"] * 1001):
        with pytest.raises(pev.SettingsError, match=r"harness\.workspace"):
            ignoring(*wrong)


@pytest.mark.parametrize("seed", range(6))
async def test_a_damaged_cache_costs_only_time_and_a_damaged_listing_is_reported(
    open_harness, seed
):
    put("w/a.txt", "one\n")
    put("w/src/b.txt", "two\n")
    harness, chance = await open_harness(approve, **SETTINGS), random.Random(seed)
    await sh(harness, "touch first")
    stored = [file for file in harness.settings.snapshot_folder().rglob("*") if file.is_file()]
    caches = [file for file in stored if file.parent.name.startswith("stats-")]
    assert caches
    for file in caches if seed % 2 else set(stored) - set(caches):
        content = file.read_bytes()
        at = chance.randrange(len(content) or 1)
        file.chmod(0o600)
        file.write_bytes(
            content[:at] + chance.randbytes(2) + content[at + chance.choice([2, 999]) :]
        )
    run = await sh(harness, "echo new > a.txt; rm src/b.txt")
    if seed % 2 == 0 and not run.undoable:
        assert "damaged" in run.snapshot.problem
        return
    assert changes(run) == {"a.txt": "modified", "src/b.txt": "deleted"}
    await harness.rollback(run.id)
    assert [Path(name).read_text() for name in ("w/a.txt", "w/src/b.txt")] == ["one\n", "two\n"]
