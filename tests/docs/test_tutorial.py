"""Follow the tutorial as it is written, with a script in the model's place."""

import re
from pathlib import Path

import pytest
from cli.shell import run
from docs.manual import blocks, here, session, shell

from replaykit.testing import ScriptedModel, ToolUse

PAGE = "docs/tutorial.md"


def answer(request):
    fee = re.search(r"Keep (\d+) dollars", request["system"])
    amount = round(49.9 - (int(fee[1]) if fee else 0), 2)
    reply = f"Sorry that your kettle is late. I have refunded ${amount:.2f}."
    steps = [
        ToolUse("get_order", {"order_id": "A-1001"}),
        ToolUse("refund", {"order_id": "A-1001", "amount": amount}),
        reply,
    ]
    return steps[len(request["messages"]) // 2]


@pytest.fixture
def model(project, monkeypatch):
    (project / "pyproject.toml").unlink()
    with ScriptedModel(answer) as scripted:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", scripted.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key-for-loopback")
        yield scripted


def as_pattern(shown):
    """Each line must be there, but for the time that it took. `...` stands for any lines."""
    pattern = ""
    for line in shown.splitlines():
        exact = re.sub(r"\d\\\.\d\\ s\b", r"[\\d.]+ s", re.escape(line))
        pattern += r"(?:.*\n)*?" if line == "..." else f"{exact}\n"
    return pattern


def printed_by(command, shown):
    if not command.startswith("replaykit "):
        return shell(command)
    messages = re.findall(r"^you> (.*\n)", shown, re.MULTILINE)
    typed = "a\ny\n" if command == "replaykit review" else "".join(messages)
    code = 1 if "1 failed" in shown else 0
    return run(command.removeprefix("replaykit "), input=typed, code=code).stdout


def test_the_tutorial_prints_what_it_shows_and_pays_once(model):
    [agent], [criterion], [job] = (blocks(PAGE, kind) for kind in ("python", "toml", "yaml"))
    Path("shop.py").write_text(agent)
    assert agent.count("replaykit") == 4

    for block in blocks(PAGE, "console"):
        for command, shown in session(block):
            printed = printed_by(command, shown)
            assert re.fullmatch(as_pattern(shown), printed), f"{command} printed:\n{printed}"
            if command.startswith("replaykit record"):
                saved = Path("recordings/late-refund/scenario.toml").read_text()
    assert set(criterion.splitlines()) <= set(saved.splitlines())

    [gate] = re.findall(r"- run: (.*)", job)
    here(gate)

    Path("prompt.md").write_text("Refund in full.")
    here(gate)
    Path("prompt.md").write_text("Keep 5 dollars.")
    here(gate, code=1)
    assert Path("payments.log").read_text() == "A-1001 49.9\n"
