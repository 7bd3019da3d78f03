"""Runs a command with the harness that the command line names."""

import asyncio
import functools
import importlib
import os
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import click

from pev import Harness, InvalidInput, PevError, SettingsError
from pev.cli.options import by_option, config_option, given, json_option
from pev.cli.output import print_json, warn
from pev.evidence import Page, limits

T = TypeVar("T")


def load_harness() -> Harness:
    """The harness of `--app`, or else a new one on the settings of `--config`. Not yet open."""
    config, app = given("config"), given("app")
    return _import_harness(app, config) if app else Harness(config)


def with_harness(command: Callable[..., Awaitable[int | None]]) -> Callable[..., None]:
    """Make a click callback, with `--config`, of `async def command(harness, **options)`.

    What the command returns is the exit status. `pev.cli.exits` reports what it raises.
    """

    async def run(harness: Harness, options: dict[str, Any]) -> int | None:
        async with harness:
            try:
                return await command(harness, **options)
            except InvalidInput as error:
                raise InvalidInput(_as_typed(str(error))) from error

    @functools.wraps(command)
    def callback(**options: Any) -> None:
        harness = load_harness()
        if not harness.settings.enabled:
            warn("Warning: These settings leave PEV off, so no call is governed. See `pev doctor`.")
        if status := asyncio.run(run(harness, options)):
            raise click.exceptions.Exit(status)

    return config_option(callback)


def changes_records(command: Callable[..., Awaitable[int | None]]) -> Callable[..., None]:
    """`with_harness`, with `--by` and `--json`. A refusal's JSON is as in the admin API."""

    @functools.wraps(command)
    async def reporting(harness: Harness, **options: Any) -> int | None:
        try:
            return await command(harness, **options)
        except PevError as error:
            if options["as_json"]:
                print_json({"success": False, "message": str(error), "error": str(error)})
            raise

    return by_option(json_option(with_harness(reporting)))


async def every(listing: Callable[..., Awaitable[Page[T]]], **filters: Any) -> AsyncIterator[T]:
    """The records on all pages of a listing, such as `harness.runs`."""
    cursor = None
    while True:
        page = await listing(**filters, limit=limits.PAGE_MAX, cursor=cursor)
        for record in page:
            yield record
        if (cursor := page.next_cursor) is None:
            return


async def until_stopped(work: Coroutine[Any, Any, Any]) -> None:
    """Run `work`, and cancel it on SIGINT or SIGTERM."""
    loop = asyncio.get_running_loop()
    task = asyncio.ensure_future(work)
    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):  # Windows, where Ctrl-C cancels this task instead
            loop.add_signal_handler(number, task.cancel)
    try:
        await asyncio.wait([task])
    finally:
        task.cancel()
    if not task.cancelled():
        task.result()


def _as_typed(complaint: str) -> str:
    """The harness names the keyword that it objects to. Name the option instead."""
    keyword, _, rest = complaint.partition(": ")
    for parameter in click.get_current_context().command.params:
        if parameter.name in (keyword, keyword.removeprefix("created_")):
            return f"{parameter.opts[0]}: {rest}"
    return complaint


def _import_harness(app: str, config: str | None) -> Harness:
    module, _, name = app.partition(":")
    if not module or not name:
        raise click.UsageError(f"--app {app}: Write it as module:name, such as agent:harness.")
    if config:
        os.environ["PEV_CONFIG"] = os.path.abspath(os.path.expanduser(config))
    sys.path.insert(0, os.getcwd())
    try:
        found = functools.reduce(getattr, name.split("."), importlib.import_module(module))
    except SettingsError:
        raise
    except (Exception, SystemExit) as error:
        raise click.UsageError(
            f"--app {app} cannot be loaded: {type(error).__name__}: {error}. "
            "Name a module that can be imported from this folder, and the Harness in it."
        ) from error
    if not isinstance(found, Harness):
        raise click.UsageError(f"--app {app} is a {type(found).__name__}. Name a pev.Harness.")
    file = found.settings.file
    if config and os.path.realpath(file or "") != os.path.realpath(os.environ["PEV_CONFIG"]):
        raise click.UsageError(
            f"--app {app} has its own settings ({file or 'not from a file'}). Leave out --config."
        )
    return found
