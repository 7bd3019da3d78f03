"""Prints tables. Only printing one imports rich."""

import sys
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import TypeVar

from pev.cli.output import encodable_for, listing, print_json, say, width
from pev.evidence import Page
from pev.evidence.text import visible
from pev.terminal import hanging, span

T = TypeVar("T")

_COLOURS = {
    "green": ("verified", "passed", "approved", "live", "active"),
    "yellow": ("verified*", "awaiting_approval", "escalated", "escalated*", "high", "warning"),
    "red": ("failed", "failed*", "critical", "rejected"),
    "dim": ("cancelled", "rolled_back", "revoked", "expired"),
}
_STYLES = {word: colour for colour, words in _COLOURS.items() for word in words}
_GAP = 2
_LEAST_ROOM = 30


def age(time: datetime) -> str:
    return span((datetime.now(UTC) - time).total_seconds())


def print_list(
    items: Sequence[T],
    headers: Sequence[str],
    row: Callable[[T], Sequence[str]],
    if_empty: str,
    as_json: bool,
) -> None:
    """Print a list, or one `Page` of it, as JSON or as a table."""
    if as_json:
        print_json(listing(items))
    elif not items:
        say(if_empty)
    else:
        print_table(headers, [row(item) for item in items])
        say_if_more(items)


def say_if_more(items: Sequence[object]) -> None:
    if isinstance(items, Page) and items.next_cursor:
        say(f"There are more. For the next page, add: --cursor {items.next_cursor}")


def print_table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """No cell is ever cut. The last column wraps, or on a narrow terminal goes under its row."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def text(cell: str, header: str = "") -> Text:
        shown = encodable_for(sys.stdout, visible(cell))
        return Text(shown, _STYLES.get(cell, "") if header in ("STATUS", "RISK") else "")

    cells = [[text(*pair) for pair in zip(row, headers, strict=True)] for row in rows]
    widths = [
        max([len(header), *(row[index].cell_len for row in cells)])
        for index, header in enumerate(headers)
    ]
    fixed = sum(widths[:-1]) + _GAP * (len(headers) - 1)
    screen = width()
    room = min(widths[-1], screen - fixed) if screen else widths[-1]
    beneath = room < min(widths[-1], _LEAST_ROOM)
    shown = len(headers) - beneath

    table = Table(box=None, padding=(0, _GAP, 0, 0), pad_edge=False, header_style="bold")
    for header, size in list(zip(headers, [*widths[:-1], room], strict=True))[:shown]:
        table.add_column(header, width=size, overflow="fold")
    for row in cells:
        table.add_row(*row[:shown])
    console = Console(width=fixed + max(room, 0) + _GAP, height=25, highlight=False)
    with console.capture() as capture:
        console.print(table)
    for index, line in enumerate(capture.get().splitlines()):
        print(line.rstrip())
        if beneath and index and (last := cells[index - 1][-1].plain):
            print(*hanging("    ", last, screen), sep="\n")
