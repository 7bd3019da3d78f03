import csv
import io
import json

import pytest

import pev


def rows(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


async def test_jsonl_is_the_harness_s_export(cli, harness, park):
    await harness.reject((await park(args={"a": "\u202e"}, session="s1")).id)
    await park(session="s2")
    result = await cli("export", "--session", "s1", "--include-evidence", "--include-governance")
    extras = {"include_evidence": True, "include_governance": True}
    wanted = [line async for line in harness.export(session_id="s1", **extras)]
    assert len(wanted) == 4
    assert list(map(json.loads, result.stdout.splitlines())) == wanted
    assert result.stdout.isascii()
    assert '"s1"' not in (await cli("export", "--anonymize")).stdout


async def test_csv_has_a_column_for_every_field(cli, harness, park):
    assert (await cli("export", "--format", "csv")).stdout.startswith('"schemaVersion",')
    await harness.reject((await park()).id)
    extras = ("--include-evidence", "--include-governance")
    lines = list(map(json.loads, (await cli("export", *extras)).stdout.splitlines()))
    table = rows(await cli("export", "--format", "csv", *extras))
    assert [row["type"] for row in table] == [line["type"] for line in lines]
    assert {key for line in lines for key in line} == set(table[0])


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        *((text, f"'{text}") for text in ("=1+1", "+1", "-1", "@A1", " \n=1", "\uff1d1")),
        ("\t=1\x1b", r"\t=1\x1b"),
        ('a,"b"\nZürich', 'a,"b"\nZürich'),
    ],
)
async def test_csv_cells_stay_text(cli, harness, text, cell):
    with pev.context(session_id=text):
        await harness.execute("echo", {}, lambda: text)
    result = rows(await cli("export", "--format", "csv"))[1]
    assert (result["sessionId"], result["result"]) == (cell, cell)
