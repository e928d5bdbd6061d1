import re

import pandas
import pytest
from views.view_helpers import call, doing, drawn, judged, parse, talk, turn

import replaykit
from replaykit._views.html import report_page
from replaykit.criteria import Python

GOLDEN = doing(call("refund", order_id="A-1", amount=49.9), reply="It is on its way.")
WRONG = doing(call("refund", order_id="A-1", amount=499), reply="It is on the way.")
CRITERIA = replaykit.generate_criteria(GOLDEN)


def trial(scenario, status, model=None):
    run = WRONG if status == "fail" else GOLDEN
    broken = [Python(function=lambda run: 1 / 0)] if status == "error" else []
    verdict = replaykit.evaluate(run, [*CRITERIA, *broken])
    return replaykit.Trial(
        scenario=scenario, run=run, golden=GOLDEN, verdict=verdict, requested_model=model
    )


@pytest.fixture
def report():
    return replaykit.Report(
        (
            trial("steady", "pass", "large"),
            trial("shaky", "error", "large"),
            trial("shaky", "pass", "small"),
            trial("shaky", "fail", "small"),
        )
    )


def test_a_diff_opens_with_its_first_real_divergence():
    words = drawn(judged(GOLDEN, WRONG)).words
    assert words.startswith(
        "First divergence turn 1, call 1: refund amount expected 49.9 , got 499"
    )


def test_only_the_changed_argument_and_words_are_highlighted():
    page = drawn(replaykit.diff(GOLDEN, WRONG))
    assert [each.text for each in page.find("del")] == ["49.9", "its"]
    assert [each.text for each in page.find("ins")] == ["499", "the"]


def test_a_difference_is_dimmed_only_if_a_verdict_tolerates_it():
    assert not drawn(replaykit.diff(GOLDEN, WRONG)).find("rk-tolerated")
    wrong, dimmed = drawn(judged(GOLDEN, WRONG)).find("rk-row")
    assert "diverges" in wrong.words
    assert "tolerated" in dimmed.words
    assert "rk-tolerated" in dimmed.attributes["class"]


def test_each_kind_of_difference_has_a_sign_and_a_word():
    golden = doing(call("a"), call("b"), call("c"), call("gone"), call("ship", zone=1))
    run = doing(call("b"), call("c"), call("a"), call("ship", zone=2), call("new"))
    rows = [row for row in drawn(replaykit.diff(golden, run)).find("rk-row") if row.find("rk-tags")]
    assert {row.find("rk-tags")[0].words: row.find("rk-mark")[0].words for row in rows} == {
        "moved": "↕",
        "missing": "−",
        "changed": "~",
        "added": "+",
    }


def test_unchanged_turns_and_calls_are_folded():
    reads = [call("get_item", id=number) for number in range(30)]
    runs = (talk(turn(), turn(), turn(*reads, call("ship", zone=zone))) for zone in (1, 2))
    page = drawn(replaykit.diff(*runs))
    assert "2 unchanged turns" in page.words
    assert "30 unchanged calls" in page.words
    assert "get_item" not in page.words
    assert "id=29" in page.text


@pytest.mark.parametrize("sentences", [40, 4000])
def test_a_change_deep_inside_a_long_text_shows_while_it_is_folded(sentences):
    filler = "Nothing new here. " * sentences
    page = drawn(
        replaykit.diff(*(doing(reply=f"{filler}{day} {filler}") for day in ("May", "June")))
    )
    assert "June" in page.words
    assert len(page.words) < 1000
    assert ("not shown" in page.text) == (sentences > 1000)


def test_a_turn_that_was_never_reached_says_so():
    assert "not reached" in drawn(replaykit.diff(talk(turn(), turn()), talk(turn()))).words


def test_a_run_shows_what_was_asked_done_and_said():
    words = drawn(GOLDEN).words
    assert re.search(r'Please do it.*refund \(order_id="A-1", amount=49.9\).*on its way', words)


def test_a_written_scenario_shows_its_transcript_and_the_judges_reasoning(project):
    folder = project / "recordings" / "polite"
    folder.mkdir(parents=True)
    (folder / "scenario.toml").write_text(
        'format = 1\nmessage = "Where is it?"\n'
        '[[criteria]]\nkind = "rubric"\ntext = "Apologises."\nmin_rating = 7\n'
    )

    @replaykit.agent
    def curt(message: str) -> str:
        return "No idea."

    report = replaykit.replay("polite", agent=curt, judge=lambda *_: (3, "It is rude."))
    assert re.search("Where is it.*Apologises", drawn(replaykit.load("polite")).words)
    for page in (drawn(report.trials[0]), parse(report_page(report))):
        assert re.search("Judge · 3/10 It is rude.*No idea", page.words)
        assert "Golden" not in page.words


def test_a_score_comes_with_its_counts(report):
    for page in (drawn(report), parse(report_page(report))):
        assert re.search("50%.*2 pass.*1 fail.*1 error", page.find("rk-score")[0].words)


def test_the_grid_sets_scenarios_against_models(report):
    head, *rows = parse(report_page(report)).find("tr")
    assert re.search("large 50%.*1 pass.*0 fail.*1 error.*small 50%", head.words)
    assert [row.words for row in rows] == ["shaky 0/1 ! 1/2 ✕ ✓", "steady 1/1 ✓ not run"]


def test_each_sign_in_the_grid_links_to_its_trial(report):
    page = parse(report_page(report))
    trials = {f"#{e.attributes['id']}": e.parent for e in page.walk() if "id" in e.attributes}
    assert len(page.find("a")) == len(trials) == 4
    for link in page.find("a"):
        assert trials[link.attributes["href"]].words.startswith(link.words)


def test_failures_come_first_and_only_the_first_is_unfolded(report):
    trials = parse(report_page(report)).find("rk-trial")
    assert [each.words.split()[1] for each in trials] == ["fail", "error", "pass", "pass"]
    assert ["open" in each.attributes for each in trials] == [True, False, False, False]


def test_a_notebook_gets_the_worst_trials_and_a_page_gets_them_all():
    report = replaykit.Report((*[trial("steady", "pass")] * 30, trial("shaky", "fail")))
    assert "shaky" in drawn(report).find("rk-trial")[0].words
    assert "11 more trials" in drawn(report).words
    assert len(parse(report_page(report)).find("rk-trial")) == 31


def test_a_report_that_was_stopped_does_not_look_like_a_pass():
    for trials in ((), (trial("steady", "pass"),)):
        page = parse(report_page(replaykit.Report(trials, stopped="interrupted")))
        assert "error" in page.find("rk-badge")[0].words
        assert "Not all trials were run interrupted" in page.words


def test_a_reports_rows_make_a_data_frame(report):
    frame = pandas.DataFrame(report.rows())
    assert frame[frame.status == "fail"][["scenario", "model"]].values.tolist() == [
        ["shaky", "small"]
    ]


def test_no_style_reaches_the_notebook_around_a_drawing():
    css = re.sub(r"/\*.*?\*/|:is\(.*?\)", "", drawn(GOLDEN).find("style")[0].text, flags=re.DOTALL)
    rules = [rule for rule in re.findall(r"([^{};]+)\{", css) if "@media" not in rule]
    assert rules
    assert all(each.strip().startswith(".rk") for rule in rules for each in rule.split(","))
