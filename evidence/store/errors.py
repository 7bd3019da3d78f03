"""Errors that only some stores raise."""

from pev.evidence.errors import StoreError


class Forbidden(StoreError):
    """The database role of this process may not do that. Trying again will not help."""
