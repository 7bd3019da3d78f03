"""Puts files back as they were, touching only what a run changed and nobody has changed since.

Every move is atomic, and a path that is already as it was is left alone, so work that was cut off
anywhere can simply be planned and done again.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from msgspec import Struct

from pev.evidence.files import keeping, manifests, rewrites
from pev.evidence.files.attribution import Span
from pev.evidence.files.blobs import Blobs, MissingBlob, sync_folder
from pev.evidence.files.entries import ABSENT, Entry, look
from pev.evidence.files.ignoring import Ignored
from pev.evidence.files.manifests import Manifest
from pev.evidence.files.reading import SQLITE_COMPANIONS, Reader

_SQLITE_LOG_HEADERS = (b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83", b"\xd9\xd5\x05\xf9")
"""How a write-ahead log starts, in either byte order, and a rollback journal that is in force."""


class Move(Struct):
    path: str
    wanted: Entry
    left: Entry
    """As the run left it."""
    also_left: Sequence[Entry] = ()
    """As the runs that share its change found or left it."""
    found: Entry = ABSENT
    rewritten: bool = False
    """Its task's checks have made `found` of what the run left."""
    status: Literal["planned", "done", "kept", "conflict", "failed"] = "planned"
    detail: str | None = None

    @property
    def is_as_left(self) -> bool:
        return self.rewritten or any(map(self.found.is_like, (self.left, *self.also_left)))

    @property
    def in_place(self) -> bool:
        """The run wrote into the file, and a new one would lose its other names or its owner."""
        found, wanted = self.found, self.wanted
        if not (found.kind == wanted.kind == "file" and found.inode == wanted.inode):
            return False
        foreign = hasattr(os, "geteuid") and os.geteuid() not in (0, wanted.uid)
        return wanted.links > 1 or foreign or not _is_writable(os.path.dirname(self.path))

    @property
    def swaps_folder(self) -> bool:
        return _cannot_be_renamed_over(self.found, self.wanted)


def _cannot_be_renamed_over(old: Entry, new: Entry) -> bool:
    """No rename turns a folder into a file, or back, so for a moment nothing is there."""
    kinds = {old.kind, new.kind}
    return "folder" in kinds and len(kinds - {"absent"}) == 2


