"""The half of a check that holds every row of records and tags to the journal.

It follows the journal and looks up the rows that each event names. Counting then shows whether
any row went unnamed, and only if so are the tables searched for it.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from hashlib import sha256
from typing import Any

from pev.evidence.errors import StoreError
from pev.evidence.journal import Event, Written
from pev.evidence.proofs.check_log import batches, event_of, stored_bytes
from pev.evidence.proofs.findings import Findings
from pev.evidence.records.base import Stored
from pev.evidence.store.audit import View
from pev.evidence.store.tables import KINDS, TABLES, Row, from_doc

_TAG_COLUMNS = ("owner", "tag", "created", "id")


def _record_of(table: str, row: Row) -> Stored | None:
    try:
        return from_doc(row.get("doc"), KINDS[table])  # type: ignore[arg-type]
    except StoreError:
        return None


def _columns_of(record: Stored) -> Row:
    table = TABLES[type(record)]
    copied = {name: getattr(record, name) for name in ("id", "revision", *table.copied)}
    return {**table.derived(record), **copied}


def _tags_of(table: str, record: Stored) -> list[Row]:
    tags = dict.fromkeys(getattr(record, "tags", ()))
    created = _columns_of(record)["created"] if tags else None
    return [{"owner": table, "tag": tag, "created": created, "id": record.id} for tag in tags]


def _tag_key(row: Row) -> tuple[Any, ...]:
    return tuple(row.get(column) for column in _TAG_COLUMNS)


class RowCheck:
    def __init__(self, view: View, findings: Findings) -> None:
        self.records = 0
        self._view = view
        self._findings = findings
        self._made: Counter[str] = Counter()
        self._matched: Counter[str] = Counter()
        self._writes: Counter[str] = Counter()
        self._revisions: Counter[str] = Counter()
        self._last_tag = 0

    async def take(self, events: Sequence[Event], *, in_order: bool) -> list[Stored]:
        """Check the rows that the next events wrote. Return those that are as they left them.

        Without `in_order`, events have been lost, and no row's place can be known.
        """
        writes = [written for event in events for written in event.records]
        ids: dict[str, set[str]] = defaultdict(set)
        for written in writes:
            ids[written.table].add(written.id)
        rows = {
            (table, row["id"]): row
            for table in ids.keys() & KINDS.keys()
            for row in await self._view.rows(table, ids[table])
        }
        sound: list[Stored] = []
        tags: list[Row] = []
        for written in writes:
            table, row = written.table, rows.get((written.table, written.id))
            is_first = written.revision == 1
            self._writes[table] += 1
            self._made[table] += is_first
            if row is None:
                self._findings.add(written.id, f"Its row was deleted from {table}.")
                continue
            place = self._made[table]
            if is_first and in_order and row.get("seq", place) != place:
                self._findings.add(written.id, f"Its place in {table} (seq) was changed.")
            superseded = isinstance(row["revision"], int) and row["revision"] > written.revision
            record = _record_of(table, row) if is_first or not superseded else None
            if is_first and record:
                tags += _tags_of(table, record)
            if not superseded and self._is_as_written(row, record, written) and record:
                sound.append(record)
        await self._check_tags(tags)
        return sound

    def _is_as_written(self, row: Row, record: Stored | None, written: Written) -> bool:
        table = written.table
        if row["revision"] == written.revision:
            self._matched[table] += 1
            self._revisions[table] += written.revision
        if record is None or sha256(stored_bytes(row["doc"])).hexdigest() != written.sha256:
            fault = f"Its document in {table} is not the one that the journal recorded."
        elif changed := [name for name, v in _columns_of(record).items() if row.get(name) != v]:
            fault = f"Its row in {table} differs from its document in: {', '.join(changed)}."
        else:
            return True
        self._findings.add(written.id, fault)
        return False

    async def _check_tags(self, wanted: list[Row]) -> None:
        found = await self._view.tags(wanted) if wanted else []
        stored = {_tag_key(row): row for row in reversed(found)}
        for tag in wanted:
            row = stored.get(_tag_key(tag))
            if row is None:
                self._findings.add(tag["id"], f"Its tag {tag['tag']} was changed or deleted.")
                continue
            self._matched["tags"] += 1
            if "seq" in row:
                if row["seq"] <= self._last_tag:
                    self._findings.add(tag["id"], f"Its tag {tag['tag']} is out of order.")
                self._last_tag = row["seq"]

    async def finish(self) -> None:
        for table in KINDS:
            count = await self._view.count(table)
            self.records += count
            if (count, self._writes[table]) != (self._matched[table], self._revisions[table]):
                await self._find_unrecorded(table)
                if not self._findings.problems():
                    self._findings.add(table, "Its rows and the journal's writes do not add up.")
        if await self._view.count("tags") != self._matched["tags"]:
            await self._find_added_tags()

    async def _find_unrecorded(self, table: str) -> None:
        async for rows in batches(self._view, table):
            subjects = {str(row["id"]) for row in rows}
            subjects |= {getattr(_record_of(table, row), "run_id", None) or "" for row in rows}
            subjects |= {str(run["plan_id"]) for run in await self._view.rows("runs", subjects)}
            history: dict[str, list[int]] = defaultdict(list)
            for event in filter(None, map(event_of, await self._view.events(subjects))):
                for written in event.records:
                    if written.table == table:
                        history[written.id].append(written.revision)
            for row in rows:
                found = history[row["id"]]
                if not found:
                    self._findings.add(row["id"], f"No event wrote this row of {table}.")
                elif found != list(range(1, len(found) + 1)) or row["revision"] != len(found):
                    self._findings.add(
                        row["id"],
                        f"Its row in {table} is at revision {row['revision']}, but the journal "
                        f"has the revisions {', '.join(map(str, found))}.",
                    )

    async def _find_added_tags(self) -> None:
        async for rows in batches(self._view, "tags"):
            rightful: set[tuple[Any, ...]] = set()
            for table in KINDS:
                ids = {str(row["id"]) for row in rows if row["owner"] == table}
                for stored in await self._view.rows(table, ids):
                    if record := _record_of(table, stored):
                        rightful.update(map(_tag_key, _tags_of(table, record)))
            distinct = list({_tag_key(row): row for row in rows}.values())
            sought = [row for row in distinct if _tag_key(row) in rightful]
            copies = Counter(map(_tag_key, await self._view.tags(sought)))
            for row in distinct:
                if copies[_tag_key(row)] != 1:
                    self._findings.add(row["id"], f"The tag {row['tag']} was added to it.")
