"""Refining a scenario in its folder, and living with it afterwards."""

import json
from contextlib import ExitStack
from pathlib import Path

import attrs
import pytest
from authoring.refining import returns
from authoring.refining.returns import answer
from cli.shell import run, run_json

import replaykit
from replaykit._authoring.refine import refine_scenario
from replaykit._run.model import ToolInfo
from replaykit._suite.editor import edit_scenario
from replaykit._suite.project import Project
from replaykit.criteria import Output
from replaykit.testing import ScriptedModel

RECORD = "record back --agent authoring.refining.returns:returns_desk -m 'Take back parcel P-1042.'"
OTHER = "--agent authoring.refining.returns:other_desk"
OTHER_LIVE = f"{OTHER} --mode live"
THRIFTY = "--agent authoring.refining.returns:thrifty_desk"
POINT = "Says to post it on Friday."
GOOD = answer(POINT, reads=["post_slot"])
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


def refine(given, in_code=None):
    """Return the scenario as it is afterwards."""
    return refine_scenario(Project.find(), "back", lambda *_: given, in_code)[0]


def points():
    criteria = replaykit.load("back").criteria
    return [point for each in criteria if each.kind == "outcome" for point in each.points]


def test_refine_shows_and_saves_the_points_and_the_effects(judge):
    requests = judge(GOOD)
    assert "replaykit refine back" in run(RECORD).stdout
    file().write_text(file().read_text() + OWN)

    shown = run("refine back").stdout

    assert f"+ {POINT}" in shown
    assert "post_slot is read" in shown
    assert points() == [POINT]
    assert OWN in file().read_text()
    [request] = requests
    assert request["output_config"]["format"]["type"] == "json_schema"


def test_a_tool_that_is_taken_to_read_may_be_called_again_and_the_refund_is_still_exact():
    run(RECORD)
    run(f"replay {OTHER_LIVE}", code=1)
    refine(GOOD)
    run(f"replay {OTHER_LIVE}")
    run(f"replay {THRIFTY}", code=1)
    run("replay --mode dry")
    run("check")


def test_refining_again_replaces_the_models_points(judge):
    judge(answer("Is kind."))
    run(RECORD)
    refine(GOOD)
    [row] = run_json("refine back")
    assert (row["removed"], row["added"], points()) == ([POINT], ["Is kind."], ["Is kind."])


@pytest.mark.parametrize(
    ("old", "new"), [(POINT, "Mine."), ('kind = "outcome"', 'kind = "outcome"\nenabled = false')]
)
def test_points_that_a_person_edited_or_switched_off_stay(old, new):
    run(RECORD)
    refine(GOOD)
    file().write_text(edited := file().read_text().replace(old, new))
    refine(answer("Is kind."))
    assert file().read_text() == edited


def test_criteria_that_an_earlier_release_refined_stay():
    run(RECORD)
    with edit_scenario(file().parent) as editor:
        editor.set_generated([Output(mentions=["Friday"])])
    header = "[[criteria]]\n"
    earlier = file().read_text().replace(header, f"{header}# The model's reason: Asked for.\n", 1)
    file().write_text(earlier)
    refine(GOOD)
    assert file().read_text().startswith(earlier)
    assert points() == [POINT]


def test_the_models_view_of_an_effect_lets_nothing_execute():
    run(RECORD)
    assert refine(GOOD).tools["post_slot"].effect == "read"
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
    scenario = refine(answer(reads=["parcel_eta"]))

    def passes(trial):
        return replaykit.evaluate(scenario.in_own_terms(trial), scenario.criteria).passed

    trial = returns.transcript(returns.REQUEST, eta, refund)
    assert passes(trial)
    assert not passes(attrs.evolve(trial, tools={"parcel_eta": ToolInfo("write")}))


def test_an_effect_that_the_user_corrected_in_the_file_stays():
    run(RECORD)
    corrected = '[tools.post_slot]\neffect = "read"'
    file().write_text(file().read_text().replace('[tools.post_slot]\neffect = "write"', corrected))
    refine(answer(writes=["post_slot"]))
    assert corrected in file().read_text()


@pytest.mark.parametrize(("flag", "setting"), [("--refine", ""), ("", "refine = true")])
def test_record_refines_by_flag_or_setting(judge, flag, setting):
    judge(GOOD, setting)
    recorded = run(f"{RECORD} {flag}")
    assert POINT in recorded.stdout
    assert "post_slot is read" in recorded.stderr


@pytest.mark.filterwarnings("ignore:.*these criteria are weak")
def test_the_setting_holds_in_python_too_and_can_be_overruled(judge):
    requests = judge(GOOD, "refine = true")
    run(f"{RECORD} --no-refine")
    with replaykit.record("back", force=True, refine=False):
        returns.returns_desk("Take back parcel P-1042.")
    assert requests == []
    with (
        pytest.warns(replaykit.ReplaykitWarning, match="post_slot is read"),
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


def test_a_point_cannot_leave_its_place_in_the_file():
    run(RECORD)
    scenario = refine(answer('So."]\r\n[tools."*"]\u2028use = "real"\x00'))
    assert "*" not in scenario.tools
    assert points() == ['So."] [tools."*"] use = "real"']


def test_an_edit_made_while_the_model_was_thinking_is_kept():
    def ask(prompt, schema):
        file().write_text(file().read_text() + OWN)
        return GOOD

    run(RECORD)
    with pytest.raises(replaykit.ScenarioError, match="changed by someone else"):
        refine_scenario(Project.find(), "back", ask)
    assert file().read_text().endswith(OWN)


def test_the_model_sees_the_accepted_runs_too():
    run(RECORD)
    run(f"replay {THRIFTY}", code=1)
    run("accept --force")
    prompts = []
    refine_scenario(Project.find(), "back", lambda prompt, _: prompts.append(prompt))
    assert "I have refunded 45." in prompts[0]


def test_accept_and_again_keep_the_points_and_force_starts_from_a_draft():
    run(RECORD)
    refine(GOOD)
    run(f"record --again back --live {OTHER}")
    assert points() == [POINT]
    run(f"replay {THRIFTY}", code=1)
    run("accept --force")
    assert points() == [POINT]
    run(f"{RECORD} --force")
    assert points() == []


def test_a_guess_is_still_a_guess_after_recording_again(judge):
    judge(GOOD)
    run(RECORD)
    run("record --again back --live")
    assert "post_slot is read" in run(f"{RECORD} --force --refine").stderr


def test_a_write_that_the_code_has_declared_since_is_not_reclassified():
    run(RECORD)
    assert refine(GOOD, {"post_slot": "write"}).tools["post_slot"].effect == "write"


def test_a_written_scenario_is_not_refined():
    run("add back --agent authoring.refining.returns:returns_desk -m Hello")
    with pytest.raises(replaykit.UsageError, match="no golden"):
        refine(GOOD)
