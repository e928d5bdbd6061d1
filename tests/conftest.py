import gc
import os
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

SHARED = Path(__file__).resolve().parents[2] / "shared"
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
    """Keep the garbage collector from walking every SDK's classes again and again."""
    gc.freeze()


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Each test runs in an empty project of its own."""
    (tmp_path / "pyproject.toml").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def shared():
    """The public data that is kept beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("the public corpus and traffic are not in ../shared")
    return SHARED
