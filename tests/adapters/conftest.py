import os
import re
from contextlib import ExitStack

import pytest
from adapters.adapter_servers import Model, serve
from adapters.adapter_shop import Shop

# At import, because some libraries read these as they load.
for name in list(filter(re.compile(r"(CLAUDE|CREWAI|HF_|LLAMA|STRANDS).*").fullmatch, os.environ)):
    del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_TRACKING="true",
    CREWAI_DISABLE_VERSION_CHECK="true",
    CREWAI_TESTING="true",
    CREWAI_TRACING_ENABLED="false",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_OFFLINE="1",
    PYDANTIC_AI_NO_BANNER="1",
)


@pytest.fixture(scope="session")
def dead_end():
    with serve(lambda method, path, body: (403, {}, b"")) as url:
        yield url


@pytest.fixture(autouse=True)
def _sealed(monkeypatch, project, dead_end):
    """Whatever a library would send to another host goes nowhere, and its files stay here."""
    for name in ("HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.setenv(name, dead_end)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", str(project / "data"))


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
def _only_own_tools(no_tools):
    """A tool that another module wrapped must not make its namesake here look wrapped."""
