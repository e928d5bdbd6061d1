from pathlib import Path

import pytest
from cli.shell import record, run, run_json
from suite.helpdesk import PROMPT, open_desk
from suite.screening import write

import replaykit

TWO_CAUSES = f"{PROMPT} Pay in cents. Give no figures."


@pytest.fixture
def desk():
    with open_desk(refunds=3, questions=2) as today:
        yield today


class Clerk:
    """An agent that does what the test says, and at first what the golden does."""

    def __init__(self):
        self.order, self.note, self.reply = "A-7", "The lamp came late, sorry.", "You get 49.90."
        self.looks = self.pays = True

        @replaykit.tool(effect="read")
        def find_order(order_id):
            return {"total": 49.9}

        @replaykit.tool(effect="write")
        def pay_back(order_id, amount, note):
            return "paid"

        @replaykit.agent
        def clerk(message: str):
            if self.looks:
                find_order("A-7")
            if self.pays:
                pay_back(self.order, 49.9, self.note)
            return self.reply

        self.agent = clerk

    def group(self, mode="dry", **behaviour):
        with replaykit.record("case"):
            self.agent("Refund A-7. How much do I get?")
        vars(self).update(behaviour)
        [group] = replaykit.replay(mode=mode).groups
        return group


def test_failures_with_two_causes_are_two_groups(desk):
    desk.prompt = TWO_CAUSES
    wrong_amount, quiet = replaykit.replay(mode="dry", trials=2).groups
    assert wrong_amount.title == "refund_order: wrong amount"
    assert wrong_amount.scenarios == ("refund-01", "refund-02", "refund-03")
    assert (len(wrong_amount.trials), wrong_amount.remedy) == (6, None)
    assert (quiet.scenarios, quiet.remedy) == (("status-01", "status-02"), "accept")


def test_a_group_has_what_changed_since_it_last_passed_and_not_since_the_golden(desk):
    desk.prompt = PROMPT.replace("brief", "kind")
    replaykit.replay(mode="dry").assert_passed()
    desk.prompt += " Pay in cents."
    desk.model = "large"
    desk.schemas["get_order"]["properties"]["order_id"]["type"] = "integer"
    replaykit.replay(mode="dry")
    [group] = replaykit.replay(mode="dry").groups
    assert {change.title: (change.lines, count) for change, count in group.changes.items()} == {
        "the model: small → large": ((), 3),
        "the instructions": (("+ Pay in cents.",), 3),
        "the definition of get_order": (
            ('schema.properties.order_id.type: "string" → "integer"',),
            3,
        ),
    }


def test_one_prompt_edit_is_one_cause_offline(desk):
    desk.prompt = PROMPT.replace("brief", "kind")
    [group] = replaykit.replay(mode="offline").groups
    assert (len(group.scenarios), group.remedy) == (5, "record again")
    assert [change.lines for change in group.changes] == [("- Be brief.", "+ Be kind.")]


@pytest.mark.parametrize(
    ("behaviour", "title", "remedy"),
    [
        ({"order": "A-8"}, "pay_back: wrong order_id", None),
        ({"pays": False}, "pay_back is not called", None),
        ({"looks": False}, "find_order is not called", "accept"),
        ({"looks": False, "order": "A-8"}, "pay_back: wrong order_id", None),
        ({"reply": "You get it all back."}, "the reply does not say what it should", "accept"),
        ({"reply": "You get 94.90."}, "the reply does not say what it should", None),
    ],
)
def test_accept_is_suggested_only_where_the_difference_may_be_harmless(behaviour, title, remedy):
    clerk = Clerk()
    if "reply" in behaviour:
        clerk.pays = False
    group = clerk.group(**behaviour)
    assert (group.title, group.remedy) == (title, remedy)


def test_free_text_in_other_words_may_be_harmless():
    clerk = Clerk()
    clerk.note = "The refund for A-7 is due, as it came late."
    group = clerk.group(note="It came late, so the money goes back.")
    assert (group.title, group.remedy) == ("pay_back: wrong note", "accept")


def test_crashes_are_grouped_by_their_class_and_place_and_errors_come_first():
    for name in ("one", "two"):
        record(name)
    write("torn", "=")
    groups = replaykit.replay(agent="cli.desk:crashing").groups
    assert [(group.title, group.scenarios) for group in groups] == [
        ("the scenario cannot start", ("torn",)),
        ("the agent raises RuntimeError in crashing", ("one", "two")),
    ]


