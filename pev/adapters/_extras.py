"""Import-time checks that a framework is installed, and has the private names an adapter uses."""

import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version


class UnsupportedVersion(ImportError):
    """The framework is installed, but this release of it lacks a name that the adapter uses."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except UnsupportedVersion:
        raise
    except ImportError as error:
        raise ImportError(
            f"This adapter needs pev's {extra} extra ({error}). "
            f'In a checkout of pev, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error


def needs_names(package: str, tested: str, *names: str) -> None:
    """Raise `UnsupportedVersion` unless the framework has each of these undocumented names.

    A name is `module:attribute` or `module:Class.attribute`. Without this check, a release that
    dropped one would fail in the middle of a call, or leave the call ungoverned.
    """
    if missing := [name for name in names if not _exists(name)]:
        raise UnsupportedVersion(
            f"pev's adapter cannot work with {package} {version(package)}, which lacks "
            f'{", ".join(missing)}. Upgrade pev, or run: pip install "{package}=={tested}"'
        )


def _exists(name: str) -> bool:
    module, _, path = name.partition(":")
    owner_path, _, attribute = path.rpartition(".")
    try:
        owner = pkgutil.resolve_name(f"{module}:{owner_path}")
    except (ImportError, AttributeError):
        return False
    return hasattr(owner, attribute) or attribute in getattr(owner, "__dataclass_fields__", ())
