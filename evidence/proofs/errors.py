"""The errors of proofs."""

from pev.evidence.errors import PevError


class NotProved(PevError):
    """A receipt, a checkpoint or the store is not what it claims to be."""


class CannotSign(PevError):
    """The signing key is missing or unfit for use."""
