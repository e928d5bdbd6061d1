from contextlib import ExitStack

import pytest
from assist.corner_shop import Shop, says
from suite.screening import endpoint


@pytest.fixture
def shop(project, tmp_path_factory):
    return Shop(project, tmp_path_factory.mktemp("outside") / "executed")


@pytest.fixture
def model(shop, monkeypatch):
    """Has the project's model give these answers, and the last of them again."""

    def serve(*answers):
        shop.url, requests = servers.enter_context(endpoint(*map(says, answers)))
        shop.configure(shop.settings)
        return requests

    monkeypatch.setenv("ASSIST_KEY", "dummy")
    with ExitStack() as servers:
        yield serve
