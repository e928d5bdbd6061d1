"""Tables of cases, ours and promptfoo's."""

import csv
import io
import tomllib
from pathlib import Path

import pytest
from cli.shell import run
from logs.story import assistant, imported, user

import replaykit
from replaykit import Run, UsageError

ROWS = [
    ["name", "message", "rubric", "expected_tools", "set", "tags"],
    ["late", 'Refund "A-1", please;\nit is late.', "Is kind.", "lookup, refund", "happy", "a; b c"],
    ["", "Größe?", "Asks which.", "", "Edge", ""],
]
WANTED = [
    ("late", (ROWS[1][1],), ["Is kind."], ("lookup", "refund"), "happy", ("a", "b c")),
    ("cases-2", ("Größe?",), ["Asks which."], (), "edge", ()),
]


def table(rows, separator=","):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows)
    return text.getvalue()


SAVED = {
    "clean": table(ROWS),
    "with a mark": "\ufeff" + table(ROWS),
    "semicolons": table(ROWS, ";"),
    "tabs": table(ROWS, "\t"),
    "a separator line": "sep=;\n" + table(ROWS, ";"),
    "a title": table([["[Draft] Cases, by message"] + [""] * 5, [], *ROWS], ";"),
    "empty rows": table([ROWS[0], [""] * 6, ROWS[1], [], [" "], ROWS[2], [""] * 6]),
    "empty columns": table([["", *row, ""] for row in ROWS]),
    "headers for people": table([[f" {c.replace('_', ' ').title()} " for c in ROWS[0]], *ROWS[1:]]),
    "a repeated header": table([*ROWS[:2], ROWS[0], ROWS[2]]),
    "another order": table([row[::-1] for row in ROWS]),
    "short rows": table([*ROWS[:2], ROWS[2][:-1]]),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_table_gives_the_same_cases_however_it_was_saved(text):
    made = imported(text, "cases.csv")
    found = [
        (s.name, s.messages, [r.text for r in s.rubrics], s.expected_tools, s.set, s.tags)
        for s in map(replaykit.load, made.added)
    ]
    assert (found, made.notes) == (WANTED, [])


def test_a_lone_column_keeps_its_commas():
    made = imported("Message\nHello, you.\nBye; for now.\n", "cases.txt")
    assert [replaykit.load(name).message for name in made.added] == ["Hello, you.", "Bye; for now."]
    assert "it has no criteria" in made.notes[0]


def test_a_bad_row_is_named_and_the_others_are_kept():
    made = imported(
        "name,message,set,rubrik\na,Hi,,\nb,,,\nc,Hi,egde,\nd,Hi, you,,x\n", "cases.csv"
    )
    assert made.added == ["a"]
    for words in (
        "left out the column 'rubrik'. Did you mean 'rubric'?",
        "line 3, was left out. It has no message.",
        "line 4, was left out. Its set is 'egde'. Did you mean 'edge'?",
        "line 5, was left out. It has more cells than the header.",
    ):
        assert any(words in note for note in made.notes)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,question\na,Hi\n", "columns 'name', 'question', and no `message`"),
        ("name;Messages\na;Hi\n", "Rename 'Messages'"),
        ("message,Message\nHi,Ho\n", "two columns named 'message'"),
        ('name,message\na,"Hi\nb,Ho\n', "line 2, is not valid CSV"),
        ("name,message\n", "holds no conversation or case"),
        ("", "is empty"),
    ],
)
def test_a_table_that_cannot_be_read_names_the_cause(text, cause, project):
    with pytest.raises(UsageError, match=cause):
        imported(text, "cases.csv")
    assert not (project / "recordings").exists()


@pytest.mark.parametrize(
    ("assertion", "good", "bad"),
    [
        ("Paris", "Paris", "In Paris"),
        ("Note: 5", "Note: 5", "5"),
        ("equals: 4.5", "4.5", "405"),
        ("contains: $5 (net)", "It is $5 (net).", "It is $5 (NET)."),
        ("icontains:bonjour", "Bonjour !", "Salut"),
        ("not-icontains: sorry", "Done.", "Sorry, no."),
        ("contains-any: red, blue", "It is blue.", "It is green."),
        ("icontains-all: red, blue", "Blue\nand red", "Only red"),
        ("starts-with: Yes", "Yes, it is.", "No. Yes."),
        (r"regex: \d{3}", "Code 123", "Code 12"),
    ],
)
def test_promptfoos_assertions_hold_as_they_did(assertion, good, bad):
    imported(table([["question", "__expected"], ["Well?", assertion]]), "tests.csv")
    scenario = replaykit.load("tests")
    runs = [Run.from_messages([user("Well?"), assistant(reply)]) for reply in (good, bad)]
    assert scenario.message == "Well?"
    assert [replaykit.evaluate(run, scenario.criteria).passed for run in runs] == [True, False]


def test_promptfoos_other_columns():
    header = ["Language", "text", "__description", "__expected1", "__expected2", "__metadata:topic"]
    row = ["French", "Hi", "greeting", "llm-rubric: Is polite.", "python: exit()", "manners"]
    made = imported(table([header, row]), "tests.csv")
    scenario = replaykit.load("greeting")
    assert (scenario.message, scenario.tags) == ("language: French\ntext: Hi", ("manners",))
    assert [each.to_dict() for each in scenario.criteria] == [
        {"kind": "rubric", "text": "Is polite."}
    ]
    assert "does not hold promptfoo's prompt" in made.notes[0]
    assert "left out its `python` assertion" in made.notes[1]


@pytest.mark.parametrize(
    "column", ["expected_output", "Expected", "Expected Answer", "answer", "reference", "ideal"]
)
def test_an_expected_answer_becomes_a_rubric(column):
    made = imported(f"message,rubric,{column}\nTotal?,Is kind.,49.90\nHi,Greets.,\n", "cases.csv")

    total, greeting = ([r.text for r in replaykit.load(name).rubrics] for name in made.added)
    assert total == ["Is kind.", "The reply agrees with this answer, in any wording: 49.90"]
    assert greeting == ["Greets."]
    [note] = made.notes
    assert "became a rubric" in note


def test_the_command_says_that_one_of_several_expected_tools_is_enough():
    Path("cases.csv").write_text('name,message,expected_tools\na,Hi,"look, pay"\nb,Hi,pay\n')

    assert run("import cases.csv").stdout.splitlines() == [
        "Imported a. It must call look or pay: any one is enough.",
        "Imported b.",
    ]


@pytest.mark.parametrize(
    ("file", "content"),
    [
        (
            "a.csv",
            'input,expected_output,expected_tools\nHi,Yes,"[{""name"": ""a""}, {""name"": ""b""}]"',
        ),
        (
            "a.json",
            [
                {
                    "input": "Hi",
                    "expected_output": "Yes",
                    "expected_tools": [{"name": "a"}, {"name": "b"}],
                }
            ],
        ),
        ("a.jsonl", {"input": "Hi", "expectedOutput": "Yes", "expectedTools": ["a", "b"]}),
    ],
)
def test_deepevals_cases_expect_each_of_their_tools(file, content):
    [name] = imported(content, file).added
    scenario = tomllib.loads(replaykit.load(name).path.read_text())
    assert scenario["message"] == "Hi"
    assert [each.get("tool") or each["text"][-3:] for each in scenario["criteria"]] == [
        "Yes",
        "a",
        "b",
    ]


def test_a_deepeval_tool_without_a_name_is_refused():
    with pytest.raises(replaykit.UsageError, match="no name"):
        imported([{"input": "Hi", "expected_tools": [{"name": None}]}], "a.json")
