"""Decides which paths one command can write, only read, or not see."""

import glob
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pev._tools.confinement import git_writers
from pev.evidence.files.manifests import is_within
from pev.evidence.files.reading import SQLITE_COMPANIONS, chunks_of
from pev.evidence.gitignore import literal
from pev.settings import Settings
from pev.shell import Classification, Segment
from pev.tools._credentials import credential_paths
from pev.tools._repositories import GitEntries, Repository, is_plain, repository_of

Access = Literal["write", "read", "private", "hidden"]
"""A `private` folder starts empty and is thrown away. What is `hidden` is empty and read-only."""
Mounts = dict[str, Access | bytes]
"""By real path. Bytes are the content of a read-only file. The longest path above a file counts."""

_PRIVATE = ("/tmp", "/var/tmp")
_SERVICES = ("/run", "/var/run")
_CLOCK_GRAIN_SECONDS = 2
_NEEDLESS = {("read", "read"), ("hidden", "hidden"), ("private", "hidden")}
"""A folder's access, and that of a mount in it which would change nothing."""
_CONFIGURING = (
    "branch checkout clone config fetch init lfs pull push remote sparse-checkout submodule switch "
    "worktree"
)
"""The subcommands of git that write `.git/config` in ordinary use."""


class Layout:
    def __init__(self, settings: Settings, workspace: str) -> None:
        self._settings = settings
        self._workspace = workspace
        # Found once: a command could write a `.git` file that names any folder.
        self._repository = repository_of(workspace)
        self._git = GitEntries(workspace, settings.workspace.ignore, settings.snapshots.max_files)

    def own_paths(self) -> list[str]:
        """The store, its snapshots, its key and the settings, with links not followed."""
        settings = self._settings
        paths = [*settings.own_files(), *([Path(settings.file)] if settings.file else [])]
        if isinstance(store := settings.store_location(), Path):
            paths += [Path(os.path.realpath(store) + end) for end in SQLITE_COMPANIONS]
        return list(map(str, paths))

    def replaceable_link(self) -> str | None:
        """A link in the workspace on the way to one of pev's files. No mount can protect a link."""
        for own in map(Path, self.own_paths()):
            for path in (own, *own.parents):
                if path.is_symlink() and is_within(os.path.realpath(path.parent), self._workspace):
                    return str(path)
        return None

    def matching(self, patterns: Iterable[str]) -> list[str]:
        """As they are spelled, with links not followed."""
        patterns = (os.path.expanduser(pattern.replace("\\", "/")) for pattern in patterns)
        return [
            os.path.normpath(os.path.join(self._workspace, path))
            for pattern in patterns
            for path in glob.glob(
                pattern, root_dir=self._workspace, recursive=True, include_hidden=True
            )
        ]

    def mounts(self, line: Classification) -> Mounts:
        """In the order in which they are to be mounted. The rest of the system is read-only."""
        repository = self._repository or self._new_repository()
        mounts: Mounts = dict.fromkeys(_existing([os.path.expanduser("~")]), "read")
        mounts |= dict.fromkeys(_existing(_PRIVATE), "private")
        mounts |= dict.fromkeys(_existing(_SERVICES), "hidden")
        mounts |= dict.fromkeys(_existing(["/etc/resolv.conf"]), "read")  # often a link into /run
        if repository is not None:
            mounts.setdefault(repository.top, "read")
        # A line that only reads is not captured, so it is held to that.
        mounts[self._workspace] = "read" if line.read_only else "write"
        for python in _existing([sys.prefix]):  # a private folder would hide its programs
            if _access(mounts, python) == "private":
                mounts.setdefault(python, "read")
        mounts |= self._of_git(line, repository)

        # Each of these outranks what comes before it.
        credentials = _existing([*credential_paths(), *_sockets()])
        self._hide(mounts, credentials)
        read_only, writable = self._read_only(), [p for p in mounts if mounts[p] == "write"]
        for path in read_only:
            mounts |= {p: "read" for p in (path, *writable) if self._holds(path, p)}
        hidden = _existing(self.matching(self._settings.sandbox.hidden))
        self._hide(mounts, hidden := [*hidden, *self._own_mount_points()])
        if repository is not None and any(found.program == "git" for found in line.segments):
            mounts |= self._kept_from_git(mounts, repository)

        # A folder can be renamed with a mount inside it, and a new one put in its place.
        for parent in {
            str(up) for p in (*credentials, *read_only, *hidden) for up in Path(p).parents
        }:
            if _access(mounts, parent) == "write":
                mounts[parent] = "write"
        return {
            path: access
            for path, access in sorted(mounts.items(), key=lambda mount: mount[0])
            if (_access(mounts, os.path.dirname(path)), access) not in _NEEDLESS
        }

    def watch_for_repositories(self, mounts: Mounts) -> Callable[[], dict[str, str]]:
        """Call this before a command, and its result afterwards, since no mount can reserve a name.

        That renames each new `.git` that could make the user's git run a program, and gives the
        new paths by the old.
        """
        began, earlier = time.time() - _CLOCK_GRAIN_SECONDS, set()
        for path in (path for path in mounts if os.path.basename(path) == ".git"):
            with suppress(OSError):
                earlier.add(os.lstat(path).st_ino)

        def is_suspect(entry: str) -> bool:
            info, folder = os.lstat(entry), os.path.dirname(entry)
            if info.st_ino in earlier or info.st_ctime < began:
                return False
            # The settings of a worktree that the user has added meanwhile were out of reach.
            found = repository_of(folder)
            is_linked = found is not None and found.top == folder and found.folder != entry
            if _access(mounts, found.folder if found and is_linked else folder) == "read":
                return False
            return not is_plain(entry, self._workspace)

        def disable_new() -> dict[str, str]:
            renamed = {}
            for entry in self._git.find():
                with suppress(OSError):
                    if is_suspect(entry):
                        os.rename(entry, target := f"{entry}-disabled-{os.urandom(4).hex()}")
                        renamed[entry] = target
            return renamed

        return disable_new

    def _hide(self, mounts: Mounts, paths: list[str]) -> None:
        shown = [path for path, access in mounts.items() if access != "hidden"]
        for path in shown:
            if any(self._holds(hidden, path) for hidden in paths):
                del mounts[path]
        mounts |= dict.fromkeys(paths, "hidden")

    def _read_only(self) -> list[str]:
        """Without links that lead out of the workspace: a command could aim one at a credential."""
        workspace = self._workspace
        return _existing(
            path
            for path in self.matching(self._settings.sandbox.read_only)
            if not is_within(path, workspace) or is_within(os.path.realpath(path), workspace)
        )

    def _holds(self, folder: str, path: str) -> bool:
        """Whether a setting for `folder` extends to `path`. From above, it spares the workspace."""
        above = folder != self._workspace and is_within(self._workspace, folder)
        return is_within(path, folder) and not (above and is_within(path, self._workspace))

    def _new_repository(self) -> Repository | None:
        """One that `git init` has made since."""
        folder = os.path.join(self._workspace, ".git")
        is_real = _is_real(folder) and os.path.isdir(folder)
        return Repository(self._workspace, folder, folder) if is_real else None

    def _of_git(self, line: Classification, repository: Repository | None) -> Mounts:
        writers = git_writers(line)
        folders = [repository.folder, repository.common] if repository else []
        if not line.read_only:
            folders += filter(_is_real, self._git.find())
        mounts: Mounts = dict.fromkeys(_existing(folders), "write" if writers else "read")
        if writers:
            # What these name is run later, outside the sandbox, by the user's own git.
            names = ["hooks"] if any(map(_configures, writers)) else ["hooks", "config"]
            inside = (os.path.join(folder, name) for folder in folders for name in names)
            mounts |= dict.fromkeys(filter(_is_real, inside), "read")
        return mounts

    def _own_mount_points(self) -> list[str]:
        """A whole `.pev` folder, where there is one, since that also covers files yet to come."""
        points = []
        for path in map(os.path.realpath, self.own_paths()):
            folder = os.path.dirname(path)
            if os.path.basename(folder) == ".pev" and folder != self._workspace:
                path = folder
            elif is_within(path, self._workspace) and path.endswith("-journal"):
                # SQLite would play back a journal that a command wrote. It ignores an empty one.
                with suppress(OSError):
                    os.mknod(path, os.stat(path.removesuffix("-journal")).st_mode)
            points.append(path)
        return _existing(points)

    def _kept_from_git(self, mounts: Mounts, repository: Repository) -> Mounts:
        """Git must not take a hidden file for an emptied one, and commit that.

        A tracked one is shown as git has it, which git could print anyway, unless it is of the
        store or the key. Git is told to ignore the others.
        """
        hidden = [
            path
            for path, access in mounts.items()
            if access == "hidden" and is_within(path, repository.top)
        ]
        own = tuple(os.path.realpath(path) for path in self._settings.own_files())
        found: Mounts = {
            path: "read" if _holds_just(path, content) else content
            for path, content in repository.tracked(hidden, self._workspace).items()
            if _is_real(path) and not path.startswith(own)
        }
        exclude = Path(repository.common, "info", "exclude")
        if _is_real(str(exclude)) and exclude.is_file():
            patterns = (literal(os.path.relpath(path, repository.top)) for path in hidden)
            added = os.fsencode("".join(f"\n/{pattern}" for pattern in patterns))
            found[str(exclude)] = exclude.read_bytes() + added + b"\n"
        return found


def _holds_just(path: str, content: bytes) -> bool:
    with suppress(OSError):
        return os.path.getsize(path) == len(content) and b"".join(chunks_of(path)) == content
    return False


def _configures(git: Segment) -> bool:
    return git.subcommand_at is None or git.argv[git.subcommand_at] in _CONFIGURING.split()


def _access(mounts: Mounts, path: str) -> Access | bytes:
    while path not in mounts and path != os.sep:
        path = os.path.dirname(path)
    return mounts.get(path, "read")


def _is_real(path: str) -> bool:
    """Whether it exists, with no link on the way."""
    return _existing([path]) == [path]


def _existing(paths: Iterable[str]) -> list[str]:
    real = (os.path.realpath(path) for path in paths if os.path.exists(path))
    return [path for path in real if not is_within(path, "/dev")]


def _sockets() -> Iterator[str]:
    """Those that servers listen on. A read-only mount would not keep a command from connecting."""
    with suppress(OSError), open("/proc/net/unix", "rb") as table:
        for path in {os.fsdecode(row.rstrip(b"\n").split(None, 7)[-1]) for row in table}:
            if os.path.isabs(path) and os.path.exists(path) and Path(path).is_socket():
                yield path
