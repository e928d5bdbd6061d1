import weakref

import pytest

from replaykit._instrument import registry


@pytest.fixture(autouse=True)
def _no_tools_from_other_tests(monkeypatch):
    """Whether a tool is wrapped depends on all that the process has wrapped."""
    monkeypatch.setattr(registry, "TOOLS", {})
    monkeypatch.setattr(registry, "DISPATCHERS", {})
    monkeypatch.setattr(registry, "WIRE_NAMES", {})
    monkeypatch.setattr(registry, "PSEUDO_TOOLS", set())
    monkeypatch.setattr(registry, "_CLIENTS", weakref.WeakKeyDictionary())
