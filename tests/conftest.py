import gc
import importlib
import os
import re
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from replaykit._intercept.agents import AGENTS
from replaykit._intercept.toolbox import PROCESS_TOOLBOX

TESTS = Path(__file__).resolve().parent
SHARED = TESTS.parents[1] / "shared"
_TOOL_TABLES = (
    PROCESS_TOOLBOX.own,
    PROCESS_TOOLBOX.dispatchers,
    PROCESS_TOOLBOX._inert,
    PROCESS_TOOLBOX._names,
    PROCESS_TOOLBOX._clients,
)
_OUTSIDE_WORLD = re.compile(
    r"(ANTHROPIC|OPENAI|AZURE|GEMINI|GOOGLE|AWS|LANGCHAIN|LANGSMITH|LOGFIRE|OTEL|REPLAYKIT)_.*"
    r"|(HTTPS?|ALL)_PROXY",
    re.IGNORECASE,
)

# At import, so that no module that a test loads can pick up a key or an endpoint.
for name in list(filter(_OUTSIDE_WORLD.fullmatch, os.environ)):
    del os.environ[name]
os.environ.update(LANGSMITH_TRACING="false", OPENAI_AGENTS_DISABLE_TRACING="1")
os.environ.update(AWS_EC2_METADATA_DISABLED="true", LITELLM_LOCAL_MODEL_COST_MAP="True")
# Child processes cache their bytecode, as they do for users.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def pytest_collection_finish():
    # The demo registers its tools only once, so that must not be undone with some test.
    importlib.import_module("replaykit._demo.agent")
    # Keep the garbage collector from walking every SDK's classes again and again.
    gc.freeze()


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Each test runs in an empty project of its own."""
    (tmp_path / "pyproject.toml").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


@pytest.fixture(autouse=True)
def _leave_nothing_registered(project):
    """Agents and tools are known by name to the whole process, so a test takes its own with it.

    The modules that it imported from its project or from here go too. The next test that needs
    one imports it again, which registers its tools again.
    """
    tables = (AGENTS, *_TOOL_TABLES)
    saved = [table.copy() for table in tables]
    imported = set(sys.modules)
    yield
    for table, before in zip(tables, saved, strict=True):
        table.clear()
        table.update(before)
    for name in sys.modules.keys() - imported:
        file = Path(getattr(sys.modules[name], "__dict__", {}).get("__file__") or "")
        if file.is_relative_to(project) or file.is_relative_to(TESTS):
            del sys.modules[name]


@pytest.fixture
def no_tools(_leave_nothing_registered):
    """Forget the tools that test modules wrapped as they were imported."""
    for table in _TOOL_TABLES:
        table.clear()


@pytest.fixture(scope="session")
def shared():
    """The public data that is kept beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("the public corpus and traffic are not in ../shared")
    return SHARED