class Restoration:
    """Making one looks at every path and changes nothing.

    `assumed` is what paths will hold by the time this one's turn comes, and is updated with what
    they will hold after it. `resumed` says that an earlier try broke off. Whatever is within
    `but_for` is left out. A path in `spans` goes back to before all the runs that share it.
    `by_checks` is what the checks of the run's task have changed.
    """

    def __init__(
        self,
        before: Manifest,
        after: Manifest,
        blobs: Blobs,
        name: str,
        *,
        resumed: bool,
        assumed: dict[str, Entry],
        but_for: Sequence[str] = (),
        spans: Mapping[str, Span] = {},
        by_checks: Sequence[rewrites.Rewrite] = (),
    ) -> None:
        self._by_checks = by_checks
        self._blobs = blobs
        self._temporary = f".pev-undo-{name}"
        self._resumed = resumed
        self._workspace = before.workspace.folder if before.workspace else None
        self._ignore = before.workspace.ignore if before.workspace else []
        self._kept_folder = keeping.kept_folder(blobs, name)
        self.moves = [
            Move(path, span.first, new, span.seen) if span else Move(path, old, new)
            for path, (old, new) in before.changes(after).items()
            for span in [spans.get(path)]
            if not any(manifests.is_within(path, root) for root in but_for)
        ]
        self._by_path = {move.path: move for move in self.moves}
        with Reader() as self._reader:
            for move in self.moves:
                try:
                    self._examine(move, assumed)
                except OSError as error:
                    move.status, move.detail = "failed", f"it cannot be read ({error.strerror})"
                except MissingBlob as error:
                    move.status, move.detail = "failed", str(error)
        assumed.update((m.path, m.wanted) for m in self.moves if m.status != "kept")

    @property
    def kept_in(self) -> str | None:
        """The folder with a copy of each overwritten or removed file that may hold an edit."""
        return str(self._kept_folder) if self._to_keep or self._kept_folder.exists() else None

    @property
    def _to_keep(self) -> dict[str, Entry]:
        return {
            move.path: move.found
            for move in self.moves
            if self._workspace or move.rewritten
            if move.status == "planned" and move.found.kind in ("file", "link")
        }

    def _examine(self, move: Move, assumed: dict[str, Entry]) -> None:
        path, folder = move.path, os.path.dirname(move.path)
        parent = self._by_path.get(folder)
        if parent is not None and parent.found.kind != "folder":
            move.found = ABSENT  # whatever a link in the parent's place leads to is not this path
        elif path in assumed:
            move.found = assumed[path]
        elif folder not in assumed and manifests.located(path) != path:
            move.status, move.detail = "conflict", "a folder above it has become a link"
            return
        else:
            move.found = self._read(path)
        if self._by_checks and not move.is_as_left:
            move.rewritten = any(
                rewrites.explain(self._by_checks, path, left, move.found, self._blobs)
                for left in (move.left, *move.also_left)
            )
        if move.found == move.wanted:
            move.status = "done"
        elif move.wanted.is_unread:
            move.status, move.detail = "kept", "its earlier content was not captured"
        elif not (move.is_as_left or (self._resumed and self._is_half_done(move))):
            since = "removed" if move.found.kind == "absent" else "changed"
            move.status, move.detail = "conflict", f"it has been {since} since the run"
            if self._is_by_product(move, assumed):
                move.status, move.detail = "kept", f"it is ignored, and {move.detail}"
        elif objection := self._obstacle(move, parent, assumed):
            move.status, move.detail = "conflict", objection
        elif objection := self._harm_to_database(move, assumed):
            move.status, move.detail = "failed", objection
        elif move.in_place and move.found.links > max(1, move.left.links):
            move.status, move.detail = "conflict", "it has been given another name since the run"
        elif parent is None and not (
            move.in_place or move.found.kind == move.wanted.kind == "folder" or _is_writable(folder)
        ):
            move.status, move.detail = "failed", "this user may not write in its folder"
        elif move.wanted.kind == "special":
            move.status, move.detail = "failed", "a device, pipe or socket cannot be made again"
        elif move.wanted.kind == "file":
            deque(self._blobs.read(move.wanted.content), maxlen=0)

    def _is_by_product(self, move: Move, assumed: dict[str, Entry]) -> bool:
        """An ignored file, such as a log, which must not block the undo of all the rest."""
        path, root = move.path, self._workspace
        in_database = any(path.endswith(e) or path + e in self._by_path for e in SQLITE_COMPANIONS)
        if root is None or in_database or not move.found.kind == move.left.kind == "file":
            return False
        folders = list(map(str, Path(path).parents))
        if any(self._by_path[up].swaps_folder for up in folders if up in self._by_path):
            return False
        # By the ignore files as they will be, or a session's undo could be refused halfway.
        coming = {
            folder: b"".join(self._blobs.read(entry.content)) if entry.kind == "file" else b""
            for folder in folders
            if (entry := assumed.get(os.path.join(folder, ".gitignore")))
        }
        is_ignored = Ignored(root, self._ignore, coming)
        return manifests.is_within(path, root) and is_ignored(path, is_folder=False)

    def _read(self, path: str) -> Entry:
        entry = look(path)
        if entry.kind != "file":
            return entry
        return replace(entry, content=self._blobs.digest(self._reader.chunks(path)))

    def _harm_to_database(self, move: Move, assumed: dict[str, Entry]) -> str | None:
        """A database and its log can only be put back together, and while nobody is using them."""
        if "file" not in (move.found.kind, move.wanted.kind):
            return None
        suffix = next((end for end in SQLITE_COMPANIONS if move.path.endswith(end)), "")
        database = move.path.removesuffix(suffix)
        if self._reader.is_in_use(database):
            return "it belongs to an open database, or is locked. Close that, and undo again"
        for log in (f"{database}-wal", f"{database}-journal"):
            found = assumed.get(log) or look(log)
            if not suffix and log not in self._by_path and found.size and self._is_log(log):
                return f"its log {os.path.basename(log)} holds changes, and would damage it"
        return None

    def _is_log(self, path: str) -> bool:
        start = next(self._reader.chunks(path), b"") if os.path.isfile(path) else b""
        return start.startswith(_SQLITE_LOG_HEADERS)

    def _obstacle(self, move: Move, parent: Move | None, assumed: dict[str, Entry]) -> str | None:
        if move.wanted.kind == "absent":
            return None
        folder = os.path.dirname(move.path)
        if parent is None and assumed.get(folder, look(folder)).kind != "folder":
            return "its folder has been removed since the run"
        if move.swaps_folder and move.found.kind == "folder" and os.path.isdir(move.path):
            for name in os.listdir(move.path):
                child = os.path.join(move.path, name)
                if child not in self._by_path and assumed.get(child) != ABSENT:
                    return "a folder with newer files stands in its place"
        return None

    def _is_half_done(self, move: Move) -> bool:
        found, wanted = move.found, move.wanted
        if found.kind == "folder":
            return "folder" in (wanted.kind, move.left.kind)  # it was opened up to work in
        if move.in_place:
            return _is_start_of(self._reader.chunks(move.path), self._blobs.read(wanted.content))
        return found.kind == "absent" and _cannot_be_renamed_over(move.left, wanted)

    def carry_out(self) -> bool:
        """Whether every path is now as it was. Nothing is deleted unless all the rest worked."""
        with Reader() as self._reader:
            return self._carry_out()

    def _carry_out(self) -> bool:
        todo = [move for move in self.moves if move.status == "planned"]
        if not self._keep():
            return False
        self._by_stamp: dict[str, list[Move]] = {}
        for move in todo:
            self._by_stamp.setdefault(move.found.stamp, []).append(move)
        swaps = [move.path for move in todo if move.swaps_folder]
        later = {m.path for m in todo if any(manifests.is_within(m.path, s) for s in swaps)}
        for move in todo:
            if move.found.kind == "folder":
                with suppress(OSError):
                    os.chmod(move.path, move.found.mode | 0o700)
        returning = [move for move in todo if move.wanted.kind != "absent"]
        for move in returning:
            if move.path not in later:
                self._try(move, self._put_back)
        if all(move.status != "failed" for move in todo):
            for move in reversed(todo):
                if move.wanted.kind == "absent" or move.swaps_folder:
                    self._try(move, self._remove)
            for move in returning:
                if move.path in later and move.status != "failed":
                    self._try(move, self._put_back)
        for move in reversed(todo):
            self._try(move, self._confirm)
        for folder in {os.path.dirname(move.path) for move in todo}:
            sync_folder(folder)
        return all(move.status in ("done", "kept") for move in self.moves)

    def _keep(self) -> bool:
        found = self._to_keep
        try:
            if found:
                root = self._workspace or os.path.commonpath([*map(os.path.dirname, found)])
                keeping.keep(found, root, self._kept_folder, self._blobs, self._reader)
        except OSError as error:
            for move in map(self._by_path.__getitem__, found):
                move.status, move.detail = "failed", f"no copy can be kept ({error.strerror})"
            return False
        return True

    def remove_emptied_folders(self) -> None:
        """A folder that was kept may have held only what has been undone since."""
        for move in reversed(self.moves):
            if move.status == "kept" and move.wanted.kind == "absent":
                with suppress(OSError):
                    os.rmdir(move.path)

    def _try(self, move: Move, action: Callable[[Move], None]) -> None:
        try:
            action(move)
        except OSError as error:
            move.status, move.detail = "failed", error.strerror or str(error)
        except MissingBlob as error:
            move.status, move.detail = "failed", str(error)

    def _require_untouched(self, move: Move) -> None:
        now, then = look(move.path), move.found
        same = now.stamp == then.stamp if now.kind == "file" else now.content == then.content
        if now.kind != then.kind or not same or manifests.located(move.path) != move.path:
            raise OSError("it changed while the undo was under way")

    def _put_back(self, move: Move) -> None:
        wanted = move.wanted
        if wanted.kind == "folder":
            if move.found.kind != "folder":
                self._require_untouched(move)
                os.mkdir(move.path, 0o700)
                _give_back(move.path, wanted)
        elif wanted.kind == "file" and move.in_place:
            self._require_untouched(move)
            with suppress(PermissionError):
                os.chmod(move.path, wanted.mode | 0o200)
            if move.found.content != wanted.content:
                self._write(move.path, wanted, os.O_TRUNC)
            _set_mode(move.path, wanted.mode)
            self._note_in_other_names(move)
        else:
            temporary = os.path.join(os.path.dirname(move.path), self._temporary)
            with suppress(FileNotFoundError):
                os.unlink(temporary)
            try:
                if wanted.kind == "link":
                    os.symlink(wanted.content, temporary)
                else:
                    self._write(temporary, wanted, os.O_CREAT | os.O_EXCL, like=move.path)
                self._require_untouched(move)
                os.replace(temporary, move.path)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(temporary)
        move.status = "done"

    def _note_in_other_names(self, move: Move) -> None:
        """Rewriting a file in place has changed it under each of its names."""
        was, now = move.found, replace(look(move.path), content=move.wanted.content)
        for other in self._by_stamp.pop(was.stamp, ()):
            other.found = now

    def _write(self, path: str, wanted: Entry, flags: int, like: str | None = None) -> None:
        with open(path, "wb", opener=lambda name, mode: os.open(name, mode | flags, 0o600)) as file:
            file.writelines(self._blobs.read(wanted.content))
            file.flush()
            if like is not None:
                _copy_attributes(like, path)
                _give_back(path, wanted)
                os.chmod(path, wanted.mode)
            os.fsync(file.fileno())

    def _remove(self, move: Move) -> None:
        if move.found.kind == "absent":
            return
        self._require_untouched(move)
        if move.found.kind != "folder":
            os.unlink(move.path)
        elif move.wanted.kind == "absent" and os.listdir(move.path):
            move.status, move.detail = "kept", "it holds files that the run did not write"
            return
        else:
            os.rmdir(move.path)
        move.found = ABSENT
        if move.wanted.kind == "absent":
            move.status = "done"

    def _confirm(self, move: Move) -> None:
        """Give a folder its mode, now that nothing more is done in it, and look at the result."""
        if move.status == "done" and move.wanted.kind == "folder":
            os.chmod(move.path, move.wanted.mode)
        elif move.found.kind == "folder" and move.status != "done":
            os.chmod(move.path, move.found.mode)
        # Under a link that has been put back, the path leads somewhere else.
        here = manifests.located(move.path) == move.path
        if move.status == "done" and here and self._read(move.path) != move.wanted:
            raise OSError("it is not as it was, even after being put back")


def _is_writable(folder: str) -> bool:
    """One that is not there yet will be made by an undo that comes before this one."""
    return os.access(folder, os.W_OK) or not os.path.lexists(folder)


def _set_mode(path: str, mode: int) -> None:
    if look(path).mode != mode:  # only its owner may, even to the mode that it has
        os.chmod(path, mode)


def _copy_attributes(source: str, target: str) -> None:
    """Extended attributes and ACLs are not captured, so the file keeps those that it has now."""
    if hasattr(os, "listxattr"):
        with suppress(OSError):
            for name in os.listxattr(source, follow_symlinks=False):
                with suppress(OSError):
                    os.setxattr(target, name, os.getxattr(source, name, follow_symlinks=False))


def _give_back(path: str, entry: Entry) -> None:
    if hasattr(os, "chown"):
        with suppress(PermissionError):
            os.chown(path, entry.uid, entry.gid)


def _is_start_of(part: Iterable[bytes], whole: Iterable[bytes]) -> bool:
    chunks = iter(whole)
    return all(next(chunks, b"").startswith(chunk) for chunk in part)
