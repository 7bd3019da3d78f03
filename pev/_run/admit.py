"""Stage 2, admit: find or open the call's run, wait for its approval, and commit its start.

Each round reads the store, and commits only if nothing has changed. On a `Conflict` it starts over.
"""

from contextlib import suppress
from functools import partial

from pev._policy.judge import under_new_rules
from pev._run.draft import draft_run
from pev._run.follow import Follower, end_if_newly_over_budget
from pev._run.observed import admit_observed
from pev._run.pending import PendingCall, Standing
from pev._run.reconcile import settle_alike
from pev._run.records import RunRecords
from pev._run.repeats import History, history_of, is_interrupted_scope, may_be_repeated
from pev._run.start import start
from pev._run.steps import approval
from pev.evidence.errors import Conflict
from pev.evidence.records.approvals import is_met
from pev.evidence.records.runs import Run


async def admit(pending: PendingCall) -> RunRecords | Run:
    """The records of a run that this caller has started, or else the run that answers it.

    That run has ended without this caller, or is parked.
    """
    await pending.engine.claims.settle_leftovers()
    if pending.engine.settings.observe:
        return await admit_observed(pending)
    has_conflicted = False  # perhaps with a pause or a budget
    while True:
        history = await _look_up(pending)
        run = history.repeated
        if run is not None and is_interrupted_scope(run):
            return run
        if opens := run is None or may_be_repeated(run, pending.call):
            try:
                records = await _open(pending, history, await pending.standing(has_conflicted))
            except Conflict:
                has_conflicted = True
                continue
            run = records.run
            if run.status == "executing":
                return records
            if run.status == "rejected" or not pending.call.context.wait:
                return run
            del records
        assert run is not None
        following = Follower(pending, opened_it=opens).follow(run.id)
        del history, run  # a caller may wait for hours, and keeps as little as it can
        if (admitted := await following) is not None:
            return admitted


async def park(pending: PendingCall) -> Run | None:
    """The call's undecided request, opened if need be; or None, with nothing changed."""
    while pending.judgement.refusal is None:
        history = await _look_up(pending)
        with suppress(Conflict):
            if history.repeated is None or may_be_repeated(history.repeated, pending.call):
                standing = await pending.standing(read_limits=bool(pending.judgement.charges))
                if not standing.needs_approval:
                    return None
                run = (await _open(pending, history, standing)).run
                return run if run.is_undecided else None
            records = await pending.engine.repository.load(history.repeated.id)
            if (run := records.run).status != "awaiting_approval":
                return None
            if not (run.approved or await pending.reconsider(run)):
                return run
            if not await end_if_newly_over_budget(pending, records):
                return None
    return None


async def _look_up(pending: PendingCall) -> History:
    """Find the call's earlier runs, settle those in doubt, and judge the call in their light."""
    if pending.is_anonymous:
        return History()
    engine, identity, related = pending.engine, pending.identity, await pending.related_runs()
    elsewhere = [run for run in related if run.lease and run.lease.process != engine.claims.process]
    if elsewhere and not (pending.has_id and any(run.call_key == identity.key for run in related)):
        await engine.recovery.await_heartbeats(elsewhere)
        related = await pending.related_runs()
    if not related:
        return History()
    if pending.call.tool.reconcile and (unknown := [run for run in related if run.unresolved]):
        pending.reconciled.update(run.id for run in unknown)
        await settle_alike(engine, unknown, pending.proposed.call, identity)
        related = await pending.related_runs()
    history = history_of(related, pending.call, identity.key, engine.store.now())
    asked_for_doubt = pending.judgement.needs_person and not pending.proposed.needs_person
    if asked_for_doubt and history.retried:  # that doubt is gone
        pending.judgement = under_new_rules(pending.proposed, engine.live.current())
    if history.repeated and history.repeated.argument_digest == identity.digest:
        await pending.adopt(history.repeated.edit)
    pending.judgement = pending.judgement.after(related)
    return history


async def _open(pending: PendingCall, history: History, standing: Standing) -> RunRecords:
    """Commit a new run as refused, as waiting for approval, or as started."""
    engine, prompt = pending.engine, _prompt(pending, standing)
    waits = standing.needs_approval and prompt is None
    records, judgement = await draft_run(pending, history, standing, for_approver=waits)
    if judgement.refusal is not None:
        await engine.repository.commit(records, partial(approval.refuse, refusal=judgement.refusal))
    elif waits:
        lease = pending.waiting_lease() if pending.call.context.wait else None
        seconds = engine.settings.approvals.timeout_seconds
        await engine.repository.commit(records, partial(approval.ask, seconds=seconds, lease=lease))
    else:
        # An earlier attempt at a step may have changed the step's paths, as it was meant to.
        is_first_try = history.repeated is None or history.repeated.tool_ran == "no"
        compare = standing.plan is not None and is_first_try
        await start(pending, records, partial(_authorize, standing, prompt), compare=compare)
    return records


def _prompt(pending: PendingCall, standing: Standing) -> str | None:
    """The host's own way to ask a person. It cannot say who answered, so it makes no quorum."""
    prompt = pending.hosting.prompt if pending.hosting and standing.needs_approval else None
    return prompt if prompt is not None and is_met(standing.judgement.quorum, [prompt]) else None


def _authorize(standing: Standing, prompt: str | None, records: RunRecords) -> None:
    """Enter why a new run may start without waiting for an operator."""
    judgement, member = standing.judgement, standing.judgement.membership
    if standing.plan is not None and member and member.shares_approval and not judgement.asks:
        approval.approve_by_plan(records, standing.plan.run)
    elif standing.grant is not None:
        approval.approve_by_grant(records, standing.grant)
    elif prompt is not None:
        records.update(prompt=prompt)
    elif judgement.waiver is not None:
        approval.waive(records, judgement.waiver.text)
