"""The demo's tools. They work on real files in the current folder, and two are faulty on purpose.

Run as a program, this is the agent that the demo kills.
"""

import asyncio
import sys
from pathlib import Path

import pev
from pev.verifiers import file_absent, file_contains, file_equals

ORDERS = Path("orders.txt")
REFUNDS = Path("refunds.txt")


class Tools:
    def __init__(self, harness: pev.Harness) -> None:
        @harness.tool(
            goal="Write {path}",
            success_criteria="{path} holds the text",
            writes=["path"],
            content="text",
            verify=[file_equals("{path}", "{text}")],
        )
        async def write_file(path: str, text: str) -> str:
            Path(path).write_text(text)
            return f"Wrote {path}"

        @harness.tool(
            risk="high",
            goal="Delete {path}",
            success_criteria="{path} is gone",
            writes=["path"],
            verify=[file_absent("{path}")],
        )
        async def delete_file(path: str) -> str:
            Path(path).unlink(missing_ok=True)
            return f"Deleted {path}"

        @harness.tool(
            goal="Save the report as {path}",
            success_criteria="{path} holds the report",
            writes=["path"],
            verify=[file_equals("{path}", "{text}")],
        )
        async def save_report(path: str, text: str) -> str:
            return f"Saved {path}"

        @harness.tool(
            goal="Set the port in {path} to {port}",
            success_criteria="{path} names the port",
            writes=["path"],
            verify=[file_contains("{path}", "port = {port}")],
        )
        async def set_port(path: str, port: str) -> str:
            Path(path).write_text("port =")
            return f"Set the port to {port}"

        @harness.tool(goal="Order {item}")
        async def place_order(item: str) -> str:
            with ORDERS.open("a") as orders:
                orders.write(f"{item}\n")
            await self.await_receipt()
            return f"Ordered {item}"

        @harness.tool(goal="Run {command}", command="command")
        async def shell(command: str) -> dict[str, int]:
            process = await asyncio.create_subprocess_shell(command)
            return {"exit_code": await process.wait()}

        @harness.tool(goal="Refund order {order}", verify=[file_contains(str(REFUNDS), "{order}")])
        async def refund(order: str, amount: float) -> str:
            with REFUNDS.open("a") as refunds:
                refunds.write(f"{order} {amount}\n")
            return f"Refunded {amount}"

        self.refund = refund
        self.shell = shell
        self.write_file = write_file
        self.delete_file = delete_file
        self.save_report = save_report
        self.set_port = set_port
        self.place_order = place_order

    async def await_receipt(self) -> None:
        await asyncio.sleep(0.1)

    async def order(self, call_id: str) -> str:
        with pev.context(session_id="demo", actor_id="demo-agent", call_id=call_id):
            return await self.place_order("one laptop")


class _Doomed(Tools):
    async def await_receipt(self) -> None:
        print("ordered", flush=True)
        # Not a sleep: if the demo itself dies first, the pipe closes and this process ends too.
        await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(_Doomed(pev.Harness("pev.json")).order(sys.argv[1]))
