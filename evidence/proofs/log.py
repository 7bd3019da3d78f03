"""The Merkle log over a store's journal: sealing it, proving things of it, and signing it."""

from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256

from pev.evidence.proofs import merkle
from pev.evidence.proofs.errors import NotProved
from pev.evidence.proofs.merkle import HASH_BYTES, Frontier, Span
from pev.evidence.proofs.notes import Checkpoint, PrivateKey
from pev.evidence.store import Message, Store
from pev.evidence.store.audit import Signed, audit_of

HEIGHT = 4
BLOCK = 1 << HEIGHT
"""Smaller subtrees are not stored. Hashing them again for a proof costs less than their rows."""

_SEAL_BATCH = 256 * BLOCK
_LOOK = "Run `pev audit check`, and restore the store from a backup."

Announce = Callable[[Checkpoint, Signed], Sequence[Message]]


def origin_of(salt: bytes) -> str:
    """The name of a store's log. Every checkpoint holds it, and so pins the salt."""
    return f"pev/{sha256(b'pev log name' + salt).hexdigest()[:24]}"


def stored_part(ended: Sequence[bytes]) -> bytes:
    """What the tree keeps of the subtrees that one leaf ends. For most leaves it is nothing."""
    return b"".join(ended[HEIGHT:])


class Log:
    """Any number of processes may seal and sign at once: they all work out the same hashes."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.audit = audit_of(store)
        self._signed_here: Checkpoint | None = None

    @property
    def origin(self) -> str:
        return origin_of(self.store.salt)

    async def seal(self) -> int:
        """Bring the tree up to the journal, and return the size that can now be proved."""
        size = await self.store.journal_size()
        sealed, end = await self.audit.sealed_size(), size - size % BLOCK
        if sealed < end:
            frontier = Frontier(sealed, await self._hashes(merkle.perfect_spans(0, sealed)))
            while frontier.size < end:
                seqs = range(frontier.size + 1, min(frontier.size + _SEAL_BATCH, end) + 1)
                leaves = await self._leaves(seqs)
                parts = {seq: stored_part(frontier.add(leaves[seq])) for seq in seqs}
                await self.audit.add_subtrees({seq: part for seq, part in parts.items() if part})
        return size

    async def root(self, size: int) -> bytes:
        return (await self._hashes([(0, size)]))[0]

    async def inclusion_proofs(self, indexes: Iterable[int], size: int) -> list[list[bytes]]:
        paths = [merkle.inclusion_spans(index, size) for index in indexes]
        spans = list({span for path in paths for span in path})
        found = dict(zip(spans, await self._hashes(spans), strict=True))
        return [[found[span] for span in path] for path in paths]

    async def consistency_proof(self, old: Checkpoint, new: Checkpoint, what: str) -> list[bytes]:
        """Raises `NotProved` unless `new` extends `old`, which `what` names."""
        if old.origin != new.origin:
            raise NotProved(f"{what} is of the log {old.origin}, and this is {new.origin}. {_LOOK}")
        if old.size > new.size:
            raise NotProved(
                f"{what} covers {old.size:,} events, and the journal has {new.size:,}. {_LOOK}"
            )
        if old.size == 0:
            return []
        proof = await self._hashes(merkle.consistency_spans(old.size, new.size))
        if not merkle.is_consistent(old.size, old.root, new.size, new.root, proof):
            raise NotProved(f"{what} is of another history than the journal now has. {_LOOK}")
        return proof

    async def sign(self, key: PrivateKey, announce: Announce) -> tuple[Checkpoint, str]:
        """Sign the journal as it stands, unless that would contradict an earlier checkpoint."""
        # Read before the size, so that only a cut journal can be shorter than they are.
        last, signed_here = await self.audit.last_checkpoint(), self._signed_here
        size = await self.seal()
        new = Checkpoint(self.origin, size, await self.root(size))
        what = "Nothing was signed. The last checkpoint"
        for old in {Checkpoint.unverified(last.note, what) if last else None, signed_here}:
            if old is not None:
                await self.consistency_proof(old, new, what)
        signed = Signed(size, str(key.public), key.sign(new.text))
        if signed != last:
            await self.audit.add_checkpoint(signed, announce(new, signed))
        self._signed_here = new
        return new, signed.note

    async def _hashes(self, spans: Sequence[Span]) -> list[bytes]:
        parts = [merkle.perfect_spans(*span) for span in spans]
        perfect = {span for part in parts for span in part}
        small = {span for span in perfect if span[1] - span[0] < BLOCK}
        leaves = await self._leaves({index + 1 for span in small for index in range(*span)})
        stored = await self.audit.subtrees({end for _, end in perfect - small})

        def hash_of(start: int, end: int) -> bytes:
            if end - start < BLOCK:
                return merkle.root_of(leaves[index + 1] for index in range(start, end))
            offset = ((end - start).bit_length() - 1 - HEIGHT) * HASH_BYTES
            found = stored.get(end, b"")[offset : offset + HASH_BYTES]
            if len(found) != HASH_BYTES:
                raise NotProved(f"The tree lacks a hash that ends at event {end}. {_LOOK}")
            return found

        return [merkle.join([hash_of(*span) for span in part]) for part in parts]

    async def _leaves(self, seqs: set[int] | range) -> dict[int, bytes]:
        leaves = await self.audit.leaves(seqs)
        if len(leaves) != len(seqs):
            raise NotProved(f"The journal lacks event {min(set(seqs) - leaves.keys())}. {_LOOK}")
        return leaves
