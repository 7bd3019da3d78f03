"""Makes one request out of the requests of a plan's steps."""

from collections.abc import Sequence

from pev._calls.arguments import Arguments
from pev._calls.context import Context
from pev._calls.policy import Profile
from pev._calls.request import Refusal, Request
from pev._calls.tool import Tool
from pev.evidence.files.manifests import roots_of
from pev.evidence.records.base import RISKS
from pev.evidence.redaction import Redactor
from pev.evidence.values import secrets_in
from pev.settings import Settings


def plan_request(
    goal: str, steps: Sequence[Request], context: Context, settings: Settings
) -> Request:
    """It asks if any step would, at the highest risk of any. No rule or grant matches a plan."""
    risk = max((step.risk for step in steps), key=RISKS.index)
    secrets = [found for s in steps for found in secrets_in(s.arguments.values, s.tool.secrecy)]
    request = Request(
        Profile(settings, Tool("plan", goal=goal), risk, frozenset(), ()),
        context,
        risk,
        (),
        arguments=Arguments(
            {"goal": goal, "steps": [(s.tool.name, s.arguments.digest) for s in steps]}
        ),
        redactor=Redactor(secrets),
        reads=list(dict.fromkeys(path for step in steps for path in step.reads)),
        writes=list(dict.fromkeys(path for step in steps for path in step.writes)),
        directory=steps[0].directory,
        triggers=["plan"],
        needs_person=True,
        steps=list(steps),
    )
    request.watched = list(dict.fromkeys(request.reads + request.writes))
    written: list[str] = []
    for position, step in enumerate(steps, 1):
        request.asks += [f"Step {position} ({step.tool.name}): {why}" for why in step.asks]
        step.written_earlier = list(written)
        written += roots_of(step.writes)
    request.refusal = request.refusal_of_a_step()
    if len(steps) > (most := settings.plan_execute_verify.max_plan_actions):
        request.refusal = Refusal(
            "too_many_steps",
            f"It has {len(steps)} steps, and maxPlanActions is {most}. Raise it, or split it.",
        )
    return request
