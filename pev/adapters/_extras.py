"""Names the extra to install when a framework is missing."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"This adapter needs pev's {extra} extra ({error}). "
            f'In a checkout of pev, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
