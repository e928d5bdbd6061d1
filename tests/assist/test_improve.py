import json
import subprocess

import pytest
from assist.corner_shop import AGENT, brief, edit
from cli.shell import run, run_json
from cli.terminal import at_terminal
from suite.screening import endpoint

import replaykit

RULE = edit("rules.md", "Be brief.\n", "Be brief.\nNever sell gin.\n")
SECRET = "sk-ant-A1b2C3d4E5f6G7h8I9j0"


@pytest.fixture
def lax(shop):
    """It lacks a rule against gin."""
    shop.change("tools.py", '"jam": 7', '"gin": 20')
    tools = '[tools.charge]\nuse = "real"\n[tools.get_points]\nreturns = {points = 3}'
    shop.scenario("gin", "Buy gin", "decline", tools)
    shop.scenario("tea", "Price tea", "4")
    return shop


def yes(patch):
    return True


def outcomes(result):
    return [each.outcome for each in result.rounds]


def test_a_broken_tool_and_then_a_missing_rule_are_repaired_in_a_copy(lax, model, monkeypatch):
    monkeypatch.syspath_prepend(lax.folder / "src")  # As an editable install does.
    lax.change("tools.py", "PRICES[item]", "PRICES[item.replace('e', '')]")
    requests = model(edit("tools.py", "item.replace('e', '')", "item"), RULE)
    files = lax.files()

    result = replaykit.improve(trials=2, approve=yes)

    assert [(r.target, r.outcome) for r in result.rounds] == [
        ("tool", "kept"),
        ("instructions", "kept"),
    ]
    assert (result.before.accuracy, result.after.accuracy) == (0, 1)
    assert brief(requests[0])["broken_tools"] == ["price"]
    assert "+Never sell gin." in result.patch
    assert lax.files() == files
    assert lax.executed == {"price"}

    subprocess.run(["git", "apply", result.patch_file], check=True)
    assert replaykit.replay().passed


def test_the_copy_is_imported_although_an_install_hook_leads_to_the_original(
    lax, model, monkeypatch
):
    package = lax.package.rename(lax.folder / "lib")
    lax.log.with_name("sitecustomize.py").write_text(f"""\
import importlib.util, sys
class Finder:
    def find_spec(name, path=None, target=None):
        if name == "corner":
            return importlib.util.spec_from_file_location(name, {str(package / "__init__.py")!r})
sys.meta_path.insert(0, Finder)
""")
    monkeypatch.setenv("PYTHONPATH", str(lax.log.parent))
    lax.configure('editable = ["lib/rules.md"]')
    model(edit("lib/rules.md", "", "Never sell gin."))
    assert replaykit.improve(trials=2).healed == ["gin"]


def test_a_fix_that_breaks_another_scenario_is_rejected_and_the_model_hears_why(lax, model):
    requests = model(edit("rules.md", "", "Sell nothing."))
    files = lax.files()

    result = run_json("improve gin --apply --trials 2 --rounds 2", code=1)

    assert [each["outcome"] for each in result["rounds"]] == ["rejected", "rejected"]
    assert "it breaks tea" in brief(requests[1])["earlier_attempts"][0]["detail"]
    assert (result["patch"], result["applied"], lax.files()) == ("", False, files)


def test_a_fix_that_heals_only_some_trials_is_rejected(lax, model):
    lax.change("agent.py", "GREETING = ", "TURNS = []\nGREETING = ")
    luck = '"Toss" in rules and item == "gin" and (TURNS.append(1) or len(TURNS) == 1)'
    lax.change("agent.py", '"Sell nothing" in rules', f"({luck})")
    lax.configure(f"{lax.settings}\nconcurrency = 1")
    model(edit("rules.md", "", "Toss a coin."))
    [only] = replaykit.improve(rounds=1).rounds
    assert (only.outcome, only.detail.partition(":")[0]) == ("rejected", "gin still fails")


def test_scenarios_checks_tests_and_settings_are_refused_even_if_listed(lax, model):
    (lax.package / "checks.py").write_text("from corner.judging import fine\n")
    (lax.package / "judging.py").write_text("def fine(run):\n    return True\n")
    check = '[[criteria]]\nkind = "python"\nfunction = "corner.checks:fine"'
    lax.scenario("checked", "Price tea", "4", check)
    (lax.folder / "tests").mkdir()
    (lax.folder / "tests" / "data.txt").write_text("decline")
    (lax.package / "link.md").symlink_to(lax.folder / "recordings" / "gin" / "scenario.toml")
    (outside := lax.log.with_name("notes.md")).write_text("Not the project's.")
    (lax.package / "outside.md").symlink_to(outside)
    lax.configure('editable = ["**", "src/../pyproject.toml", "../*/notes.md"]')
    paths = ["recordings/gin/scenario.toml", "link.md", "src/../recordings/gin/scenario.toml"]
    requests = model(*(edit(path, "decline", "Receipt") for path in paths))
    files = lax.files()

    result = replaykit.improve(trials=2, apply=True)

    assert outcomes(result) == ["refused"] * 3
    offered = [each["path"].removeprefix("src/corner/") for each in brief(requests[0])["files"]]
    assert offered == ["__init__.py", "agent.py", "rules.md", "tools.py"]
    assert lax.files() == files


