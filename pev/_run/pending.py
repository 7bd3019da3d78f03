"""A call that is being admitted, and what is learned about it until it starts."""

from msgspec import Struct

from pev._policy.judge import under_new_rules
from pev._policy.judgement import Judgement
from pev._policy.proposal import ProposedCall, Refusal
from pev._run import edits
from pev._run.approver import Approver
from pev._run.claims import Claim
from pev._run.engine import Engine
from pev._run.identity import identify
from pev._run.limits import covering_grant, under_limits
from pev._run.records import RunRecords
from pev.evidence.records.approvals import Edit, is_met
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.runs import Lease, Run


class Hosting(Struct, frozen=True):
    """The host runs the tool itself. See `Harness.begin`."""

    tentative: bool
    prompt: str | None


class Standing(Struct, frozen=True):
    """How a call stands with its plan, its task, the pauses, its budgets and the grants."""

    judgement: Judgement
    grant: LedgerEntry | None
    plan: RunRecords | None
    task: Run | None

    @property
    def needs_approval(self) -> bool:
        return self.judgement.refusal is None and bool(self.judgement.asks) and self.grant is None


class PendingCall:
    def __init__(
        self,
        engine: Engine,
        claim: Claim,
        judgement: Judgement,
        approver: Approver | None = None,
        hosting: Hosting | None = None,
    ) -> None:
        self.engine = engine
        self.claim = claim
        self.hosting = hosting
        self.proposed = judgement
        """The judgement of the call as its caller made it."""
        self.judgement = judgement
        """The latest, after any edit by an approver, change of rules or new doubt."""
        self.identity = identify(judgement.call, engine.store.salt)
        self.has_id = claim.parks = judgement.call.context.call_id is not None
        self.reconciled: set[str] = set()
        """The runs in doubt that this caller has tried to settle."""
        self.has_asked_approver = False
        self._approver = approver if judgement.call.context.wait else None
        self._policy_version = engine.watchers.policy_version
        code = judgement.refusal and judgement.refusal.code
        self.is_anonymous = code in ("invalid_arguments", "outside_plan")
        """Its refusal is no verdict on the call itself, so its run must not answer a later one."""

    @property
    def call(self) -> ProposedCall:
        return self.judgement.call

    @property
    def approver(self) -> Approver | None:
        """The host's approver, if it has yet to be asked."""
        return None if self.has_asked_approver else self._approver

    @property
    def policy_has_changed(self) -> bool:
        return self._policy_version != self.engine.watchers.policy_version

    def refuse(self, refusal: Refusal | None) -> None:
        self.judgement = self.judgement.refused(refusal)

    async def related_runs(self) -> list[Run]:
        return await self.engine.related_runs(self.identity)

    async def adopt(self, edit: Edit | None) -> None:
        """Go on with the call as an approver has changed it, also in any later attempt."""
        if edit != self.call.edit:
            self.judgement = self.proposed
            if edit is not None:
                self.judgement = await edits.judge_edited(self.engine, self.proposed, edit)
                await self._join_task()  # it may now write where its task may not

    async def has_new_doubt(self) -> bool:
        """Whether the outcome of an alike call has become unknown while this one waited."""
        if self.judgement.needs_person:
            return False
        self.judgement = self.judgement.after(await self.related_runs())
        return self.judgement.needs_person

    async def reconsider(self, request: Run) -> LedgerEntry | None:
        """Apply the latest rules, and find a grant that would answer the request."""
        engine = self.engine
        self._policy_version = engine.watchers.policy_version
        settings = engine.live.reread() if request.approved else engine.live.current()
        self.judgement = under_new_rules(self.judgement, settings)
        if request.approved or request.needs_person:
            return None
        grant = await covering_grant(engine.store, self.judgement)
        if grant is None or not is_met(request.quorum, [grant.decided_by or ""]):
            return None
        return None if await self.has_new_doubt() else grant

    async def standing(self, read_limits: bool) -> Standing:
        """Pauses and budgets are read only if the call asks for approval, or with `read_limits`."""
        plan, task = await self._load_plan(), await self._join_task()
        store, judgement = self.engine.store, self.judgement
        if read_limits or judgement.asks:
            judgement = await under_limits(store, judgement)
        return Standing(judgement, await covering_grant(store, judgement), plan, task)

    def waiting_lease(self) -> Lease:
        return self.claim.lease(asks_approver=self.approver is not None)

    def running_lease(self) -> Lease:
        if self.hosting is None:
            return self.claim.lease()
        deadline = self.call.tool.timeout or self.engine.settings.timeouts.hosted_seconds
        return self.claim.lease(deadline, tentative=self.hosting.tentative)

    async def _load_plan(self) -> RunRecords | None:
        if (member := self.judgement.membership) is None:
            return None
        plan = await self.engine.repository.load(member.plan_id)
        if not (plan.run.status in ("executing", "escalated") and plan.is_held_by(member.claim_id)):
            self.refuse(Refusal("outside_plan", f"The plan is {plan.run.status}."))
        return plan

    async def _join_task(self) -> Run | None:
        if self.judgement.task is None:
            return None
        task, refusal = await self.judgement.task.join(self.judgement)
        self.refuse(refusal)
        return task
