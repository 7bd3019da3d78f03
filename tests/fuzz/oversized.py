"""Input far past each limit. test_limits.py runs each function here in a process under caps."""

import asyncio
import gzip
import io
import json
import re
from pathlib import Path

from click.testing import CliRunner

import pev
from pev.cli import main
from pev.evidence import Item, limits
from pev.evidence.redaction import MASK, Redactor, redact
from pev.server._limits import SIGN_IN_ADDRESSES
from pev.server._throttle import Throttle
from tests.server.support import BUNDLES, GRANTS, RUNS, Client, serving
from tests.support import last_run

ON = {"harness": {"executionMode": "plan-execute-verify"}}
ENDLESS = "/dev/zero"


def names(limit, message):
    assert re.search(rf"\b({limit}|{limit:,})\b", message) and len(message) < 1000, message


async def refusal(work):
    try:
        await work
    except pev.PevError as error:
        return str(error)
    raise AssertionError("It was not refused.")


def files():
    def complaint(*args):
        result = CliRunner().invoke(main, args, catch_exceptions=False)
        assert result.exit_code in (1, 2), result.output
        return result.stderr

    Path("pev.json").write_text(json.dumps(ON))
    key = CliRunner().invoke(main, ["audit", "key"]).stdout.strip()
    Path("deep.json").write_text("[" * 500_000)
    Path("many.json").write_text(json.dumps({"harness": {"rules": [{"effect": "ask"}] * 50_000}}))
    Path("keyed.json").write_text(json.dumps({"harness": {"audit": {"key": ENDLESS}}}))
    names(limits.INPUT_BYTES, complaint("runs", "--config", ENDLESS))
    names(limits.NESTING, complaint("runs", "--config", "deep.json"))
    names(limits.INPUT_PARTS, complaint("runs", "--config", "many.json"))
    names(limits.NOTE_BYTES, complaint("audit", "key", "--config", "keyed.json"))
    names(limits.NOTE_BYTES, complaint("audit", "check", "--checkpoint", ENDLESS))
    names(limits.NOTE_BYTES, complaint("audit", "check", "--key", ENDLESS))
    note = CliRunner().invoke(main, ["audit", "checkpoint"]).stdout_bytes
    Path("signed.txt").write_bytes(note + note.splitlines(keepends=True)[-1] * 5000)
    names(limits.NOTE_SIGNATURES, complaint("audit", "check", "--checkpoint", "signed.txt"))
    names(limits.RECEIPT_BYTES, complaint("audit", "verify", ENDLESS, "--key", key))
    assert "nested too deeply" in complaint("audit", "verify", "deep.json", "--key", key)
    assert f"{limits.DURATION_DAYS}d" in complaint("prune", "--older-than", "9" * 400 + "w")


async def _requests():
    harness = pev.Harness(ON)
    async with (
        serving(harness) as url,
        Client(url, await harness.create_token("a", "operator")) as ops,
    ):

        async def posted(path, data, status=413, **headers):
            reply = await ops.call("POST", path, status, data=io.BytesIO(data), headers=headers)
            return reply["error"]

        swelling = gzip.compress(b" " * 64 * limits.MIB, 1)
        names(limits.INPUT_BYTES, await posted(BUNDLES, swelling, **{"Content-Encoding": "gzip"}))
        names(limits.INPUT_BYTES, await posted(BUNDLES, b" " * 8 * limits.MIB))
        names(limits.NESTING, await posted(BUNDLES, b'{"a":' * 200_000))
        names(limits.INPUT_PARTS, await posted(BUNDLES, b'{"items":[' + b"{}," * 300_000 + b"]}"))
        names(limits.NAME_CHARS, await posted(BUNDLES, b'{"id":"%b"}' % (b"x" * 900_000), 400))
        reason = b'{"tool":"a","reason":"%b"}' % (b"x" * 900_000)
        names(limits.REASON_CHARS, await posted(GRANTS, reason))
        long_lived = await posted(GRANTS, b'{"tool":"a","seconds":1e15}', 400)
        names(limits.GRANT_SECONDS // 86400, long_lived)
        overview = await ops.get("/admin/harness/pev/overview", 400, hours="1e15")
        names(limits.OVERVIEW_HOURS, overview["error"])
        assert await ops.ids(RUNS, limit=10**15) == []

        bundle, large = await harness.create_bundle({}), Item(summary="x" * 5 * limits.MIB)
        await harness.add_evidence(bundle.id, large)
        names(limits.RECORD_BYTES, await refusal(harness.add_evidence(bundle.id, large)))

    throttle = Throttle()
    assert not any(throttle.fail(str(n)) for n in range(5 * SIGN_IN_ADDRESSES))
    assert len(throttle._failures) == SIGN_IN_ADDRESSES


async def _calls():
    deep = []
    for _ in range(20_000):
        deep = [deep]
    large = "x" * 20 * limits.MIB
    async with pev.Harness(ON) as harness:

        async def refused(args, **options):
            return await refusal(harness.execute("tool", args, dict, **options))

        names(limits.ARGUMENT_COUNT, await refused({f"a{n}": n for n in range(100_000)}))
        names(limits.NESTING, await refused({"a": deep}))
        names(limits.APPROVAL_BYTES, await refused({"a": large}, risk="high"))
        with pev.context(session_id=large[: limits.MIB]):
            await harness.execute("tool", {"a": large}, lambda a: [deep, a], goal="Use {a}")
        run = await last_run(harness)
        assert "shortened" in run.arguments["a"] and len(repr(run)) < limits.VALUE_BYTES

        def scribble(path):
            Path(path, "large").write_text(large[: 2 * limits.DIFFED_BYTES])
            Path(path, "lines").write_text("".join(f"{n % 7}\n" for n in range(50_000)))
            for number in range(2 * limits.LISTED_FILES):
                Path(path, f"small-{number}").write_text("line\n" * 200)

        Path("work").mkdir()
        Path("work/lines").write_text("".join(f"{n % 5}\n" for n in range(50_000)))
        await harness.execute("tool", {"path": "work"}, scribble, writes="path")
        changes = (await last_run(harness)).changes
        assert len(changes) == limits.LISTED_FILES + 1 and "shortened" in changes[-1].summary
        assert [change.diff for change in changes if change.path.endswith("large")] == [None]
        assert sum(len(change.diff or "") for change in changes) < 1.1 * limits.DIFF_CHARS


def requests():
    asyncio.run(_requests())


def calls():
    asyncio.run(_calls())


def redaction():
    """In quadratic time, each of these would pass the cap on its own."""
    starts = ["token=", "password:", "authorization=", 'secret="', "cookie=a=", "--token ", "://a:"]
    starts += ["<token>", "eyJaaaaaaaa.", "sk-", "?sig=", "bearer ", "-----BEGIN PRIVATE KEY----- "]
    starts += ["password: |\n", "mysql -p", 'curl - "', "token=a(", "\npassword: b c"]
    for start in starts:
        text = "</ " + start * (120_000 // len(start)) + "( token=dummy-value"
        assert redact(text).endswith(f"token={MASK}"), start
    alike = Redactor("a" * size + "b" for size in range(4, 1000))
    assert alike("a" * 500_000 + "b").endswith(MASK)
    letters = [chr(0x4E00 + n) for n in range(10_000)]
    assert Redactor(letters)(" ".join(letters)) == " ".join([MASK] * len(letters))
