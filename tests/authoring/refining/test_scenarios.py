"""Refining a scenario in its folder, and living with it afterwards."""

import json
from contextlib import ExitStack
from pathlib import Path

import attrs
import pytest
from authoring.refining import returns
from authoring.refining.returns import Asked, answer, calls
from cli.shell import run, run_json

import replaykit
from replaykit._authoring.refine import refine_scenario
from replaykit._run.model import ToolInfo
from replaykit._suite.project import Project
from replaykit.testing import ScriptedModel

RECORD = "record back --agent authoring.refining.returns:returns_desk -m 'Take back parcel P-1042.'"
OTHER = "--agent authoring.refining.returns:other_desk"
OTHER_LIVE = f"{OTHER} --mode live"
THRIFTY = "--agent authoring.refining.returns:thrifty_desk"
REFUND = calls("refund_parcel", parcel_id="P-1042", amount=49.9)
GOOD = answer(REFUND, {"kind": "output", "mentions": ["Friday"]}, reads=["post_slot"])
OWN = '\n# Legal asks for this.\n[[criteria]]\nkind = "output"\navoids = ["voucher"]\n'


@pytest.fixture
def judge(monkeypatch):
    def serve(given, settings=""):
        model = servers.enter_context(ScriptedModel(lambda request: json.dumps(given)))
        table = f'[tool.replaykit.judge]\nbase_url = "{model.url}"\napi_key_env = "JUDGE_KEY"\n'
        Path("pyproject.toml").write_text(f"[tool.replaykit]\n{settings}\n{table}")
        return model.requests

    monkeypatch.setenv("JUDGE_KEY", "dummy")
    with ExitStack() as servers:
        yield serve


def file():
    return replaykit.load("back").path


def refine(*answers):
    return refine_scenario(Project.find(), "back", Asked(*answers))


def test_refine_shows_and_saves_ordinary_criteria_with_their_reasons(judge):
    requests = judge(GOOD)
    assert "replaykit refine back" in run(RECORD).stdout
    file().write_text(file().read_text() + OWN)
    run(f"replay {OTHER_LIVE}", code=1)
    assert requests == []

    shown = run("refine back").stdout
    assert '+ The output mentions "Friday".' in shown
    assert "takes turn 1, call 1: post_slot for a read" in shown
    assert OWN in file().read_text()
    assert (
        '''[[criteria]]\n# The model's reason: Reason 2.\nkind = "output"''' in file().read_text()
    )
    run(f"replay {OTHER_LIVE}")
    run(f"replay {OTHER} --mode dry", code=1)
    run(f"replay {THRIFTY}", code=1)
    run("replay --mode dry")
    run("check")
    [request] = requests
    assert request["output_config"]["format"]["type"] == "json_schema"


def test_the_models_view_of_an_effect_lets_nothing_execute():
    run(RECORD)
    assert refine(GOOD).scenario.tools["post_slot"].effect == "read"
    returns.executed.clear()
    replaykit.replay(mode="safe", agent=returns.other_desk)
    assert returns.executed == []
    assert Path("pyproject.toml").read_text() == ""


def test_the_view_of_a_tool_that_was_only_offered_yields_to_a_declaration():
    refund, eta = returns.refund(), ("parcel_eta", {"id": 7}, "soon")
    Path("log.json").write_text(json.dumps(returns.log(returns.REQUEST, refund, reply="Done.")))
    run("record back --from-messages log.json")
    if "parcel_eta" not in replaykit.load("back").tools:
        file().write_text(file().read_text() + '\n[tools.parcel_eta]\neffect = "write"\n')
    scenario = refine(answer(returns.REFUND, reads=["parcel_eta"])).scenario

    def passes(trial):
        return replaykit.evaluate(scenario.in_own_terms(trial), scenario.criteria).passed

    trial = returns.transcript(returns.REQUEST, eta, refund)
    assert passes(trial)
    assert not passes(attrs.evolve(trial, tools={"parcel_eta": ToolInfo("write")}))


def test_an_effect_that_the_user_corrected_in_the_file_stays():
    run(RECORD)
    corrected = '[tools.post_slot]\neffect = "read"'
    file().write_text(file().read_text().replace('[tools.post_slot]\neffect = "write"', corrected))
    refined = refine(answer(REFUND, writes=["post_slot"]))
    assert corrected in file().read_text()
    assert "post_slot is declared to read" in refined.notes[0]


