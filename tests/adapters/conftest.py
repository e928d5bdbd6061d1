from contextlib import ExitStack

import pytest
from adapters.adapter_servers import Model
from adapters.adapter_shop import Shop


@pytest.fixture(autouse=True)
def _quiet(monkeypatch):
    monkeypatch.setenv("PYDANTIC_AI_NO_BANNER", "1")


@pytest.fixture
def exits():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def model():
    with ExitStack() as stack:
        yield Model(stack)


@pytest.fixture
def shop(project):
    return Shop(project / "executed.txt")
