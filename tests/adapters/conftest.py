from contextlib import ExitStack

import pytest
from adapters.adapter_servers import Model
from adapters.adapter_shop import Shop

from replaykit._instrument import registry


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


@pytest.fixture(autouse=True)
def _own_registry():
    """A tool that one test wrapped must not make its namesake in another look wrapped."""
    tables = (registry.TOOLS, registry.PSEUDO_TOOLS, registry.WIRE_NAMES)
    saved = [table.copy() for table in tables]
    for table in tables:
        table.clear()
    yield
    for table, before in zip(tables, saved, strict=True):
        table.clear()
        table.update(before)
