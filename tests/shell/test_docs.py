import doctest
import re

import msgspec

from pev.shell._table import Entry
from tests.support import ROOT

PAGE = ROOT / "docs/reference/shell.md"


def test_the_examples_run():
    failed, attempted = doctest.testfile(str(PAGE), module_relative=False)
    assert attempted and not failed


def test_the_example_entry_loads_and_every_key_is_explained():
    text = PAGE.read_text()
    example = re.search(r"```toml\n(.*?)```", text, re.S)[1]
    assert msgspec.toml.decode(example, type=dict[str, Entry])["shuf gshuf"].output
    assert [key for key in Entry.__struct_fields__ if f"| `{key}` |" not in text] == []
