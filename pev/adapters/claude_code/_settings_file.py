"""Reads and rewrites a settings file of Claude Code, or refuses if something would be lost."""

import json
import math
import os
import re
import shutil
import stat
from decimal import Decimal
from pathlib import Path
from typing import Any, NoReturn

from pev import InvalidInput
from pev.adapters.claude_code._limits import HOOK_FILE_BYTES


class SettingsFile:
    """`content` is the file's JSON object, to be changed in place and then saved."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._target = Path(os.path.realpath(path))  # so that a link stays a link
        self._bytes = self._read()
        try:
            self._text = (self._bytes or b"").decode("utf-8-sig")
        except UnicodeDecodeError:
            self.refuse("It is not UTF-8. Save it as that")
        self.content = self._parse()

    def refuse(self, problem: str) -> NoReturn:
        raise InvalidInput(f"{self._path} was left as it is. {problem}, and try again.")

    def save(self) -> bool:
        """Replace the file in one step, and say whether there was anything to change."""
        if self.content == self._parse():
            return False
        self._target.parent.mkdir(parents=True, exist_ok=True)
        draft = self._target.with_name(f".{self._target.name}.{os.urandom(4).hex()}")
        mode = 0o666 if self._bytes is None else 0o600
        try:
            with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
                if self._bytes is not None:
                    self._pass_on_attributes(draft)
                file.write(self._rendered())
                file.flush()
                os.fsync(file.fileno())
            if self._read() != self._bytes:
                self.refuse("Another program changed it just now. Let that finish")
            os.replace(draft, self._target)
        finally:
            draft.unlink(missing_ok=True)
        return True

    def _read(self) -> bytes | None:
        try:
            status = self._target.stat()
        except FileNotFoundError:
            return None
        if not stat.S_ISREG(status.st_mode) or status.st_size > HOOK_FILE_BYTES:
            self.refuse("It is not a settings file. Name one such as .claude/settings.json")
        return self._target.read_bytes()

    def _parse(self) -> dict[str, Any]:
        try:
            found = json.loads(
                self._text if self._text.strip() else "{}",
                object_pairs_hook=self._object,
                parse_float=self._number,
                parse_constant=self._number,
            )
        except InvalidInput:
            raise
        except json.JSONDecodeError as error:
            self.refuse(
                f"It is not plain JSON at line {error.lineno}, column {error.colno}: {error.msg}. "
                "Mend that (comments and trailing commas cannot be kept)"
            )
        except (RecursionError, ValueError):
            self.refuse("It is nested too deeply, or holds too long a number. Mend that")
        if not isinstance(found, dict):
            self.refuse("It does not hold a JSON object. Mend that")
        return found

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                self.refuse(f"It has the key {json.dumps(key)} twice in one object. Keep one")
            found[key] = value
        return found

    def _number(self, text: str) -> float:
        number = float(text)
        if not math.isfinite(number) or Decimal(repr(number)) != Decimal(text):
            self.refuse(f"The number {text[:40]} cannot be written back as it is. Change it")
        return number

    def _rendered(self) -> bytes:
        """In the file's own indent and line ending."""
        indent = re.search(r"\n([ \t]+)\S", self._text)
        text = json.dumps(self.content, indent=indent[1] if indent else 2, ensure_ascii=False)
        ending = "\r\n" if "\r\n" in self._text else "\n"
        # For a lone surrogate, Python's escape is JSON's too.
        return f"{text}\n".replace("\n", ending).encode(errors="backslashreplace")

    def _pass_on_attributes(self, draft: Path) -> None:
        old, new = self._target.stat(), draft.stat()
        if old.st_nlink > 1:
            self.refuse("It has hard links, which would be cut. Make them symbolic links")
        if not old.st_mode & stat.S_IWUSR or not os.access(self._target, os.W_OK):
            self.refuse("It is read-only. Make it writable")
        if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
            try:
                os.chown(draft, old.st_uid, old.st_gid)
            except PermissionError:
                self.refuse("Its owner or group cannot be kept. Run this as its owner")
        shutil.copystat(self._target, draft)
