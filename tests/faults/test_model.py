"""Whatever callers and operators do, in whatever order, the harness does as the model does."""

import asyncio
import dataclasses
import os
import shutil
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import pev
from pev.evidence.store.sqlite.store import SqliteStore
from tests.faults.model import REFUSED, TIMEOUT, TOOLS, Grant, Model

calls = st.tuples(st.sampled_from(list(TOOLS)), st.sampled_from("ab"), st.sampled_from("123"))
conducts = st.sampled_from(["returns", "cannot tell", "returns", "raises"])
checks = st.sampled_from(["passes", "breaks", "passes", "fails"])
picks = st.integers(0, 11)


class Harnessed(RuleBasedStateMachine):
    skipped = 0
    """The seconds by which the store's clock is ahead."""
    seen = set()

    def __init__(self):
        super().__init__()
        Harnessed.skipped = 0
        self.model, self.effects = Model(), []
        self.run_ids, self.grant_ids = [], []
        self.folder = Path(tempfile.mkdtemp(dir=Path.cwd()))
        self.file = self.folder / "file"
        self.runner = asyncio.Runner()
        self.open()

    def open(self):
        store = {"url": str(self.folder / "pev.db")}
        self.harness = pev.Harness(
            {"harness": {"executionMode": "plan-execute-verify", "store": store}}
        )
        self.tools = {name: self.declare(name, tool) for name, tool in TOOLS.items()}
        self.runner.run(self.harness.__aenter__())

    def declare(self, name, tool):
        async def check(call):
            return {"passes": True, "fails": False}[self.check]

        async def refund(call):
            self.effects.append(("refund", call.args["text"]))

        async def function(text):
            self.effects.append((name, text))
            if tool.writes:
                self.file.write_text(text)
            if self.conduct != "returns":
                raise {"raises": ConnectionError, "cannot tell": pev.OutcomeUnknown}[self.conduct]()
            return text

        options = {"writes": lambda call: [self.file]} if tool.writes else {}
        options |= {"rollback": refund} if tool.refunds else {}
        risk = "high" if tool.asks else "medium"
        return self.harness.tool(function, name=name, risk=risk, verify=[check], **options)

    def teardown(self):
        with self.runner:
            report = self.runner.run(self.harness.audit())
            self.runner.run(self.harness.__aexit__())
        shutil.rmtree(self.folder)
        assert report.problems == []

    def expect(self, ending, work):
        self.seen.add(ending)
        try:
            self.runner.run(work)
        except (pev.PevError, ConnectionError) as error:
            assert type(error).__name__ == ending, error
        else:
            assert ending == "ok"

    async def invoke(self, call, wait=False):
        name, text, call_id = call
        with pev.context(session_id="s", call_id=call_id, wait=wait):
            assert await self.tools[name](text) == text

    def choose(self, pick, action, *args):
        """A run and its id: mostly one that the model lets the action change, and else any."""
        pairs = list(zip(self.model.runs, self.run_ids, strict=True))
        trial = dataclasses.replace(self.model, effects=[])
        fitting = [
            (run, run_id)
            for run, run_id in pairs
            if getattr(trial, action)(dataclasses.replace(run), *args)
            not in (REFUSED, "RollbackRefused")
        ]
        pairs = fitting if fitting and pick < 9 else pairs
        return pairs[-1 - pick % len(pairs)]

    @initialize(first=st.lists(st.tuples(calls, conducts, checks), min_size=2, max_size=4))
    def begin(self, first):
        for arguments in first:
            self.call(*arguments)

    @rule(call=calls, conduct=conducts, check=checks)
    def call(self, call, conduct, check):
        self.conduct, self.check = conduct, check
        self.expect(self.model.call(call, conduct, check), self.invoke(call))

    @rule(pick=picks, call_id=st.sampled_from([None, None, *"45"]), conduct=conducts, check=checks)
    def repeat(self, pick, call_id, conduct, check):
        """An earlier call again, under its own id or a new one."""
        waiting = [run for run in self.model.runs if run.conduct is None or run.unknown]
        runs = waiting if waiting and pick < 6 else self.model.runs
        name, text, own_id = runs[-1 - pick % len(runs)].call
        self.call((name, text, call_id or own_id), conduct, check)

    @rule(pick=picks, action=st.sampled_from(["approve", "approve", "reject", "cancel"]))
    def decide(self, pick, action):
        run, run_id = self.choose(pick, action)
        self.expect(getattr(self.model, action)(run), getattr(self.harness, action)(run_id))

    @rule(
        pick=picks,
        action=st.sampled_from(["approve", "approve", "reject", "cancel"]),
        conduct=conducts,
        check=checks,
    )
    def wait_for_a_decision(self, pick, action, conduct, check):
        """A caller takes up a parked request, just as the operator decides it."""
        run, run_id = self.choose(pick, "approve")
        if run.status != "awaiting_approval" or run.approved or self.model.live_grants():
            return

        async def race():
            caller = asyncio.create_task(self.invoke(run.call, wait=True))
            await getattr(self.harness, action)(run_id)
            await caller

        self.conduct, self.check = conduct, check
        getattr(self.model, action)(run)
        self.expect(self.model.call(run.call, conduct, check), race())

    @rule(pick=picks, check=checks)
    def verify_again(self, pick, check):
        run, run_id = self.choose(pick, "verify", check)
        self.check = check
        self.expect(self.model.verify(run, check), self.harness.verify(run_id))

    @rule(pick=picks, outcome=st.sampled_from(["verified", "failed"]))
    def resolve(self, pick, outcome):
        run, run_id = self.choose(pick, "resolve", outcome)
        self.expect(self.model.resolve(run, outcome), self.harness.resolve(run_id, outcome))

    @rule(pick=picks)
    def undo(self, pick):
        run, run_id = self.choose(pick, "rollback")
        self.expect(self.model.rollback(run), self.harness.rollback(run_id))

    @rule(tool=st.sampled_from(list(TOOLS)))
    def grant(self, tool):
        self.model.grants.append(Grant(tool, self.model.now + TIMEOUT))
        self.grant_ids.append(self.runner.run(self.harness.grant(tool, seconds=TIMEOUT)).id)

    @precondition(lambda self: self.model.grants)
    @rule(pick=picks)
    def revoke(self, pick):
        at = -1 - pick % len(self.grant_ids)
        self.expect(
            self.model.revoke(self.model.grants[at]), self.harness.revoke(self.grant_ids[at])
        )

    @rule()
    def let_time_pass(self):
        """Twice, and a request, an approval or a grant has expired."""
        self.model.wait(2000)
        Harnessed.skipped = self.model.now

    @rule(text=st.sampled_from("ax"))
    def meddle(self, text):
        self.model.file = text
        self.file.write_text(text)

    @rule()
    def restart(self):
        self.runner.run(self.harness.__aexit__())
        self.open()

    @invariant()
    def agrees_with_the_model(self):
        runs = self.runner.run(self.harness.runs())[::-1]
        self.run_ids = [run.id for run in runs]
        self.seen.update(run.status for run in runs)
        assert [
            (
                (run.tool_name, run.arguments["text"], run.call_id),
                run.status,
                run.approved,
                run.unresolved,
            )
            for run in runs
        ] == [(run.call, run.status, run.approved, run.unknown) for run in self.model.runs]
        assert self.effects == self.model.effects
        assert (self.file.read_text() if self.file.exists() else None) == self.model.file
        assert not any(run.lease for run in runs)


def test_the_harness_does_as_the_model_does(monkeypatch):
    monkeypatch.setattr(
        SqliteStore, "now", lambda self: datetime.now(UTC) + timedelta(seconds=Harnessed.skipped)
    )
    how = settings(
        max_examples=int(os.environ.get("PEV_TEST_EXAMPLES", 20)),
        stateful_step_count=40,
        phases=[Phase.generate],  # shrinking takes minutes, and the steps are few enough to read
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Harnessed, settings=how)
    assert Harnessed.seen >= {"verified", "failed", "escalated", "rejected", "rolled_back"}
