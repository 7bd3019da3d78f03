"""Loaded settings, which know their file and so can say where the store, keys and snapshots are."""

import os
import re
from pathlib import Path

from pev.errors import SettingsError
from pev.settings.environment import check_system_text, from_environment, names_variable
from pev.settings.types import HarnessSettings
from pev.verifiers.builtin import Posture


class Settings(HarnessSettings, frozen=True, kw_only=True):
    """The `harness` object, with what pev reads from around it. See `pev.settings.load`."""

    bind_address: str | None = None
    require_requester_match: bool = False
    file: str | None = None
    """The absolute path of the file that these came from."""
    directory: str | None = None
    """What relative paths are relative to."""
    notices: tuple[str, ...] = ()
    """Things in the file that are allowed but may not be meant."""

    @property
    def enabled(self) -> bool:
        return self.plan_execute_verify.enabled or self.execution_mode == "plan-execute-verify"

    @property
    def console_url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.server.host, self.server.host)
        own = f"http://{f'[{host}]' if ':' in host else host}:{self.server.port}"
        return (self.server.public_url or own).rstrip("/")

    def posture(self) -> Posture:
        return Posture(self.bind_address, self.require_requester_match, self.server.host)

    def check_environment(self) -> None:
        """Raise now what would otherwise be found only when it is first needed."""
        self.store_location()
        for key, path in (
            ("snapshots.folder", self.snapshots.folder),
            ("workspace.folder", self.workspace.folder),
            ("audit.key", self.audit.key),
        ):
            check_system_text(path or "", key)
        for index, webhook in enumerate(self.webhooks):
            webhook.target(f"webhooks[{index}]")

    def store_location(self) -> Path | str:
        """The SQLite file's absolute path, or a database server's URL."""
        url = from_environment(self.store.url, "store.url")
        if url == ":memory:" or "\0" in url:
            raise SettingsError("store.url: A store must be durable. Give the path of a file.")
        if "://" in url:
            return url
        if re.match(r"(?i)(postgres\w*|sqlite\w*|env)\W*:|host=", url):
            raise SettingsError(
                "store.url: Give postgresql://USER@HOST/DATABASE, or a file's path."
            )
        if not (path := self.path(check_system_text(url, "store.url"))).name:
            raise SettingsError(f"store.url: {path} is a folder. Give the path of a file.")
        return path

    @property
    def spans_hosts(self) -> bool:
        """Whether processes on other machines, with other files, may share the store."""
        return isinstance(self.store_location(), str)

    def own_files(self) -> list[Path]:
        """The store, its snapshots and its signing key, which no tool has any business with."""
        store, key = self.store_location(), self.audit.key
        files = [self.snapshot_folder()]
        if isinstance(store, Path):
            files += [store, store.with_suffix(".key")]
        return [*files, self.path(key)] if key and not names_variable(key) else files

    def workspace_folder(self) -> Path | None:
        return None if self.workspace.folder is None else self.path(self.workspace.folder)

    def snapshot_folder(self) -> Path:
        store = self.store_location()
        if self.snapshots.folder is None and isinstance(store, Path):
            return Path(f"{os.path.realpath(store)}-snapshots")
        return self.path(self.snapshots.folder or ".pev/snapshots")

    def path(self, text: str) -> Path:
        """A path from the settings, which may have been written on Windows."""
        return Path(self.directory or "", os.path.expanduser(text.replace("\\", "/"))).absolute()


class OverruledSettings(Settings, frozen=True, kw_only=True):
    """The rules are not the file's: a host has replaced them in order to deny one call."""
