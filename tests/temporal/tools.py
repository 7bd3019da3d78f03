"""Plain functions, which each test declares to its own harness."""

import asyncio
import time
from dataclasses import dataclass
from pathlib import Path

from temporalio import activity
from temporalio.exceptions import ApplicationError


@dataclass
class Order:
    item: str
    sizes: tuple[int, ...]


def effect():
    with open("effects", "a") as file:
        file.write("x")
    return effects()


def effects():
    return len(Path("effects").read_text()) if Path("effects").exists() else 0


async def charge(amount: int) -> str:
    effect()
    while Path("stall").exists():
        await asyncio.sleep(0.02)
    return f"charged {amount}"


async def ping() -> str:
    return "pong"


def pack(order: Order, *, label: bytes = b"none") -> tuple[Order, bytes]:
    effect()
    return Order(order.item.upper(), (*order.sizes, 9)), label


def block() -> str:
    effect()
    deadline = time.monotonic() + 60
    while not Path("go").exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    return activity.info().activity_type


async def sign_in(phrase: str, own: bool = False) -> str:
    if effect() > 1:
        return "in"
    if own:
        raise ApplicationError(f"{phrase} is wrong", phrase, type="Locked", non_retryable=True)
    raise ConnectionError(f"{phrase} is wrong") from ValueError(phrase)


async def opaque():
    effect()
    return object()


class Shop:
    def __init__(self, name):
        self.name = name

    def greet(self, customer: str) -> str:
        return f"{self.name} greets {customer}"


def stream():
    yield charge(10)
