"""Capturing a large folder: ignore rules, the cache of stats, and bounds."""

import itertools
import logging
import os
import subprocess
from datetime import timedelta
from pathlib import Path

import pytest

from pev.evidence.files import listings, stat_cache, walking
from pev.evidence.files.blobs import Blobs
from pev.evidence.files.reading import Reader
from pev.evidence.files.surveyor import Surveyor, Workspace
from tests.undo.tools import change, git, put, tree


def surveyor(max_bytes=10**8, max_files=10**4):
    """A new one shares nothing with the last but the disk, like that of a new process."""
    return Surveyor(Blobs(Path("blobs").absolute(), b"salt"), max_bytes, max_files, ())


def capture(*ignore, **bounds):
    return surveyor(**bounds).survey([], keep=True, workspace=Workspace("w", ignore))


def changed_by(action, *ignore, **bounds):
    before = capture(*ignore, **bounds)
    action()
    return [
        os.path.relpath(p, "w") for p in before.differences(surveyor(**bounds).resurvey(before))
    ]


@pytest.fixture
def reads(monkeypatch):
    """The files that get read, on a disk whose change times are exact."""
    found, chunks = [], Reader.chunks
    monkeypatch.setattr(listings, "is_settled", lambda changed, now: True)
    monkeypatch.setattr(
        Reader, "chunks", lambda self, path: found.append(Path(path).name) or chunks(self, path)
    )
    return found


@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        ("build/\n", ""),
        ("/build\n# src\n", "/lib \n"),
        ("build\n", "!build\n"),
        ("*\n!*/\n!*.py\n", "lib/\n"),
        ("*\n!src\n", ""),
        ("src/*\n!src/lib/\n", ""),
        ("src/**\n!src/build\n", ""),
        ("build/\n!src\n", ""),
        ("**/lib/build\nb[a-t]d\n[\nx\\\n\\#odd/\n", ""),
        ("\ufeffbuild/\r\nlib\r\n", ""),
        ("", "*\n"),
        ("é*/\n", "*/\n!lib/\n"),
    ],
)
def test_the_folders_left_out_are_those_that_git_ignores(outer, inner):
    names = ["src", "build", "lib", "#odd", "été"]
    for parts in itertools.product(names[:3], names, names[1:3]):
        put(Path("w", *parts, "f.py"), "")
    put("w/.gitignore", outer)
    put("w/src/.gitignore", inner)
    git("init")
    seen = {
        os.path.dirname(path) for path in git("ls-files", "-zo", "--exclude-standard").split("\0")
    }
    folders = [os.path.relpath(p, "w") for p in Path("w").glob("[!.]*/*/*")]
    asked = subprocess.run(
        ["git", "-C", "w", "check-ignore", "-z", "--stdin"],
        input="\0".join(folders),
        capture_output=True,
        text=True,
    )
    manifest = capture()
    left_out = {path for path in folders if not manifest.covers(os.path.abspath(f"w/{path}/f.py"))}
    assert left_out == set(asked.stdout.split("\0")) - {""} and left_out and not left_out & seen


def test_small_ignored_files_are_captured_and_ignored_folders_are_not_even_listed(monkeypatch):
    put("w/.gitignore", ".env\n*.iso\nnode_modules/\n")
    paths = [f"w/{name}" for name in (".env", "node_modules/a", "cache/a", ".git/config", "a/.git")]
    for path in paths:
        put(path, "old")
    put("w/disk.iso", bytes(2_000_001))
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(Path(path).name) or scandir(path))
    assert changed_by(lambda: [put(path, "new") for path in paths], "cache") == [".env"]
    assert set(listed) == {"w", "a"}
    manifest = capture(max_bytes=1000)
    assert manifest.problem is None and manifest[os.path.abspath("w/disk.iso")].is_unread


def test_a_command_that_changes_the_rules_is_judged_by_those_it_found():
    put("w/.gitignore", "vendor/\n")
    put("w/vendor/a", "")
    put("w/src/a", "")
    found = changed_by(lambda: (put("w/.gitignore", "src/\n"), os.remove("w/src/a")))
    assert found == [".gitignore", "src/a"]
    assert changed_by(lambda: [put(f"w/{name}/b", "") for name in ("vendor", "src")]) == [
        "vendor/b"
    ]


