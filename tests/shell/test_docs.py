import doctest
import inspect
import re

import msgspec

from pev.shell import _table
from pev.shell._table import Entry
from tests.support import ROOT

PAGE = ROOT / "docs/reference/shell.md"


def test_the_examples_run():
    failed, attempted = doctest.testfile(str(PAGE), module_relative=False)
    assert attempted and not failed


def test_the_example_entry_loads_and_every_key_is_explained():
    example = re.search(r"\n\n( +\[.*?)\n\n", _table.__doc__, re.S)[1]
    assert msgspec.toml.decode(example, type=dict[str, Entry])["shuf gshuf"].output
    explained = re.findall(r'^    (\w+): .*\n    """', inspect.getsource(Entry), re.M)
    assert tuple(explained) == Entry.__struct_fields__
