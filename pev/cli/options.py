"""Options and kinds of value that several commands take."""

import json
import re
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any, TypeVar, get_args

import click

from pev.evidence import limits
from pev.evidence.records.base import RISKS
from pev.evidence.records.runs import RunStatus

F = TypeVar("F", bound=Callable[..., Any])

RISK = click.Choice(RISKS, case_sensitive=False)
STATUS = click.Choice(get_args(RunStatus), case_sensitive=False)

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def _remember(ctx: click.Context, parameter: click.Parameter, value: str | None) -> None:
    if value == "":
        # An unset shell variable must not quietly select some other store.
        raise click.BadParameter("It is empty.")
    if value is not None:
        ctx.meta[f"pev.{parameter.name}"] = value


def given(name: str) -> str | None:
    """The value of `--config` or `--app`, from whichever level of the command line had it."""
    return click.get_current_context().meta.get(f"pev.{name}")


config_option = click.option(
    "--config",
    metavar="FILE",
    expose_value=False,
    callback=_remember,
    help="The settings. Default: $PEV_CONFIG, else ./pev.json.",
)
app_option = click.option(
    "--app",
    metavar="MODULE:NAME",
    expose_value=False,
    callback=_remember,
    help="Use your program's Harness, which knows its tools and their checks.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
by_option = click.option("--by", metavar="NAME", help="Who decides. Default: the OS user.")
reason_option = click.option("--reason", help="Kept on record.")
cursor_option = click.option("--cursor", help="Go on from where the last page ended.")


def limit_option(records: str) -> Callable[[F], F]:
    about = f"{records} on a page: {limits.PAGE_DEFAULT}, and at most {limits.PAGE_MAX}."
    return click.option(
        "--limit", type=click.IntRange(min=1), default=limits.PAGE_DEFAULT, metavar="N", help=about
    )


def stacked(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


request_filters = stacked(
    click.option("--risk", "risk_level", type=RISK, help="Only runs of this risk."),
    click.option("--tool", "tool_name", metavar="NAME", help="Only calls of this tool."),
    click.option("--session", "source_session_id", metavar="ID", help="Only this session's."),
    click.option("--actor", "actor_id", metavar="ID", help="Only this actor's."),
)
run_filters = stacked(
    click.option("--status", type=STATUS, metavar="STATUS", help="Only runs with this status."),
    request_filters,
)


def duration(value: str) -> timedelta:
    """A click type: a number and a unit."""
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)([smhdw])", value.strip().lower())
    if match is None:
        raise click.BadParameter(f"{value} is not a duration. Write it like 90s, 15m, 2h or 7d.")
    seconds = float(match[1]) * _SECONDS[match[2]]
    if seconds > limits.DURATION_DAYS * _SECONDS["d"]:
        raise click.BadParameter(f"{value} is too long. Give at most {limits.DURATION_DAYS}d.")
    return timedelta(seconds=seconds)


def json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def call_arguments(
    pairs: Iterable[str], whole: str | None, convert: Callable[[str], Any]
) -> dict[str, Any]:
    """The object of `--args`, and each `--arg NAME=VALUE`."""
    try:
        found = {} if whole is None else json.loads(whole)
    except (ValueError, RecursionError) as error:
        raise click.UsageError(f"--args is not valid JSON: {error}.") from None
    if not isinstance(found, dict):
        raise click.UsageError('--args must be a JSON object, such as {"path": "notes.md"}.')
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not name or not equals:
            raise click.UsageError(f"--arg {pair}: Write it as NAME=VALUE.")
        if name in found:
            raise click.UsageError(f"The argument {name} is given twice. Keep one.")
        found[name] = convert(text)
    return found
