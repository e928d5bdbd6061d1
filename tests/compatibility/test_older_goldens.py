"""Goldens outlive the rules that they were recorded under. These files are never made again.

`exposed/` is from the first release, which hid fewer secrets and kept an `int64` by name alone.
`forms/` holds the first recording of values that are stored by a form.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from cli.shell import run, run_json
from compatibility import vault
from run.round_trip import stored_bytes

import replaykit
from replaykit.testing import ScriptedModel


@pytest.fixture
def as_recorded(monkeypatch):
    shutil.copytree(Path(__file__).with_name("exposed"), "recordings")
    with ScriptedModel(lambda request: "Go ahead.") as model:
        monkeypatch.setenv("MODEL_URL", model.url)
        yield Path("recordings/deploy/scenario.toml")


@pytest.fixture
def exposed(as_recorded):
    """The scenario without its rule for the `int64`."""
    as_recorded.write_text(as_recorded.read_text().replace('args.replicas = "<int64>"\n', ""))


@pytest.mark.parametrize("mode", ["live", "safe", "dry", "offline"])
def test_a_right_run_still_passes_and_its_secrets_go_no_further(exposed, project, mode):
    before = stored_bytes(project / "recordings")

    [trial] = replaykit.replay(mode=mode).trials

    assert trial.verdict.passed, trial.verdict.explanation
    assert b"planted" not in stored_bytes(project / ".replaykit")
    assert stored_bytes(project / "recordings") == before


def test_a_scenario_is_loaded_without_its_secrets(as_recorded):
    scenario = replaykit.load("deploy")

    assert "planted" not in repr(scenario)
    assert all(criterion.generated for criterion in scenario.criteria)
    assert replaykit.evaluate(scenario.golden, scenario.criteria).passed


def test_a_value_that_the_golden_knows_only_by_its_class_asks_for_a_new_recording(as_recorded):
    [trial] = replaykit.replay(mode="dry").trials

    assert trial.verdict.status == "error"
    assert "replicas" in trial.verdict.explanation
    assert "again" in trial.verdict.explanation


def test_another_token_does_not_pass_and_neither_is_shown(exposed, monkeypatch):
    monkeypatch.setenv("OTHER", "planted9Sa63d1Bm25oy")

    [trial] = replaykit.replay(mode="dry").trials

    [fault] = [each for check in trial.verdict.checks for each in check.faults if each.mismatches]
    assert "github_token" in str(fault)
    assert "planted" not in trial.verdict.explanation + repr(trial.run)


def test_check_says_where_a_golden_holds_a_secret_until_it_is_recorded_again(exposed):
    said = run("check").stdout

    assert "holds a secret, in the field github_token and in a text, after SLACK_TOKEN" in said
    assert "planted" not in said

    with replaykit.record("deploy", force=True):
        vault.deployer("Deploy.")
    assert [row["secrets_in"] for row in run_json("check")] == [[]]


def test_a_written_criterion_may_spell_out_a_token(exposed, monkeypatch):
    Path("recordings/typed").mkdir()
    Path("recordings/typed/scenario.toml").write_text(
        'agent = "compatibility.vault:deployer"\nmessage = "Deploy."\n'
        f'[[criteria]]\nkind = "calls"\ntool = "deploy"\nargs.github_token = "{vault.TOKEN}"\n'
    )

    replaykit.replay("typed").assert_passed()
    monkeypatch.setenv("OTHER", "planted9Sa63d1Bm25oy")
    assert replaykit.replay("typed").trials[0].verdict.status == "fail"


def test_values_that_are_stored_by_a_form_open():
    shutil.copytree(Path(__file__).with_name("forms"), "recordings")

    frame, price, chain, response, mail = replaykit.load("stock").golden.tool_calls[0].result

    pd.testing.assert_frame_equal(frame, vault.stock()[0])
    assert [price, chain] == vault.stock()[1:3]
    assert (response.text, mail.as_bytes()) == ("gone", vault.stock()[4].as_bytes())
    replaykit.replay(mode="dry").assert_passed()
