"""A short round of the crash harness, and proof that each of its checks can fail."""

import json
import re
import subprocess
import sys

import pytest

from tests.faults.crash.invariants import AUDIT, INVARIANTS, STUCK
from tests.sandbox.conftest import bubblewrap  # noqa: F401
from tests.support import ROOT


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_a_short_round_breaks_no_promise(store, request):
    if store == "postgres":
        request.getfixturevalue("postgres_installed")
    command = [sys.executable, "-m", "tests.faults.crash", "--kills", "40", "--seed", "1"]
    done = subprocess.run([*command, "--store", store], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.findall("^held: (.*)", done.stdout, re.MULTILINE) == [*INVARIANTS, AUDIT]
    assert re.match("kills +agent +approver +server", done.stdout)
    for moment in ("before a commit", "after a commit", "at a random time"):
        assert moment in done.stdout


SABOTEUR = """
    import json, os, sys
    from contextlib import chdir
    sys.path.insert(0, sys.argv[1])
    from tests.faults.crash.fuses import Boundary
    from tests.faults.crash.sabotage import SABOTAGES
    from tests.faults.crash.stage import Stage, warm_up
    from tests.faults.crash.workload import KINDS

    warm_up()
    for name, (kind, who, side, boundary) in json.loads(sys.argv[2]).items():
        os.mkdir(name)
        with chdir(name):
            stage = Stage(SABOTAGES[name])
            stage.found({})
            patience = 0.3 if name == "never_recover" else 60
            stage.play([(KINDS[kind],)], {(who, 0): Boundary(side, boundary)}, patience)
            print(json.dumps([name, stage.inspect()]))
"""

IN_MID_TOOL = ("agent", "after", "effect")
SABOTAGES = {
    "forget_unknown_outcomes": (("new id", *IN_MID_TOOL), "no effect twice"),
    "write_behind": (("unapproved", *IN_MID_TOOL), "no effect without a record"),
    "approve_unasked": (("waiting", *IN_MID_TOOL), "no effect without its approval"),
    "settle_for_one_vote": (("payout, two votes", *IN_MID_TOOL), "no payment without its quorum"),
    "never_reconcile": (("payout", *IN_MID_TOOL), "no payment left for a person"),
    "enforce_while_observing": (("observed", *IN_MID_TOOL), "no observed call stopped"),
    "acknowledge_early": (
        ("parked", "approver", "before", "approved"),
        "no acknowledged decision lost",
    ),
    "never_recover": (("unapproved", *IN_MID_TOOL), STUCK),
    "skip_checks": (("lying", "agent", "after", "verified"), "no false verdict"),
    "edit_off_the_journal": (("unapproved", "agent", "before", "started"), AUDIT),
}


def test_each_promise_that_is_broken_on_purpose_is_found_broken(spawn):
    plays = {name: play for name, (play, _) in SABOTAGES.items()}
    found = dict(map(json.loads, spawn(SABOTEUR, ROOT, json.dumps(plays)).stdout))
    for name, (_, promise) in SABOTAGES.items():
        assert promise in dict(found[name]), (name, found[name])
    assert "still executing" in dict(found["never_recover"])[STUCK]
    assert [promise for _, promise in SABOTAGES.values()] == [*INVARIANTS, AUDIT]


@pytest.mark.usefixtures("bubblewrap")
def test_a_sandboxed_line_that_is_not_written_ahead_is_found(spawn):
    plays = {"write_behind": ("sandbox, undone", *IN_MID_TOOL)}
    _, found = json.loads(spawn(SABOTEUR, ROOT, json.dumps(plays)).stdout.read())
    assert "shell had an effect" in dict(found)["no effect without a record"]
