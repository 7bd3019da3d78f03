"""Patterns that are compiled when first used."""

import importlib
import re
from pathlib import Path

import pytest

from pev.evidence.lazy_regex import LazyRegex, regex

ROOT = Path(__file__).parents[2]


def test_a_pattern_is_compiled_with_its_flags_only_when_used():
    assert regex("a", re.IGNORECASE).sub("b", "Aa") == "bb"
    broken = regex("(")
    with pytest.raises(re.error):
        broken.match("")


def test_every_pattern_of_pev_compiles():
    modules = [
        importlib.import_module("pev." + ".".join(parts).removeprefix("pev."))
        for folder in ("pev", "evidence", "verifiers", "server")
        for file in (ROOT / folder).rglob("*.py")
        if "lazy_regex import" in file.read_text()
        for parts in [file.relative_to(ROOT).with_suffix("").parts]
    ]
    found = [each for module in modules for each in vars(module).values()]
    patterns = [each.pattern for each in found if isinstance(each, LazyRegex)]
    assert len(patterns) > len(modules) > 0
