"""The risk of a command of `pev.tools.shell`, which depends on how much its sandbox lets out."""

from typing import TYPE_CHECKING

from pev._policy.proposal import ProposedCall
from pev.evidence.records.base import Risk
from pev.settings import Settings

if TYPE_CHECKING:
    from pev.shell import Classification

TRIGGER = "confined"
"""Marks a call whose risk was lowered. It is always governed, since only a run has a capture."""


def line_risk(
    call: ProposedCall, settings: Settings, line: "Classification"
) -> tuple[Risk, list[str]]:
    """The line's risk and, if a sandbox was meant to lower that and does not, the reasons."""
    if call.tool.confinement is None or line.risk != "high":
        return line.risk, []
    reasons = list(call.tool.confinement.openings(line))
    if settings.workspace.folder is None:
        reasons.append("It is not captured, since the settings give no workspace.folder.")
    elif call.capture_problem is not None:
        reasons.append(f"It is not captured: {call.capture_problem}.")
    return "high" if reasons else "medium", reasons
