"""Handlers that gather what one page of the console shows."""

from typing import Any

import msgspec

from pev.evidence import Action, Bundle, Contract, Fidelity, JournalEntry, LedgerEntry, Run
from pev.evidence.records.base import Record
from pev.evidence.records.budgets import ChargeStatus
from pev.evidence.records.files import FileChange
from pev.evidence.records.overview import Overview
from pev.evidence.subjects import subject_of
from pev.server._inbox import CallerState
from pev.server._route import Ask


class Value(Record, frozen=True, kw_only=True):
    """A value as JSON text, which a browser can show without rounding or reordering it."""

    name: str
    json: str
    fidelity: Fidelity | None


class PlanStep(Record, frozen=True, kw_only=True):
    """A step as it was planned, and the last attempt at it, if there has been one."""

    action: Action
    arguments: list[Value]
    fidelity: Fidelity | None
    run: Run | None


class RunDetail(Record, frozen=True, kw_only=True):
    """A run with all that belongs to it. `actions` are those that its state allows."""

    run: Run
    subject: str
    contract: Contract
    bundle: Bundle | None
    ledger: list[LedgerEntry]
    journal: list[JournalEntry]
    arguments: list[Value]
    result: Value | None
    steps: list[PlanStep]
    caller_state: CallerState
    actions: list[str]
    still_needs: str | None
    cannot_approve: str | None
    cannot_edit: str | None
    budgets: list[ChargeStatus]
    pause: LedgerEntry | None


class Cautions(Record, frozen=True, kw_only=True):
    cautions: list[str]


class Changes(Record, frozen=True, kw_only=True):
    changes: list[FileChange]


class Transition(Record, frozen=True, kw_only=True):
    source: str
    event: str
    target: str


class Machine(Record, frozen=True, kw_only=True):
    transitions: list[Transition]


async def read_run_detail(ask: Ask[None]) -> RunDetail:
    """Read a run with its records, events, steps, caller's state and allowed actions."""
    found = await ask.harness.detail(ask.id, by=ask.by)
    run = found.run
    outcome = run.outcome
    returned = outcome is not None and outcome.result is not None
    return RunDetail(
        run=run,
        subject=subject_of(run),
        contract=found.contract,
        bundle=found.bundle,
        ledger=found.ledger,
        journal=found.journal,
        arguments=[
            _value(name, value, run.argument_fidelity.get(name))
            for name, value in run.arguments.items()
        ],
        result=_value("result", outcome.result, outcome.fidelity) if outcome and returned else None,
        steps=_steps(run, found.contract, found.members) if run.kind == "plan" else [],
        caller_state=found.caller_state,
        actions=found.actions,
        still_needs=run.still_needs,
        cannot_approve=found.cannot_approve,
        cannot_edit=found.cannot_edit,
        budgets=found.budgets,
        pause=found.pause,
    )


async def read_cautions(ask: Ask[None]) -> Cautions:
    """Say what has changed that bears on approving a request, or on verifying a run again."""
    return Cautions(cautions=await ask.harness.cautions(ask.id))


async def read_changes(ask: Ask[None]) -> Changes:
    """List every path that a run changed, even those that its record has no room for."""
    return Changes(changes=await ask.harness.changes(ask.id))


async def read_machine(ask: Ask[None]) -> Machine:
    """List every legal move of a run."""
    moves = ask.harness.transitions()
    return Machine(transitions=[Transition(source=s, event=e, target=t) for s, e, t in moves])


async def read_overview(ask: Ask[None]) -> Overview:
    """Count outcomes, failures by tool and approval waits over the last `hours` (24)."""
    return await ask.harness.overview(**ask.filters)


def _steps(plan: Run, contract: Contract, attempts: list[Run]) -> list[PlanStep]:
    latest = {run.position: run for run in attempts}
    # A plan has one argument for each step, in order, until it is pruned.
    planned = zip(contract.planned_actions, plan.arguments.items(), strict=False)
    return [
        PlanStep(
            action=action,
            arguments=[_value(name, value, None) for name, value in arguments.items()],
            fidelity=plan.argument_fidelity.get(label),
            run=latest.get(position),
        )
        for position, (action, (label, arguments)) in enumerate(planned, 1)
    ]


def _value(name: str, value: Any, fidelity: Fidelity | None) -> Value:
    text = msgspec.json.format(msgspec.json.encode(value)).decode()
    return Value(name=name, json=text, fidelity=fidelity)
