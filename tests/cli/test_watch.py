"""`pev pending --watch`, on a pseudo-terminal."""

import subprocess

from tests.cli.support import HOSTILE, HOSTILE_SHOWN, is_plain, process

WATCH = ("-m", "pev", "pending", "--watch")
PROMPT = "[q]uit: "


async def test_approve_reject_skip_and_quit(harness, park, screen):
    watch = screen(*WATCH, "--by", "on-call", columns=200)
    await watch.expect("Waiting for requests")
    runs = [await park(name, {"text": HOSTILE}) for name in "abcd"]

    shown = await watch.expect(PROMPT)
    assert runs[0].id in shown
    assert HOSTILE_SHOWN in shown
    assert is_plain(shown)
    for unclear in ("\n", "yes, but not yet\n"):
        watch.type(unclear)
        assert runs[1].id not in await watch.expect(PROMPT)
    watch.type("y\n")
    assert runs[1].id in await watch.expect(PROMPT)
    watch.type("n\n")
    await watch.expect("Reason")
    watch.type("Use staging\n")
    assert runs[2].id in await watch.expect(PROMPT)
    watch.type("s\n")
    assert runs[3].id in await watch.expect(PROMPT)
    watch.type("q\n")
    await watch.end()

    ended = [await harness.run(run.id) for run in runs]
    assert [(run.decision, run.decided_by, run.reason) for run in ended] == [
        ("proceed", "on-call", None),
        ("reject", "on-call", "Use staging"),
        ("require_approval", None, None),
        ("require_approval", None, None),
    ]


async def test_keys_typed_ahead_approve_nothing(harness, park, screen):
    watch = screen(*WATCH)
    await watch.expect("Waiting for requests")
    watch.type("y\ny\ny")
    await watch.expect("y\r\ny\r\ny")
    first, second = await park("a"), await park("b")
    assert first.id in await watch.expect(PROMPT)
    watch.type("\n")
    await watch.expect(PROMPT)
    watch.type("s\ny\ny\n")
    assert second.id in await watch.expect(PROMPT)
    watch.child.sendeof()
    await watch.end()
    assert not any(run.approved for run in await harness.runs())


async def test_a_request_decided_elsewhere_is_dropped_with_its_half_typed_answer(
    harness, park, screen
):
    first, second, third = await park("a"), await park("b"), await park("c")
    watch = screen(*WATCH)
    await watch.expect(PROMPT)
    watch.type("y")
    await harness.reject(second.id)
    await harness.reject(first.id, by="colleague")
    await watch.expect("Decided by colleague")
    shown = await watch.expect(PROMPT)
    assert third.id in shown
    assert second.id not in shown
    watch.type("\n")
    await watch.expect(PROMPT)
    watch.child.sendintr()
    await watch.end()
    assert not (await harness.run(third.id)).approved


def test_watch_needs_a_terminal(configure):
    configure()
    ended = process("pending", "--watch", stdin=subprocess.DEVNULL, start_new_session=True)
    assert ended.returncode == 2
    assert "needs a terminal" in ended.stderr
