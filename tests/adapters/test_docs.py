"""Runs the recipes of docs/guides/frameworks.md."""

import ast
import importlib
import json
import re
import sys

import pytest

from tests.adapters.shop import PAY, effects, pay
from tests.support import ROOT

PAGE = (ROOT / "docs/guides/frameworks.md").read_text()


def blocks(heading, language="python"):
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(rf"```{language}\n(.*?)```", section, re.DOTALL)


async def run_recipe(source, **names):
    await eval(compile(source, "recipe", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)


@pytest.mark.parametrize(
    ("heading", "name"),
    [
        ("OpenAI Agents SDK", "openai"),
        ("Pydantic AI", "pydantic"),
        ("LangChain", "langchain"),
        ("LangGraph", "toolnode"),
        ("Google ADK", "adk"),
    ],
)
async def test_the_recipe_pays_once_after_approval(heading, name, load_driver, open_harness):
    [settings] = blocks("Declaring tools", "json")
    harness = await open_harness(**json.loads(settings)["harness"])
    model = load_driver(name)(harness, [], [PAY]).model()

    await run_recipe("\n".join(blocks(heading)), harness=harness, model=model, pay=pay)

    [run] = await harness.runs()
    assert (run.status, run.approved, run.source_session_id) == ("verified", True, "order-17")
    assert effects() == ["paid 10"]


@pytest.mark.parametrize(
    ("module", "package", "extra"),
    [
        ("openai_agents", "agents", "openai-agents"),
        ("pydantic_ai", "pydantic_ai", "pydantic-ai"),
        ("langchain", "langchain.agents.middleware", "langchain"),
        ("adk", "google.adk.plugins.base_plugin", "adk"),
    ],
)
def test_a_missing_framework_names_the_documented_extra(monkeypatch, module, package, extra):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, f"pev.adapters.{module}", raising=False)
    command = f'pip install ".[{extra}]"'

    with pytest.raises(ImportError, match=re.escape(command)):
        importlib.import_module(f"pev.adapters.{module}")

    assert f"| `{extra}` |" in PAGE
