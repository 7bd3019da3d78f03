"""What this process has for checking a call: the check functions, and the call's true values."""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from pev._policy.proposal import ProposedCall
from pev._tools.declaration import Tool
from pev.evidence import limits
from pev.evidence.records.contracts import VerificationStep
from pev.evidence.records.runs import Run
from pev.evidence.redaction import MASK, Redactor, Withholder, redact
from pev.evidence.values import record_text
from pev.verifiers.builtin import BUILTIN_IDS
from pev.verifiers.call import Call
from pev.verifiers.effect import EffectCheck
from pev.verifiers.runner import CheckFunction
from pev.verifiers.waiting import check_name


class KnownCall(Struct, frozen=True):
    """A call as this process knows it. Its own caller has values that the record may lack."""

    tool: Tool
    make_call: Callable[[], Call]
    redactor: Redactor


def as_it_ran(call: ProposedCall, run: Run) -> ProposedCall:
    """The call with the run's session, actor and folder."""
    context = replace(call.context, session_id=run.source_session_id, actor_id=run.actor_id)
    directory = run.directory if run.directory and MASK not in run.directory else call.directory
    return replace(call, context=context, directory=directory)


def redactor_on_record(run: Run) -> Redactor:
    """For a run whose true arguments are not at hand."""
    return Withholder() if run.has_secrets else redact


def planned_checks(
    tool: Tool, host_checks: Sequence[CheckFunction]
) -> list[tuple[VerificationStep, CheckFunction]]:
    """The tool's checks and the host's, each under an id that is the same in any process."""
    planned = []
    taken = set(BUILTIN_IDS)
    for kind, functions in (("tool_check", tool.verify), ("host_verifier", host_checks)):
        for function in functions:
            name = id = record_text(check_name(function), redact, limits.NAME_CHARS)
            while id in taken:
                id = f"{name}_{len(taken) - len(BUILTIN_IDS) + 1}" if id == name else f"{id}_"
            taken.add(id)
            blind = isinstance(function, EffectCheck) and not function.looks_at_world
            step = VerificationStep(
                id=id, title=id, kind="result_check" if blind else kind, check_name=name
            )
            planned.append((step, function))
    return planned
