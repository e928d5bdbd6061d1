"""A small shop whose tools have real state, and an agent that acts out a list of calls."""

from collections import Counter
from pathlib import Path

import replaykit


class Store:
    def __init__(self, read="read"):
        self.orders = {"A-1": 49.9, "B-2": 15.0, "C-3": 7.5}
        self.refunded = []
        self.executed = Counter()
        self.heard = []
        """What each call of the last run gave the agent."""

        @replaykit.tool(effect=read)
        def get_order(order_id: str) -> dict:
            self.executed["get_order"] += 1
            status = "refunded" if order_id in self.refunded else "paid"
            return {"id": order_id, "total": self.orders[order_id], "status": status}

        @replaykit.tool(effect=read)
        def search_help(query: str) -> str:
            self.executed["search_help"] += 1
            return f"Article on {query}"

        @replaykit.tool
        def refund(order_id: str, amount: float) -> dict:
            self.executed["refund"] += 1
            if amount > self.orders[order_id]:
                raise ValueError("more than was paid")
            self.refunded.append(order_id)
            return {"order": order_id, "state": "done"}

        @replaykit.tool
        def close_account(reason: str) -> dict:
            self.executed["close_account"] += 1
            return {"closed": True}

        self.tools = {
            each.__name__: each for each in (get_order, search_help, refund, close_account)
        }

    def agent(self, *calls, reply="Done."):
        """Each call is a tool's name and its arguments."""

        @replaykit.agent
        def act(message: str) -> str:
            self.heard = []
            for name, *arguments in calls:
                try:
                    self.heard.append(self.tools[name](*arguments))
                except Exception as error:
                    self.heard.append(error)
            return reply

        return act

    def record(self, *calls, message="Please refund A-1 and B-2.", reply="Done."):
        with replaykit.record("story"):
            self.agent(*calls, reply=reply)(message)
        self.executed.clear()


def settings(text):
    Path("pyproject.toml").write_text(f"[tool.replaykit]\n{text}\n")
