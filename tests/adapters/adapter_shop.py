"""A shop whose tools leave a line in a file, so that any process can tell what executed."""

import json
import sys
import uuid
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
            """Look up an order."""
            self._note("get_order")
            return json.dumps({"order_id": order_id, "total": 49.9})

        def refund(order_id: str, amount: float) -> str:
            """Refund an order."""
            self._note("refund")
            return json.dumps({"refund_id": "R-7731", "amount": amount})

        def delete_account(user: str) -> str:
            """Delete an account."""
            self._note("delete_account")
            return "Deleted."

        return [get_order, refund, delete_account]


def mcp_server(shop):
    from mcp.server.mcpserver import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
    from mcp.types import ToolAnnotations

    server = MCPServer("shop", log_level="CRITICAL")
    for function in shop.functions():
        server.tool()(function)

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def reconcile(month: int) -> dict[str, int]:
        return {"month": month, "balance": 1200}

    @server.tool(annotations=ToolAnnotations(read_only_hint=False), structured_output=False)
    def get_ticket(subject: str):
        return json.dumps({"ticket_id": f"T-{uuid.uuid4().hex[:8]}1"})

    @server.tool()
    def close_ticket(ticket_id: str) -> str:
        return "Closed."

    @server.tool()
    def cancel(order_id: str) -> str:
        shop._note("cancel")
        raise ToolError("It has shipped.")

    return server


if __name__ == "__main__":
    mcp_server(Shop(sys.argv[1])).run("stdio")