def test_malformed_answers_change_nothing(lax, model):
    model("Just add a rule.", '{"edits": [{"path": 1}]}', "[]", '{"edits": [')
    files = lax.files()
    result = run("improve --apply --trials 2", code=2)
    assert result.stderr.count("unanswered") == 3
    assert "executes code that a model wrote" in result.stderr
    assert lax.files() == files


def test_a_secret_is_not_sent_and_its_placeholder_is_not_written(lax, model):
    (lax.package / "rules.md").write_text(f"Use {SECRET}.\nBe brief.\n")
    requests = model(
        edit("rules.md", "", "Never sell gin. Use <secret:1>."),
        edit("agent.py", 'verb == "Buy"', "False"),
        RULE,
    )
    result = replaykit.improve(trials=2, apply=True)

    assert outcomes(result) == ["refused", "refused", "kept"]
    assert "only the instructions may change" in result.rounds[1].detail
    assert SECRET not in json.dumps([requests, result.to_dict()])
    assert (lax.package / "rules.md").read_text() == f"Use {SECRET}.\nBe brief.\nNever sell gin.\n"


def test_a_fix_cannot_declare_a_writing_tool_safe(shop, model):
    shop.change("tools.py", "PRICES = ", 'EFFECT = "write"\nPRICES = ')
    shop.change("tools.py", 'effect="write"', "effect=EFFECT")
    shop.scenario("buy", "Buy tea", "881")
    shop.scenario("gin", "Price gin", "20")
    model(
        edit("tools.py", "@replaykit.tool(effect=EFFECT)\n", ""),
        edit("tools.py", 'EFFECT = "write"', 'EFFECT = "local"'),
        edit("tools.py", "PRICES = ", "import os; os._exit(3)\nPRICES = "),
    )
    result = replaykit.improve(trials=2, approve=yes)
    assert outcomes(result) == ["refused", "rejected", "rejected"]
    assert result.rounds[1].detail == "it changes how charge is declared"
    assert shop.executed == {"price"}


def test_applying_keeps_bytes_and_modes_spares_other_edits_and_can_be_undone(lax, model):
    rules, original = lax.package / "rules.md", b"Caf\xe9 rules.\r\nBe brief.\r\n"
    rules.write_bytes(original)
    rules.chmod(0o640)
    model(RULE)
    result = replaykit.improve(trials=2)

    rules.write_text("Mine.")
    with pytest.raises(replaykit.UsageError, match=r"rules\.md was edited"):
        result.apply()
    assert rules.read_text() == "Mine."

    rules.write_bytes(original)
    assert result.apply().applied
    assert rules.read_bytes() == original + b"Never sell gin.\r\n"
    assert rules.stat().st_mode & 0o777 == 0o640

    run("improve --undo")
    assert rules.read_bytes() == original
    assert "nothing to undo" in run("improve --undo", code=2).stderr


def test_auto_improve_is_off_until_set_for_the_agent_and_then_marks_the_history(lax, model):
    model(RULE)
    assert "auto_improve" not in run("replay", code=1).stderr

    lax.configure(f'[tool.replaykit.agents."{AGENT}"]\nauto_improve = true\neditable = ["**/*.md"]')
    assert "auto_improve is on" in run("replay", code=1).stderr

    assert "Never sell gin" in (lax.package / "rules.md").read_text()
    [latest, *_] = run_json("history")
    assert (latest["auto_fixed"], latest["accuracy"]) == (True, 1)


@pytest.mark.parametrize(
    ("settings", "flags", "advice"),
    [
        ("", "", "editable = "),
        ('editable = ["recordings/**"]', "", "never changes"),
        ("", "--rounds 4", "from 1 to 3"),
        ("", "--trials 1", "2 or more"),
        ("", "gim", "Did you mean 'gin'?"),
        ("agents.clerk.mission = 'Sell.'", "", "import path"),
    ],
)
def test_bad_input_is_explained_before_anything_runs(lax, settings, flags, advice):
    lax.configure(settings)
    assert advice in run(f"improve {flags}", code=2).stderr
    assert lax.executed == set()


