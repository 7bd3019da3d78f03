"""`pev doctor`."""

import asyncio
import os
from contextlib import AsyncExitStack, suppress

import click

from pev import Check, SettingsError, StoreError
from pev.cli.exits import REFUSED
from pev.cli.options import app_option, config_option, json_option
from pev.cli.output import listing, print_json, say, width
from pev.cli.running import load_harness
from pev.evidence.files.programs import find_program
from pev.evidence.records.bundles import CheckStatus
from pev.evidence.text import count
from pev.settings import Settings
from pev.settings.types import SandboxSettings
from pev.terminal import hanging


@click.command()
@app_option
@json_option
@config_option
def doctor(as_json: bool) -> None:
    """Check the settings, the store, file modes and posture.

    Exits 1 if a check fails, or the settings cannot be read. A warning is not a failure.
    """
    checks = asyncio.run(_diagnose())
    failed = [check for check in checks if check.status == "failed"]
    if as_json:
        print_json(listing(checks))
    else:
        column = max(len(check.name) for check in checks)
        for check in checks:
            say(*hanging(f"{check.status:<8} {check.name:<{column}}  ", check.summary, width()))
        warnings = sum(check.status == "warning" for check in checks)
        say("", f"{count(len(failed), 'failure')}, {count(warnings, 'warning')}.")
    if failed:
        raise click.exceptions.Exit(REFUSED)


async def _diagnose() -> list[Check]:
    try:
        harness = load_harness()
        async with AsyncExitStack() as stack:
            with suppress(StoreError):  # a broken store is a finding like any other
                await stack.enter_async_context(harness)
            return [*await harness.diagnose(), _of_sandbox(harness.settings)]
    except SettingsError as error:
        return [Check(id="settings", name="Settings", status="failed", summary=str(error))]


def _of_sandbox(settings: Settings) -> Check:
    """Only a warning where the settings show that `pev.tools.shell` is in use."""
    from pev.tools._bubblewrap import why_unusable  # slow to import, and other commands need none

    folder = os.path.realpath(settings.workspace_folder() or os.curdir)
    status: CheckStatus = "passed"
    summary = "bubblewrap works, so pev.tools.shell can confine commands."
    if (problem := why_unusable(find_program("bwrap", folder))) is not None:
        status = "skipped" if settings.sandbox == SandboxSettings() else "warning"
        summary = f"pev.tools.shell would not be confined: {problem}"
    return Check(id="sandbox", name="Sandbox", status=status, summary=summary)