@pytest.mark.parametrize(("flag", "setting"), [("--refine", ""), ("", "refine = true")])
def test_record_refines_by_flag_or_setting(judge, flag, setting):
    judge(GOOD, setting)
    recorded = run(f"{RECORD} {flag}")
    assert 'The output mentions "Friday".' in recorded.stdout
    assert "post_slot for a read" in recorded.stderr
    run(f"replay {OTHER_LIVE}")


@pytest.mark.filterwarnings("ignore:.*these criteria are weak")
def test_the_setting_holds_in_python_too_and_can_be_overruled(judge):
    requests = judge(GOOD, "refine = true")
    run(f"{RECORD} --no-refine")
    with replaykit.record("back", force=True, refine=False):
        returns.returns_desk("Take back parcel P-1042.")
    assert requests == []
    with (
        pytest.warns(replaykit.ReplaykitWarning, match="post_slot for a read"),
        replaykit.record("second") as recording,
    ):
        returns.returns_desk("Take back parcel P-1042.")
    assert recording.scenario.tools["post_slot"].effect == "read"


def test_with_no_key_record_saves_and_says_in_one_line_what_refining_would_add():
    Path("pyproject.toml").write_text('[tool.replaykit.judge]\napi_key_env = "NO_SUCH_KEY"')
    [line] = [each for each in run(f"{RECORD} --refine").stderr.splitlines() if "refine" in each]
    assert "NO_SUCH_KEY" in line
    run("replay")
    assert "NO_SUCH_KEY" in run("refine back", code=2).stderr


def test_a_useless_answer_changes_nothing_and_is_an_error(judge):
    judge({"criteria": "none"})
    run(RECORD)
    before = file().read_bytes()
    [row] = run_json("refine 'b*'", code=2)
    assert (row["refined"], row["notes"][-1]) == (False, "The criteria stay as they were.")
    assert file().read_bytes() == before


def test_a_reason_cannot_leave_its_comment():
    run(RECORD)
    reason = 'So.\r\n[tools."*"]\u2028use = "real"\x00 password: hunter2hunter2 \ud800'
    refine({"criteria": [{"reason": reason, "criterion": REFUND}], "reads": ["post_slot"]})
    assert "*" not in replaykit.load("back").tools
    assert 'reason: So. [tools."*"] use' in file().read_text()
    assert "hunter2" not in file().read_text()


def test_an_edit_made_while_the_model_was_thinking_is_kept():
    def ask(prompt, schema):
        file().write_text(file().read_text() + OWN)
        return GOOD

    run(RECORD)
    with pytest.raises(replaykit.ScenarioError, match="changed by someone else"):
        refine_scenario(Project.find(), "back", ask)
    assert file().read_text().endswith(OWN)


def test_the_accepted_runs_must_pass_too():
    run(RECORD)
    run(f"replay {THRIFTY}", code=1)
    run("accept --force")
    refined = refine(GOOD)
    assert "accepted run 1 fails it" in refined.notes[0]
    run(f"replay {THRIFTY}")
    run("check")


def test_accept_loosens_refined_criteria_and_drops_a_reason_that_no_longer_fits():
    run(RECORD)
    refine(GOOD)
    run(f"replay {THRIFTY}", code=1)
    run("accept --force")
    run(f"replay {THRIFTY}")
    run(f"replay {OTHER_LIVE}")
    assert ("Reason 1." in file().read_text(), "Reason 2." in file().read_text()) == (False, True)


def test_again_keeps_refined_criteria_and_force_starts_from_a_draft():
    run(RECORD)
    refine(GOOD)
    run(f"record --again back --live {OTHER}")
    assert "Reason 1." in file().read_text()
    run("replay --agent authoring.refining.returns:returns_desk --mode live")
    run(f"{RECORD} --force")
    assert "Reason 1." not in file().read_text()
    run(f"replay {OTHER_LIVE}", code=1)
    refine(GOOD)
    refine(GOOD)
    assert file().read_text().count("Reason 1.") == 1
    run(f"replay {OTHER_LIVE}")


def test_a_guess_is_still_a_guess_after_recording_again(judge):
    judge(GOOD)
    run(RECORD)
    run("record --again back --live")
    assert "post_slot for a read" in run(f"{RECORD} --force --refine").stderr


def test_a_write_that_the_code_has_declared_since_is_not_reclassified():
    run(RECORD)
    refined = refine_scenario(Project.find(), "back", Asked(GOOD), {"post_slot": "write"})
    assert "post_slot is declared to write" in refined.notes[0]
    assert refined.scenario.tools["post_slot"].effect == "write"


def test_a_written_scenario_is_not_refined():
    run("add back --agent authoring.refining.returns:returns_desk -m Hello")
    with pytest.raises(replaykit.UsageError, match="no golden"):
        refine(GOOD)
