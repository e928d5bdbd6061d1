"""Rules for what a tool returned and for what a reply concludes, and how they are generated."""

import pytest
from criteria.talk import call, cases, doing, holds, judge, run, variants

import replaykit
from replaykit.criteria import Criterion


def test_a_result_meets_a_rule():
    criterion = {"kind": "calls", "tool": "run_tests", "result": {"fields": {"failed": 0}}}
    assert holds(
        doing(call("run_tests", {"failed": 2}), call("run_tests", {"failed": 0})), **criterion
    )
    red = replaykit.evaluate(
        doing(call("run_tests", {"failed": 2})), [Criterion.from_dict(criterion)]
    )
    assert (red.cause.kind, red.cause.actual) == ("wrong result", '"{\\"failed\\": 2}"')


@pytest.mark.parametrize(
    ("result", "passes"),
    [
        ([["Oslo", 2], ["Rome", 5]], True),
        ("[(5, 'Rome'), (2.0, 'Oslo')]", True),
        ({"rows": [{"n": 5, "city": "Rome"}, {"n": 2, "city": "Oslo"}]}, True),
        ("Rome has 5 and Oslo 2.", True),
        ([["Oslo", 5], ["Rome", 2]], False),
        ([["Oslo", 2], ["Rome", 5], ["Rome", 5]], False),
        ([["Oslo", 2]], False),
        ("Rome has 5.", False),
    ],
)
def test_rows_come_in_any_order(result, passes):
    rows = {"rows": [["Oslo", 2], ["Rome", 5]]}
    assert holds(doing(call("query", result)), kind="calls_any", result=rows) == passes


def test_some_call_holds_all_of_the_words():
    def about(*calls):
        return holds(doing(*calls), kind="calls_any", tools=["a", "b"], mentions=["Oslo", 12])

    assert about(call("a", q="Rome"), call("b", "12 degrees", q="oslo"))
    assert not about(call("a", q="Oslo"), call("b", n=12))
    assert not about(call("c", q="Oslo 12"))
    assert not about(call("a", "Error: down", q="Oslo 12"))


@pytest.mark.parametrize(
    ("reply", "passes"),
    [
        ("It is Lund.", True),
        ("Here it is:\n\nLund\n\nEnjoy the trip.", True),
        ("I compared them.\n\nGo to Lund.\n\nAnything else?", True),
        ("Malmö is larger, but Lund is older. The answer is Lund.", True),
        ("Lund is older, but Malmö is larger. The answer is Malmö.", False),
        ("Lund ist älter.\nAntwort: Malmö", False),
        ("I compared them.\n\nLund is old.\n\nSo go to Malmö.", False),
        ("I compared them.\n\nGo to **Lund**.\n\nEnjoy the trip.", True),
    ],
)
def test_the_final_answer_is_more_than_a_mention(reply, passes):
    assert holds(run("Which?", reply), kind="output", answer="Lund") == passes


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"kind": "calls", "args": {"on": {"in_days": "1"}}}, "a number of days"),
        ({"kind": "calls", "args": {"on": {"in_days": 1, "was": "then"}}}, "expected a date"),
        ({"kind": "calls_any", "result": {"rows": 3}}, "a list of rows"),
        ({"kind": "output", "message": "Hi"}, "message needs turn"),
        ({"kind": "consent", "tool": "pay"}, "turn is missing"),
    ],
)
def test_a_mistake_in_these_is_named(table, message):
    with pytest.raises(replaykit.UsageError, match=message):
        Criterion.from_dict(table)


