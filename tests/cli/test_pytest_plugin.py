from pathlib import Path

import pytest
from cli.shell import record, run, run_json, run_pytest
from suite.screening import write


@pytest.fixture
def suite(project):
    record()
    record("overpay")
    file = project / "recordings/overpay/scenario.toml"
    file.write_text(file.read_text().replace("desk:clerk", "desk:generous"))
    write("off", 'message = "Acme"\nenabled = false')
    write("torn", "=")


@pytest.mark.usefixtures("suite")
def test_scenarios_pass_fail_error_or_skip_and_a_failure_shows_the_diff():
    output = run_pytest("recordings --replaykit-mode live", code=1)
    assert "1 failed, 1 passed, 1 skipped, 1 error" in output
    for part in ("expected 49.9, got 499.0", "49.9 → 499", "wrong amount", "not valid"):
        assert part in output
    assert output.startswith("replaykit: this is a live run")
    assert "really execute: pay_invoice" in output
    assert "_pytest.py" not in output
    assert "replaykit accept" not in output
    assert "FAIL  pay_invoice: wrong amount  (1 scenario)" in output.partition("= replaykit =")[2]
    run("accept overpay --force")


@pytest.mark.usefixtures("suite")
def test_xdist_workers_add_up_to_one_report(project):
    (project / "pytest.ini").write_text("[pytest]\ntestpaths = recordings")
    output = run_pytest("-n 4 --replaykit-mode live --replaykit-trials 3", code=1)
    assert "1 failed, 1 passed, 1 skipped, 1 error" in output
    assert output.count("this is a live run") == 1
    [report] = run_json("history")
    assert report["counts"] == {"pass": 3, "fail": 3, "error": 3}
    assert "49.9 → 499" in run("diff overpay --trial 3").stdout


@pytest.mark.usefixtures("suite")
@pytest.mark.parametrize(("line", "code"), [("", 5), (".", 5), ("recordings --setup-plan", 0)])
def test_no_scenario_runs_unasked(line, code):
    run_pytest(line, code)
    assert run_json("history") == []


def test_each_model_is_a_test_and_tags_are_keywords():
    write("a", 'message = "Acme"\ntags = "fund"')
    write("b", 'message = "Acme"')
    flags = "--replaykit-model small --replaykit-model large -k fund --collect-only"
    collected = [line for line in run_pytest(f"recordings {flags}").splitlines() if "::" in line]
    assert collected == [f"recordings/a/scenario.toml::a[{m}]" for m in ("small", "large")]


def test_a_scenario_runs_with_the_settings_of_its_own_project(project, tmp_path_factory):
    (project / "pyproject.toml").write_text(
        '[tool.replaykit]\ntrials = 2\nagent = "suite.screening:screen"'
    )
    write("a", "").write_text('mode = "live"\nmessage = "Acme"')
    run_pytest(str(project / "recordings/a"), cwd=tmp_path_factory.mktemp("elsewhere"))
    assert run_json("history")[0]["counts"]["pass"] == 2


@pytest.mark.usefixtures("suite")
def test_the_fixture_follows_the_flags_and_fails_with_the_diff(project):
    (project / "test_own.py").write_text(
        "from cli import desk\n"
        "def test_dry(replay):\n"
        "    report = replay('pay', mode='live')\n"
        "    assert (len(report.trials), desk.paid) == (2, [])\n"
        "def test_unchecked(replay):\n"
        "    assert replay('overpay', trials=1, check=False).accuracy == 0\n"
        "def test_checked(replay):\n"
        "    replay('overpay')\n"
    )
    output = run_pytest("--replaykit-mode dry --replaykit-trials 2", code=1)
    assert "1 failed, 2 passed" in output
    assert "49.9 → 499" in output
    [report] = run_json("history")
    assert (report["modes"], report["counts"]["fail"]) == (["dry"], 3)


def test_a_project_that_never_uses_replaykit_does_not_notice_it(project):
    for name, text in {
        "levels/one": 'message = "Hi"\nagent = "Smith"',
        "recordings/x": "=",
    }.items():
        Path(name).mkdir(parents=True)
        Path(name, "scenario.toml").write_text(text)
    (project / "test_plain.py").write_text(
        "import sys\n"
        "def test_nothing_heavy_is_loaded():\n"
        "    ours = {name for name in sys.modules if name.startswith('replaykit')}\n"
        "    assert ours == {f'replaykit{m}' for m in ('', '._pytest', '._options', '._errors')}\n"
        "    assert not {'cattrs', 'msgpack', 'click', 'sqlite3'} & set(sys.modules)\n"
    )

    def files():
        return {path for path in project.rglob("*") if "__pycache__" not in path.parts}

    before = files()
    output = run_pytest("test_plain.py levels recordings")
    assert "1 passed in" in output
    assert "replaykit" not in output
    assert files() == before


def test_a_scenario_passes_at_its_floor_and_the_fixture_takes_a_baseline(project):
    write("gone", 'message = "Nowhere"\nmin_accuracy = 0')
    (project / "baseline.toml").write_text("[live]\ngone = { passed = 9, trials = 9 }")
    test = "def test_gate(replay):\n    replay(trials=3, baseline='baseline.toml')\n"
    (project / "test_gate.py").write_text(test)
    output = run_pytest("recordings test_gate.py", code=1)
    assert "1 failed, 1 passed" in output
    assert "by more than chance explains: gone (9/9 → 0/3" in output