def test_only_what_changed_is_read_again_even_with_its_size_and_time_kept(reads):
    for number in range(30):
        put(f"w/{number % 3}/{number}", f"{number:3}")
    capture()
    reads.clear()
    stored = len(os.listdir("blobs"))
    assert changed_by(dict) == [] and reads == [] and len(os.listdir("blobs")) == stored

    def rewrite():
        was = os.stat("w/1/7")
        while os.stat("w/1/7").st_ctime_ns == was.st_ctime_ns:
            put("w/1/7", "new")
            os.utime("w/1/7", ns=(was.st_atime_ns, was.st_mtime_ns))

    assert changed_by(rewrite) == ["1/7"] and reads == ["7"]


@pytest.mark.parametrize("grain", [4_000_001, 2_000_000_000])
def test_a_rewrite_within_one_tick_of_the_clock_is_seen(monkeypatch, grain):
    now, stats_of = 10**18 + grain - 1, walking.stats_of
    tick = 10**18 + grain % 2
    monkeypatch.setattr("time.time_ns", lambda: now)
    monkeypatch.setattr(
        walking, "stats_of", lambda info: (*stats_of(info)[:2], tick, tick, *stats_of(info)[4:])
    )
    put("w/a", "old")
    assert changed_by(lambda: put("w/a", "new")) == ["a"]


@pytest.mark.parametrize("harm", [b"", b"\0" * 99, None])
def test_a_damaged_cache_only_costs_time(reads, harm):
    put("w/a", "old")
    capture()
    (file,) = stat_cache.cache_folder(surveyor().blobs).iterdir()
    file.write_bytes(file.read_bytes().replace(b"[]", b"{}") if harm is None else harm)
    assert changed_by(lambda: put("w/a", "newer")) == ["a"] and reads == ["a"] * 3


def test_past_the_bounds_nothing_is_read(reads, monkeypatch, tmp_path):
    for number in range(20):
        put(f"w/{number}", "12345")
    assert "snapshots.maxFiles" in capture(max_files=10).problem
    assert "snapshots.maxBytes" in capture(max_bytes=99).problem
    assert changed_by(lambda: put("w/3", "1234"), max_bytes=90) == ["3"]
    monkeypatch.setenv("HOME", str(tmp_path / "w/me"))
    assert "home folder" in capture().problem and reads == []


def test_a_slow_capture_shows_progress(monkeypatch, caplog):
    put("w/a", "")
    monkeypatch.setattr(listings, "_PROGRESS_SECONDS", -1)
    with caplog.at_level(logging.WARNING):
        capture()
    assert "0 of 1 files" in caplog.text


async def test_a_large_folder_in_writes_is_cached_undone_and_pruned(harness, reads):
    for number in range(220):
        put(f"d/{number % 4}/{number}", f"content {number % 50}")
    first = tree("d")
    folder = harness.settings.snapshot_folder()
    await change(harness, ["d"], dict)
    assert sum(p.read_text().startswith("content") for p in folder.glob("?" * 64)) == 50
    reads.clear()
    run = await change(harness, ["d"], lambda: (put("d/1/1", "newer"), os.remove("d/2/2")))
    assert reads == ["1"] and [found.change for found in run.changes] == ["modified", "deleted"]

    # Without its cache, only what an undo needs is kept.
    for file in folder.rglob("*"):
        os.utime(file, (0, 0))
    assert (await harness.prune(timedelta(hours=1))).snapshots >= 48
    assert (await harness.audit()).ok
    await harness.rollback(run.id)
    assert tree("d") == first

    # A cache that is in use keeps what it vouches for.
    await change(harness, ["d"], dict)
    for file in folder.glob("?" * 64):
        os.utime(file, (0, 0))
    await harness.prune(timedelta(hours=1))
    await harness.rollback((await change(harness, ["d"], lambda: os.remove("d/3/3"))).id)
    assert tree("d") == first
    await harness.prune(timedelta(0))
    assert not [path for path in folder.rglob("*") if path.is_file()]
