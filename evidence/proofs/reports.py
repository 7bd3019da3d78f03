"""What a check, a prune and a backup tell their caller."""

from pev.evidence.records.base import Record


class Problem(Record, frozen=True, kw_only=True):
    record: str
    """A record's id, or a name such as `event 12`."""
    fault: str


class CheckReport(Record, frozen=True, kw_only=True):
    ok: bool
    """Nothing disagrees. How much that proves depends on `signed` and `anchored`."""
    origin: str
    events: int
    records: int
    snapshots: int
    signed: int
    """The events that a checkpoint with a trusted key's signature covers."""
    anchored: int
    """The events that a checkpoint from outside the store covers."""
    problems: list[Problem]
    more_problems: bool
    """Only the first hundred are listed."""


class PruneReport(Record, frozen=True, kw_only=True):
    dry_run: bool
    runs: int
    held_back: int
    """Runs that are old enough, but open, unresolved, unheard, running or being undone."""
    edited: list[str]
    """Runs that were kept because their records disagree with the journal."""
    snapshots: int
    snapshot_bytes: int
    recent_snapshots: int
    """Files that no run names, but that one about to start might. A later prune takes them."""
    scrubbed: bool
    """The database's write-ahead log holds no copy of what was removed."""


class BackupReport(Record, frozen=True, kw_only=True):
    store: str
    """What `store.url` must be to use the backup."""
    events: int
    snapshots: int
    incomplete: list[str]
    """The runs whose snapshots were missing or damaged, and so cannot be undone."""
