"""The hunks of a unified diff, found in bounded time."""

from difflib import Match, SequenceMatcher
from itertools import accumulate

from pev.evidence import limits

_CONTEXT = 3
_STEPS = 500_000
"""The pairs of lines compared for one file. A stretch that is left over is shown as replaced."""


class _BoundedMatcher(SequenceMatcher[str]):
    """difflib takes cubic time when many lines are alike, so this one stops looking."""

    b2j: dict[str, list[int]]

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__(None, old, new)
        self._steps_before = [0, *accumulate(1 + len(self.b2j.get(line, ())) for line in old)]
        self.steps_left = _STEPS if len(old) * len(new) <= limits.DIFFED_LINES**2 else 0

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        steps = self._steps_before[-1 if ahi is None else ahi] - self._steps_before[alo]
        if steps > self.steps_left:
            return Match(alo, blo, 0)
        self.steps_left -= steps
        return super().find_longest_match(alo, ahi, blo, bhi)


def hunks(old: list[str], new: list[str], old_at: int = 0, new_at: int = 0) -> list[str]:
    """Only the middle that differs is searched for lines that stayed.

    If the lines are only parts of their files, `old_at` and `new_at` count those before them.
    """
    start = max(0, _shared(old, new) - _CONTEXT)
    old, new = old[start:], new[start:]
    if (end := _shared(old[::-1], new[::-1]) - _CONTEXT) > 0:
        old, new = old[:-end], new[:-end]
    lines = []
    for group in _BoundedMatcher(old, new).get_grouped_opcodes(_CONTEXT):
        (_, old_from, _, new_from, _), (_, _, old_to, _, new_to) = group[0], group[-1]
        lines.append(
            f"@@ -{_range(old_at + start + old_from, old_to - old_from)}"
            f" +{_range(new_at + start + new_from, new_to - new_from)} @@\n"
        )
        for tag, old_from, old_to, new_from, new_to in group:
            sign = " " if tag == "equal" else "-"
            lines += [sign + line for line in old[old_from:old_to]]
            lines += [f"+{line}" for line in new[new_from:new_to] if tag != "equal"]
    return lines


def _range(before: int, length: int) -> str:
    """An empty range names the line before it, and a range of one line gives no length."""
    return str(before + 1) if length == 1 else f"{before + bool(length)},{length}"


def _shared(old: list[str], new: list[str]) -> int:
    """How many lines the two start with in common."""
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))
