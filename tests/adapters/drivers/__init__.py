"""Drives each real framework with a scripted model, behind one interface.

A driver is made from a harness, plain functions for tools, and the batches of calls that the model
will ask for. `resume` always starts from the bytes that a pause saved, so it can be repeated, and
done in another process.
"""

import importlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

# For each: the package that it needs, and its module and class here.
DRIVERS = {
    "openai": ("agents", "for_openai", "Driver"),
    "pydantic": ("pydantic_ai", "for_pydantic", "Driver"),
    "langchain": ("langchain.agents", "for_langchain", "Driver"),
    "langchain-sync": ("langchain.agents", "for_langchain", "SyncDriver"),
    "toolnode": ("langchain.agents", "for_langchain", "NodeDriver"),
    "toolnode-sync": ("langchain.agents", "for_langchain", "SyncNodeDriver"),
    "adk": ("google.adk", "for_adk", "Driver"),
}
SESSION = "s1"


class Call(NamedTuple):
    id: str
    name: str
    args: Any


class Answer(NamedTuple):
    approved: bool
    reason: str | None = None


@dataclass
class Turn:
    told: dict = field(default_factory=dict)
    """What the model last read, as text by call id."""
    paused: list = field(default_factory=list)
    saved: bytes = b""


class Base:
    def __init__(self, harness, tools, *batches, wait=True):
        self.harness, self.tools, self.batches, self.wait = harness, tools, batches, wait
        self.told = {}

    def next_batch(self, told):
        """The model's part: note what it has read, and ask for the first batch not yet answered."""
        self.told = told
        return next((batch for batch in self.batches if batch[0].id not in told), [])


def load(name):
    _, module, driver = DRIVERS[name]
    return getattr(importlib.import_module(f"{__name__}.{module}"), driver)
