"""RFC 6962's tree, without I/O.

A proof is the hashes of some spans of leaves. Which spans depends on the sizes alone, so the
prover and the verifier share one description of them.
"""

from collections.abc import Iterable, Sequence
from hashlib import sha256

Span = tuple[int, int]
"""The leaves from the first number up to, but not including, the second. They count from 0."""

HASH_BYTES = 32


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def join(peaks: Sequence[bytes]) -> bytes:
    """The root over perfect subtrees that lie side by side, the largest first."""
    if not peaks:
        return sha256().digest()
    root = peaks[-1]
    for peak in reversed(peaks[:-1]):
        root = node_hash(peak, root)
    return root


def perfect_spans(start: int, end: int) -> list[Span]:
    """The perfect subtrees that a span of a proof, or a whole tree, is made of."""
    spans = []
    while start < end:
        width = 1 << ((end - start).bit_length() - 1)
        spans.append((start, start + width))
        start += width
    return spans


class Frontier:
    """The right edge of a growing tree: all that is needed to add to it."""

    def __init__(self, size: int = 0, peaks: Iterable[bytes] = ()) -> None:
        self.size = size
        self._peaks = list(peaks)

    def add(self, leaf: bytes) -> list[bytes]:
        """Add a leaf's hash. Return the hashes of the perfect subtrees that it ends, by height."""
        ended = [leaf]
        while self.size >> (len(ended) - 1) & 1:
            ended.append(node_hash(self._peaks.pop(), ended[-1]))
        self._peaks.append(ended[-1])
        self.size += 1
        return ended

    def peaks(self) -> list[bytes]:
        return self._peaks.copy()


def root_of(leaves: Iterable[bytes]) -> bytes:
    frontier = Frontier()
    for leaf in leaves:
        frontier.add(leaf)
    return join(frontier.peaks())


def _middle(start: int, end: int) -> int:
    return start + (1 << ((end - start - 1).bit_length() - 1))


def inclusion_spans(index: int, size: int) -> list[Span]:
    start, end, spans = 0, size, []
    while end - start > 1:
        middle = _middle(start, end)
        if index < middle:
            spans.append((middle, end))
            end = middle
        else:
            spans.append((start, middle))
            start = middle
    return spans[::-1]


def consistency_spans(old_size: int, size: int) -> list[Span]:
    """For `0 < old_size <= size`."""
    start, end, spans = 0, size, []
    while end > old_size:
        middle = _middle(start, end)
        if old_size <= middle:
            spans.append((middle, end))
            end = middle
        else:
            spans.append((start, middle))
            start = middle
    if start:
        spans.append((start, end))
    return spans[::-1]


def is_included(leaf: bytes, index: int, size: int, root: bytes, proof: Sequence[bytes]) -> bool:
    if not 0 <= index < size or len(leaf) != HASH_BYTES:
        return False
    spans = inclusion_spans(index, size)
    if not _fits(proof, spans):
        return False
    for (start, _), sibling in zip(spans, proof, strict=True):
        leaf = node_hash(sibling, leaf) if start < index else node_hash(leaf, sibling)
    return leaf == root


def is_consistent(
    old_size: int, old_root: bytes, size: int, root: bytes, proof: Sequence[bytes]
) -> bool:
    """Whether the old tree, which may not be empty, is the start of the new one."""
    if not 0 < old_size <= size:
        return False
    spans = consistency_spans(old_size, size)
    if not _fits(proof, spans):
        return False
    old = new = old_root
    for (_, end), other in zip(spans, proof, strict=True):
        if end == old_size:
            old = new = other
        elif end < old_size:
            old, new = node_hash(other, old), node_hash(other, new)
        else:
            new = node_hash(new, other)
    return (old, new) == (old_root, root)


def _fits(proof: Sequence[bytes], spans: Sequence[Span]) -> bool:
    return len(proof) == len(spans) and all(len(step) == HASH_BYTES for step in proof)
