"""Diffs are true, and their search is bounded."""

import difflib
import random
import re

import pytest

from pev.evidence.files.hunks import hunks


def patched(old, lines):
    new, at = [], 0
    for line in lines:
        if header := re.match(r"@@ -(\d+)(,0)?", line):
            start = int(header[1]) - (not header[2])
            new, at = new + old[at:start], start
        elif line[0] == "+":
            new.append(line[1:])
        else:
            assert old[at] == line[1:]
            new, at = new + [old[at]] * (line[0] == " "), at + 1
    return new + old[at:]


@pytest.mark.parametrize("size", [0, 1, 8, 2_990, 4_000])
def test_hunks_turn_the_old_lines_into_the_new(size):
    chance = random.Random(size)
    for _ in range(10):
        old = [f"{chance.randrange(size)}\n" for _ in range(size)]
        new = list(old)
        for _ in range(chance.randrange(20)):
            at = chance.randint(0, len(new))
            new[at : at + chance.randrange(3)] = ["new\n"] * chance.randrange(3)
        lines = hunks(old, new)
        assert patched(old, lines) == new
        assert size > 3_000 or len(lines) < 300


def test_many_lines_that_are_alike_take_few_searches(monkeypatch):
    searched = []
    search = difflib.SequenceMatcher.find_longest_match

    def counted(self, alo, ahi, blo, bhi):
        searched.append(ahi - alo)
        return search(self, alo, ahi, blo, bhi)

    monkeypatch.setattr(difflib.SequenceMatcher, "find_longest_match", counted)
    old = [f"{number % 101}\n" for number in range(2_990)]
    new = [line if number % 2 else "other\n" for number, line in enumerate(old)]
    assert patched(old, hunks(old, new)) == new
    assert sum(searched) < 20 * len(old)
