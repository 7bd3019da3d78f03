"""What the model is told when a governed call ends without a result. Every adapter uses this."""

import logging
from dataclasses import dataclass
from typing import Literal

import pev
from pev.evidence.records.caveats import exit_code

log = logging.getLogger("pev")


@dataclass(frozen=True, slots=True)
class Reply:
    """A sentence that the model gets in place of the tool's result.

    Adapters branch on `kind`, never on the text. It is `refused` if the call was rejected or could
    not be governed, `succeeded` if an earlier run of it was verified and did not exit non-zero,
    and otherwise `failed`.
    """

    text: str
    kind: Literal["refused", "succeeded", "failed"]


def reply_to(error: pev.PevError, *, tool_ran: bool = False) -> Reply:
    """The reply for an error of the harness. Set `tool_ran` if the tool is known to have started.

    Only a `RunError`'s text is written for the model. Any other error is logged, and not shown.
    """
    if isinstance(error, pev.Rejected):
        return Reply(str(error), "refused")
    if isinstance(error, pev.AlreadyRan) and error.run.status == "verified":
        return Reply(str(error), "failed" if exit_code(error.run) else "succeeded")
    if isinstance(error, pev.RunError):
        return Reply(str(error), "failed")
    log.error("pev could not govern a tool call: %s", error)
    if tool_ran or (isinstance(error, pev.StoreError) and error.tool_ran):
        text = "The tool ran, but its outcome could not be recorded. Do not repeat it."
        return Reply(text, "failed")
    return Reply("The call did not run, because the gate that guards it failed.", "refused")
