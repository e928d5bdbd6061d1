"""Run the screening suite of docs/suites.md as it is written."""

import json
import re
from pathlib import Path

from cli.shell import run

from replaykit.testing import ScriptedModel, ToolUse

PAGE = (Path(__file__).parents[2] / "docs" / "suites.md").read_text(encoding="utf-8")
WALK = PAGE.partition("## A screening agent's suite")[2]


def screener(request):
    first, *rest = request["messages"]
    if not rest:
        return ToolUse("research", {"company": first["content"].split()[-1].rstrip(".")})
    result = rest[-1]["content"][0]["content"]
    if result.startswith("Error"):
        return "REJECT." if "haiku" in request["model"] else "Please send the accounts."
    revenue = json.loads(result)["revenue"]
    return f"{'ADVANCE' if revenue >= 10**6 else 'REJECT'}: its revenue is ${revenue}."


def judge(request):
    reply = json.loads(request["messages"][0]["content"])["run"][-1]["reply"]
    if '"rating"' in request["system"]:
        return json.dumps({"reasoning": "Compared.", "rating": 9 if "5000000" in reply else 2})
    passed = "accounts" in reply
    return json.dumps({"reasoning": "It asks." if passed else "It guesses.", "passed": passed})


def test_the_walk_through_gives_the_grid_that_it_shows(monkeypatch):
    for name, text in re.findall(r"^`(\S+)`\n\n```\w+\n(.*?)```", WALK, re.DOTALL | re.MULTILINE):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    replay, show = re.findall(r"```sh\nreplaykit (.*)", WALK)
    [grid] = re.findall(r"```text\n(.*?)```", WALK, re.DOTALL)
    with ScriptedModel(lambda asked: (screener if "tools" in asked else judge)(asked)) as model:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key-for-loopback")
        output = run(replay, code=1).stdout
    assert grid in output
    rows = [line.split() for line in output.splitlines()]
    assert ["accuracy", "0.83", "0.67", "1.00"] in rows
    assert ["pass^3", "0.83", "0.67", "1.00"] in rows
    shown = run(show).stdout
    assert all(part in shown for part in ("no filings", "reply: REJECT.", "It guesses."))
