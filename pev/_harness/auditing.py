"""Proofs and retention. Each method imports its own machinery, which no governed call needs."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from pev._harness.lifecycle import Lifecycle
from pev._harness.queries import check_id
from pev._run.auditor import Auditor
from pev.evidence.errors import InvalidInput, NotFound
from pev.evidence.proofs.notes import Checkpoint, PublicKey
from pev.evidence.records.runs import Run

if TYPE_CHECKING:
    from pev.evidence.proofs.findings import CheckReport

_SAVED = "The saved checkpoint"


def _unwatched(done: int, total: int) -> None:
    pass


class Auditing(Lifecycle):
    """What signs raises `CannotSign` without the key, and `NotProved` if the store was edited."""

    async def public_keys(self) -> list[str]:
        """The key that verifies what is signed now, then the retired ones. Makes the first key."""
        async with self._desk() as desk:
            return [str(key) for key in (await Auditor(desk).keyring_in_use()).trusted]

    async def rotate_key(self) -> str:
        """Sign with a new key from now on, and return its public key. Old ones stay trusted."""
        async with self._desk() as desk:
            return str(Auditor(desk).rotate().public)

    async def checkpoint(self) -> str:
        """Sign the journal as it stands. Keep the note where the store's users cannot reach it."""
        async with self._desk() as desk:
            auditor = Auditor(desk)
            _, note = await auditor.checkpoint(await auditor.signer())
        return note

    async def receipt(self, id: str, *, checkpoint: str | None = None) -> bytes:
        """A JSON file that proves this run to anyone who has the public key.

        Given a `checkpoint` saved earlier, it also proves that the log has only grown since.
        """
        from pev.evidence.proofs.issuing import issue

        async with self._desk() as desk:
            if await desk.store.get(Run, check_id(id, "run")) is None:
                raise NotFound(f"There is no run {id}. `pev runs` lists them.")
            auditor = Auditor(desk)
            key = await auditor.signer()
            saved = None
            if checkpoint is not None:
                saved, _ = Checkpoint.open(checkpoint, auditor.keyring().trusted, _SAVED)
            return await issue(auditor.log, id, key, auditor.checkpoint, saved)

    async def audit(
        self,
        *,
        checkpoints: Iterable[str] = (),
        keys: Iterable[str] = (),
        progress: Callable[[int, int], None] = _unwatched,
    ) -> "CheckReport":
        """Hold every record to the journal, and the journal to its checkpoints and to these.

        Signatures count if they are by one of `keys` or, without any, by one in the key file.
        `progress` is told the events done and their total.
        """
        from pev.evidence.proofs.checking import check

        notes = list(checkpoints)
        async with self._desk() as desk:
            auditor = Auditor(desk)
            trusted = tuple(map(PublicKey.parse, keys)) or auditor.keyring().trusted
            if notes and not trusted:
                raise InvalidInput("keys: There is no key file here. Give the log's public key.")
            saved = [Checkpoint.open(note, trusted, _SAVED)[0] for note in notes]
            return await check(auditor.log, trusted, saved, progress)
