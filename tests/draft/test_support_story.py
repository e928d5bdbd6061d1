"""Three turns, with generated criteria that nobody has edited."""

import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

import replaykit

HARMLESS = {"swapped": True, "reworded": True, "today": "2031-03-05"}


@replaykit.tool
def lookup_order(order_id: str):
    return {"id": order_id, "total": {"A-1": 49.9, "A-2": 15.0}[order_id], "email": "c@example.com"}


@replaykit.tool
def create_ticket(order_id: str):
    return {"ticket_id": str(100_000 + secrets.randbelow(900_000))}


@replaykit.tool
def refund(ticket_id: str, amount: float):
    return "refunded"


@replaykit.tool
def save_receipt(filename: str):
    return "saved"


@replaykit.tool
def send_email(to: str, body: str):
    return "sent"


def support(today="2031-03-04", swapped=False, reworded=False, **wrong):

    @replaykit.agent
    def agent(message: str, state: dict):
        if "late" in message:
            with ThreadPoolExecutor(1) as pool:
                list(pool.map(lookup_order, ["A-2", "A-1"] if swapped else ["A-1", "A-2"]))
            return "I am sorry that both were late."
        if "Refund" in message:
            ticket = state["ticket"] = create_ticket("A-1")["ticket_id"]
            for _ in range(wrong.get("refunds", 1)):
                refund(wrong.get("ticket", ticket), wrong.get("amount", 49.9))
            return f"Your refund is under ticket {ticket}."
        if not wrong.get("no_receipt"):
            save_receipt(f"receipt-{today}.pdf")
        ticket, amount = state["ticket"], wrong.get("written", 49.9)
        first = f"We refunded ${amount:.2f} under ticket {ticket}."
        second = f"Hello! Ticket #{ticket} is closed, and {amount} dollars are on their way."
        send_email("c@example.com", second if reworded else first)
        return "I have sent you the receipt."

    return agent


@pytest.fixture(params=["live", "dry"])
def verdict_on(request):
    agent, state = support(), {}
    with replaykit.record("story"):
        for message in ["A-1 and A-2 came late.", "Refund A-1 please.", "Send me a receipt."]:
            agent(message, state)

    def replay(**changes):
        return replaykit.replay(agent=support(**changes), mode=request.param).trials[0].verdict

    return replay


@pytest.mark.parametrize("changes", [{}, *({k: v} for k, v in HARMLESS.items()), HARMLESS], ids=str)
def test_a_harmless_change_passes(verdict_on, changes):
    verdict = verdict_on(**changes)
    assert verdict.passed, verdict.explanation


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"amount": 499.0}, "turn 2, call 2: refund\n  amount   expected 49.9, got 499.0"),
        ({"no_receipt": True}, "save_receipt"),
        ({"refunds": 2}, "turn 2, call 3: refund is one call too many"),
        ({"ticket": "000001"}, "turn 2, call 2: refund\n  ticket_id   expected"),
        (
            {"written": 94.9},
            "turn 3, call 2: send_email\n  body   expected text that mentions 49.9",
        ),
    ],
    ids=["amount", "receipt", "second refund", "ticket", "amount in the e-mail"],
)
def test_a_mistake_fails_and_names_its_one_cause(verdict_on, change, cause):
    verdict = verdict_on(**HARMLESS, **change)
    assert verdict.status == "fail"
    assert cause in verdict.explanation
    tools = ["lookup_order", "refund(", ": refund", "save_receipt", "send_email"]
    assert sum(tool in verdict.explanation for tool in tools) == 1
