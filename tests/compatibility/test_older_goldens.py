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
def exposed(monkeypatch):
    shutil.copytree(Path(__file__).with_name("exposed"), "recordings")
    with ScriptedModel(lambda request: "Go ahead.") as model:
        monkeypatch.setenv("MODEL_URL", model.url)
        yield


@pytest.mark.parametrize("mode", ["live", "dry", "offline"])
def test_a_right_run_still_passes_and_its_secrets_go_no_further(exposed, project, mode):
    [trial] = replaykit.replay(mode=mode).trials

    assert trial.verdict.passed, trial.verdict.explanation
    assert "replicas could not be stored" in trial.verdict.explanation
    assert b"planted" not in stored_bytes(project / ".replaykit")


def test_another_token_still_fails_and_neither_is_shown(exposed, monkeypatch):
    monkeypatch.setenv("OTHER", "planted9Sa63d1Bm25oy")

    [trial] = replaykit.replay(mode="dry").trials

    assert trial.verdict.status == "fail"
    assert "github_token" in trial.verdict.explanation
    assert "planted" not in trial.verdict.explanation + repr(trial.run)


def test_check_says_where_a_golden_holds_a_secret_until_it_is_recorded_again(exposed):
    said = run("check").stdout

    assert "holds a secret, in the field github_token and in a text, after SLACK_TOKEN" in said
    assert "planted" not in said

    with replaykit.record("deploy", force=True):
        vault.deployer("Deploy.")
    assert [row["secrets_in"] for row in run_json("check")] == [[]]


def test_a_written_criterion_may_spell_out_a_token(exposed):
    Path("recordings/typed").mkdir()
    Path("recordings/typed/scenario.toml").write_text(
        'agent = "compatibility.vault:deployer"\nmessage = "Deploy."\n'
        f'[[criteria]]\nkind = "calls"\ntool = "deploy"\nargs.github_token = "{vault.TOKEN}"\n'
    )

    replaykit.replay("typed").assert_passed()


def test_values_that_are_stored_by_a_form_open():
    shutil.copytree(Path(__file__).with_name("forms"), "recordings")

    frame, price, chain, response, mail = replaykit.load("stock").golden.tool_calls[0].result

    pd.testing.assert_frame_equal(frame, vault.stock()[0])
    assert [price, chain] == vault.stock()[1:3]
    assert (response.text, mail.as_bytes()) == ("gone", vault.stock()[4].as_bytes())
    replaykit.replay(mode="dry").assert_passed()
