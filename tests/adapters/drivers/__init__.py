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
# Those, and the other ways to stream, add tools at run time, and nest.
WAYS = {
    **DRIVERS,
    "openai-streaming": ("agents", "for_openai", "Streaming"),
    "openai-added": ("agents", "for_openai", "AddedTools"),
    "openai-handoff": ("agents", "for_openai", "AfterHandoff"),
    "openai-agent-tool": ("agents", "for_openai", "InAgentTool"),
    "pydantic-streaming": ("pydantic_ai", "for_pydantic", "Streaming"),
    "pydantic-added": ("pydantic_ai", "for_pydantic", "AddedTools"),
    "pydantic-capability": ("pydantic_ai", "for_pydantic", "AddedByCapability"),
    "pydantic-agent-tool": ("pydantic_ai", "for_pydantic", "InAgentTool"),
    "langchain-streaming": ("langchain.agents", "for_langchain", "Streaming"),
    "langchain-added": ("langchain.agents", "for_langchain", "AddedTools"),
    "langchain-subgraph": ("langchain.agents", "for_langchain", "InSubgraph"),
    "langchain-agent-tool": ("langchain.agents", "for_langchain", "InAgentTool"),
    "adk-streaming": ("google.adk", "for_adk", "Streaming"),
    "adk-live": ("google.adk", "for_adk", "Live"),
    "adk-added": ("google.adk", "for_adk", "AddedTools"),
    "adk-transfer": ("google.adk", "for_adk", "AfterTransfer"),
    "adk-agent-tool": ("google.adk", "for_adk", "InAgentTool"),
    "adk-workflow-agent": ("google.adk", "for_adk", "AgentInWorkflow"),
    "adk-workflow-tool": ("google.adk", "for_adk", "ToolInWorkflow"),
}
NEVER_PAUSE = ["pydantic-agent-tool", "adk-agent-tool", "adk-live"]
PAUSE_ONCE = [way for way in WAYS if way.startswith("adk")]
SESSION = "s1"


class Call(NamedTuple):
    id: str
    name: str
    args: Any


class Answer(NamedTuple):
    approved: bool
    reason: str | None = None
    by: str | None = None
    """Only the driver for ADK passes it on."""


@dataclass
class Turn:
    told: dict = field(default_factory=dict)
    """What the model last read, as text by call id."""
    paused: list = field(default_factory=list)
    saved: bytes = b""


class Base:
    session = SESSION
    needs_answer = False
    """Whether the framework pauses again without an answer, whatever an operator has decided."""

    def __init__(self, harness, tools, *batches, wait=True):
        self.harness, self.tools, self.batches, self.wait = harness, tools, batches, wait
        self.told = {}

    def outer(self, tools, call):
        """A plain driver of the same framework, for an agent that makes one call to reach this."""
        plain = importlib.import_module(type(self).__module__).Driver
        return plain(self.harness, tools, [call], wait=self.wait)

    def next_batch(self, told):
        """The model's part: note what it has read, and ask for the first batch not yet answered."""
        self.told = told
        return next((batch for batch in self.batches if batch[0].id not in told), [])


def load(name):
    _, module, driver = WAYS[name]
    return getattr(importlib.import_module(f"{__name__}.{module}"), driver)
