"""Asks for approval on a terminal: `pev.Harness(approver=pev.terminal.approver)`.

The rest of this module is how a request is shown and asked about, which the command line shares.
"""

import getpass
import json
import logging
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal, Self

import anyio

from pev import Decision, Run
from pev.evidence import Fidelity
from pev.evidence.records.files import FileChange
from pev.evidence.text import count, visible

__all__ = ["approver"]

Field = tuple[str, str | None]

_NOTES = {
    "redacted": "secrets are masked",
    "preview": "shortened",
    "described": "not JSON, so shown as described",
}
_FINAL = "cannot be undone"
_LABEL_WIDTH = 11
_POLL_SECONDS = 0.05
_SETTLE_SECONDS = 1.0

_turns: list[object] = []
"""Who wants the terminal, in order. Not a lock of one event loop: each sync tool has its own."""


async def approver(run: Run) -> Decision:
    """Show the request on this process's terminal, and return the answer typed there.

    Requests are asked about one at a time. With no terminal, or if the question is skipped, this
    waits until the operators decide or the request expires.
    """
    turn = object()
    _turns.append(turn)
    try:
        while _turns[0] is not turn:
            await anyio.sleep(_POLL_SECONDS)
        with Terminal() as terminal:
            answer = await terminal.ask(describe_request(run, terminal.width))
        if isinstance(answer, Decision):
            return answer
    except OSError:
        logging.getLogger("pev").warning(
            "There is no terminal to ask on, so run %s waits for an operator: `pev pending`.",
            run.id,
        )
    finally:
        _turns.remove(turn)
    while True:
        await anyio.sleep_forever()


class Terminal:
    """This process's terminal, whatever its standard streams are. `OSError` if it has none."""

    _withdrawn_at = -_SETTLE_SECONDS

    def __init__(self) -> None:
        if os.name != "posix":
            raise OSError("Asking on a terminal needs a POSIX system.")
        # A descriptor of its own, since making the host's non-blocking would break the host.
        flags = os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK
        try:
            self._fd = os.open(os.ttyname(0), flags)
        except OSError:
            self._fd = os.open("/dev/tty", flags)
        self._encoding = os.device_encoding(self._fd) or "utf-8"
        self._typed = b""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._fd)

    @property
    def width(self) -> int:
        return os.get_terminal_size(self._fd).columns or 80

    async def ask(
        self, lines: Iterable[str], *, by: str | None = None, may_quit: bool = False
    ) -> Decision | Literal["skip", "quit"]:
        """Show the lines and ask about them. Only what is typed after they are shown counts."""
        import termios

        while self._in_background():
            await anyio.sleep(_POLL_SECONDS)
        try:
            await self._write("\n".join(["", *lines, ""]))
            # Someone who was about to answer a question that has just gone must not answer this.
            await anyio.sleep_until(Terminal._withdrawn_at + _SETTLE_SECONDS)
            with suppress(termios.error):  # a terminal that has hung up fails the read too
                termios.tcflush(self._fd, termios.TCIFLUSH)
            self._typed = b""
            return await self._answer(by or _user(), may_quit)
        except EOFError:
            await self._write("\n")
            return "quit"
        except anyio.get_cancelled_exc_class():
            Terminal._withdrawn_at = anyio.current_time()
            with suppress(OSError, termios.error):
                termios.tcflush(self._fd, termios.TCIFLUSH)
                os.write(self._fd, b"\nNo answer is needed here any more.\n")
            raise

    async def _answer(self, by: str, may_quit: bool) -> Decision | Literal["skip", "quit"]:
        while True:
            choices = "[y]es, [n]o, [s]kip" + ", [q]uit" * may_quit
            match (await self._read_line(f"Approve? {choices}: ")).casefold():
                case "y" | "yes":
                    return Decision(True, by)
                case "n" | "no":
                    reason = await self._read_line("Reason to give the agent (optional): ")
                    return Decision(False, by, reason or None)
                case "s" | "skip":
                    await self._write("Left to the other operators.\n")
                    return "skip"
                case "q" | "quit" if may_quit:
                    return "quit"

    async def _read_line(self, prompt: str) -> str:
        await self._write(prompt)
        while b"\n" not in self._typed:
            await anyio.wait_readable(self._fd)
            with suppress(BlockingIOError):
                if not (data := os.read(self._fd, 4096)):
                    raise EOFError
                self._typed += data.replace(b"\r", b"\n")
        line, _, self._typed = self._typed.partition(b"\n")
        return line.decode(self._encoding, "replace").strip()

    async def _write(self, text: str) -> None:
        data = memoryview(text.encode(self._encoding, "backslashreplace"))
        while data:
            try:
                data = data[os.write(self._fd, data) :]
            except BlockingIOError:
                await anyio.wait_writable(self._fd)

    def _in_background(self) -> bool:
        """A background job that reads its terminal is stopped, and the whole agent with it."""
        try:
            return os.tcgetpgrp(self._fd) != os.getpgrp()
        except OSError:  # not the controlling terminal, so job control does not apply
            return False


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "operator"


