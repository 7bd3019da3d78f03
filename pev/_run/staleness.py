"""Whether a call that is about to start still means what its approver saw."""

from pev._calls.request import Refusal, Request, working_directory
from pev._run import plan_steps
from pev._run.desk import Desk
from pev._run.dossier import Dossier
from pev._run.drafting import resources
from pev.evidence.files.diffs import shown_path
from pev.evidence.records.base import RISKS


def _stale(why: str) -> Refusal:
    return Refusal("stale_target", why)


def require_same_directory(request: Request) -> None:
    if (request.relative or request.line) and working_directory() != request.directory:
        raise _stale("The working directory changed while it waited.")


async def require_as_approved(desk: Desk, request: Request, dossier: Dossier) -> None:
    run = dossier.run
    if RISKS.index(request.risk) > RISKS.index(run.risk_level):
        raise _stale(f"Its risk has risen to {request.risk}.")
    moved = (shown_path(request.directory, request.redactor) or None) != run.directory
    elsewhere = desk.targets.is_elsewhere(run.host)
    for call, action in zip(request.steps or [request], dossier.terms.planned_actions, strict=True):
        is_shell = "shell" in call.profile.categories
        if (is_shell and moved) or (elsewhere and (is_shell or call.writes)):
            raise _stale(f"It was approved to run in {run.directory} on {run.host}, and not here.")
        named = (resources(call, call.reads), resources(call, call.writes))
        if named != (action.read_set, action.write_set):
            raise _stale("Its paths now name other files than were approved.")
    if not await _files_are_as_approved(desk, request, dossier):
        paths = " or ".join(found.path or "" for found in resources(request, request.watched))
        raise _stale(f"{paths} changed, so the approval is void.")


async def _files_are_as_approved(desk: Desk, request: Request, dossier: Dossier) -> bool:
    """For a plan's step, what the earlier steps wrote must instead be as they left it."""
    plan_id, targets = dossier.run.plan_id, desk.targets
    approved = dossier.terms.planned_actions[0] if plan_id else dossier.contract
    if approved.target_fingerprint is None:
        return True
    now = await targets.fingerprint(request.watched, request.written_earlier)
    if plan_id is None or now != approved.target_fingerprint:
        return now == approved.target_fingerprint
    earlier = reversed(await plan_steps.runs_of(desk, plan_id))
    return await targets.are_as_left(request.watched, [s.snapshot for s in earlier if s.snapshot])
