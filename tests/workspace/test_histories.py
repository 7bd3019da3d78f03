"""Seeded histories of commands, file tools, outside edits and undos in a git repository."""

import itertools
import os
import random
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from shlex import quote

import pytest

import pev
from pev.evidence.files.manifests import overlap
from tests.undo.tools import change, git, put, tree
from tests.workspace.tools import sh, start

SEEDS = range(int(os.environ.get("PEV_TEST_HISTORIES", "8")))
NAMES = ("a.txt", "src", "b.txt", "é ß", "debug.log")
# Each path is below `w`, and a link leads to a bare name, so no line acts outside that folder.
LINES = (
    "printf {text} > {new}",
    "printf {text} >> {old}",
    "rm -r {old}",
    "mkdir -p {new}",
    "mv {old} {new}",
    "cp -R {old} {new}",
    "ln -s {name} {new}",
    "ln {old} {new}",
    "test ! -L {old} && chmod {mode} {old}",
    "rm -r {old}; mkdir {old}",
    "rm -r {old}; printf {text} > {old}",
    # The same size, inode and modification time.
    "touch -r {old} ../time && printf {letter} 1<> {old} && touch -r ../time {old}",
)


def files():
    return {path: found for path, found in tree("w").items() if not overlap(path, "w/.git")}


def make(path, state):
    """As a person would, who puts something back by hand."""
    if os.path.isdir(path) and not os.path.islink(path):
        if isinstance(state, tuple) and state[1] is None:
            return os.chmod(path, state[0])
        shutil.rmtree(path)
    with suppress(FileNotFoundError, NotADirectoryError):
        os.unlink(path)
    if isinstance(state, str):
        os.symlink(state, path)
    elif state is not None:
        os.mkdir(path) if state[1] is None else put(path, state[1])
        os.chmod(path, state[0])


@dataclass(eq=False)
class Event:
    session: str | None
    """None for an outside edit."""
    changes: dict
    """For each path, what was there before and after."""
    edits: list
    """What was written from outside while its commands ran."""


class History:
    def __init__(self, harness, seed):
        self.harness, self.chance = harness, random.Random(seed)
        self.events, self.numbers = [], itertools.count()

    def text(self):
        return f"text-{next(self.numbers):04}"

    def old(self):
        return self.chance.choice(sorted(files()) or ["w/a.txt"]).removeprefix("w/")

    def new(self):
        folders = [p for p, s in files().items() if isinstance(s, tuple) and s[1] is None]
        folder = self.chance.choice(["w", *sorted(folders)])
        return f"{folder}/{self.chance.choice(NAMES)}".removeprefix("w/")

    def line(self):
        return "; ".join(
            line.format(
                old=quote(self.old()),
                new=quote(self.new()),
                name=quote(self.chance.choice(NAMES)),
                text=self.text(),
                letter=self.chance.choice("ABCDEFGH"),
                mode=self.chance.choice(["700", "755", "750"]),
            )
            for line in self.chance.choices(LINES, k=self.chance.randint(1, 3))
        )

    def write(self, path):
        """The text, unless a folder or a broken link is in the way."""
        with suppress(OSError):
            Path(path).write_text(text := self.text())
            return [text.encode()]
        return []

    async def command(self):
        await sh(self.harness, self.line())

    async def file_tool(self):
        # A write through a hard link would change a path that the tool has not declared.
        path = f"w/{self.new()}"
        if not (os.path.isfile(path) and os.stat(path).st_nlink > 1):
            await change(self.harness, [path], lambda: self.write(path))

    async def outside_edit(self):
        self.write(f"w/{self.new()}")

    async def long_command(self):
        finish = await start(self.harness, self.line(), self.line())
        for meanwhile in self.chance.choices([self.command, self.file_tool], k=2):
            await meanwhile()
        await finish()

    async def edit_during_a_command(self):
        finish = await start(self.harness, self.line(), "mkdir -p src")
        edits = self.write(f"w/{self.new()}")
        await finish()
        return edits

    async def go_on(self):
        kinds = [self.command] * 3 + [self.file_tool, self.outside_edit]
        act = self.chance.choice([*kinds, self.long_command, self.edit_during_a_command])
        session, before = f"s{next(self.numbers)}", files()
        with pev.context(session_id=session):
            edits = await act()
        after = files()
        pairs = {path: (before.get(path), after.get(path)) for path in sorted({*before, *after})}
        changes = {path: pair for path, pair in pairs.items() if pair[0] != pair[1]}
        self.events.append(Event(None if act == self.outside_edit else session, changes, edits))

    async def undo_an_earlier_one(self):
        event, now = self.chance.choice(self.events), files()
        runs = await self.harness.runs(source_session_id=event.session) if event.session else []
        later = self.events[self.events.index(event) + 1 :]
        if event is self.events[-1]:
            await self.undo(event)
        elif len(runs) != 1:
            return
        elif any(is_newer_work(path, now.get(path), pair) for path, pair in event.changes.items()):
            with pytest.raises(pev.RollbackConflict):
                await self.harness.rollback(runs[0].id)
            assert files() == now
        elif not any(
            overlap(path, other) for e in later for path in e.changes for other in event.changes
        ):
            await self.undo(event)

    async def undo(self, event):
        now = files()
        assert {path: now.get(path) for path in event.changes} == {
            path: after for path, (_, after) in event.changes.items()
        }, "an edit was lost"
        wanted = now | {path: before for path, (before, _) in event.changes.items()}
        if event.session is None:
            for path, (before, _) in event.changes.items():
                make(path, before)
        else:
            runs = await self.harness.rollback_session(event.session)
            for edit in event.edits or ():
                kept = tree(runs[0].undo.kept_in).values()
                assert edit in [found[1] for found in kept if isinstance(found, tuple)]
        assert files() == {path: found for path, found in wanted.items() if found is not None}
        self.events.remove(event)


def is_newer_work(path, found, pair):
    is_file = isinstance(found, tuple) and found[1] is not None
    return is_file and found not in pair and not path.endswith(".log")


@pytest.mark.parametrize("seed", SEEDS)
async def test_undoing_everything_gives_the_first_tree_and_loses_no_edit(harness, seed):
    put("w/.gitignore", "*.log\n!*.log/\n")
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "first")
    first, history = tree("w"), History(harness, seed)
    for _ in range(12):
        await history.go_on()
        if history.chance.random() < 0.4:
            await history.undo_an_earlier_one()
    while history.events:
        await history.undo(history.events[-1])
    assert tree("w") == first
    assert git("status", "--porcelain") == ""
