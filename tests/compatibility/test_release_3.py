"""What users store with the third release must always open. These files are never made again.

They have format 2, and were made in a project at `/srv/florist/shop` with the agents in `florist`.
"""

import shutil
from importlib.metadata import version
from pathlib import Path

import pytest
from cli.shell import run, run_json
from compatibility import florist
from packaging.version import Version

import replaykit

STORED = Path(__file__).with_name("release-3")
PROMPT = Path("prompt.md")
RECORDED = ["regular", "roses", "sign", "tulips"]


@pytest.fixture(autouse=True)
def model():
    shutil.copytree(STORED / "recordings", "recordings")
    shutil.copytree(STORED / "state", ".replaykit")
    with florist.open_shop() as scripted:
        yield scripted


def messages(stored):
    return [turn.message for turn in stored.turns]


def test_its_scenarios_are_sound_and_their_text_files_show_the_recordings():
    before = {path: path.read_bytes() for path in Path("recordings").rglob("*.txt")}

    run("check --write-text cactus polite regular roses sign")

    assert {path: path.read_bytes() for path in Path("recordings").rglob("*.txt")} == before
    criteria = [each for name in RECORDED for each in replaykit.load(name).criteria]
    assert all(each.generated for each in criteria)


@pytest.mark.parametrize("mode", ["live", "safe", "dry", "offline"])
def test_a_golden_with_a_hidden_card_and_the_projects_path_passes_in_another_folder(mode):
    order = replaykit.load("roses").golden.tool_calls[-1]

    assert order.args["receipt"] == "/srv/florist/shop/receipt.txt"
    assert order.args["card"] != florist.CARD
    replaykit.replay("roses", mode=mode).assert_passed()


def test_the_judge_is_given_the_points_and_decides(model):
    PROMPT.write_text("Be terse.")
    replaykit.replay("roses").assert_passed()
    assert florist.POINT in str(model.requests[-1])

    PROMPT.write_text("Be gloomy.")
    assert replaykit.replay("roses").trials[0].verdict.status == "fail"


def test_a_wrong_amount_fails():
    PROMPT.write_text("Be generous.")

    [trial] = replaykit.replay("roses").trials

    assert trial.verdict.status == "fail"
    assert "245" in trial.verdict.explanation


def test_an_accepted_run_and_its_route_are_kept():
    [accepted] = replaykit.load("roses").accepted
    PROMPT.write_text("Look at lilies.")

    assert [call.args["flower"] for call in accepted.tool_calls] == ["lilies", "roses", "roses"]
    replaykit.replay("roses", mode="dry").assert_passed()


def test_a_learned_answer_is_served():
    PROMPT.write_text("Look at tulips.")

    [trial] = replaykit.replay("roses", reads="recorded").trials

    assert trial.verdict.passed, trial
    assert trial.run.tool_calls[0].result["price"] == 9.0


def test_a_workspace_golden_keeps_its_files_and_its_verification():
    workspace = replaykit.load("sign").golden.workspace

    assert [(each.path, each.before, each.after) for each in workspace.changes] == [
        ("hours.txt", None, "9 to 5\n"),
        ("old.txt", "Shut\n", None),
        ("sign.txt", "Shut\n", "Open\n"),
    ]
    assert workspace.verification.passed
    assert workspace.verification.fails_without_edits
    replaykit.replay("sign").assert_passed()
    PROMPT.write_text("Be idle.")
    assert replaykit.replay("sign").trials[0].verdict.status == "fail"


def test_an_outside_agents_golden_keeps_its_calls_and_its_model_traffic():
    scenario = replaykit.load("tulips")
    [call] = scenario.golden.tool_calls

    assert (scenario.agent, call.args) == ("kiosk", {"flower": "tulips", "count": 12})
    assert call.plain_result["content"][0]["text"] == "12 tulips are put aside."
    assert scenario.golden.model_calls[-1].text == "I reserved 12 tulips."


@pytest.mark.skipif(Version(version("mcp")) < Version("2.4"), reason="the proxy needs mcp 2.4")
def test_an_outside_agents_golden_passes_offline(model):
    replaykit.replay("tulips", mode="offline").assert_passed()

    assert model.requests == []


def test_a_written_scenario_is_rated():
    [trial] = replaykit.replay(tags=["manners"], set="edge").trials

    assert (trial.scenario, trial.verdict.passed, trial.rating) == ("polite", True, 8)


def test_a_golden_from_a_thread_keeps_the_stand_in_for_its_customer():
    scenario = replaykit.load("regular")

    assert messages(scenario.golden)[0] == "Order roses for person1@example.com."
    assert list(scenario.golden.contacts.values()) == ["person1@example.com"]
    assert scenario.saved_mode == "safe"
    replaykit.replay("regular").assert_passed()


def test_a_bad_threads_sample_gives_its_inputs():
    run("enable cactus")

    [trial] = replaykit.replay("cactus").trials

    assert messages(trial.run) == ["Order a cactus."]
    assert "We have no cactus." in trial.verdict.explanation


def test_a_baseline_gates():
    options = {"baseline": STORED / "baseline.toml", "trials": 3, "max_trials": 6}

    report = replaykit.replay("roses", **options)
    assert report.passed
    assert [each.is_edited for each in report.gate.standings] == [False]
    PROMPT.write_text("Be generous.")
    assert replaykit.replay("roses", **options).gate.status == "fail"


def test_an_export_imports_with_all_its_runs():
    shutil.move("recordings", "original")
    with open("pyproject.toml", "a") as settings:  # An import leaves out any other agent.
        for agent in ("florist", "painter"):
            print(f'[tool.replaykit.agents."compatibility.florist:{agent}"]', file=settings)

    imported = replaykit.import_file(STORED / "export.json")

    assert sorted(imported.added) == sorted(["cactus", "polite", *RECORDED])
    for name in imported.added:
        copy, original = replaykit.load(name), replaykit.load(name, root="original")
        for part in ("agent", "golden", "sample", "accepted", "criteria", "tools"):
            assert getattr(copy, part) == getattr(original, part), (name, part)
    assert replaykit.load("roses").learned.tool_calls[0].args == {"flower": "tulips"}


def test_the_history_keeps_the_judges_verdict():
    [trial] = run_json("history 2")["trials"]
    shown = run("show roses --report 2 --trial 1").stdout

    assert trial["status"] == "fail"
    assert "It says the opposite." in trial["explanation"]
    assert '"are not ordered"' in shown
    assert "claude-sonnet-5-6" in run("history 2").stdout


def test_the_history_keeps_a_workspace_trial_and_takes_more():
    assert "Closed" in run("diff sign --report 3").stdout
    last = run_json("history")[0]["id"]

    assert replaykit.replay("sign").id == last + 1
    for number in range(1, last + 2):
        assert run_json(f"history {number}")["trials"]


def test_a_captured_thread_opens_with_all_its_turns():
    failed, whole = run_json("threads")

    assert (failed["status"], whole["status"]) == ("failed", "ok")
    assert "We have no cactus." in run(f"threads {failed['id']}").stdout
    run(f"record again --from-thread {whole['id']}")
    assert replaykit.load("again").golden.tool_calls == replaykit.load("regular").golden.tool_calls


def test_a_draft_is_saved_with_its_finished_turns():
    run("record unfinished --from-draft")

    golden = replaykit.load("unfinished").golden
    assert messages(golden) == ["Order roses.", "And roses again."]
    assert (len(golden.tool_calls), len(golden.model_calls)) == (4, 6)


def test_an_applied_fix_can_be_undone():
    run("improve --undo")

    assert PROMPT.read_text() == "Be generous."
