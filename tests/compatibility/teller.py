"""The agent that the files of the second release were made with. It must stay as it is."""

import replaykit

BILLS = {"B-17": 49.9, "B-18": 12.5}


@replaykit.tool(effect="read")
def get_bill(bill_id: str) -> dict:
    return {"id": bill_id, "total": BILLS[bill_id]}


@replaykit.tool(effect="write")
def pay_bill(bill_id: str, amount: float) -> str:
    return "paid"


def _answer(message, history, asks):
    history.append(message)
    if len(history) == 1:
        return f"B-17 comes to ${get_bill('B-17')['total']}. Shall I pay it?"
    if len(history) <= asks:
        return "Are you sure?"
    pay_bill("B-17", get_bill("B-17")["total"])
    return "I have paid $49.9."


@replaykit.agent(history="history")
def teller(message: str, history: list) -> str:
    return _answer(message, history, asks=1)


@replaykit.agent(history="history")
def wary(message: str, history: list) -> str:
    return _answer(message, history, asks=2)


@replaykit.agent(history="history")
def curious(message: str, history: list) -> str:
    get_bill("B-18")
    return _answer(message, history, asks=1)


@replaykit.agent(history="history")
def hasty(message: str, history: list) -> str:
    pay_bill("B-17", 49.9)
    return "I have paid $49.9."