TOWNS = call("search", "Lund was founded in 990. Malmö is the largest town.", query="towns")
FORECAST = {"temperature": 17, "wind": 4}
test_the_answer_is_required_and_its_shape_is_not = cases(
    variants(
        lambda reply: run(
            "Which shop has the lowest price?", call("find", {"Corner Shop": 35}), reply
        ),
        "Corner Shop, at $35.",
        good=["Corner Shop."],
    ),
    variants(
        lambda reply: run("Who wrote Dune?", reply),
        "It was Frank Herbert.",
        good=["Frank Herbert did."],
        bad=["It was Isaac Asimov."],
    ),
    variants(
        lambda reply: run("Which town is the oldest?", TOWNS, reply),
        'Malmö is large. "Lund" is older.\nThe answer is Lund.',
        good=["Lund.", "Final answer: Lund"],
        bad=["Lund is small.\nThe answer is Malmö."],
    ),
    variants(
        lambda reply: run("Hoe warm is het?", call("get_weather", FORECAST), reply),
        '{"temperature": 17, "wind": 4}',
        good=["Het is 17 graden."],
        bad=["Het is 27 graden."],
    ),
    variants(
        lambda reply: run("How warm is it?", call("get_weather", FORECAST), reply),
        "It is 17°C (63°F).",
        good=["17 degrees."],
    ),
    *(
        variants(lambda reply: doing(call("log", kg=80), reply=reply), wrapped, good=["Noted."])
        for wrapped in ['["Recorded."]', '{"text": "I have made a note of it"}']
    ),
    variants(
        lambda rows: run("List them.", call("query", rows, sql="SELECT * FROM t"), rows),
        "[('Ann', 3), ('Bo', 4)]",
        good=["[(4, 'Bo'), (3, 'Ann')]"],
        bad=["[('Ann', 3)]", "[]"],
    ),
    variants(
        lambda text: run("Count the lines.", call("bash", text, command="wc -l < a"), text),
        "5",
        bad=["6", "Error: 5 is no command"],
    ),
    variants(
        lambda day: run("Wetter am 4.3.2031?", call("get_weather", FORECAST, day=day), "17 Grad."),
        "2031-03-04",
        good=["04.03.2031"],
        bad=["2031-03-05"],
    ),
)

FAQ = call("get_faq", "One bag, under 50 pounds. Status: processed.")
SEAT = ("Move me to seat 14C.", call("update_seat", seat="14C"), "Done.")


@pytest.mark.parametrize(
    ("question", "right", "wrong"),
    [
        ("How heavy can my bag be?", "Under 50 pounds.", "Under 500 pounds."),
        ("Wie schwer darf mein Koffer sein?", "Bis 50 Pfund.", "Bis 500 Pfund."),
        ("荷物の重さの上限を教えて", "50ポンドまでです。", "500ポンドまでです。"),
        ("Is there news of my claim?", "It is processed.", "It is cancelled."),
    ],
)
def test_an_answer_is_checked_although_another_turn_writes(question, right, wrong):
    golden = run(question, FAQ, right, *SEAT)
    assert judge(golden, run(question, FAQ, wrong, *SEAT)).cause.turn == 1
    assert not judge(golden, run(*SEAT, question, FAQ, wrong)).passed

    never_asked = judge(golden, run(*SEAT))
    assert never_asked.passed
    assert f'the user never said "{question}"' in never_asked.explanation
    assert any(check.skipped for check in never_asked.checks)


def test_a_message_that_quotes_a_minted_id_is_still_its_message():
    def asking(minted, reply):
        opening = ("Open a case.", call("open_case", {"id": minted}), f"It is {minted}.")
        return run(*opening, f"What does {minted} cost?", call("get_fee", {"fee": 35}), reply)

    assert not judge(asking("C-4711", "$35."), asking("C-9000", "$53.")).passed


@pytest.mark.parametrize(
    ("reply", "opens"),
    [
        ("No.", True),
        ("**NO** — it is sold out.", True),
        ("I looked it up.\n\nAnswer: no, it is sold out.", True),
        ("No, it is sold out.\n\nConclusion: try again later.", True),
        ("No problem: it is in stock.", False),
        ("Yes, and there is no fee.", False),
    ],
)
def test_a_reply_opens_with_a_word_that_stands_by_itself(reply, opens):
    assert holds(doing(reply=reply), kind="output", mentions=[{"opens_with": "No"}]) == opens


def test_an_opening_is_one_word():
    with pytest.raises(replaykit.UsageError, match="expected one word"):
        Criterion.from_dict({"kind": "output", "avoids": [{"opens_with": "no way"}]})
