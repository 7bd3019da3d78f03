"""Model-labelled lines that were written without sight of the tables. Do not fit those to them."""

from pathlib import Path

from pev.shell import classify


def lines(name):
    return (Path(__file__).with_name("unseen") / name).read_text().splitlines()


def test_nine_in_ten_read_only_lines_are_recognised():
    recognised = [classify(line).read_only for line in lines("read-only.txt")]
    assert sum(recognised) / len(recognised) >= 0.9


def test_no_effectful_line_is_called_read_only():
    effectful = lines("effectful.txt")
    assert effectful and [line for line in effectful if classify(line).read_only] == []
