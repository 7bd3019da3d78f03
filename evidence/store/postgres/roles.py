"""Gives database roles the rights of an agent or of an operator."""

from collections.abc import Collection
from pathlib import Path

from pev.evidence.errors import InvalidInput
from pev.evidence.store.errors import Forbidden
from pev.evidence.store.postgres.address import Address
from pev.evidence.store.postgres.link import Connection, Link, fetch
from pev.evidence.store.postgres.schema import prepare
from pev.evidence.store.sql import named_queries

_SQL = named_queries(Path(__file__).with_name("roles.sql"))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


async def assign(url: str, agents: Collection[str], operators: Collection[str]) -> None:
    """All or none. What rights the roles had in the store are replaced."""
    if both := sorted({*agents} & {*operators}):
        raise InvalidInput(f"The role {both[0]} cannot be an agent and an operator. Make two.")
    address = Address.parse(url)
    async with Link(address).alone() as db:
        await prepare(db, address)
        if await fetch(db, _SQL["is_owner"]) != [(True,)]:
            raise Forbidden(
                f"The role of {address.shown} does not own the store, so it cannot give rights "
                "in it. Use the role that made the store."
            )
        async with db.transaction():
            for role in (*operators, *agents):
                await _require_other_role(db, role)
                names = {"schema": _quoted(address.schema), "role": _quoted(role)}
                for part in ("both", "operator") if role in operators else ("both",):
                    await db.execute(_SQL[part].format(**names))
            for role in agents:
                for (other,) in await fetch(db, _SQL["ways_round"], role=role):
                    through = "" if other == role else f" through the role {other}"
                    raise InvalidInput(
                        f"The role {role} has rights{through} with which it could approve its "
                        "own runs. Nothing was changed. Make a plain role for the agent."
                    )


async def _require_other_role(db: Connection, role: str) -> None:
    found = await fetch(db, _SQL["find_role"], role=role) if role.isprintable() else []
    if not found:
        raise InvalidInput(f"There is no role {role}. Make it first, with CREATE ROLE ... LOGIN.")
    if found[0][0]:
        raise InvalidInput(f"The role {role} has all the owner's rights. Name a plain role.")
