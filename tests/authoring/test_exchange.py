import json
import shutil
from pathlib import Path

import pytest
from cli.shell import run as command
from cli.shell import run_json
from run.round_trip import stored_bytes
from suite.screening import AGENT, screen, write

import replaykit


@pytest.fixture
def exported():
    write("written", '# A comment.\nmessage = "Acme"')
    with replaykit.record("Recorded ünd/odd"):
        screen("Acme")
    other = replaykit.replay("Rec*", agent=lambda message: screen(message)[:7]).trials[0]
    replaykit.accept("Recorded ünd/odd", other)
    command("export -o all.json")
    return json.loads(Path("all.json").read_text())


def imported(data, options="", code=0):
    Path("given.json").write_text(json.dumps(data))
    return command(f"import given.json --root elsewhere {options}", code=code)


def test_everything_comes_back_but_the_choice_to_run_live(exported):
    imported(exported, f"--agent {AGENT}")
    for name in ("written", "Recorded ünd/odd"):
        old, new = replaykit.load(name), replaykit.load(name, root="elsewhere")
        assert (new.golden, len(new.accepted)) == (old.golden, len(old.accepted))
        assert new.path.read_text() == old.path.read_text().replace('mode = "live"\n', "")
    replaykit.replay(root="elsewhere", mode="live").assert_passed()


def test_one_can_be_exported_and_one_that_is_already_there_is_skipped(exported):
    assert [each["name"] for each in json.loads(command("export written").stdout)["scenarios"]] == [
        "written"
    ]
    command("remove written")
    result = run_json("import all.json")
    assert (result["added"], result["skipped"]) == (["written"], ["Recorded ünd/odd"])
    assert replaykit.load("written").agent == AGENT


def test_another_scenario_of_the_same_name_is_imported_beside_it(exported):
    command("remove written")
    command("add written -m 'Something else'")
    assert run_json("import all.json")["added"] == ["written-2"]
    assert run_json("import all.json")["added"] == []


def test_an_import_cannot_name_an_agent_that_the_project_does_not(exported):
    assert "imported with none" in imported(exported).stderr
    scenario = replaykit.load("Recorded ünd/odd", root="elsewhere")
    assert (scenario.agent, scenario.golden.agent) == (None, None)


@pytest.mark.parametrize(
    "check",
    [
        'kind = "python"\nfunction = "os:abort"',
        'kind = "any_of"\nroutes = [[{ kind = " Python", function = "os:abort" }]]',
    ],
)
def test_an_import_cannot_name_a_check_and_then_adds_nothing(exported, check):
    exported["scenarios"][-1]["scenario"] += f"[[criteria]]\n{check}"
    assert "would run os:abort" in imported(exported, code=2).stderr
    assert not Path("elsewhere").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"golden": "AAAA"}, "damaged"),
        ({"golden": "é"}, "not Base64"),
        ({"golden": None}, "has no golden"),
        ({"scenario": "= ="}, "not valid TOML"),
        ({"nmae": 1}, "Did you mean 'name'?"),
    ],
)
def test_a_damaged_export_names_the_cause(exported, change, cause):
    exported["scenarios"][0] |= change
    assert cause in imported(exported, code=2).stderr
    assert not Path("elsewhere").exists()


def test_a_newer_format_is_refused(exported):
    assert "Upgrade replaykit" in imported(exported | {"format": 3}, code=2).stderr


def test_an_import_cannot_use_the_projects_agent_as_a_check(exported):
    written = exported["scenarios"][-1]
    written["name"] = "another"
    written["scenario"] += f'[[criteria]]\nkind = "python"\nfunction = "{AGENT}"'
    Path("given.json").write_text(json.dumps(exported))
    assert f"would run {AGENT}" in command("import given.json", code=2).stderr


def test_an_import_hides_the_secrets_that_the_export_holds(project):
    card, settings = "4539 1488 0343 6467", Path("pyproject.toml")

    @replaykit.tool(effect="write")
    def charge(card: str, pin: int):
        return "paid"

    @replaykit.agent
    def cashier(message: str):
        number, pin = message.split(", PIN ")
        return charge(number, int(pin))

    settings.write_text("[tool.replaykit.redact]\nenabled = false\n")
    with replaykit.record("pay"):
        cashier(f"{card}, PIN 482917")
    write("written", f'message = "Is {card} mine?"')
    command("export -o all.json")
    settings.write_text("")
    assert run_json("import all.json")["added"] == []
    shutil.rmtree("recordings")

    assert run_json("import all.json")["added"] == ["pay", "written"]

    assert run_json("import all.json")["added"] == []
    stored = stored_bytes(project / "recordings")
    assert card.encode() not in stored
    assert b"482917" not in stored
    assert all(each.generated for each in replaykit.load("pay").criteria)
    replaykit.replay("pay", agent=cashier).assert_passed()


def test_a_scenario_with_a_nan_is_not_imported_twice():
    write("odd", 'message = "Hi"\n[[criteria]]\nkind = "calls"\ntool = "save"\nargs.mean = nan')
    command("export -o all.json")
    assert run_json("import all.json")["skipped"] == ["odd"]
