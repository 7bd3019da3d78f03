"""What policy has decided about one call."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self

from msgspec import Struct
from msgspec.structs import replace

from pev._policy.proposal import ProposedCall, Refusal
from pev._policy.tool_policy import ToolPolicy
from pev.evidence.records.approvals import Approvers, Quorum, quorum_of
from pev.evidence.records.base import Record, Risk
from pev.evidence.records.budgets import Charge
from pev.evidence.records.runs import PolicyOutcome, Run

if TYPE_CHECKING:
    from pev._policy.area import Area
    from pev.shell import Classification

GATE = "the gate"
"""Stands for the setting in a reason that no setting can change."""


class Reason(Record, frozen=True, kw_only=True):
    setting: str
    text: str


class Membership(Struct, frozen=True):
    """Makes a call a step of the plan `plan_id`, which its caller holds under `claim_id`."""

    plan_id: str
    claim_id: str
    position: int
    shares_approval: bool


class OpenTask(Protocol):
    """A task as the calls in it see it."""

    @property
    def owner(self) -> object: ...

    area: "Area | None"
    known_calls: dict[str, Any]

    async def join(self, judgement: "Judgement") -> tuple[Run | None, Refusal | None]:
        """The task's run as it stands now, and why the call must not run in it, if it must not."""


class Judgement(Struct, frozen=True):
    """It is never edited. Whatever is learned later gives a new one."""

    call: ProposedCall
    policy: ToolPolicy
    risk: Risk
    only_reads: bool
    line: "Classification | None" = None
    """A shell tool's command line."""
    triggers: tuple[str, ...] = ()
    """The entries of `contractRequiredFor`, and the rule, that the call matches."""
    asks: tuple[Reason, ...] = ()
    """Why it needs approval. Empty if it does not."""
    needs_person: bool = False
    """No grant can give that approval."""
    waiver: Reason | None = None
    """The rule that lets it run without the approval that its risk calls for."""
    refusal: Refusal | None = None
    charges: tuple[Charge, ...] = ()
    """What it would take from each budget that selects it."""
    steps: tuple["Judgement", ...] = ()
    """For a plan: the judgement of each step."""
    membership: Membership | None = None
    is_task: bool = False
    task: OpenTask | None = None
    """The task that the call is made in."""
    area: "Area | None" = None
    """What that task may change or, for a task, what it may change itself."""
    written_earlier: tuple[str, ...] = ()
    """For a step: the paths that earlier steps write. A change there does not void the approval."""
    approvers: tuple[Approvers, ...] = ()
    """Whose approval the matching `ask` rules demand."""
    ruling: PolicyOutcome | None = None
    """What the settings alone made of the call. Nothing that is learned later changes this."""

    @property
    def governed(self) -> bool:
        return bool(self.triggers or self.asks or self.refusal)

    @property
    def kind(self) -> Literal["call", "plan", "task"]:
        return "task" if self.is_task else "plan" if self.steps else "call"

    @property
    def calls(self) -> tuple["Judgement", ...]:
        """The steps of a plan, or else this one call."""
        return self.steps or (self,)

    @property
    def quorum(self) -> Quorum | None:
        """Who must agree, if the call needs approval."""
        groups = [group for step in self.calls for group in step.approvers]
        if self.policy.settings.approvals.self_approval:
            return quorum_of(groups, ())
        return quorum_of(groups, (self.call.context.actor_id, self.call.context.sender_id))

    @property
    def approval_reason(self) -> str:
        return " ".join(reason.text for reason in self.asks)

    @property
    def workspace(self) -> str | None:
        """The folder that is captured around the call. A plan leaves that to its steps."""
        wanted = self.call.tool.workspace
        if wanted is None:
            wanted = "shell" in self.policy.categories
        folder = self.policy.settings.workspace_folder() if wanted and not self.only_reads else None
        return None if folder is None else str(folder)

    @property
    def has_way_back(self) -> bool:
        return self.is_task or all(
            c.call.writes or c.workspace or c.call.tool.rollback or c.only_reads for c in self.calls
        )

    def refused(self, refusal: Refusal | None) -> Self:
        """The first refusal stands."""
        return self if self.refusal or refusal is None else replace(self, refusal=refusal)

    def within(self, task: OpenTask) -> Self:
        """A call in a task gets a run if it may change files, whatever else policy says."""
        triggers = (*self.triggers, "task") if self.call.writes or self.workspace else self.triggers
        judgement = replace(self, task=task, area=task.area, triggers=triggers)
        return judgement if self.only_reads else judgement.refused(self.call.path_problem)

    def after(self, alike: Iterable[Run]) -> Self:
        """Ask a person if a run of the same tool and arguments has an unknown outcome.

        Models retry under new call ids, so the id alone cannot keep a call from running twice.
        """
        for run in () if self.is_task else alike:  # a task has no effect but those of its calls
            if run.still_running or (run.unresolved and not self.call.tool.retry_safe):
                text = (
                    f"The same call may have had its effect already: see run {run.id}, "
                    "whose outcome is unknown."
                )
                asks = tuple(dict.fromkeys([*self.asks, Reason(setting=GATE, text=text)]))
                return replace(self, asks=asks, needs_person=True)
        return self
