"""The checks behind `pev doctor`."""

import os
from pathlib import Path

from pev._run.engine import Engine
from pev._run.lifecycle import Lifecycle
from pev.evidence.errors import StoreError
from pev.evidence.records.bundles import COMPLETENESS, Check, CheckStatus
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.runs import Run
from pev.evidence.store import Query
from pev.settings import Settings
from pev.settings.environment import names_variable
from pev.settings.live import LiveSettings


async def diagnose(lifecycle: Lifecycle, live: LiveSettings) -> list[Check]:
    checks = _of_settings(live.reread(), live.problem)
    try:
        async with lifecycle.engine() as engine:
            checks += await _of_store(engine)
    except StoreError as error:
        checks.append(Check(id="store", name="Store", status="failed", summary=str(error)))
    return checks + _of_file_modes(live.current())


def _check(name: str, problems: list[str], fine: str, level: CheckStatus = "warning") -> Check:
    """Passed, with the summary `fine`, if there are no problems."""
    id, summary = name.lower().replace(" ", "_"), " ".join(problems) or fine
    return Check(id=id, name=name, status=level if problems else "passed", summary=summary)


def _of_settings(settings: Settings, problem: str | None) -> list[Check]:
    notes = list(settings.notices)
    if not settings.enabled:
        notes.append('PEV is off. Set executionMode to "plan-execute-verify" to turn it on.')
    if not settings.plan_execute_verify.run_verification:
        notes.append("runVerification is false, so every run ends escalated.")
    where = f"PEV is on, by {settings.file}." if settings.file else "PEV is on."
    return [
        _check(
            "Settings", [problem] if problem else notes, where, "failed" if problem else "warning"
        ),
        _check("Posture", settings.posture().concerns(), "No unsafe public binding."),
    ]


async def _of_store(engine: Engine) -> list[Check]:
    store = engine.store
    await engine.recovery.sweep()
    await store.renew_lease(engine.claims.process, store.now())  # the smallest write there is
    damage = [f"{problem} Restore the store from a backup." for problem in await store.problems()]
    escalated = await store.page(Run, Query({"status": "escalated"}))
    count = f"{len(escalated)}{'+' if escalated.next_cursor else ''}"
    waiting, given_up = await store.outbox_size()
    size = await store.journal_size()
    paused = await store.page(LedgerEntry, Query({"is_pause": True, "status": "active"}, limit=1))
    to_resolve = f"Waiting for an operator: {count}. See `pev runs --status escalated`."
    unsent = f"Waiting to be sent: {waiting}. Given up: {given_up}. Check their receivers."
    return [
        _check("Store", damage, f"It can be read and written, and has {size:,} events.", "failed"),
        _check("Escalated runs", [to_resolve] if escalated else [], "None."),
        _check("Pauses", ["Some calls are paused. See `pev pauses`."] if paused else [], "None."),
        _check("Webhooks", [unsent] if waiting or given_up else [], "The outbox is empty."),
        _of_contracts(await store.page(Run, Query())),
    ]


def _of_contracts(latest: list[Run]) -> Check:
    """Each tool is named once, by its latest call."""
    found: dict[str, Check] = {}
    for run in latest:
        for check in run.verification.checks if run.verification and not run.holds_runs else ():
            if check.id == COMPLETENESS:
                found.setdefault(run.tool_name, check)
    tools: dict[str, list[str]] = {}
    for name, check in found.items():
        if check.status == "warning":
            tools.setdefault(check.summary, []).append(name)
    problems = [f"{', '.join(names)}: {lack}" for lack, names in tools.items()]
    return _check("Contracts", problems, "No tool of the latest runs lacks a part.")


def _of_file_modes(settings: Settings) -> list[Check]:
    if os.name != "posix":
        return [Check(id="file_modes", name="File modes", status="skipped", summary="Not POSIX.")]
    wanted: list[tuple[Path, int, str]] = []
    if isinstance(store := settings.store_location(), Path):
        wanted += [(Path(f"{store}{end}"), 0o077, "600") for end in ("", "-wal", "-shm")]
        if not _mode(store.parent) & 0o1000:  # in a sticky folder, only an owner can replace a file
            wanted.append((store.parent, 0o002, "o-w"))
    if settings.file:
        holds_key = any(h.secret and not names_variable(h.secret) for h in settings.webhooks)
        wanted.append((Path(settings.file), *((0o077, "600") if holds_key else (0o002, "o-w"))))
    problems = [
        f"{path} is open to other users. Run chmod {mode} on it."
        for path, forbidden, mode in wanted
        if _mode(path) & forbidden
    ]
    return [_check("File modes", problems, "No other user can reach the store.")]


def _mode(path: Path) -> int:
    try:
        return path.stat().st_mode
    except OSError:
        return 0