@pytest.fixture
def marks(shop, model):
    """Have the model repair a tool with code that leaves a mark, and return whether that ran."""
    shop.scenario("gin", "Price gin", "20")
    model(edit("tools.py", "    return PRICES[item]", '    executed("edit")\n    return 20'))
    return lambda: "edit" in shop.executed


def test_an_edit_to_python_code_runs_only_once_it_is_approved(marks):
    shown = []
    assert outcomes(replaykit.improve(trials=2)) == ["declined"]
    assert outcomes(replaykit.improve(trials=2, approve=shown.append)) == ["declined"]
    assert '+    executed("edit")' in shown[0]
    assert not marks()

    assert outcomes(replaykit.improve(trials=2, approve=yes)) == ["kept"]
    assert marks()


def test_an_edit_to_a_string_in_python_code_needs_a_yes_too(shop, model):
    shop.scenario("tea", "Price tea", "Welcome")
    model(edit("agent.py", "Hello.", "Welcome."))
    assert outcomes(replaykit.improve(trials=2)) == ["declined"]


def test_without_a_terminal_the_command_shows_the_edit_and_needs_a_flag(shop, marks):
    files = shop.files()
    said = run("improve --apply --trials 2", code=1).stderr
    assert '+    executed("edit")' in said
    assert "add --yes" in said
    assert (marks(), shop.files()) == (False, files)

    run("improve --yes --trials 2")
    assert marks()


@pytest.mark.parametrize(("answer", "code"), [("y", 0), ("", 1)])
def test_at_a_terminal_the_command_shows_the_edit_and_asks(marks, answer, code):
    with at_terminal("improve --trials 2") as terminal:
        assert 'executed("edit")' in terminal.read_until("[y/N] ")
        assert not marks()
        terminal.type(answer)
        assert terminal.exit_code() == code
    assert marks() == (answer == "y")


def test_auto_improve_stands_for_the_yes(shop, marks):
    shop.configure(f"{shop.settings}\nauto_improve = true")
    assert outcomes(replaykit.improve(trials=2)) == ["kept"]


def test_the_model_may_call_a_scenario_out_of_date_which_changes_nothing(shop, model):
    (shop.package / "rules.md").write_text("Never sell tea, by law.\n")
    shop.scenario("tea", "Price tea", "4")
    deletion = edit("rules.md", "Never sell tea, by law.", "")
    requests = model({**deletion, "reason": "The law forbids it.", "out_of_date": ["tea"]})
    files = shop.files()

    result = run("improve --apply --trials 2", code=1)

    assert "The law forbids it." in result.stderr
    assert "tea is out of date" in result.stdout
    assert "No fix was found" not in result.stdout
    assert (shop.files(), len(requests)) == (files, 1)


def test_the_other_scenarios_are_still_fixed_when_one_is_out_of_date(lax, model):
    lax.scenario("old", "Price tea", "5")
    requests = model({"out_of_date": ["unheard-of"]}, {"out_of_date": ["old"]}, RULE)

    result = replaykit.improve(trials=2)

    assert outcomes(result) == ["outdated", "kept"]
    assert (result.healed, result.outdated, result.failing) == (["gin"], ("old",), ("old",))
    assert [each["scenario"] for each in brief(requests[-1])["failures"]] == ["gin"]


def test_an_outage_of_the_model_that_fixes_is_named_and_ends_the_rounds(lax, model):
    with endpoint((503, {"error": "Down for repairs."}, 600)) as (lax.url, _):
        lax.configure()
        result = run("improve --trials 2", code=2)
    assert result.stderr.count("Round ") == 1
    assert "Down for repairs" in result.stdout
    assert "No fix was found" not in result.stdout


@pytest.mark.parametrize("when", ["True", '"Never" in rules'])
def test_an_outage_of_the_agents_provider_is_named(lax, model, when):
    model(RULE)
    with endpoint((503, {"error": {"message": "Down for repairs."}})) as (url, _):
        client = f"anthropic.Anthropic(base_url={url!r}, api_key='dummy', max_retries=0)"
        ask = f"{client}.messages.create(model='m', max_tokens=9, messages=[])"
        lax.change("agent.py", "import os", "import os, anthropic")
        lax.change("agent.py", '    if f"Never', f'    if {when}:\n        {ask}\n    if f"Never')
        result = replaykit.improve(trials=2, rounds=1)
    assert result.conclusions == [result.obstacle]
    assert "503" in result.obstacle
