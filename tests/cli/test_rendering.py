from hypothesis import given
from hypothesis import strategies as st

from pev.evidence.text import visible
from pev.terminal import block


@given(st.text(st.characters()), st.integers(1, 120))
def test_a_block_loses_nothing_and_obeys_nothing(text, width):
    shown = list(block(text, width, indent=0))
    assert all(line.isprintable() for line in shown)
    joined = "".join(("\n" if line[0] == "|" else "") + line[2:] for line in shown)
    assert joined[1:].split("\n") == [visible(line) for line in text.split("\n")]


def test_ordinary_text_in_any_script_is_left_alone():
    assert visible("Zürich 東京 Привет 🙂 C:\\new") == "Zürich 東京 Привет 🙂 C:\\new"
