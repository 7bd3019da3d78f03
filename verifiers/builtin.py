"""The four verifiers that judge every run. They read its records only, so they cannot be slow."""

import ipaddress
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from pev.evidence.records.approvals import in_words
from pev.evidence.records.bundles import COMPLETENESS, Check, CheckStatus
from pev.evidence.records.contracts import Contract
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.runs import Run

BUILTIN_IDS = ("tool_outcome", "approval", COMPLETENESS, "security_posture")

_Finding = tuple[CheckStatus, str]


class Posture(Struct, frozen=True):
    """What the settings say about who can reach an approval."""

    bind_address: str | None = None
    requester_must_match: bool = False
    admin_host: str = "127.0.0.1"

    def concerns(self) -> list[str]:
        found = []
        if self.bind_address and _is_public(self.bind_address) and not self.requester_must_match:
            found.append(
                f"BindAddress {self.bind_address} is public, and anyone who reaches it may answer "
                "an approval. Set Security.RequireRequesterMatchForHttpToolApproval to true."
            )
        if _is_public(self.admin_host):
            found.append(
                f"The admin server listens on {self.admin_host} without TLS. "
                "Set server.host to 127.0.0.1 and put a TLS proxy in front."
            )
        return found


def _is_public(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host.strip("[] ")).is_loopback
    except ValueError:
        return host.strip().casefold() != "localhost"


def approvals_of(run: Run, ledger: Sequence[LedgerEntry]) -> list[LedgerEntry]:
    """The ledger's approvals of exactly this call."""
    return [
        entry
        for entry in ledger
        if entry.decision == "approved"
        and entry.source in ("tool_approval", "approval_grant_consumed")
        and (entry.argument_digest == run.argument_digest or _is_plans(entry, run))
    ]


def check_approval(run: Run, ledger: Sequence[LedgerEntry]) -> _Finding:
    """Whether the ledger holds all the approvals that the run needs."""
    names = [entry.decided_by or "" for entry in approvals_of(run, ledger)]
    if not names:
        return "failed", "The ledger holds no approval of this call."
    if run.quorum is not None and (missing := run.quorum.missing(names)):
        return "failed", f"The ledger lacks {in_words(missing)} of this call."
    return "passed", f"Approved by {', '.join(names)}."


def _is_plans(entry: LedgerEntry, run: Run) -> bool:
    """A step that had to ask for itself has an expiry of its own."""
    return run.plan_id is not None and entry.run_id == run.plan_id and run.expires_at_utc is None


def builtin_checks(
    run: Run, contract: Contract, ledger: Sequence[LedgerEntry], concerns: Sequence[str]
) -> list[Check]:
    findings: list[tuple[str, bool, _Finding]] = [
        ("Tool outcome", True, _tool_outcome(run)),
        ("Approval", True, _approval(run, ledger)),
        ("Contract completeness", False, _completeness(contract)),
        ("Security posture", False, _posture(concerns)),
    ]
    checks = [
        Check(id=id, name=name, kind="builtin", required=required, status=status, summary=summary)
        for id, (name, required, (status, summary)) in zip(BUILTIN_IDS, findings, strict=True)
    ]
    if run.outcome is not None and run.outcome.exit_code is not None:
        checks[0] = replace(checks[0], exit_code=run.outcome.exit_code)
    return checks


def _tool_outcome(run: Run) -> _Finding:
    if run.resolution == "failed":
        return "failed", "An operator found that the call failed."
    if run.outcome is not None and run.outcome.error is not None:
        return "failed", f"The tool failed: {run.outcome.error}"
    if run.outcome is not None and run.outcome.exit_code:
        return "warning", f"The command exited with {run.outcome.exit_code}."
    if run.reconciled == "found":
        return "passed", "The tool did not report. Its reconcile function found that it succeeded."
    if run.outcome is not None:
        return "passed", "The tool reported success."
    if run.resolution == "verified":
        return "passed", "An operator found that the call succeeded."
    return "unknown", "The tool's outcome is unknown."


def _approval(run: Run, ledger: Sequence[LedgerEntry]) -> _Finding:
    if run.would is not None:
        return (
            "warning",
            f"Not enforced, as pev was observing. It would {run.would}: {run.would_reason}",
        )
    if not run.approval_required:
        return "passed", "No approval was required."
    return check_approval(run, ledger)


def contract_gaps(*, criteria: bool, checks: bool, way_back: bool) -> str | None:
    """Advice for the author of a tool whose contract does not have all three."""
    parts = {
        "success criteria (success_criteria=)": criteria,
        "a verification plan (verify=)": checks,
        "a rollback plan (writes= or rollback=)": way_back,
    }
    missing = [name for name, given in parts.items() if not given]
    return f"The contract lacks {', '.join(missing)}." if missing else None


def _completeness(contract: Contract) -> _Finding:
    only_reads = all(action.action_type == "read" for action in contract.planned_actions)
    if lacking := contract_gaps(
        criteria=bool(contract.success_criteria),
        checks=any(step.kind == "tool_check" for step in contract.verification_plan),
        way_back=bool(contract.rollback_plan) or only_reads,
    ):
        return "warning", lacking
    return "passed", "The contract has success criteria, checks and a way back."


def _posture(concerns: Sequence[str]) -> _Finding:
    if concerns:
        return "warning", " ".join(concerns)
    return "passed", "The settings show no unsafe public binding."
