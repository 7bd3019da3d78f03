"""What ran is what was approved: arguments are copied, and distinct values never share a digest."""

import asyncio
import dataclasses
import enum
import math
import threading
from collections import OrderedDict, namedtuple
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import msgspec
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pev
from pev._tools.arguments import Arguments
from tests.support import last_run, run_in


class Colour(enum.StrEnum):
    RED = "a"
    BLUE = "b"


@dataclasses.dataclass
class Point:
    x: int


@dataclasses.dataclass
class Other:
    x: int


class Struct(msgspec.Struct):
    x: int


class Model(pydantic.BaseModel):
    x: int = 1
    pin: pydantic.SecretStr | None = None
    link: pydantic.HttpUrl | None = None


NOON = datetime(2026, 1, 1, 12)
VALUES = [
    *(None, True, False, 0, 1, -1, 1.0, 0.0, -0.0, math.nan, math.inf, -math.inf),
    *(2**64, 2**64 + 1, 10**5000),
    *("", "1", "a", "YQ==", "None", "\ud800", "\ud801", "\\ud800", "é", "e\u0301", "\0"),
    *(b"", b"a", b"\xff", bytearray(b"a"), Path("a"), Colour.RED, Colour.BLUE),
    *([], (), {}, set(), frozenset(), [[]], [1], (1,), {1}, ["a", "b"], ["ab"], [["a"], "b"]),
    *({1: 1}, {"1": 1}, {"x": 1}, {"x": None}, {(1, 2): 1}),
    *(OrderedDict(a=1, b=2), OrderedDict(b=2, a=1)),
    *(NOON, NOON.replace(tzinfo=UTC), NOON.replace(tzinfo=timezone(timedelta(hours=1)))),
    *(NOON.replace(fold=1), date(2026, 1, 1), "2026-01-01", time(12), timedelta(1)),
    *(Decimal(1), Decimal("1.0"), UUID(int=1), str(UUID(int=1))),
    *(Point(1), Point(2), Other(1), Struct(1), namedtuple("Pair", "x")(1)),
    *(Model(), Model(x=1), Model(pin="1111"), Model(pin="2222"), Model(link="http://a.invalid")),
]


def digest(value):
    return Arguments({"value": value}).digest


def test_lookalike_values_have_distinct_and_stable_digests():
    assert len({digest(value) for value in VALUES}) == len(VALUES)
    assert [digest(value) for value in VALUES] == [digest(value) for value in VALUES]
    assert digest({"a": 1, "b": {2, 10}}) == digest({"b": {10, 2}, "a": 1})
    assert Arguments({"a": "b", "c": ""}).digest != Arguments({"a": "", "c": "b"}).digest


data = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(0, 2)
    | st.text("a:1", max_size=2)
    | st.binary(max_size=1),
    lambda inner: st.lists(inner, max_size=2) | st.lists(inner, max_size=2).map(tuple),
    max_leaves=4,
)


@given(st.lists(data, max_size=30))
def test_digests_agree_exactly_when_values_do(values):
    assert len({digest(value) for value in values}) == len({repr(value) for value in values})


async def test_every_supported_value_reaches_the_tool_and_the_caller(open_harness):
    async def yes(run):
        return True

    harness = await open_harness(approver=yes)

    @harness.tool(risk="high")
    async def echo(value):
        return value

    for value in VALUES:
        back = await echo(value)
        assert (type(back), digest(back)) == (type(value), digest(value))


def looped():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    "value", [object(), threading.Lock(), [print], iter([]), looped()], ids=type
)
async def test_an_argument_that_cannot_be_digested_is_refused_by_name(harness, value):
    with pytest.raises(pev.Rejected, match="argument odd"):
        await harness.execute("tool", {"fine": 1, "odd": value}, pytest.fail)


async def test_nobody_can_change_the_arguments_once_the_call_is_made(open_harness):
    asked = asyncio.Event()

    async def meddling_approver(run):
        run.arguments["order"]["amount"] = 2
        asked.set()
        await asyncio.Event().wait()

    def meddling_risk(call):
        call.args["order"]["amount"] = 3
        return "high"

    harness = await open_harness(approver=meddling_approver)

    @harness.tool(risk=meddling_risk, verify=[lambda call: call.args["order"] == {"amount": 100}])
    async def pay(order):
        return order.pop("amount")

    order = {"amount": 100}
    task = asyncio.create_task(pay(order))
    await asked.wait()
    order["amount"] = 1
    run = await run_in(harness, "awaiting_approval")
    assert run.arguments == {"order": {"amount": 100}}
    await harness.approve(run.id)
    assert await task == 100


async def test_defaults_are_applied_before_the_digest(harness):
    calls = []

    @harness.tool
    async def send(to, urgent=False):
        calls.append(to)

    with pev.context(call_id="c"):
        await send("a")
        await send(urgent=False, to="a")
        await send("a", urgent=0)
    assert len(calls) == 2


async def test_a_frameworks_context_is_passed_on_but_is_no_argument(harness):
    injected = type("RunContext", (), {"__module__": "pydantic_ai._run_context"})()

    @harness.tool
    async def tool(ctx, text, config: "RunnableConfig"):  # noqa: F821
        return ctx is injected

    assert await tool(injected, "hi", {"callbacks": object()})
    assert (await last_run(harness)).arguments == {"text": "hi"}
