import pytest
from cli.shell import run as command
from cli.shell import run_json

import replaykit

RUNS = []


@replaykit.tool
def pay_bill(bill: str, amount: float):
    return {"receipt": "R-5521"}


@replaykit.agent
def payer(message: str):
    RUNS.append(message)
    return f"Paid $80.00. Your receipt is {pay_bill('B-1', 80.0)['receipt']}."


@pytest.fixture
def file():
    with replaykit.record("pay") as recording:
        payer("Pay B-1.")
    RUNS.clear()
    return recording.scenario.path


def without(file, *words):
    lines = file.read_text().splitlines(keepends=True)
    file.write_text("".join(line for line in lines if not line.startswith(words)))


def test_generated_criteria_catch_every_mutation_and_no_agent_runs(file):
    outcome, invented = command("check").stdout.splitlines()
    assert outcome == "pay  OK  catches 7 of 7 test mistakes"
    assert "amount = 80.0, which came from neither" in invented
    assert RUNS == []


def test_a_deleted_rule_shows_as_the_mistake_that_would_pass(file):
    without(file, "args.amount")
    [row] = run_json("check pay")
    assert row["missed"] == ["turn 1, call 1: pay_bill has amount = 800.0, not 80.0"]


def test_with_no_criteria_every_kind_of_mutation_passes(file):
    file.write_text(file.read_text().partition("[[criteria]]")[0])
    output = command("check").stdout
    assert "WEAK  catches 0 of 7" in output
    for words in ("does nothing", "is left out", "is made twice", "has bill =", "the replies give"):
        assert words in output


def test_criteria_that_the_golden_fails_are_reported(file):
    file.write_text(file.read_text().replace("args.amount = 80.0", "args.amount = 8.0"))
    assert "the golden does not pass" in command("check", code=1).stdout


def test_an_unknown_tool_is_an_error(file):
    file.write_text(file.read_text().replace('tool = "pay_bill"', 'tool = "pay_bil"', 1))
    assert "Did you mean 'pay_bill'?" in command("check", code=2).stdout


def test_record_warns_of_weak_criteria():
    with (
        pytest.warns(replaykit.ReplaykitWarning, match="weak.*does nothing"),
        replaykit.record("hello"),
    ):
        replaykit.agent(lambda message: "Hello there.")("Hi")
