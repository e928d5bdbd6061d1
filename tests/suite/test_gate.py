from collections import Counter
from pathlib import Path

import pytest
from cli.shell import run, run_json
from suite.gate_simulation import STEADY, simulate

import replaykit

BASELINE = Path("baseline.toml")


class Shop:
    """An agent that fails a scenario in the trials that it is told to."""

    def __init__(self, names):
        self.fails = {}
        self.trials = Counter()

        @replaykit.tool(effect="write")
        def ship(parcel):
            return "shipped"

        @replaykit.agent
        def shipper(message: str):
            self.trials[message] += 1
            if not self.fails.get(message, lambda number: False)(self.trials[message]):
                ship(message)
            return "Done."

        self.agent = shipper
        for name in names:
            self.record(name)

    def record(self, name):
        with replaykit.record(name):
            self.agent(name)

    def run(self, flags, code=0, mode="dry"):
        self.trials.clear()
        return run(f"replay --mode {mode} --concurrency 1 {flags}", code=code).output

    def save(self, trials, mode="dry", code=0):
        return self.run(f"--trials {trials} --save-baseline {BASELINE}", code, mode)

    def gate(self, trials, code=0, mode="dry"):
        return self.run(f"--trials {trials} --baseline {BASELINE}", code, mode)


def always(number):
    return True


@pytest.fixture
def shop():
    return Shop(["a", "b", "c"])


@pytest.mark.parametrize("seed", [1, 2])
def test_noise_rarely_trips_the_gate_and_one_broken_scenario_nearly_always_does(seed):
    unchanged = simulate(STEADY, STEADY, runs=150, seed=seed)
    broken = simulate(STEADY, [0.1, *STEADY[1:]], runs=100, seed=seed)
    assert unchanged.tripped <= 0.05
    assert broken.tripped >= 0.9
    assert 10 < unchanged.trials < 11


def test_a_baseline_is_a_line_for_each_scenario_and_does_not_churn(shop):
    shop.fails["b"] = lambda number: number == 2
    shop.save(4, code=1)
    text = BASELINE.read_text()
    assert [line.partition(", f")[0] for line in text.splitlines()[3:]] == [
        "[dry]",
        "a = { passed = 4, trials = 4",
        "b = { passed = 3, trials = 4",
        "c = { passed = 4, trials = 4",
    ]
    shop.save(4, code=1)
    assert BASELINE.read_text() == text


def test_saving_some_scenarios_keeps_the_others_and_drops_the_removed(shop):
    shop.save(3)
    run("remove c")
    shop.run(f"a --trials 5 --save-baseline {BASELINE}")
    lines = [line.partition(", f")[0] for line in BASELINE.read_text().splitlines()[4:]]
    assert lines == ["a = { passed = 5, trials = 5", "b = { passed = 3, trials = 3"]


def test_a_stray_failure_passes(shop):
    shop.save(10)
    shop.fails["b"] = lambda number: number == 4
    assert "The gate holds." in shop.gate(10)
    assert set(shop.trials.values()) == {10}


def test_only_a_scenario_in_doubt_gets_further_trials(shop):
    shop.save(3)
    shop.fails["b"] = always
    output = shop.gate(3, code=1)
    assert "by more than chance explains: b (3/3 → 0/" in output
    assert (shop.trials["a"], shop.trials["c"]) == (3, 3)
    assert 3 < shop.trials["b"] <= 20


def test_further_trials_clear_a_scenario_that_was_unlucky(shop):
    shop.save(10)
    shop.fails["b"] = lambda number: number == 1
    shop.trials.clear()
    report = replaykit.replay(mode="dry", baseline=BASELINE, concurrency=1)
    assert report.passed
    assert not report.all_passed
    assert [trial.is_further for trial in report.trials if trial.scenario == "b"] == [False, True]


def test_max_trials_limits_them(shop):
    shop.save(3)
    shop.fails["b"] = always
    shop.run(f"--trials 3 --max-trials 4 --baseline {BASELINE}", code=2)
    assert shop.trials["b"] == 4


def test_live_scenarios_get_none_and_too_few_trials_is_no_pass(shop):
    shop.save(3, mode="live")
    shop.fails["b"] = always
    assert "may be chance: b (3/3 → 0/3)" in shop.gate(3, code=2, mode="live")
    assert shop.trials["b"] == 3


def test_a_baseline_of_one_trial_is_warned_of_and_lets_no_broken_scenario_through(shop):
    assert "Use 10 trials" in shop.save(1)
    shop.gate(1)
    shop.fails["b"] = always
    assert "that may be chance" in shop.gate(1, code=2)


def test_a_small_fall_everywhere_trips_the_suite():
    shop = Shop([f"s{number}" for number in range(8)])
    shop.save(4)
    shop.fails = dict.fromkeys(shop.trials, lambda number: number == 1)
    assert "The suite is worse than the baseline: 32/32 → 24/32" in shop.gate(4, code=1)


