"""No write executes unless a run asks for live mode, or a person has chosen it for the scenario."""

import json
from pathlib import Path

import pytest
from cli.shell import run, run_json, run_pytest
from replay.trial_helpers import edit, expect

import replaykit

SHOP = """\
import replaykit

@replaykit.tool(effect="write")
def refund(order: str, amount: float) -> str:
    with open("payments", "a") as log:
        print(amount, file=log)
    return "refunded"

@replaykit.agent
def support(message: str) -> str:
    refund("A-1", 49.9)
    return "That is refunded."

def generous(message: str) -> str:
    refund("A-1", 499.0)
    return "That is refunded."
"""
TRANSCRIPT = [
    {"role": "user", "content": "Refund A-1."},
    {
        "role": "assistant",
        "tool_calls": [
            {
                "id": "a",
                "function": {"name": "refund", "arguments": '{"order": "A-1", "amount": 49.9}'},
            }
        ],
    },
    {"role": "tool", "tool_call_id": "a", "content": "refunded"},
    {"role": "assistant", "content": "That is refunded."},
]


def payments():
    """Return what was really paid since this was last asked."""
    paid = Path("payments").read_text().split()
    Path("payments").write_text("")
    return paid


@pytest.fixture(autouse=True)
def shop():
    Path("pyproject.toml").write_text('[tool.replaykit]\nagent = "shop:support"\n')
    Path("shop.py").write_text(SHOP)
    Path("payments").touch()


@pytest.fixture
def story():
    run("record story -m 'Refund A-1.'")
    assert payments() == ["49.9"]
    return replaykit.load("story").path


def run_eval_tool():
    tools = {each.__name__: each for each in replaykit.eval_tools()}
    return tools["run_scenarios"]()["summary"]


@pytest.mark.parametrize(
    "replay",
    [
        lambda: str(replaykit.replay()),
        lambda: run("replay", code=1).stdout,
        lambda: run_pytest("recordings", code=1),
        run_eval_tool,
    ],
    ids=["python", "command", "pytest", "eval tools"],
)
@pytest.mark.parametrize("guard_writes", ["true", "false"])
def test_a_plain_replay_fails_a_wrong_refund_and_pays_nothing(story, replay, guard_writes):
    Path("pyproject.toml").write_text(f"tool.replaykit.guard_writes = {guard_writes}")
    edit(agent="shop:generous")

    assert "1 failed" in replay()
    assert payments() == []


def test_a_plain_replay_of_a_right_refund_pays_nothing_and_warns_of_nothing(story):
    assert run("replay").stderr == ""
    assert payments() == []


def test_neither_record_nor_add_states_a_mode(story):
    run("add written -m 'Refund A-1.'")

    for scenario in map(replaykit.load, ["story", "written"]):
        assert (scenario.mode, scenario.saved_mode) == ("safe", None)
        assert "format = 2\n" in scenario.path.read_text()


def test_a_run_can_ask_for_live_mode(story):
    assert expect("pass", mode="live").mode == "live"
    run("replay --mode live")
    run_pytest("recordings --replaykit-mode live")

    assert payments() == ["49.9"] * 3


def test_a_live_run_pays_a_wrong_refund_only_with_its_guard_off(story):
    edit(agent="shop:generous")

    run("replay --mode live", code=1)
    run_pytest("recordings --replaykit-mode live", code=1)
    assert payments() == []

    run("replay --mode live --no-guard-writes", code=1)
    run_pytest("recordings --replaykit-mode live --replaykit-no-guard-writes", code=1)
    assert payments() == ["499.0"] * 2


def test_a_person_can_turn_on_live_mode_in_the_file(story):
    edit(mode="live")

    assert "will really execute: refund" in run("replay").stderr
    assert payments() == ["49.9"]

    run("replay --mode safe")
    assert run_eval_tool() == "1 passed, 0 failed, 0 errored"
    assert payments() == []


@pytest.mark.parametrize(
    "commands",
    [
        [],
        ["disable story", "enable story"],
        ["record story --force -m 'Refund A-1.'"],
        ["record --again story"],
        ["replay --agent shop:generous --min-accuracy 0", "accept story --force"],
        ["export -o all.json", "remove story", "import all.json"],
    ],
    ids=["as it is", "disabled", "recorded anew", "recorded again", "accepted", "exported"],
)
def test_live_mode_in_a_format_1_file_is_no_choice(story, commands):
    story.write_text(story.read_text().replace("format = 2", 'format = 1\nmode = "live"'))
    for command in commands:
        run(command)
    payments()

    assert expect("pass", mode=None).mode == "safe"
    assert payments() == []
    assert expect("pass", mode="live").mode == "live"


def test_another_mode_in_a_format_1_file_still_counts(story):
    story.write_text(story.read_text().replace("format = 2", 'format = 1\nmode = "dry"'))
    run("disable story")
    run("enable story")

    assert expect("pass", mode="live").mode == "dry"


def test_an_import_of_an_export_drops_the_choice_of_live_mode(story):
    edit(mode="live")
    run("export -o all.json")
    run("import all.json --root elsewhere")

    assert expect("pass", mode=None, root="elsewhere").mode == "safe"
    assert payments() == []


@pytest.mark.parametrize(
    "command",
    [
        "record made --from-thread last",
        "record made --from-thread last --bad",
        "record made --from-messages log.json",
        "import log.json",
        "import cases.csv",
    ],
)
def test_a_thread_or_an_import_never_runs_live(command):
    from shop import support

    with replaykit.capture(sample=1):
        support("Refund A-1.")
    Path("log.json").write_text(json.dumps(TRANSCRIPT))
    Path("cases.csv").write_text("message\nRefund A-1.\n")
    run(command)
    payments()

    [trial] = run_json("replay --mode live --no-guard-writes")["trials"]

    assert trial["mode"] == "safe"
    assert payments() == []


def test_a_thread_that_replaces_a_live_scenario_makes_it_safe(story):
    from shop import support

    edit(mode="live")
    with replaykit.capture(sample=1):
        support("Refund A-1.")
    run("record story --from-thread last --force")

    assert replaykit.load("story").saved_mode == "safe"