def describe_request(run: Run, width: int | None, caller: str | None = None) -> list[str]:
    """All that an approver must see, with nothing shortened."""
    left = run.expires_at_utc - datetime.now(UTC) if run.expires_at_utc else None
    about: list[Field] = [
        subject(run),
        ("Goal", run.goal),
        ("Risk", run.risk_level),
        ("Why ask", run.approval_reason),
        *votes(run),
        ("Asked by", asker(run)),
        ("Runs in", place(run)),
        ("Caller", caller),
        ("Time left", None if left is None else span(left.total_seconds())),
    ]
    warnings = list(run.warnings)
    if not run.undoable and not any(_FINAL in warning for warning in warnings):
        part = "A step of this plan" if run.kind == "plan" else "This call"
        warnings.append(f"{part} {_FINAL}: its tool declares no way back.")
    return [
        f"Request {run.id}",
        *fields(about, width),
        *intent(run, width),
        *arguments(run, width),
        *file_changes("Would change", run.preview, width),
        *fields([("Warning", warning) for warning in warnings], width),
    ]


def subject(run: Run) -> Field:
    if run.kind == "plan" and run.arguments:
        return "Plan", f"{count(len(run.arguments), 'step')}, under one approval"
    return "Tool", run.tool_name


def votes(run: Run) -> list[Field]:
    """Who has agreed, who still must, and what they changed."""
    return [
        ("Edited", str(run.edit) if run.edit else None),
        ("Agreed", ", ".join(run.approvers) if run.quorum else None),
        ("Needs", run.still_needs),
    ]


def asker(run: Run) -> str | None:
    who = {
        "actor": run.actor_id,
        "session": run.source_session_id,
        "channel": run.channel_id,
        "sender": run.sender_id,
    }
    return ", ".join(f"{role} {_name(name)}" for role, name in who.items() if name) or None


def place(run: Run) -> str | None:
    """What a relative path or a command means depends on it."""
    return " on ".join(filter(None, (run.directory, run.host))) or None


