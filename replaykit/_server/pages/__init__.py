"""The pages. They only read: whatever a button does, it does through the routes."""

from fastapi import APIRouter

from replaykit._server.pages import conversations, reports, review, scenarios, welcome

router = APIRouter(include_in_schema=False)
# The scenarios come last, because the overview's address is the start of every other's.
for _part in (welcome, reports, review, conversations, scenarios):
    router.include_router(_part.router)