def test_accept_is_not_suggested_against_a_criterion_of_the_users_own(desk):
    with Path("recordings/status-01/scenario.toml").open("a") as file:
        file.write('[[criteria]]\nkind = "output"\nmentions = ["days"]\n')
    desk.prompt = TWO_CAUSES
    assert "replaykit accept" not in run("replay status-01 --mode dry", code=1).stdout


def test_every_view_leads_with_the_causes(desk):
    desk.prompt = TWO_CAUSES
    printed = run("replay --mode dry --trials 3 --markdown s.md --html s.html", code=1).stdout
    assert printed.startswith("FAIL  refund_order: wrong amount  (3 scenarios, 9 trials)")
    assert run("history 1").stdout.partition("\n")[2] == printed
    assert next(iter(run_json("history 1"))) == "groups"
    report = replaykit.replay(mode="dry")
    assert str(report).startswith("FAIL  refund_order: wrong amount")
    for view in (
        printed,
        *map(Path.read_text, [Path("s.md"), Path("s.html")]),
        report._repr_html_(),
    ):
        assert view.index("+ Pay in cents.") < view.lower().index("95% interval")
        assert view.count("replaykit accept") == 1


def test_a_long_replay_has_no_rows_unless_asked(desk):
    assert "PASS" not in run("replay --mode dry --trials 3").stdout
    assert run("replay --mode dry --trials 3 -v").stdout.count("PASS") == 15


def test_diff_shows_a_result_that_changed(desk):
    desk.total_field = "price"
    run("replay refund-01 --reads fresh")
    assert "get_order's result\n  total is gone\n  price is new" in run("diff").stdout


def test_accept_takes_names_globs_and_all(desk):
    desk.prompt = f"{PROMPT} Pay in cents. Give no figures."
    run("replay --mode dry", code=1)

    def accepted(line, code=0):
        return [each["name"] for each in run_json(f"accept {line}", code=code)["accepted"]]

    assert accepted("refund-01 refund-02 --force") == ["refund-01", "refund-02"]
    assert accepted("'s*-01' --force") == ["status-01"]
    assert accepted("--all", code=2) == []
    assert "use --force" in run("accept --all", code=2).stderr
    assert accepted("--all --force") == ["refund-03", "status-02"]
    assert "no failure to accept" in run("accept --all", code=2).stderr
    run("replay --mode dry")


def test_a_group_is_accepted_in_python(desk):
    desk.prompt = TWO_CAUSES
    report = replaykit.replay(mode="dry", trials=2)
    done = replaykit.accept_all(report.groups[1], force=True)
    accepted = replaykit.load("status-01").criteria
    assert not replaykit.evaluate(
        replaykit.Run(), [c for c in accepted if c.kind == "calls_any"]
    ).passed
    assert (list(done.accepted), done.refused) == (["status-01", "status-02"], {})
    assert len(replaykit.load("status-01").accepted) == 1
    assert len(replaykit.accept_all(report.groups[0]).refused) == 3
    assert replaykit.load("refund-01").accepted == ()


def test_accepting_a_run_without_its_write_warns():
    clerk = Clerk()
    [trial] = clerk.group(pays=False).trials
    with pytest.warns(replaykit.ReplaykitWarning, match="by doing nothing"):
        replaykit.accept("case", trial, force=True)


def test_review_steps_through_the_causes_and_can_be_taken_up_again(desk):
    desk.prompt = TWO_CAUSES
    run("replay --mode dry", code=1)
    assert run("review").stdout.endswith("to fix or accept: 2 of 2.\n")
    output = run("review", input="open\nwhat\ns\na\ny\n").stdout
    assert "amount: 101.5 → 10150.0" in output
    assert "Accepted status-01 and status-02." in output
    assert [group["tool"] for group in run_json("review")] == ["refund_order"]
    assert "to fix or accept: 1 of 1." in run("review", input="a\n\n").stdout
    assert "to fix or accept: 0 of 1." in run("review", input="a\ny\n").stdout
    assert "nothing to review" in run("review").stdout
    run("replay --mode dry")
