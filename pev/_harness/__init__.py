"""`Harness`, put together from one part for each of its jobs."""

from pev._harness.access import Access
from pev._harness.auditing import Auditing
from pev._harness.copying import Copying
from pev._harness.governance import Governance
from pev._harness.operating import Operating
from pev._harness.planning import Planning
from pev._harness.records import Records
from pev._harness.reports import Reports
from pev._harness.undoing import Undoing


class Harness(
    Planning, Operating, Undoing, Records, Governance, Reports, Auditing, Copying, Access
):
    """Governs tool calls, and lets operators see and decide their runs.

    `settings` is a path, a mapping or a `Settings`; by default `$PEV_CONFIG`, else `./pev.json`.
    Finding no file raises `SettingsError`.

    `approver` is the host's own approval flow. It is given the pending `Run` and returns a bool
    or a `Decision`, racing the operators. If it raises or returns anything else, the call is
    rejected. `verifiers` are checks that run on every governed call.

    Use it with `async with`. One that nobody opened opens itself when first needed.
    """