def test_new_removed_and_edited_scenarios_are_named(shop):
    shop.save(5)
    shop.record("d")
    run("remove c")
    with Path("recordings/a/scenario.toml").open("a") as file:
        file.write('[[criteria]]\nkind = "output"\nmentions = ["Done"]\n')
    output = shop.gate(5)
    assert "Not in the baseline: d (5/5)." in output
    assert "In the baseline, but not run: c." in output
    assert "Edited since the baseline was saved, and still compared with it: a." in output
    shop.fails["d"] = always
    assert "The gate cannot tell, so this is an error." in shop.gate(5, code=2)


def test_another_mode_is_not_compared(shop):
    shop.save(3)
    assert "none of these scenarios in this mode" in shop.gate(3, code=2, mode="live")


def test_an_error_is_never_forgiven_nor_saved(shop):
    shop.save(3)
    before = BASELINE.read_text()
    Path("recordings/c/scenario.toml").write_text("=")
    shop.gate(3, code=2)
    assert "was not saved" in shop.save(3, code=2)
    assert BASELINE.read_text() == before


def test_a_replay_that_fails_the_gate_does_not_become_the_baseline(shop):
    shop.save(5)
    before = BASELINE.read_text()
    shop.fails["b"] = always
    shop.run(f"--trials 5 --baseline {BASELINE} --save-baseline {BASELINE}", code=1)
    assert BASELINE.read_text() == before


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "There is no baseline"),
        ("[dry]\na = { passed = 4, trials = 3 }", "4 passes in 3 trials"),
        ('[dry]\na = "3/3"', "NAME = { passed = 9, trials = 10 }"),
        ("[dri]\na = { passed = 3, trials = 3 }", "Did you mean 'dry'"),
        ("<<<<<<< ours\n", "git conflict"),
    ],
)
def test_a_bad_baseline_costs_no_trial(shop, text, cause):
    if text:
        BASELINE.write_text(text)
    assert cause in shop.gate(1, code=2)
    assert not shop.trials


def test_a_file_of_another_kind_is_not_overwritten(shop):
    BASELINE.write_text('[project]\nname = "shop"')
    assert "is not a baseline" in shop.save(3, code=2)
    assert "shop" in BASELINE.read_text()


def test_a_floor_catches_what_the_average_hides(shop):
    shop.fails["b"] = always
    assert "But b (0/3) never passed" in shop.run("--trials 3 --min-accuracy 0.6")
    flags = "--trials 3 --min-accuracy 0.6 --min-scenario-accuracy 0.5"
    assert "accuracy of 0.5 for one scenario: b (0/3)." in shop.run(flags, code=1)
    shop.fails["b"] = lambda number: number == 1
    shop.run(flags)


def test_a_scenario_can_have_a_floor_of_its_own(shop):
    file = Path("recordings/b/scenario.toml")
    file.write_text(f"min_accuracy = 0.5\n{file.read_text()}")
    shop.fails["b"] = lambda number: number == 1
    shop.run("--trials 2")
    shop.fails["c"] = shop.fails["b"]
    assert "accuracy of 1 for one scenario: c (1/2)." in shop.run("--trials 2", code=1)


def test_the_gate_is_in_the_json_and_in_the_assertion(shop):
    shop.save(5)
    shop.fails["b"] = always
    gate = run_json(f"replay --mode dry --trials 5 --baseline {BASELINE}", code=1)["gate"]
    assert [each["change"] for each in gate["scenarios"]] == ["held", "worse", "held"]
    with pytest.raises(AssertionError, match="by more than chance explains: b"):
        replaykit.replay(mode="dry", trials=5, baseline=BASELINE).assert_passed()


def test_a_scenario_that_cannot_start_counts_for_all_its_trials(shop):
    Path("recordings/c/scenario.toml").write_text("=")
    report = replaykit.replay("a", "c", trials=4)
    assert (report.accuracy, report.pass_k(4), report.counts["error"]) == (0.5, 0.5, 4)


def test_a_scenario_that_passes_and_fails_unchanged_is_marked_flaky(shop):
    shop.fails = {"a": always, "b": lambda number: number == 1}
    shop.run("--trials 2", code=1)
    shop.fails = {}
    assert "Flaky in recent replays: b (2/3)." in shop.run("")


def test_single_trials_have_to_flip_more_than_a_mistake_and_its_fix(shop):
    flaky = []
    for fails in ({}, {"a": always}, {}, {"a": always}):
        shop.fails = fails
        flaky.append(list(replaykit.replay(mode="dry").flaky))
    assert flaky == [[], [], [], ["a"]]


def test_a_suite_is_not_called_in_line_while_a_scenario_is_lower():
    shop = Shop(["a"])
    shop.save(5)
    assert "The suite is in line with the baseline: 5/5 → 1/1." in shop.gate(1)
    shop.fails["a"] = always

    output = shop.gate(1, code=1)

    assert "total against the baseline: 5/5 → 0/1, not counting the extra trials." in output
    assert "by more than chance explains: a (5/5 → 0/8" in output
    assert "in line" not in output
