"""A program that was written against a release keeps working in every later one."""

import inspect
import re
import subprocess
import sys

import pytest

import pev
from tests.release import interface
from tests.support import require_module


def assert_unchanged(frozen, present):
    assert sorted(frozen - present) == [], "this breaks programs that use a release"
    assert sorted(present - frozen) == [], "to release it: python -m tests.release.interface"


def test_names_signatures_settings_flags_and_routes_are_as_released():
    frozen = {fact for fact in interface.frozen() if not fact.startswith("pev.adapters.")}
    assert_unchanged(frozen, interface.core())


@pytest.mark.parametrize("module", interface.ADAPTERS)
def test_each_adapter_is_as_released(module):
    require_module(interface.ADAPTERS[module])
    frozen = {fact for fact in interface.frozen() if fact.startswith(f"{module}.")}
    assert_unchanged(frozen, set(interface.of_module(module)))


@pytest.mark.parametrize(
    ("later", "breaks"),
    [
        (lambda a, b=1, *, c=2, d=3: None, False),
        (lambda a, b=1, *, c=2, d: None, True),
        (lambda a, d=3, b=1, *, c=2: None, True),
        (lambda a, b=0, *, c=2: None, True),
        (lambda a, *, b=1, c=2: None, True),
        (lambda z, b=1, *, c=2: None, True),
    ],
)
def test_a_break_is_told_from_an_addition(later, breaks):
    released = set(interface.of_function("f", lambda a, b=1, *, c=2: None))
    assert bool(released - set(interface.of_function("f", later))) == breaks


def test_each_public_module_is_there_after_a_plain_import():
    program = f"import pev; {'; '.join(f'{name}.__all__' for name in interface.MODULES[::-1])}"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_what_the_harness_returns_can_be_imported():
    methods = inspect.getmembers(pev.Harness, inspect.iscoroutinefunction)
    returns = [inspect.signature(one).return_annotation for name, one in methods if name[0] != "_"]
    named = set(re.findall(r"\bpev\.[\w.]*\.(\w+)", repr(returns)))
    assert "Report" in named
    assert named - {*pev.__all__, *pev.evidence.__all__} == {"CopyReport", "Session"}
