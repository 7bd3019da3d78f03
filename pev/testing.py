"""For unit tests of your own tools and rules."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from pev._run.approver import Approver
from pev.errors import SettingsError
from pev.harness import Harness
from pev.settings.types import AuditSettings, StoreSettings

__all__ = ["isolated"]


@contextmanager
def isolated(
    harness: Harness,
    *,
    approve: bool | Approver = False,
    clock: Callable[[], datetime] | None = None,
) -> Iterator[Harness]:
    """Give your program's harness an empty, temporary store for the length of the block.

    Its tools, rules and budgets stay, and are enforced even in observe mode. No webhook is sent.
    `approve` answers each request at once, so that no test waits. `clock` is as for `Harness`.
    """
    if not harness.settings.enabled:
        raise SettingsError(
            'PEV is off, so a test would check nothing. Set executionMode to "plan-execute-verify".'
        )

    async def answer(run: object) -> bool:
        return bool(approve)

    with tempfile.TemporaryDirectory(prefix="pev-test-") as folder:
        settings = replace(
            harness.settings,
            observe=False,
            store=StoreSettings(url=str(Path(folder, "pev.db"))),
            snapshots=replace(harness.settings.snapshots, folder=None),
            audit=AuditSettings(),
            webhooks=(),
        )
        with harness._using(settings, approve if callable(approve) else answer, clock):
            yield harness