def span(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def fields(pairs: Iterable[Field], width: int | None) -> Iterator[str]:
    """Labelled values. No part of a value ever stands in the labels' column."""
    for label, text in pairs:
        if text:
            yield from hanging(f"  {label:<{_LABEL_WIDTH}} ", text, width)


def hanging(lead: str, text: str, width: int | None) -> Iterator[str]:
    """`text` on one line after `lead`, or wrapped beneath its own start."""
    for index, piece in enumerate(_wrap(visible(text), width and width - len(lead))):
        yield (" " * len(lead) if index else lead) + piece


def block(text: str, width: int | None, indent: int = 6) -> Iterator[str]:
    """Each line of `text` behind a `|`, and the rest of a line that does not fit behind a `:`."""
    for line in text.split("\n"):
        for index, piece in enumerate(_wrap(visible(line), width and width - indent - 2)):
            yield f"{' ' * indent}{':' if index else '|'} {piece}"


def intent(run: Run, width: int | None) -> Iterator[str]:
    if run.intent and "\n" in run.intent:
        yield "  User asked"
        yield from block(run.intent, width)
    else:
        yield from fields([("User asked", run.intent)], width)


def arguments(run: Run, width: int | None) -> Iterator[str]:
    """Those of a call, or of each step of a plan."""
    if run.kind != "plan":
        yield "  Arguments" if run.arguments else f"  {'Arguments':<{_LABEL_WIDTH}} none"
    for name, item in run.arguments.items():
        fidelity = run.argument_fidelity.get(name)
        if run.kind == "plan" and isinstance(item, dict):
            step, _, tool = name.partition(": ")
            note = f" ({_NOTES[fidelity.form]})" if fidelity and fidelity.form in _NOTES else ""
            yield from fields([(visible(step.capitalize()), tool + note)], width)
            for key, part in item.items():
                yield from value(_name(key), part, None, width)
        else:
            yield from value(_name(name), item, fidelity, width)


def file_changes(
    title: str | None, changes: Sequence[FileChange], width: int | None
) -> Iterator[str]:
    if title and changes:
        yield f"  {title}"
    for change in changes:
        yield from hanging(f"    {change.change:<10}", f"{change.path} ({change.summary})", width)
        if change.diff:
            yield from block(change.diff.removesuffix("\n"), width)


def value(label: str, item: Any, fidelity: Fidelity | None, width: int | None) -> Iterator[str]:
    """One whole JSON value. Text of several lines is shown as lines, however deep it lies."""
    if isinstance(item, dict | list) and _has_lines(item):
        for key, part in item.items() if isinstance(item, dict) else enumerate(item):
            step = f".{_name(key)}" if isinstance(key, str) else f"[{key}]"
            yield from value(label + step, part, fidelity, width)
        return
    text = item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)
    notes = [_NOTES[fidelity.form]] if fidelity and fidelity.form in _NOTES else []
    if lines := text.count("\n"):
        notes.append(count(lines + (not text.endswith("\n")), "line"))
    flat = text.replace("\n", "")
    if visible(flat) != flat:
        notes.append("hidden characters are shown as escapes")
    head = f"{label} ({'; '.join(notes)}):" if notes else f"{label}:"
    unclear = isinstance(item, str) and _needs_quotes(text)
    line = f"    {head} {visible(json.dumps(text, ensure_ascii=False) if unclear else text)}"
    if not lines and (width is None or len(_wrap(line, width)) == 1):
        yield line
        return
    for index, piece in enumerate(_wrap(head, width and width - 8)):
        yield ("      : " if index else "    ") + piece
    if not isinstance(item, str):
        text = json.dumps(item, ensure_ascii=False, indent=2)
    yield from block(text, width)


def _needs_quotes(text: str) -> bool:
    """Whether bare text would hide its ends, or pass for a value of another type."""
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return not text or text != text.strip()
    return True


def _has_lines(item: Any) -> bool:
    if isinstance(item, dict | list):
        return any(map(_has_lines, item.values() if isinstance(item, dict) else item))
    return isinstance(item, str) and "\n" in item


def _name(name: str) -> str:
    return visible(name if re.fullmatch(r"[\w@/-]+", name) else json.dumps(name))


def _wrap(text: str, room: int | None) -> list[str]:
    """Pieces that join to `text`. A terminal's own wrapping would start them in column one."""
    if room is None:
        return [text]
    room = max(room, 16)
    pieces = []
    start = used = index = 0
    while index < len(text):
        used += 2 if unicodedata.east_asian_width(text[index]) in "WF" else 1
        if used > room:
            index = text.rfind(" ", start + room // 4, index) + 1 or index
            pieces.append(text[start:index])
            start, used = index, 0
        else:
            index += 1
    return [*pieces, text[start:]]
