"""A run with its contract, bundle and ledger entries, which always change together."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Self

from msgspec.structs import replace

from pev._run.machine import STATE_FIELDS, Machine, RunEvent, is_open
from pev.evidence.journal import Event
from pev.evidence.records.base import Stored, new_id
from pev.evidence.records.bundles import Bundle, Item, ItemKind
from pev.evidence.records.contracts import Contract, ContractStatus
from pev.evidence.records.ledger import LedgerDecision, LedgerEntry, LedgerSource
from pev.evidence.records.runs import Run
from pev.evidence.values import summarize


class RunRecords:
    """A working copy. Steps edit it in memory, and `changes` then gives what to commit."""

    def __init__(
        self, run: Run, contract: Contract, bundle: Bundle | None, ledger: list[LedgerEntry]
    ) -> None:
        self.run = run
        self.contract = contract
        self.bundle = bundle
        self.ledger = ledger
        self.claimed_by: str | None = None
        """A name that came with the decision being made, but was not proved."""
        self.preconditions: list[Stored] = []
        """Other records, which must be unchanged when this is committed."""
        self.predecessor: RunRecords | None = None
        """Another run whose changes are committed with these, or not at all."""
        self.now: datetime = run.updated_at_utc
        self._machine: Machine | None = None
        self._event: tuple[str, str | None] | None = None
        self._states: list[str] = [] if run.revision else [run.status]
        self._stored = [record for record in self._records() if record.revision]

    @classmethod
    def of(cls, records: Sequence[Stored]) -> Self:
        by_kind: dict[type, Any] = {type(record): record for record in records}
        ledger = [record for record in records if isinstance(record, LedgerEntry)]
        return cls(by_kind[Run], by_kind[Contract], by_kind.get(Bundle), ledger)

    @property
    def terms(self) -> Contract:
        """The part of the contract that is this run's: all of it, unless the run is a step."""
        if self.run.position is None:
            return self.contract
        contract, action = self.contract, self.contract.planned_actions[self.run.position - 1]
        return replace(
            contract,
            planned_actions=[action],
            read_set=action.read_set,
            write_set=action.write_set,
            verification_plan=[s for s in contract.verification_plan if s.action_id == action.id],
            rollback_plan=[s for s in contract.rollback_plan if s.action_id == action.id],
            success_criteria=[action.expected_outcome] if action.expected_outcome else [],
        )

    def is_held_by(self, claim_id: str) -> bool:
        return self.run.lease is not None and self.run.lease.claim == claim_id

    def send(self, event: RunEvent, **fields: Any) -> None:
        """Send an event to the run's machine, and set `fields`. Raises `InvalidTransition`."""
        self._machine = self._machine or Machine()
        was, self.run = self.run.status, self._machine.send(self.run, event, **fields)
        if self.run.status != was or event == "break_off_undo":
            self._states.append(self.run.status)
            if (ended := None if is_open(self.run) else self.now) != self.run.completed_at_utc:
                self.run = replace(self.run, completed_at_utc=ended)

    def update(self, **fields: Any) -> None:
        """Set fields that are no part of the run's state."""
        assert STATE_FIELDS.isdisjoint(fields), "only an event changes a run's state"
        self.run = replace(self.run, **fields)

    def warn(self, warning: str) -> None:
        if warning not in self.run.warnings:
            self.update(warnings=[*self.run.warnings, warning])

    def journal(self, kind: str, by: str | None = None) -> None:
        """Name the change for the journal. A step that names none is not committed."""
        self._event = (kind, by or (self._event[1] if self._event else None))

    def add_evidence(self, **changes: Any) -> None:
        """Extend the bundle's lists and set its other fields, if the run has a bundle."""
        if self.bundle is not None:
            for name, value in changes.items():
                if isinstance(value, list):
                    changes[name] = getattr(self.bundle, name) + value
            self.bundle = replace(self.bundle, **changes)

    def add_item(self, kind: ItemKind, title: str, summary: str = "", **fields: Any) -> None:
        if self.bundle is not None:
            id = f"{kind}:{self.run.revision + 1}.{len(self.bundle.items) + 1}"
            item = Item(
                id=id, kind=kind, title=title, summary=summary, created_at_utc=self.now, **fields
            )
            self.bundle = replace(self.bundle, items=[*self.bundle.items, item])

    def add_decision(
        self,
        decision: LedgerDecision,
        source: LedgerSource,
        by: str,
        reason: str | None,
        **fields: Any,
    ) -> None:
        """Enter a decision about this run in the ledger."""
        run = self.run
        kind = run.kind if run.holds_runs else self.terms.planned_actions[0].action_type
        fields.setdefault("action_type", kind)
        entry = LedgerEntry(
            id=new_id("gov"),
            created_at_utc=self.now,
            decision=decision,
            status="expired" if decision == "expired" else "active",
            source=source,
            tool_name=run.tool_name,
            action_summary=run.goal,
            argument_summary=summarize(run.arguments),
            redacted_arguments=summarize(run.arguments, 8000),
            argument_digest=run.argument_digest,
            risk_level=run.risk_level,
            scope_key=run.id,
            session_id=run.source_session_id,
            run_id=run.id,
            harness_contract_id=run.harness_contract_id,
            evidence_bundle_id=run.evidence_bundle_id,
            approval_id=run.id,
            actor_id=run.actor_id,
            channel_id=run.channel_id,
            sender_id=run.sender_id,
            decided_by=by,
            claimed_decided_by=self.claimed_by if self.claimed_by != by else None,
            decision_reason=reason,
            **fields,
        )
        self.ledger = [*self.ledger, entry]

    def changes(self) -> tuple[Event, list[Stored]] | None:
        """The event and the new revisions to commit. If the commit fails, load the run again."""
        if self._event is None:
            return None
        if self.run.plan_id is None:
            self._update_contract_status()
        changed: list[Stored] = []
        stored = {id(record) for record in self._stored} - {id(self.run)}  # writers race on the run

        def revised(record: Any) -> Any:
            if id(record) in stored:
                return record
            changed.append(replace(record, revision=record.revision + 1, updated_at_utc=self.now))
            return changed[-1]

        self.run, self.contract = revised(self.run), revised(self.contract)
        self.bundle = self.bundle and revised(self.bundle)
        self.ledger = list(map(revised, self.ledger))
        kind, by = self._event
        event = Event(kind=kind, subject=self.run.id, at_utc=self.now, by=by, states=self._states)
        self._event, self._states, self._stored = None, [], self._records()
        return event, changed

    def _records(self) -> list[Stored]:
        return [self.run, self.contract, *([self.bundle] if self.bundle else []), *self.ledger]

    def _update_contract_status(self) -> None:
        run = self.run
        status: ContractStatus
        match run.status:
            case "planned" | "awaiting_approval":
                status = "approved" if run.approved else "proposed"
            case "verifying":
                status = "executing"
            case other:
                status = other
        if status != self.contract.status:
            approved_at = self.contract.approved_at_utc or (self.now if run.approved else None)
            self.contract = replace(
                self.contract,
                status=status,
                approved_at_utc=approved_at,
                completed_at_utc=run.completed_at_utc,
            )
