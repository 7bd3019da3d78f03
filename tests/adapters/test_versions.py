"""An adapter refuses to load if its framework lacks a private name that it uses."""

import importlib
import sys

import pytest


@pytest.mark.parametrize(
    ("driver", "adapter", "module", "name"),
    [
        ("openai", "openai_agents", "agents._tool_invocation", "tool_invocation_approval_scope"),
        ("pydantic", "pydantic_ai", "pydantic_ai.toolsets.combined", "_CombinedToolsetTool"),
        ("langchain", "langchain", "langgraph._internal._scratchpad", "PregelScratchpad"),
        ("adk", "adk", "google.adk.workflow._tool_node", "_ToolNode"),
    ],
    indirect=["driver"],
)
def test_the_error_names_what_is_missing_and_a_version_that_works(
    monkeypatch, driver, adapter, module, name
):
    monkeypatch.delattr(importlib.import_module(module), name)
    monkeypatch.delitem(sys.modules, f"pev.adapters.{adapter}")

    with pytest.raises(ImportError, match=rf'^pev.s adapter cannot .*{name}.*pip install ".+==\d'):
        importlib.import_module(f"pev.adapters.{adapter}")
