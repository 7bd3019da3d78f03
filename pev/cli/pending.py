"""`pev pending`, and the approver that `--watch` makes of it."""

import asyncio
from typing import Any

import click

from pev import Decision, Forbidden, Harness, InvalidTransition, Run
from pev.cli.options import by_option, json_option, request_filters
from pev.cli.output import listing, print_json, say, state, width
from pev.cli.running import every, until_stopped, with_harness
from pev.evidence.intake import check_name
from pev.terminal import Terminal, describe_request

_POLL_SECONDS = 0.25
_CALLERS = {
    "waiting": "waiting for the answer",
    "parked": "parked; the call runs when the agent makes it again",
    "gone": "gone; the call runs only if an agent makes it again",
}


@click.command()
@click.option("--watch", is_flag=True, help="Ask about each request as it comes, oldest first.")
@request_filters
@by_option
@json_option
@with_harness
async def pending(
    harness: Harness, watch: bool, by: str | None, as_json: bool, **filters: Any
) -> None:
    """Show the requests that await a decision, whole."""
    if watch and as_json:
        raise click.UsageError("--watch asks a person, so it cannot print JSON. Drop one of them.")
    if watch:
        with _terminal() as terminal:
            name = None if by is None else check_name(by, "--by")
            await until_stopped(_watch(harness, terminal, name, filters))
        return
    requests = await _requests(harness, filters)
    if as_json:
        print_json(listing(requests))
    elif not requests:
        say("Nothing awaits a decision.")
    else:
        for run in requests:
            say(*await _describe(harness, run, width()), "")
        say(f"{len(requests)} pending. Use `pev approve ID`, or `pev reject ID --reason TEXT`.")


def _terminal() -> Terminal:
    try:
        return Terminal()
    except OSError:
        raise click.UsageError(
            "--watch needs a terminal. In a script, use `pev pending --json` and `pev approve`."
        ) from None


async def _requests(harness: Harness, filters: dict[str, Any]) -> list[Run]:
    waiting = every(harness.runs, status="awaiting_approval", **filters)
    return [run async for run in waiting if run.is_undecided]


async def _describe(harness: Harness, run: Run, room: int | None) -> list[str]:
    return describe_request(run, room, _CALLERS[await harness.caller_state(run)])


async def _watch(
    harness: Harness, terminal: Terminal, by: str | None, filters: dict[str, Any]
) -> None:
    seen: set[str] = set()
    idle = False
    while True:
        requests = await _requests(harness, filters)
        seen &= {run.id for run in requests}
        fresh = [run.id for run in reversed(requests) if run.id not in seen]
        if not fresh:
            if not idle:
                say("Waiting for requests. Press Ctrl-C to stop.")
            await asyncio.sleep(_POLL_SECONDS)
        idle = not fresh
        for id in fresh:
            seen.add(id)
            run = await harness.run(id)
            if run.is_undecided and not await _ask(harness, terminal, run, by):
                return


async def _ask(harness: Harness, terminal: Terminal, run: Run, by: str | None) -> bool:
    """Ask about one request for as long as it is open. False if the operator quits."""
    lines = await _describe(harness, run, terminal.width)
    question = asyncio.create_task(terminal.ask(lines, by=by, may_quit=True))
    try:
        while not question.done() and run.is_undecided:
            await asyncio.wait([question], timeout=_POLL_SECONDS)
            run = await harness.run(run.id)
    finally:
        question.cancel()
        await asyncio.wait([question])
    if question.cancelled():
        how = "expired" if run.reason_code == "expired" else f"is {state(run)}"
        decided = f" Decided by {run.decided_by}." if run.decided_by else ""
        say(f"Run {run.id} {how}.{decided}")
        return True
    answer = question.result()
    if isinstance(answer, Decision):
        decide = harness.approve if answer.approved else harness.reject
        try:
            run = await decide(run.id, by=answer.by, reason=answer.reason)
        except Forbidden as error:
            say(f"Your answer changed nothing. {error}")
        except InvalidTransition as error:
            say(f"Your answer came too late, and changed nothing. {error}")
        else:
            done = f"{'Approved' if answer.approved else 'Rejected'} {run.id}."
            say(f"Counted. It still needs {run.still_needs}." if run.still_needs else done)
    return answer != "quit"
