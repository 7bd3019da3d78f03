"""Makes the store's schema, checks that it is ours, and migrates it."""

import os
from pathlib import Path

import asyncpg

from pev.evidence.errors import StoreError
from pev.evidence.store.postgres.address import Address
from pev.evidence.store.postgres.link import Connection, fetch
from pev.evidence.store.sql import latest_format, migrations, named_queries

QUERIES = named_queries(Path(__file__).with_name("queries.sql"))
MIGRATIONS = Path(__file__).with_name("migrations")


async def prepare(db: Connection, address: Address) -> None:
    """If this raises, drop the connection: that undoes the migration and frees its lock."""
    if await _version(db, address) == latest_format(MIGRATIONS):
        return
    # Outside the transaction, which must begin late enough to see what the last holder made.
    await fetch(db, QUERIES["lock_schema"], schema=address.schema)
    try:
        async with db.transaction():
            await _migrate(db, address)
    except asyncpg.InsufficientPrivilegeError as error:
        raise StoreError(
            f"The store at {address.shown} must be made or upgraded, and this role may not: "
            f"{error.args[0]}. Run `pev doctor` once with the role that owns the database."
        ) from None
    await fetch(db, QUERIES["unlock_schema"], schema=address.schema)


async def _version(db: Connection, address: Address) -> int | None:
    """None if there is no schema, and 0 if it is empty."""
    ((encoding, exists, names, usable),) = await fetch(db, QUERIES["survey"], schema=address.schema)
    if encoding != "UTF8":
        raise StoreError(
            f"The database at {address.shown} has the encoding {encoding}, which cannot hold "
            "every text. Create one with ENCODING 'UTF8'."
        )
    if not exists:
        return None
    if not usable:
        raise StoreError(
            f"The role of {address.shown} may not use the schema {address.schema}. "
            "Have its owner run `pev store roles` for this role."
        )
    if not names:
        return 0
    if "pev_format" not in names:
        raise StoreError(
            f"The schema at {address.shown} is some other program's, and was left untouched. "
            "Name a new one in store.url, with ?schema=NAME."
        )
    ((version,),) = await fetch(db, QUERIES["version"])
    if version > (known := latest_format(MIGRATIONS)):
        raise StoreError(
            f"{address.shown} was written by a newer version of pev (format {version}; this one "
            f"knows {known}), and was left untouched. Upgrade pev to open it."
        )
    return int(version)


async def _migrate(db: Connection, address: Address) -> None:
    version, steps = await _version(db, address), migrations(MIGRATIONS)
    if version == len(steps):
        return
    if version is None:
        await db.execute(QUERIES["create_schema"].format(schema=f'"{address.schema}"'))
    if not version:
        await db.execute(QUERIES["create_format"])
    for step in steps[version or 0 :]:
        await db.execute(step)
    if not version:
        await fetch(db, QUERIES["add_salt"], salt=os.urandom(32))
    await fetch(db, QUERIES["set_version"], version=len(steps))
