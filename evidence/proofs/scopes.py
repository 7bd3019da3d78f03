"""Checks that the receipt of a session, task, plan or bundle holds all of it and nothing else."""

from collections.abc import Mapping, Sequence

from pev.evidence.journal import Event
from pev.evidence.proofs.errors import NotProved
from pev.evidence.proofs.receipts import PRUNED, Records, Scope
from pev.evidence.proofs.summary import RunFacts
from pev.evidence.text import count


def check_listed(scope: Scope, records: Records) -> None:
    """Its runs are those that it lists. This comes first, so that a missing one is named."""
    held = [run.get("id") for run in records.runs]
    if missing := set(scope.runs).difference(map(str, held)):
        raise NotProved(f"The run {min(missing)} was left out of the {scope.kind}.")
    if held != scope.runs:
        raise NotProved("The receipt holds other runs than those that it lists.")


def check_members(
    scope: Scope, runs: Mapping[str, RunFacts], records: Records, events: Sequence[Event]
) -> None:
    own = {id for id, run in runs.items() if _is_in(scope, run)}
    plans = {plan for id in own if (plan := runs[id].plan_id)}
    if missing := plans - runs.keys():
        raise NotProved(f"The run {min(missing)} was left out of the {scope.kind}.")
    if strays := runs.keys() - own - plans:
        raise NotProved(f"The receipt holds {min(strays)}, which is no part of the {scope.kind}.")
    if scope.kind in ("task", "plan"):
        present = scope.id in runs and runs[scope.id].kind == scope.kind
    else:
        present = bool(runs or records.bundles)
    if not present:
        raise NotProved(f"The receipt names a {scope.kind}, but proves something else.")
    if scope.kind in ("task", "plan"):
        _check_count(runs[scope.id], own - {scope.id}, events)


def _is_in(scope: Scope, run: RunFacts) -> bool:
    return scope.id in {
        "session": (run.source_session_id,),
        "task": (run.id, run.task_id),
        "plan": (run.id, run.plan_id),
    }.get(scope.kind, ())


def _check_count(whole: RunFacts, members: set[str], events: Sequence[Event]) -> None:
    """It counts its runs when it is checked, so not even the signer can leave one out."""
    own = [at for at, e in enumerate(events) if e.subject == whole.id and e.kind != PRUNED]
    earlier = members.intersection(event.subject for event in events[: own[-1] if own else 0])
    if (lacking := whole.member_count - len(earlier)) > 0:
        raise NotProved(
            f"The {whole.kind} had {count(whole.member_count, 'run')} when it was checked, of "
            f"which {lacking:,} {'was' if lacking == 1 else 'were'} left out."
        )
