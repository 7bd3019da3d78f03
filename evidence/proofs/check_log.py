"""The half of a check that hashes the journal again, and holds the tree and checkpoints to it."""

from collections import deque
from collections.abc import AsyncIterator, Sequence

import msgspec

from pev.evidence.errors import InvalidInput
from pev.evidence.journal import Event, leaf_hash
from pev.evidence.proofs.errors import NotProved
from pev.evidence.proofs.findings import Findings
from pev.evidence.proofs.log import BLOCK, stored_part
from pev.evidence.proofs.merkle import Frontier, join
from pev.evidence.proofs.notes import Checkpoint, PublicKey
from pev.evidence.store.audit import View
from pev.evidence.store.tables import Row

BATCH = 200
_CUT = "the journal was cut short"


async def batches(view: View, table: str) -> AsyncIterator[list[Row]]:
    last = None
    while rows := await view.scan(table, last, BATCH):
        yield rows
        last = rows[-1]


def stored_bytes(doc: object) -> bytes:
    """A `doc` column's bytes; none if it is not text."""
    return doc.encode(errors="surrogateescape") if isinstance(doc, str) else b""


def event_of(row: Row) -> Event | None:
    try:
        return msgspec.json.decode(stored_bytes(row.get("doc")), type=Event)
    except (msgspec.MsgspecError, UnicodeError):
        return None


class _BySize:
    """Reads a table that is ordered by `size` in step with the journal."""

    def __init__(self, view: View, table: str) -> None:
        self._batches = batches(view, table)
        self._waiting: deque[Row] = deque()

    async def up_to(self, size: int | None) -> AsyncIterator[Row]:
        while True:
            if not self._waiting:
                self._waiting.extend(await anext(self._batches, []))
            if not self._waiting:
                return
            place = self._waiting[0]["size"]
            if size is not None and isinstance(place, int) and place > size:
                return
            yield self._waiting.popleft()


class LogCheck:
    def __init__(
        self,
        view: View,
        findings: Findings,
        origin: str,
        keys: Sequence[PublicKey],
        saved: Sequence[Checkpoint],
    ) -> None:
        self.signed = self.anchored = 0
        self.is_whole = True
        """No event so far is missing or unreadable."""
        self._findings = findings
        self._origin = origin
        self._keys = keys
        self._saved = deque(sorted(saved, key=lambda checkpoint: checkpoint.size))
        self._tree, self._checkpoints = _BySize(view, "tree"), _BySize(view, "checkpoints")
        self._frontier = Frontier()
        self._seq = self._sealed = self._largest_checkpoint = 0

    @property
    def size(self) -> int:
        return self._frontier.size

    async def take(self, rows: list[Row]) -> list[Event]:
        """Check the journal's next rows, and return those of their events that can be read."""
        events, parts, peaks = [], {}, {self.size: self._frontier.peaks()}
        for row in rows:
            leaf = leaf_hash(stored_bytes(row.get("doc")))
            if event := self._check_row(row, leaf):
                events.append(event)
            ended = self._frontier.add(leaf)
            parts[self.size], peaks[self.size] = stored_part(ended), self._frontier.peaks()
        await self._compare(parts, peaks, self.size)
        return events

    async def finish(self) -> None:
        """What is left of the tree and the checkpoints lies past the journal's end."""
        await self._compare({}, {self.size: self._frontier.peaks()}, None)
        if self._sealed < min(self._largest_checkpoint, self.size) // BLOCK * BLOCK:
            self._findings.add("tree", f"Its hashes after event {self._sealed} were deleted.")

    def _check_row(self, row: Row, leaf: bytes) -> Event | None:
        seq, event = row["seq"], event_of(row)
        name = f"event {seq} of {event.subject if event else row.get('subject')}"
        if seq != self._seq + 1:
            self.is_whole = False
            if seq > self._seq:
                lost = f"The journal goes on at {name}."
                self._findings.add(f"event {self._seq + 1}", f"It was deleted or moved. {lost}")
            else:
                self._findings.add(name, "Events count from 1.")
        self._seq = max(seq, self._seq)
        if event is None:
            self.is_whole = False
            self._findings.add(name, "It cannot be read.")
        elif row.get("hash") != leaf:
            self._findings.add(name, "It does not match its hash.")
        elif (row.get("subject"), row.get("kind")) != (event.subject, event.kind):
            self._findings.add(name, "Its subject or kind column was changed.")
        return event

    async def _compare(
        self, parts: dict[int, bytes], peaks: dict[int, list[bytes]], end: int | None
    ) -> None:
        async for row in self._tree.up_to(end):
            size = row["size"]
            if size > self.size:
                self._findings.add("tree", f"It goes on past event {self.size}: {_CUT}.")
            elif size != self._sealed + BLOCK:
                self._findings.add("tree", f"Its hashes after event {self._sealed} were moved.")
            elif row.get("hashes") != parts.get(size):
                span = f"{size - BLOCK + 1} to {size}"
                self._findings.add("tree", f"It differs from the journal at events {span}.")
            self._sealed = size
        async for row in self._checkpoints.up_to(end):
            self._check_stored(row, peaks)
        while self._saved and (end is None or self._saved[0].size <= end):
            saved = self._saved.popleft()
            if self._holds(f"saved checkpoint {saved.size}", saved, peaks):
                self.anchored = saved.size
                self.signed = max(self.signed, saved.size)

    def _check_stored(self, row: Row, peaks: dict[int, list[bytes]]) -> None:
        name = f"checkpoint {row['size']}"
        try:
            key = PublicKey.parse(str(row.get("key")))
            checkpoint, _ = Checkpoint.open(str(row.get("note")), [key], "It")
        except (InvalidInput, NotProved):
            self._findings.add(name, "Its note or its key was changed.")
            return
        self._largest_checkpoint = max(self._largest_checkpoint, checkpoint.size)
        if checkpoint.size != row["size"]:
            self._findings.add(name, "Its size column was changed.")
        elif self._keys and key not in self._keys:
            self._findings.add(
                f"key {key}",
                "It signed checkpoints here, and is not trusted. If you know that it was yours, "
                "add it to the key file as a line of its own, or give it with --key.",
            )
        elif self._holds(name, checkpoint, peaks) and self._keys:
            self.signed = max(self.signed, checkpoint.size)

    def _holds(self, name: str, checkpoint: Checkpoint, peaks: dict[int, list[bytes]]) -> bool:
        if checkpoint.origin != self._origin:
            fault = f"It is of {checkpoint.origin}: another store, or this one with another salt."
        elif checkpoint.size not in peaks:
            fault = f"It covers {checkpoint.size:,} events, and there are {self.size:,}: {_CUT}."
        elif checkpoint.root != join(peaks[checkpoint.size]):
            fault = f"The first {checkpoint.size:,} events are not those that it signed."
        else:
            return True
        self._findings.add(name, fault)
        return False
