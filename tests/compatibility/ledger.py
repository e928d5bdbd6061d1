"""The agent that the stored files were made with. It must stay as it is."""

import dataclasses
import datetime as dt
import enum
from decimal import Decimal
from pathlib import Path

import replaykit


class State(enum.Enum):
    OPEN = "open"


@dataclasses.dataclass
class Invoice:
    id: str
    total: Decimal
    due: dt.datetime
    state: State
    more: object


class Locked(Exception):
    pass


INVOICE = Invoice(
    "I-17",
    Decimal("49.90"),
    dt.datetime(2031, 3, 4, 18, tzinfo=dt.UTC),
    State.OPEN,
    {1: (b"\x00", 2**70, frozenset("a")), "terms": "Payable in full. さくら " * 2000},
)


@replaykit.tool
def get_invoice(id: str) -> Invoice:
    if id != INVOICE.id:
        raise Locked(id)
    return INVOICE


@replaykit.tool
def pay(id: str, amount: float) -> dict:
    return {"receipt": "R-5521"}


@replaykit.agent(version="1", thread="thread", history="history")
def clerk(message: str, thread: str, history: list, note: Path | None = None) -> str:
    history.append(message)
    try:
        invoice = get_invoice(message.split()[-1])
    except Locked:
        return f"That is locked. {note.read_text() if note else ''}"
    assert invoice == INVOICE
    return f"Paid $49.90, receipt {pay(invoice.id, float(invoice.total))['receipt']}."
