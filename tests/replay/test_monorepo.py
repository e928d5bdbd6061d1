"""Projects that are replayed in one process keep to their own modules."""

import subprocess
import sys

import pytest

AGENT = """
import replaykit

@replaykit.tool(effect="write")
def refund(amount: float) -> str:
    return "Refunded."

@replaykit.agent
def support(message: str) -> str:
    from shop.prices import AMOUNT  # Only now, and from a package with no `__init__.py`.

    refund(AMOUNT)
    return "Done."
"""
OWN_TEST = """
import agent

def test_own_module_is_back():
    import agent as again

    assert again is agent
"""


def python(*args, folder):
    command = [sys.executable, "-B", "-m", *args]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.fixture
def services(project):
    for name, amount in [("retail", 10), ("trade", 250)]:
        folder = project / name
        (folder / "shop").mkdir(parents=True)
        (folder / "pyproject.toml").write_text('[tool.replaykit]\nagent = "agent:support"\n')
        (folder / "agent.py").write_text(AGENT)
        (folder / "shop/prices.py").write_text(f"AMOUNT = {amount}")
        assert not python("replaykit", "record", name, "-m", "Refund.", folder=folder).returncode
    (project / "retail/test_own.py").write_text(OWN_TEST)


@pytest.mark.usefixtures("services")
def test_each_project_passes_or_fails_on_its_own_code(project):
    command = ["pytest", "-q", "retail/recordings", "trade/recordings", "retail/test_own.py"]
    assert "3 passed" in python(*command, folder=project).stdout

    (project / "trade/shop/prices.py").write_text("AMOUNT = 9999")
    said = python(*command, folder=project).stdout
    assert "1 failed, 2 passed" in said
    assert "9999" in said


@pytest.mark.usefixtures("services")
def test_a_missing_agent_is_not_taken_from_a_neighbour(project):
    (project / "trade/agent.py").unlink()

    said = python("pytest", "-q", "retail/recordings", "trade/recordings", folder=project).stdout

    assert "1 passed, 1 error" in said
    assert "cannot be imported" in said


@pytest.mark.usefixtures("services")
def test_a_test_of_the_users_gets_its_own_projects_agent(project):
    for name in ("retail", "trade"):
        replay = f"replaykit.replay(root='{name}/recordings')"
        test = f"import replaykit\ndef test(): {replay}.assert_passed()"
        (project / name / f"test_{name}.py").write_text(test)

    command = ["pytest", "-q", "retail/test_retail.py", "trade/test_trade.py"]
    assert "2 passed" in python(*command, folder=project).stdout
