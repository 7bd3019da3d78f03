"""`python -m tests.faults.crash --kills 1000 --seed 1`"""

import argparse
import random
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import chdir, nullcontext
from importlib import import_module

from pev.tools._bubblewrap import why_unusable
from tests.faults.crash.fuses import BACKGROUND, EFFECT, Boundary
from tests.faults.crash.invariants import AUDIT, INVARIANTS, STUCK
from tests.faults.crash.sabotage import SABOTAGES
from tests.faults.crash.stage import Stage, warm_up
from tests.faults.crash.workload import KINDS
from tests.postgres.cluster import running

_TRIES = 4
_LIVES = 4


class Boundaries:
    """Kills at each boundary of each kind of job, in a play of its own.

    The boundaries are learnt by watching. Those of a recovery show only after a kill, and so are
    reached by the same kill again.
    """

    def __init__(self, stage, chance):
        self._stage, self._chance = stage, chance
        self._waiting = []
        self.found, self.hit, self.missed = set(), set(), []

    def rehearse(self):
        """Yields the kinds of job that do not end as they should even when nothing is killed."""
        for name, kind in KINDS.items():
            book, _ = self._play(name, {})
            if (endings := [line.ending for line in book.lines("heard")]) != [kind.ending]:
                yield STUCK, f"left alone, the job {name!r} ended in {endings}"
            commits = [line for line in book.lines("passed") if line.boundary[1] != EFFECT]
            assert commits, "The store commits in a way that fuses.py does not see."

    def visit(self, kills):
        while self._waiting and self._stage.kills.total() < kills:
            key, deaths, last, tries = self._waiting.pop(self._chance.randrange(len(self._waiting)))
            if last in self._play(key[0], deaths)[1]:
                self.hit.add(key)
            elif tries < _TRIES:  # another process won the race to that commit
                self._waiting.append((key, deaths, last, tries + 1))
            else:
                self.missed.append(key)

    def _play(self, name, deaths):
        book, died = self._stage.play([(KINDS[name],)], deaths)
        for line in book.lines("passed"):
            boundary, life = Boundary(*line.boundary), (line.who, line.life)
            key = (name, line.who, boundary)
            by_timer = boundary.name in BACKGROUND
            if key not in self.found and not (by_timer and (name != "slow" or boundary.nth > 1)):
                self.found.add(key)
                self._waiting.append((key, {**deaths, life: boundary}, life, 1))
        return book, died


def melee(stage, chance):
    """Several jobs at once, while every process dies again and again."""
    kinds = chance.choices([kind for name, kind in KINDS.items() if name != "slow"], k=6)
    cast = []
    for kind in kinds:
        can_race = not kind.new_ids and kind.tool != "plan"
        cast.append(
            (kind, ("agent", "rival") if can_race and chance.random() < 0.4 else ("agent",))
        )
    deaths = {}
    for who, commits in {"agent": 8, "rival": 4, "server": 2, "approver": 3}.items():
        for life in range(chance.randint(1, _LIVES)):
            at_commit = Boundary(
                chance.choice(["before", "after"]), "*", chance.randint(1, commits)
            )
            deaths[who, life] = at_commit if chance.random() < 0.3 else chance.uniform(0.02, 0.4)
    stage.play(cast, deaths)


def report(stage, boundaries, broken):
    moments = sorted({moment for _, moment in stage.kills})
    victims = sorted({victim for victim, _ in stage.kills})
    print(f"{'kills':<18}" + "".join(f"{victim:>10}" for victim in victims))
    for moment in moments:
        print(f"{moment:<18}" + "".join(f"{stage.kills[who, moment]:>10}" for who in victims))
    lines = Counter()
    for jobs, book in stage.plays:
        lines["jobs"] += len(jobs)
        lines["effects"] += len(book.lines("effect"))
        lines["acknowledged decisions"] += len(book.lines("acknowledged"))
    print(", ".join(f"{n} {what}" for what, n in {"kills": stage.kills.total(), **lines}.items()))
    print(f"killed at {len(boundaries.hit)} of the {len(boundaries.found)} boundaries seen")
    for name, who, boundary in boundaries.missed:
        print(f"    not reached again: {name}: {who}, {boundary.side} {boundary.name}")
    for promise in [*INVARIANTS, AUDIT]:
        ways = [how for which, how in broken if which == promise]
        print(f"{'BROKEN' if ways else 'held'}: {promise}", *ways[:10], sep="\n    ")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults.crash")
    parser.add_argument("--kills", type=int, default=1000, help="go on until so many")
    parser.add_argument("--seed", type=int, default=1, help="fixes the choices, not the timing")
    parser.add_argument(
        "--aimed", type=float, default=0.6, help="the share of kills that go to one job at a time"
    )
    parser.add_argument("--sabotage", choices=SABOTAGES, help="break a promise on purpose")
    parser.add_argument("--store", choices=["sqlite", "postgres"], default="sqlite")
    parser.add_argument("--job", choices=KINDS, help="do only this kind of job")
    options = parser.parse_args()
    if on_postgres := options.store == "postgres":
        del KINDS["copying the store"]
        import_module("pev.evidence.store.postgres.store")  # once, not in each child
    if problem := why_unusable(shutil.which("bwrap")):
        del KINDS["sandbox, undone"]
        print(f"The sandbox's job is left out: {problem}", file=sys.stderr)
    for other in KINDS.keys() - {options.job} if options.job else ():
        del KINDS[other]
    chance, folder = random.Random(options.seed), tempfile.mkdtemp(prefix="pev-crash-")
    warm_up()
    with chdir(folder), running() if on_postgres else nullcontext() as cluster:
        stage = Stage(SABOTAGES.get(options.sabotage), cluster)
        stage.found(
            {("founder", 0): Boundary("before", "*"), ("founder", 1): Boundary("after", "*")}
        )
        boundaries = Boundaries(stage, chance)
        broken = list(boundaries.rehearse())
        boundaries.visit(options.kills * options.aimed)
        while stage.kills.total() < options.kills:
            melee(stage, chance)
        broken += stage.inspect()
        report(stage, boundaries, broken)
    if broken:
        sys.exit(f"The store and the books are in {folder}.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
