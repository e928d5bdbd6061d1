"""A shop whose tools leave a line in a file, so that any process can tell what executed."""

import json
import sys
import uuid
from contextlib import asynccontextmanager
from pathlib import Path


class Shop:
    def __init__(self, path):
        self.path = Path(path)

    def executed(self):
        """The tools that have run since this was last asked."""
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        self.path.write_text("")
        return lines

    def _note(self, name):
        with self.path.open("a") as file:
            file.write(f"{name}\n")

    def functions(self):
        def get_order(order_id: str) -> str:
            """Look up an order.

            Args:
                order_id: Its number.
            """
            self._note("get_order")
            return json.dumps({"order_id": order_id, "total": 49.9})

        def refund(order_id: str, amount: float) -> str:
            """Refund an order.

            Args:
                order_id: Its number.
                amount: In dollars.
            """
            self._note("refund")
            return json.dumps({"refund_id": "R-7731", "amount": amount})

        def delete_account(user: str) -> str:
            """Delete an account.

            Args:
                user: Whose it is.
            """
            self._note("delete_account")
            return "Deleted."

        return [get_order, refund, delete_account]


def mcp_server(shop):
    from mcp.types import ToolAnnotations

    try:
        from mcp.server.mcpserver import MCPServer
        from mcp.server.mcpserver.exceptions import ToolError
    except ImportError:  # mcp 1
        from mcp.server.fastmcp import FastMCP as MCPServer
        from mcp.server.fastmcp.exceptions import ToolError

    server = MCPServer("shop", log_level="CRITICAL")
    for function in shop.functions():
        server.tool()(function)

    @server.tool(annotations=ToolAnnotations(readOnlyHint=True))
    def reconcile(month: int) -> dict[str, int]:
        return {"month": month, "balance": 1200}

    @server.tool(annotations=ToolAnnotations(readOnlyHint=False), structured_output=False)
    def get_ticket(subject: str):
        return json.dumps({"ticket_id": f"T-{uuid.uuid4().hex[:8]}1"})

    @server.tool(annotations=ToolAnnotations(destructiveHint=True))
    def fetch_job(queue: str) -> str:
        return "Taken from the queue."

    @server.tool()
    def close_ticket(ticket_id: str) -> str:
        return "Closed."

    @server.tool()
    def cancel(order_id: str) -> str:
        shop._note("cancel")
        raise ToolError("It has shipped.")

    return server


def mcp_client(shop):
    """mcp 1 has no `Client`, and there a connected session stands in for one."""
    import mcp

    import replaykit

    if hasattr(mcp, "Client"):
        return replaykit.wrap(mcp.Client(mcp_server(shop)))
    from mcp.shared.memory import create_connected_server_and_client_session as connect

    @asynccontextmanager
    async def session():
        async with connect(mcp_server(shop)) as raw:
            yield replaykit.wrap(raw)

    return session()


if __name__ == "__main__":
    mcp_server(Shop(sys.argv[1])).run("stdio")
