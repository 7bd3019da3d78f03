"""Handlers for runs."""

from aiohttp import web

from pev.evidence.records.caveats import with_caveat
from pev.evidence.records.files import undo_notes
from pev.evidence.records.runs import has_empty_undo
from pev.evidence.subjects import subject_of
from pev.server._bodies import Approval, Decision, Resolution, RunUndoRequest
from pev.server._replies import OneRun, RunChanged, RunListing
from pev.server._route import Ask


async def list_runs(ask: Ask[None]) -> RunListing:
    """List runs."""
    page = await ask.harness.runs(**ask.filters)
    subjects = {run.id: subject_of(run) for run in page}
    return RunListing(items=list(page), next_cursor=page.next_cursor, subjects=subjects)


async def read_run(ask: Ask[None]) -> OneRun:
    """Read a run."""
    return OneRun(run=await ask.harness.run(ask.id))


async def read_receipt(ask: Ask[None]) -> web.Response:
    """Issue the signed file that `pev audit verify` checks offline."""
    return web.json_response(body=await ask.harness.receipt(ask.id, **ask.filters))


async def approve(ask: Ask[Approval]) -> RunChanged:
    """Let a waiting call run, once, or vote for it. With `args`, the reply has the changed run."""
    run = await ask.harness.approve(ask.id, args=ask.body.args, **_decider(ask))
    message = "Approved." if run.approved else f"Counted. It still needs {run.still_needs}."
    if not run.votes:
        message = f"It is now over budget, so it awaits approval. {run.approval_reason}"
    if run.id != ask.id:
        message = f"The changed call is run {run.id}. {message}"
    return RunChanged(run=run, message=message)


async def reject(ask: Ask[Decision]) -> RunChanged:
    """Refuse a waiting call. The reason is passed on to the model."""
    run = await ask.harness.reject(ask.id, **_decider(ask))
    return RunChanged(run=run, message="Rejected.")


async def cancel(ask: Ask[Decision]) -> RunChanged:
    """End a run that is waiting or running."""
    run = await ask.harness.cancel(ask.id, **_decider(ask))
    return RunChanged(run=run, message="Cancelled.")


async def verify(ask: Ask[None]) -> RunChanged:
    """Run an ended run's checks again."""
    run = await ask.harness.verify(ask.id, by=ask.by)
    return RunChanged(run=run, message=with_caveat(f"Checked again: the run is {run.status}.", run))


async def resolve(ask: Ask[Resolution]) -> RunChanged:
    """Settle an escalated run. `outcome` is `verified` or `failed`."""
    run = await ask.harness.resolve(ask.id, ask.body.outcome, **_decider(ask))
    return RunChanged(run=run, message=f"Resolved as {run.status}.")


async def rollback(ask: Ask[RunUndoRequest]) -> RunChanged:
    """Undo a run, or a plan's steps in reverse.

    `run.undo` lists what was done to each path, or with `dryRun` what would be. If a path has
    changed since the run, the answer is a 409 that names it, and nothing is written. An undo that
    breaks off midway is a 409 too, and leaves the run `escalated`: post it again to finish. An
    unknown key is refused, so that a misspelt `dryRun` cannot undo anything.
    """
    dry = ask.body.dry_run
    run = await ask.harness.rollback(
        ask.id, by=ask.by, reason=ask.body.reason, dry_run=dry, together=ask.body.together
    )
    message = "It can be undone. Nothing was changed." if dry else "Undone."
    if has_empty_undo(run):
        message += " There is nothing to put back."
    message = " ".join([message, *(undo_notes(run.undo) if run.undo else ())])
    return RunChanged(run=run, message=message)


def _decider(ask: Ask[Approval] | Ask[Decision] | Ask[Resolution]) -> dict[str, str | None]:
    claim = ask.body.decided_by if ask.body.decided_by not in ("", ask.by) else None
    return {"by": ask.by, "claimed_by": claim, "reason": ask.body.reason}
