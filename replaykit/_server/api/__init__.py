"""The routes. Each calls what the command line calls, and answers as its `--json` does."""

from fastapi import APIRouter

from replaykit._server.api import (
    agents,
    cases,
    chats,
    criteria,
    exchange,
    reports,
    runs,
    threads,
    tools,
)

_PARTS = agents, cases, criteria, tools, exchange, runs, reports, threads, chats

router = APIRouter(routes=[route for part in _PARTS for route in part.router.routes])
