"""Signs checkpoints of a store's journal with the key that the settings name."""

from pathlib import Path

from pev._runtime.outbox import Outbox
from pev.evidence.proofs.errors import CannotSign
from pev.evidence.proofs.keys import (
    Keyring,
    parse_keyring,
    public_keys_beside,
    read_keyring,
    write_keyring,
)
from pev.evidence.proofs.log import Log
from pev.evidence.proofs.notes import Checkpoint, PrivateKey, to_base64
from pev.evidence.store import Message, Store
from pev.evidence.store.audit import Signed
from pev.settings import Settings
from pev.settings.environment import from_environment, names_variable


class Signer:
    """The key is read anew each time, so that a rotation reaches every running process."""

    def __init__(self, store: Store, settings: Settings, outbox: Outbox) -> None:
        self.log = Log(store)
        self._outbox = outbox
        self._named = named = settings.audit.key
        location = settings.store_location()
        self._store_file = location if isinstance(location, Path) else None
        self._file: Path | None = None
        if named is not None and not names_variable(named):
            self._file = settings.path(named)
        elif named is None and self._store_file is not None:
            self._file = self._store_file.with_suffix(".key")

    def keyring(self) -> Keyring:
        """The existing keys. This never creates one."""
        if self._file is None:
            text = self._named and from_environment(self._named, "audit.key")
            return parse_keyring(text, f"audit.key ({self._named})") if text else Keyring()
        found = read_keyring(self._file)
        if found is None and self._named is None and self._store_file is not None:
            found = read_keyring(public_keys_beside(self._store_file))
        return found or Keyring()

    async def keyring_in_use(self) -> Keyring:
        """Makes the first key of a store on this machine. A lost key is never replaced unasked."""
        # Before the file is read: another process stores its key before its first checkpoint.
        last = await self.log.audit.last_checkpoint()
        found = self.keyring()
        if found.trusted:
            return found
        if self._file is None or self._store_file is None:
            raise CannotSign(
                "There is no signing key. Set audit.key to env:NAME or to a key file, which "
                "`pev audit key --rotate` makes."
            )
        if last is not None:
            raise CannotSign(
                f"This store has been signed before, but {self._file} is gone. Put it back, or "
                "start a new key with `pev audit key --rotate`."
            )
        write_keyring(self._file, Keyring(PrivateKey(self.log.origin)), replace=False)
        return self.keyring()

    async def private_key(self) -> PrivateKey:
        if key := (await self.keyring_in_use()).signer:
            return key
        raise CannotSign(
            "Only the public key is here, so nothing can be signed. Set audit.key to the private "
            "key, or start a new one with `pev audit key --rotate`."
        )

    def rotate(self) -> PrivateKey:
        if self._file is None:
            raise CannotSign(
                "Only a key in a file can be rotated. Save it in one, set audit.key to that file "
                "and rotate; then give the file's text to the environment variable."
            )
        key = PrivateKey(self.log.origin)
        write_keyring(self._file, Keyring(key, self.keyring().trusted), replace=True)
        return key

    async def checkpoint(self, key: PrivateKey) -> tuple[Checkpoint, str]:
        if self.log.store.restricted:
            raise CannotSign("The agent's database role cannot sign. Use the operators' role.")
        return await self.log.sign(key, self._announce)

    async def seal(self) -> None:
        # An agent that could write the tree could have an operator sign a false root.
        if not self.log.store.restricted:
            await self.log.seal()

    async def checkpoint_if_grown(self) -> None:
        """A process that was given no private key leaves the signing to one that was."""
        if self.log.store.restricted:
            return
        last = await self.log.audit.last_checkpoint()
        if await self.log.store.journal_size() == (last.size if last else 0):
            return
        keyring = await self.keyring_in_use() if self._store_file else self.keyring()
        if keyring.signer is not None:
            await self.checkpoint(keyring.signer)

    def _announce(self, checkpoint: Checkpoint, signed: Signed) -> list[Message]:
        data = {
            "origin": checkpoint.origin,
            "size": checkpoint.size,
            "rootHash": to_base64(checkpoint.root),
            "checkpoint": signed.note,
        }
        text = f"*Checkpoint of {checkpoint.size:,} events*\n```\n{signed.note}```"
        return self._outbox.for_event("audit.checkpoint", self.log.store.now(), data, text)
