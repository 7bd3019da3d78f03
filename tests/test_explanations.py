"""The pages that explain `pev` name what is really there."""

import re

import pytest

from tests.support import ROOT


@pytest.mark.parametrize("page", ["architecture.md", "guarantees.md"])
def test_every_file_that_a_page_names_exists(page):
    text = (ROOT / "docs" / page).read_text()
    named = re.findall(r"`((?:pev|evidence|tests|\.ci)/[\w./]+)`", text)
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_every_benchmark_has_its_place():
    names = re.findall(r'^    "(\w+)",$', (ROOT / "tests/benchmarks/__main__.py").read_text(), re.M)
    page = (ROOT / "docs/speed.md").read_text()
    placed = re.findall(r"`(\w+)`", "".join(re.findall(r"^## .*|^\| `\w+` ", page, re.M)))
    assert names and set(names) <= set(placed)
