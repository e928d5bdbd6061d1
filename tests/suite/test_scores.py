"""The statistics, against SciPy's."""

import pytest
from scipy import stats

from replaykit import Report, Trial, Verdict
from replaykit._suite.statistics import Tally, p_value
from replaykit.criteria._verdict import Check, Fault, Grade

COUNTS = [(passed, trials) for trials in (1, 2, 5, 20) for passed in range(trials + 1)]


def trial(status, scenario="a", model=None, rating=None):
    faults = () if status == "pass" else (Fault("No.", status=status),)
    verdict = Verdict((Check("Is good.", faults, Grade("So.", rating)),))
    return Trial(scenario=scenario, verdict=verdict, requested_model=model)


def trials(passed, total, scenario="a", model=None):
    return tuple(trial("pass" if n < passed else "fail", scenario, model) for n in range(total))


def test_the_interval_is_wilsons():
    for passed, total in COUNTS:
        expected = stats.binomtest(passed, total).proportion_ci(method="wilson")
        assert Report(trials(passed, total)).interval == pytest.approx(tuple(expected))


def test_pass_k_is_the_chance_of_drawing_only_passes():
    report = Report(trials(4, 5, "a") + trials(2, 5, "b"))
    for k in range(1, 6):
        expected = (stats.hypergeom.pmf(k, 5, 4, k) + stats.hypergeom.pmf(k, 5, 2, k)) / 2
        assert report.pass_k(k) == pytest.approx(expected)
    assert (report.pass_k(), report.pass_k(6)) == (0, None)


def test_an_errored_trial_counts_against_accuracy():
    report = Report((trial("pass"), *[trial("error")] * 3))
    assert (report.accuracy, report.counts) == (0.25, {"pass": 1, "fail": 0, "error": 3})


def test_consistency_is_by_scenario_and_model_and_needs_repeats():
    report = Report(trials(2, 2, "a", "x") + trials(0, 2, "a", "y") + trials(1, 2, "b", "x"))
    assert report.consistency == pytest.approx(2 / 3)
    assert Report(trials(1, 1)).consistency is None


def test_ratings_have_a_mean_and_a_spread():
    ratings = [3, 7, 8, 10]
    report = Report((trial("pass"), *(trial("pass", rating=each) for each in ratings)))
    assert report.rating == pytest.approx(stats.tmean(ratings))
    assert report.rating_spread == pytest.approx(stats.tstd(ratings))


def test_for_one_scenario_a_change_is_tested_as_by_fisher():
    for before in COUNTS[::2]:
        for after in COUNTS[::3]:
            table = [[passed, total - passed] for passed, total in (before, after)]
            tails = [stats.fisher_exact(table, side).pvalue for side in ("less", "greater")]
            assert p_value([(Tally(*before), Tally(*after))]) == pytest.approx(
                min(2 * min(tails), 1)
            )


@pytest.mark.parametrize(("broke", "healed"), [(1, 0), (6, 0), (9, 2), (3, 3), (1, 12)])
def test_for_single_trials_a_change_is_tested_as_by_mcnemar(broke, healed):
    good, bad = Tally(1, 1), Tally(0, 1)
    pairs = [(good, bad)] * broke + [(bad, good)] * healed + [(good, good), (bad, bad)] * 5
    assert p_value(pairs) == pytest.approx(stats.binomtest(broke, broke + healed).pvalue)
