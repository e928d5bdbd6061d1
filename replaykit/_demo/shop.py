"""A small shop in SQLite. Its methods are the agent's tools."""

import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import replaykit

_SCHEMA = """
CREATE TABLE orders (id TEXT PRIMARY KEY, item TEXT, total REAL, days_late INTEGER, email TEXT);
CREATE TABLE tickets (id TEXT PRIMARY KEY, order_id TEXT NOT NULL REFERENCES orders, summary TEXT);
CREATE TABLE refunds (ticket_id TEXT NOT NULL REFERENCES tickets, amount REAL);
CREATE TABLE outbox (recipient TEXT, body TEXT);
PRAGMA foreign_keys = ON;
INSERT INTO orders VALUES
    ('A-1', 'Desk Lamp', 49.9, 6, 'customer@example.com'),
    ('A-2', 'Oak Shelf', 129.0, 2, 'customer@example.com');
"""


class Shop:
    """The shop's orders, tickets, refunds and outgoing e-mail."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def lookup_order(self, order_id: str) -> dict[str, Any]:
        """Get an order's item, total, lateness and customer address."""
        row = self._db.execute("SELECT * FROM orders WHERE id = ?", [order_id]).fetchone()
        if row is None:
            raise LookupError(f"There is no order {order_id}.")
        return dict(row)

    def create_ticket(self, order_id: str, summary: str) -> dict[str, str]:
        """Open a support ticket for an order."""
        ticket_id = f"T-{secrets.randbelow(900_000) + 100_000}"
        self._db.execute("INSERT INTO tickets VALUES (?, ?, ?)", [ticket_id, order_id, summary])
        return {"ticket_id": ticket_id}

    def refund(self, ticket_id: str, amount: float) -> dict[str, float]:
        """Pay an amount back, against a ticket."""
        self._db.execute("INSERT INTO refunds VALUES (?, ?)", [ticket_id, amount])
        return {"refunded": amount}

    def send_email(self, to: str, body: str) -> str:
        """Send an e-mail to a customer."""
        self._db.execute("INSERT INTO outbox VALUES (?, ?)", [to, body])
        return "sent"


@contextmanager
def open_shop() -> Iterator[Shop]:
    """Yield a new shop in memory, wrapped so that its methods are recorded as tools."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.row_factory = sqlite3.Row
        db.executescript(_SCHEMA)
        yield replaykit.wrap(Shop(db))
