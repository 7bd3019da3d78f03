"""What is at one path: a file, a link, a folder or nothing."""

import os
import stat
from dataclasses import dataclass, field
from typing import Literal

Stats = tuple[int, int, int, int, int, int, int, int]
"""Mode, size, modification time, change time, inode, owner, group and number of names."""

SKIPPED = "-"
"""The `listing` of a folder that was not looked into."""


@dataclass(frozen=True, slots=True)
class Entry:
    """Two entries are equal if their kind, mode and content are."""

    kind: Literal["absent", "file", "link", "folder", "special"]
    mode: int = 0
    content: str = ""
    """A file's digest or, if that was not taken, its `stamp`; a link's target."""
    size: int = field(default=0, compare=False)
    uid: int = field(default=-1, compare=False)
    gid: int = field(default=-1, compare=False)
    inode: int = field(default=0, compare=False)
    links: int = field(default=1, compare=False)
    stamp: str = field(default="", compare=False)
    """A file's size, modification time and inode."""
    changed_ns: int = field(default=0, compare=False)
    """The change time, which no program can set back. Older manifests have 0."""
    listing: str = field(default="", compare=False)
    """The digest of a folder's stored listing, if its manifest does not name what is in it."""

    @property
    def is_unread(self) -> bool:
        """It is a file of which only the stats are known."""
        return self.kind == "file" and self.content == self.stamp

    def is_like(self, other: "Entry") -> bool:
        if self.kind == other.kind == "file" and (self.is_unread or other.is_unread):
            times = {self.changed_ns, other.changed_ns} - {0}
            return (self.mode, self.stamp) == (other.mode, other.stamp) and len(times) < 2
        return self == other


ABSENT = Entry("absent")


def stats_of(info: os.stat_result) -> Stats:
    return (
        info.st_mode,
        info.st_size,
        info.st_mtime_ns,
        info.st_ctime_ns,
        info.st_ino,
        info.st_uid,
        info.st_gid,
        info.st_nlink,
    )


def entry_of(stats: Stats, content: str) -> Entry:
    """`content` is a file's digest if it was read, a link's target, or a folder's listing."""
    bits, size, modified, changed, inode, uid, gid, links = stats
    mode = stat.S_IMODE(bits)
    if stat.S_ISLNK(bits):
        return Entry("link", content=content)
    if stat.S_ISDIR(bits):
        return Entry("folder", mode, uid=uid, gid=gid, listing=content)
    if not stat.S_ISREG(bits):
        return Entry("special", mode)
    stamp = f"{size}:{modified}:{inode}"
    return Entry("file", mode, content or stamp, size, uid, gid, inode, links, stamp, changed)


def look(path: str) -> Entry:
    """What is at `path` now, without following a link or reading a file."""
    try:
        info = os.lstat(path)
        return entry_of(stats_of(info), os.readlink(path) if stat.S_ISLNK(info.st_mode) else "")
    except (FileNotFoundError, NotADirectoryError):
        return ABSENT
