"""Tools for the adapters' tests. Their effects go to a file, which every process can see."""

from pathlib import Path

from tests.adapters.drivers import Call

TOOLS = {"pay": {"risk": "high"}, "look": {"readOnly": True}}

PAY = Call("c_pay", "pay", {"amount": 10})
SEND = Call("c_send", "send", {"text": "hello"})
LOOK = Call("c_look", "look", {"item": "tea"})


def effect(text):
    with open("effects.txt", "a") as file:
        file.write(text + "\n")


def effects():
    path = Path("effects.txt")
    return sorted(path.read_text().splitlines()) if path.exists() else []


def pay(amount: int) -> dict:
    """Pay an amount."""
    effect(f"paid {amount}")
    return {"receipt": f"receipt-{amount}"}


def send(text: str) -> str:
    """Send a message."""
    effect(f"sent {text}")
    return f"delivered {text}"


def look(item: str) -> str:
    """Look up an item."""
    return f"{item} is in stock"


async def runs_by_call(harness):
    runs = await harness.runs()
    by_call = {run.call_id: run for run in runs}
    assert len(by_call) == len(runs), "a call has more than one run"
    return by_call
