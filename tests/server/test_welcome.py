from pathlib import Path

import pytest

import replaykit
from replaykit._assist.agents import find_agents, name_agent
from replaykit._suite.project import Project

SOURCE = """
import re
import replaykit
from replaykit import agent

raise SystemExit("Looking for agents must not import this.")

@replaykit.agent(history="history")
async def support(message, history): ...

@replaykit.tool
def refund(amount): ...

class Desk:
    @agent
    def answer(self, message): ...

helper = Agent[None, str]("model")
graph = builder.compile()
PATTERN = re.compile("agent")
"""


@pytest.fixture
def sources(project):
    for name in ("src/shop/__init__.py", "env/lib/other.py", ".hidden/other.py", "tests/fake.py"):
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text(SOURCE)
    Path("env/pyvenv.cfg").touch()
    Path("broken.py").write_text("def agent(")


def test_agents_are_found_in_the_projects_own_files_without_importing_them(sources):
    found = ["shop:Desk.answer", "shop:graph", "shop:helper", "shop:support"]
    assert find_agents(Project.find()) == found


@pytest.mark.parametrize("text", ["", "# Ours.\n[tool.ruff]\n\n[project]\nname = 'shop'\n"])
def test_the_first_agent_that_is_named_becomes_the_projects_own(sources, text):
    Path("pyproject.toml").write_text(text)
    for given in (" src/shop.py:support ", "shop:helper", "shop:graph", "shop:helper"):
        name_agent(Project.find(), given)
    settings = Project.find().settings
    assert (settings.agent, [*settings.agents]) == ("shop:support", ["shop:helper", "shop:graph"])
    assert {*text.splitlines()} <= {*Path("pyproject.toml").read_text().splitlines()}


@pytest.mark.parametrize("given", ["shop:refund", "json:loads", "shop:PATTERN", "support"])
def test_nothing_but_an_agent_can_be_named(sources, given):
    with pytest.raises(replaykit.UsageError, match="define no agent"):
        name_agent(Project.find(), given)
    assert Path("pyproject.toml").read_text() == ""
