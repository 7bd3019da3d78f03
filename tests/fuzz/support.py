"""Awkward values, and ways to damage good input with them.

The tests are seeded and short. `PEV_FUZZ=50 pytest tests/fuzz --timeout=0` tries 50 times as many
examples, from a new seed.
"""

import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

SCALE = int(os.environ.get("PEV_FUZZ", "1"))

TIMES = [
    *("0001-01-01T00:00:00Z", "0002-01-01T00:00:00+23:59", "9999-12-31T23:59:59.9999999Z"),
    *("9999-12-31T23:59:59-23:59", "1969-12-31", "2026-02-30", "2026-W01-1", "20260131T24"),
]
NUMBERS = [
    *("0", "-1", "1", "0.5", "1e-320", "1e308", "1e999", "nan", "-inf", "9" * 20, "9" * 5000),
    *(str(2**53 - 1), str(2**63), "\u0663", "\u00b2", "1_0"),
]
WORDS = [
    *("", " ", ".", "*", "[", "[z-a]", "%", "%s", "{", "{id}", "{a.0}", "\\", '"', "'", "=", "-"),
    *("\n", "\x1b[2J", "\u202e", "\udcff", "\U0001f600", "\u0130", "x" * 201, "null", "true"),
    *("~no-such-user", "env:", "env:\udcff", "password=hunter22", "pev_", "7fffffffffffffff.0"),
]

texts = st.one_of(
    st.sampled_from([*WORDS, "\0", "\ud800", "a/b", "env:\ud800", "~\0"]),
    st.sampled_from(TIMES + NUMBERS),
    st.text(st.characters(), max_size=12),
)
scalars = st.one_of(
    texts,
    st.sampled_from([None, True, False, 0, -1, 2**53 - 1, 2**63, 10**400, 1e308, 5e-324]),
    st.floats(),
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=4,
)


def examples(number):
    return settings(
        max_examples=number * SCALE,
        derandomize=SCALE == 1,
        suppress_health_check=list(HealthCheck),
    )


def _places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _places(item, (*path, key))


def _changed(value, path, how, new, name):
    if not path:
        return {**value, name: new} if how == "add" and isinstance(value, dict) else new
    copy, key = value.copy(), path[0]
    if len(path) == 1 and how == "drop":
        del copy[key]
    else:
        copy[key] = _changed(value[key], path[1:], how, new, name)
    return copy


@st.composite
def damaged(draw, document):
    """A JSON value with one or two parts replaced, dropped or added."""
    for _ in range(draw(st.integers(1, 2))):
        path = draw(st.sampled_from(list(_places(document))[::-1]))
        how = draw(st.sampled_from(["replace", "replace", "replace", "drop", "add"]))
        document = _changed(document, path, how, draw(texts | values), draw(texts))
    return document


@st.composite
def garbled(draw, data):
    """Bytes or text with one stretch replaced."""
    start = draw(st.integers(0, len(data)))
    new = draw(st.binary(max_size=4) if isinstance(data, bytes) else texts)
    return data[:start] + new + data[start + draw(st.sampled_from([0, 1, 2, 40, len(data)])) :]
