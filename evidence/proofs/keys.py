"""The key file: the private key that signs now, and the public keys that signed before it."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from pev.evidence.errors import InvalidInput, TooLarge
from pev.evidence.files.blobs import sync_folder
from pev.evidence.gitignore import ignore_files, literal
from pev.evidence.proofs.errors import CannotSign
from pev.evidence.proofs.notes import PRIVATE, PrivateKey, PublicKey, read_text


class Keyring(Struct, frozen=True):
    signer: PrivateKey | None = None
    others: tuple[PublicKey, ...] = ()

    @property
    def trusted(self) -> tuple[PublicKey, ...]:
        """The newest first."""
        return (self.signer.public, *self.others) if self.signer else self.others


def public_keys_beside(store: Path) -> Path:
    """What a backup has in place of the key file."""
    return store.with_name(f"{store.stem}.pub")


def parse_keyring(text: str, where: str) -> Keyring:
    """Keys with white space between them."""
    words = text.split()
    try:
        private = [PrivateKey.parse(word) for word in words if word.startswith(PRIVATE)]
        public = tuple(PublicKey.parse(word) for word in words if not word.startswith(PRIVATE))
    except InvalidInput:
        words = []
    if not words or len(private) > 1:
        raise CannotSign(
            f"{where} must hold the keys of a key file that `pev audit key` made: one private key "
            "at most, and any public keys. Restore it, or correct audit.key."
        )
    return Keyring(private[0] if private else None, public)


def read_keyring(path: Path) -> Keyring | None:
    """None if there is no such file."""
    try:
        with path.open("rb") as file:
            text, mode = read_text(file), os.fstat(file.fileno()).st_mode
    except FileNotFoundError:
        return None
    except OSError as error:
        raise _unusable(path, error) from None
    except TooLarge as error:
        raise CannotSign(str(error)) from None
    keyring = parse_keyring(text, str(path))
    if keyring.signer and os.name == "posix" and mode & 0o077:
        raise CannotSign(f"The signing key {path} is open to other users. Run chmod 600 on it.")
    if keyring.signer:
        _keep_out_of_git(path.resolve())
    return keyring


def write_keyring(path: Path, keyring: Keyring, *, replace: bool) -> None:
    """Write the file whole, for its owner only. Without `replace`, one that exists is kept."""
    lines = [*([keyring.signer.reveal()] if keyring.signer else []), *map(str, keyring.others)]
    path = path.resolve()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if keyring.signer:
            _keep_out_of_git(path)
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        try:
            with open(descriptor, "w", encoding="utf-8") as file:
                file.writelines(f"{line}\n" for line in lines)
                file.flush()
                os.fsync(descriptor)
            # A link fails where a rename would overwrite the key that another process just made.
            with suppress(FileExistsError):
                (os.replace if replace else os.link)(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)
        sync_folder(path.parent)
    except OSError as error:
        raise _unusable(path, error) from None


def _keep_out_of_git(path: Path) -> None:
    ignore_files(path.parent, literal(path.name), f".{literal(path.name)}.{'?' * 8}")  # and drafts


def _unusable(path: Path, error: OSError) -> CannotSign:
    return CannotSign(
        f"The key file {path} cannot be used: {error.strerror}. "
        "Check audit.key, and this user's rights to the file and its folder."
    )
