"""Changes a budget's total inside a write transaction. SQLite itself has no exact decimals."""

from decimal import Decimal

from pev.evidence.errors import Conflict
from pev.evidence.store.sqlite.database import Database
from pev.evidence.store.sqlite.schema import QUERIES
from pev.evidence.store.tables import Row
from pev.evidence.totals import EXACT, add_up


def change_total(change: Row, db: Database) -> None:
    stored = db.execute(QUERIES["used"], change).fetchone()
    used, gone = Decimal(stored[0] if stored else 0), []
    if stored and change["since"] is not None:
        gone = _take(db, "lapsed", change)
    if change["action"] == "remove":
        gone += _take(db, "own", change)
    if gone:
        used = EXACT.subtract(used, add_up(gone))
    if change["at_most"] is not None and used > Decimal(change["at_most"]):
        raise Conflict("A budget has no room for this call.")
    if change["action"] == "add":
        db.execute(QUERIES["insert_charge"], change)
        used = EXACT.add(used, Decimal(change["amount"]))
    if gone or change["action"] == "add":
        db.execute(QUERIES["put_total"], {**change, "used": f"{used:f}"})


def _take(db: Database, which: str, change: Row) -> list[str]:
    """Delete some charges, and give their amounts."""
    amounts = [amount for (amount,) in db.execute(QUERIES[f"{which}_charges"], change)]
    if amounts:
        db.execute(QUERIES[f"delete_{which}_charges"], change)
    return amounts
