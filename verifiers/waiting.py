"""Waits for an effect that takes time, and names the checks that can be stored as data."""

import json
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any, Self
from uuid import UUID

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from pev.evidence.records.bundles import Check
from pev.verifiers.call import Call, Unavailable
from pev.verifiers.callbacks import call_back, name_of
from pev.verifiers.command import CommandSucceeds
from pev.verifiers.effect import EffectCheck
from pev.verifiers.files import (
    FileAbsent,
    FileChanged,
    FileContains,
    FileEquals,
    FileExists,
    FileHasDigest,
)
from pev.verifiers.http import HttpResponds
from pev.verifiers.result import ResultIs
from pev.verifiers.sqlite import SqliteReturns
from pev.verifiers.templates import TemplateError

_Immediate = (
    FileExists
    | FileAbsent
    | FileChanged
    | FileContains
    | FileEquals
    | FileHasDigest
    | CommandSucceeds
    | HttpResponds
    | SqliteReturns
    | ResultIs
)


class Eventually(EffectCheck, frozen=True, tag="eventually"):
    """The check `that` passes at some time in the next `within` seconds."""

    that: _Immediate
    within: Annotated[float, Meta(gt=0)]
    every: Annotated[float, Meta(gt=0)] = 0.1

    def __post_init__(self) -> None:
        if not callable(self.that) or not (self.within > 0 and self.every > 0):
            raise ValueError("Give a check, and positive numbers of seconds")

    @property
    def name(self) -> str:
        return f"eventually_{check_name(self.that)}"

    @property
    def looks_at_world(self) -> bool:
        return not isinstance(self.that, EffectCheck) or self.that.looks_at_world

    def seconds(self, default: float) -> float:
        last_try = self.that.seconds(default) if isinstance(self.that, EffectCheck) else default
        return self.within + last_try

    def rooted(self, directory: str) -> Self:
        return replace(self, that=self.that.rooted(directory))

    async def __call__(self, call: Call) -> Any:
        import anyio

        deadline = anyio.current_time() + self.within
        while anyio.current_time() < deadline:
            try:
                answer = await call_back(self.that, call)
                if answer is True or getattr(answer, "status", None) in ("passed", "warning"):
                    return answer
            except (Unavailable, TemplateError):
                raise
            except Exception:  # a service that is still starting refuses connections
                pass
            await anyio.sleep(min(self.every, max(0, deadline - anyio.current_time())))
        answer = await call_back(self.that, call)
        if answer is False:
            answer = Check(status="failed", summary="It returned False.")
        if isinstance(answer, Check) and answer.status == "failed":
            return replace(answer, summary=f"After {self.within:g} s: {answer.summary}")
        return answer


StoredCheck = _Immediate | Eventually


def check_name(check: Any) -> str:
    return check.name if isinstance(check, EffectCheck) else name_of(check)


def waits(check: Any) -> bool:
    """Whether the check allows for an effect that comes after the tool has returned."""
    return isinstance(check, Eventually)


def as_data(check: Any) -> dict[str, Any] | None:
    """The check as JSON, if it can be made again from that."""
    if not isinstance(check, EffectCheck):
        return None
    try:
        # Bytes and times have a JSON form too, but would come back as text.
        exact = msgspec.to_builtins(check, builtin_types=(bytes, datetime, date, Decimal, UUID))
        data: dict[str, Any] = json.loads(json.dumps(exact, allow_nan=False))
        from_data(data)
    except (TypeError, ValueError, msgspec.MsgspecError):
        return None
    return data


def from_data(data: dict[str, Any]) -> EffectCheck:
    check: EffectCheck = msgspec.convert(data, StoredCheck)
    return check
