"""The steps of a run in observe mode. They enter nothing in the ledger, as nobody decided."""

from typing import Literal

from msgspec.structs import replace

from pev._policy.judgement import Judgement
from pev._run.records import RunRecords
from pev._run.steps import undo
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.runs import Run
from pev.evidence.values import record_text


def unenforced(judgement: Judgement) -> Judgement:
    member = judgement.membership and replace(judgement.membership, shares_approval=False)
    return replace(judgement, asks=(), waiver=None, refusal=None, membership=member)


def mark(
    records: RunRecords,
    judgement: Judgement,
    *,
    grant: LedgerEntry | None = None,
    repeats: Run | None = None,
) -> None:
    """Note what enforcing would have done. It would have answered a call that `repeats` a run."""
    would: Literal["ask", "deny"] | None = None
    reason = None
    if repeats is not None and repeats.would == "deny":
        repeats = None  # it would not have run, so this call is judged and charged anew
    if repeats is not None:
        records.warn(f"It repeats run {repeats.id}. If pev were enforcing, it would not run again.")
    elif judgement.refusal is not None:
        would, reason = "deny", record_text(judgement.refusal.reason)
    elif grant is not None:
        records.preconditions.append(grant)  # the commit counts it as a use
    elif judgement.asks:
        would, reason = "ask", record_text(judgement.approval_reason)
    records.update(would=would, would_reason=reason)
    if would == "deny" or repeats is not None:  # or later calls would seem over budget too soon
        records.update(charges=[])
    if would is not None:
        records.add_item("runtime_event", f"Not enforced: would {would}", reason or "")


def note_late_start(records: RunRecords) -> None:
    undo.rule_out(records, "its tool started before the store answered")
    records.warn("The store was slow, so this call was recorded after it had started.")
    records.journal("annotated")
