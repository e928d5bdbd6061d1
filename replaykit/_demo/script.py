"""What the demo's stand-ins for a model and a judge say. The model varies its wording."""

import json
import random
import re
from typing import Any

from replaykit import Run
from replaykit.testing import Reply, Request, ToolUse


def respond(request: Request) -> Reply:
    """Return the next reply or tool call, from the user's last message and the results so far."""
    messages = request["messages"]
    start = max(i for i, message in enumerate(messages) if isinstance(message["content"], str))
    asked = messages[start]["content"]
    known, steps_taken = _results(messages), len(_results(messages[start:]))
    named = re.findall(r"A-\d+", asked)
    orders = {result["id"]: result for result in known if "item" in result}
    if unseen := [order_id for order_id in named if order_id not in orders]:
        if steps_taken:
            return "I cannot find that order."
        return [ToolUse("lookup_order", {"order_id": order_id}) for order_id in unseen]
    latest = {key: value for result in known for key, value in result.items()}
    if "refund" in asked.lower() and named:
        if "up again" in request["system"] and not steps_taken:
            return ToolUse("lookup_order", {"order_id": named[0]})
        return _refund(orders[named[0]], latest, steps_taken, request["system"])
    if "mail" in asked and "refunded" in latest:
        return _confirm(latest, steps_taken)
    return " ".join(_status(orders[order_id]) for order_id in named) or "Which order is it about?"


def scripted_judge(rubric: object, run: Run, golden: Run | None) -> tuple[bool, str]:
    """Stand in for the judge: fail a reply that differs from the golden's in the word "not"."""
    for turn, recorded in zip(run.turns, golden.turns if golden else (), strict=False):
        if (" not " in turn.output) != (" not " in recorded.output):
            return False, f'"{turn.output}" says the opposite of the golden.'
    return True, "It says the same in other words."


def _results(messages: list[Any]) -> list[dict[str, Any]]:
    """Return the result of each tool call in the messages, or an empty dict if it has no fields."""
    blocks = [b for m in messages if isinstance(m["content"], list) for b in m["content"]]
    results = [
        None if block.get("is_error") else json.loads(block["content"])
        for block in blocks
        if block["type"] == "tool_result"
    ]
    return [result if isinstance(result, dict) else {} for result in results]


def _status(order: dict[str, Any]) -> str:
    """Return a sentence about an order."""
    return random.choice(
        [
            "Order {id} ({item}, ${total:.2f}) came {days_late} days late.",
            "Your {item}, order {id}, was {days_late} days late. It cost ${total:.2f}.",
        ]
    ).format(**order)


def _refund(order: dict[str, Any], latest: dict[str, Any], steps_taken: int, runbook: str) -> Reply:
    """Return the next step of a refund: open a ticket, pay, and then tell the user."""
    if "ticket_id" not in latest:
        summary = random.choice(["Order {id} arrived late.", "Late delivery of {id}; refund due."])
        return ToolUse(
            "create_ticket", {"order_id": order["id"], "summary": summary.format(**order)}
        )
    if "refunded" not in latest and steps_taken < 4:
        amount = round(order["total"] * 100) if "cents" in runbook else order["total"]
        return ToolUse("refund", {"ticket_id": latest["ticket_id"], "amount": amount})
    if "Never say" in runbook:
        return f"I have not refunded ${order['total']:.2f}. Your ticket is {latest['ticket_id']}."
    return random.choice(
        [
            "I have refunded ${total:.2f}. Your ticket is {ticket_id}.",
            "Done: ${total:.2f} is on its way back to you, under ticket {ticket_id}.",
        ]
    ).format(total=order["total"], ticket_id=latest["ticket_id"])


def _confirm(latest: dict[str, Any], steps_taken: int) -> Reply:
    """Return the next step of a confirmation: send the e-mail, and then tell the user."""
    if steps_taken:
        return random.choice(["I have sent the confirmation.", "The e-mail is on its way."])
    body = random.choice(
        [
            "We have refunded ${refunded:.2f} under ticket {ticket_id}. Sorry for the delay.",
            "Ticket {ticket_id} is settled: your refund of ${refunded:.2f} is on its way.",
        ]
    )
    return ToolUse("send_email", {"to": latest["email"], "body": body.format(**latest)})
