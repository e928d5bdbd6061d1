"""A real MCP server, which writes down each call that it executes: `LEDGER [PORT]`."""

import json
import os
import sys
import time
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

ledger = Path(sys.argv[1])
server = MCPServer("shop", instructions="Look before you refund.", log_level="ERROR")


def note(*call):
    with ledger.open("a") as file:
        print(json.dumps(call), file=file)


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def get_order(order_id: str) -> dict[str, object]:
    """Look an order up."""
    note("get_order", order_id)
    if order_id in ("crash", "hang"):
        print("The database is gone.", file=sys.stderr, flush=True)
        time.sleep(600) if order_id == "hang" else os._exit(3)
    if order_id == "unknown":
        raise ToolError("There is no such order.")
    return {"order_id": order_id, "total": 49.9}


@server.tool()
def refund(order_id: str, amount: float) -> str:
    """Refund an order."""
    note("refund", order_id, amount)
    return "refunded"


if "WITH_FILES" in os.environ:

    @server.tool()
    def write_file(path: str, text: str) -> str:
        """Write a file beside the ledger."""
        ledger.with_name(path).write_text(text)
        return "done"


@server.resource("shop://policy")
def policy() -> str:
    return "Refunds take a week."


@server.prompt()
def greeting(name: str) -> str:
    return f"Greet {name}."


if len(sys.argv) > 2:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
else:
    Path("ledger.pid").write_text(str(os.getpid()))
    server.run()
