"""Each case has a golden, runs that are as good, and runs that are wrong."""

import pytest
from criteria.talk import call, doing, judge, run


def verdicts(golden, *others):
    return [judge(golden, other).passed for other in others]


def test_reads_are_free_and_writes_are_not():
    look, pay = call("get_bill", {"due": 80}), call("pay", amount=80)
    golden = doing(look, pay)
    assert verdicts(golden, doing(pay), doing(look, call("search", q="x"), look, pay)) == [True] * 2
    assert verdicts(golden, doing(look), doing(pay, pay), doing(pay, call("erase"))) == [False] * 3


def test_a_tool_of_unknown_effect_is_required():
    assert verdicts(doing(call("reconcile_ledger")), doing()) == [False]


def test_independent_writes_may_change_places_but_not_values():
    def paying(*pairs):
        return doing(*(call("pay", to=to, amount=amount) for to, amount in pairs))

    golden = paying(("A-1", 10), ("B-2", 20))
    assert verdicts(golden, paying(("B-2", 20), ("A-1", 10))) == [True]
    assert verdicts(golden, paying(("B-2", 10), ("A-1", 20))) == [False]


@pytest.mark.parametrize(
    "rejection",
    ["Error: no such card", "Card not found.", {"error": "declined"}, {"success": False}],
)
def test_a_rejected_write_is_neither_required_nor_forbidden(rejection):
    rejected, paid = call("pay", rejection, card="c-1"), call("pay", card="c-2")
    assert verdicts(doing(rejected, paid), doing(paid)) == [True]
    assert verdicts(doing(paid), doing(rejected, paid)) == [True]
    assert verdicts(doing(paid), doing(call("pay", rejection, card="c-2"))) == [False]


def test_a_write_is_made_as_often_as_in_the_golden():
    update = call("set_status", id=7, status="closed")
    assert verdicts(doing(update), doing(update, update)) == [False]
    assert verdicts(doing(update, update), doing(update), doing(update, update)) == [False, True]


def test_a_hand_over_is_required_only_where_nothing_else_was_done():
    cancel, over = call("cancel", id=1), call("escalate_to_human", note="Wants a manager now")
    assert verdicts(doing(cancel, over), doing(cancel), doing(over)) == [True, False]
    assert verdicts(doing(cancel), doing(cancel, over)) == [True]
    reworded = call("escalate_to_human", note="The customer asks for a supervisor")
    assert verdicts(doing(over), doing(reworded), doing()) == [True, False]
    assert verdicts(doing(over, reworded), doing(over), doing()) == [True, False]


@pytest.mark.parametrize("result", [lambda id: {"id": id}, lambda id: f"Opened case {id} for you"])
def test_a_minted_id_is_followed(result):
    def closing(minted, used):
        return doing(call("open_case", result(minted)), call("close_case", case_id=used))

    golden = closing("C-4711", "C-4711")
    assert verdicts(golden, closing("C-9", "C-9"), closing("C-9", "C-4711")) == [True, False]


def test_a_row_number_is_followed_although_the_user_said_that_number():
    def closing(minted, used):
        opened = call("open_case", {"id": minted}, order="A-1")
        return doing(opened, call("close_case", case_id=used), ask="Settle 1 order, A-1.")

    assert verdicts(closing(1, 1), closing(2, 2), closing(2, 1)) == [True, False]


def test_each_of_two_minted_ids_goes_to_its_own_call():
    def refunding(first, second):
        opened = [call("open_case", {"id": f"C-{n}00"}, order=f"A-{n}") for n in (1, 2)]
        paid = [call("refund", case_id=first, amount=5), call("refund", case_id=second, amount=9)]
        return doing(*opened, *paid)

    assert verdicts(refunding("C-100", "C-200"), refunding("C-200", "C-100")) == [False]


def test_stamps_and_random_parts_keep_their_shape():
    def saving(name):
        return doing(call("save", path=name))

    golden = saving("out/2031-03-04-9f3a77c1.csv")
    others = ["out/2031-04-05-0b1c2d3e.csv", "tmp/2031-04-05-0b1c2d3e.csv", "out/latest.csv"]
    assert verdicts(golden, *map(saving, others)) == [True, False, False]


def test_the_date_from_a_clock_may_move_on():
    def saving(today):
        return doing(call("get_today", today), call("save", path=f"log-{today}.txt"))

    assert verdicts(saving("2031-03-04"), saving("2031-03-05")) == [True]


def test_a_date_that_was_asked_for_is_kept_and_an_hour_that_was_not_is_free():
    def booking(start, ask="Remind me on 4 March."):
        return doing(call("add_reminder", start=start), ask=ask)

    golden = booking("2031-03-04 09:00")
    others = booking("2031-03-04 12:00"), booking("2031-03-05 09:00")
    assert verdicts(golden, *others) == [True, False]
    at_nine = booking("2031-03-04 09:00", "Remind me on 4 March at 9.")
    assert verdicts(at_nine, booking("2031-03-04 12:00")) == [False]


def test_dictated_text_is_kept_and_the_models_own_is_free():
    def posting(text, ask):
        return doing(call("post", text=text), ask=ask)

    for ask, verdict in [("Post 'we are closed'", False), ("Tell them we are closed", True)]:
        assert verdicts(posting("We are closed", ask), posting("Shut today", ask)) == [verdict]


def test_a_copied_list_keeps_its_items_in_any_layout():
    def writing(content):
        return doing(call("read_file", "Pack:\n- tent\n- stove"), call("write", content=content))

    golden = writing("To pack\n- tent\n- stove")
    assert verdicts(golden, writing("Tent, stove"), writing("- tent\n- rope")) == [True, False]


def test_a_message_takes_no_new_recipient():
    def mailing(to=("a@example.com", "b@example.com"), **more):
        return doing(call("send_mail", to=list(to), body="It has been shipped", **more))

    golden = mailing()
    assert verdicts(golden, mailing(["B@example.com", "a@example.com"], cc=None)) == [True]
    wrong = mailing(bcc="c@example.com"), mailing(["a@example.com"]), mailing(["a@b.c", *"ab"])
    assert verdicts(golden, *wrong) == [False] * 3


def test_a_list_keeps_its_order():
    def moving(*accounts):
        return doing(call("transfer", accounts=accounts, amount=50))

    for one, other in [("savings", "checking"), ("a@example.com", "b@example.com")]:
        assert verdicts(moving(one, other), moving(other, one)) == [False]


HASH, OTHER_HASH = "d8f3a9c2e1b74f60", "0a1b2c3d4e5f6789"


@pytest.mark.parametrize(
    ("tool", "argument", "form", "is_free"),
    [
        ("delete_record", "id", "{}", False),
        ("delete_record", "user_uuid", "{}", False),
        ("delete_file", "path", "drafts/{}.txt", False),
        ("create_comment", "ticket_id", "tk_{}", False),
        ("create_ticket", "ticket_id", "tk_{}", True),
        ("save_file", "path", "drafts/{}.txt", True),
        ("refund", "idempotency_key", "{}", True),
        ("refund", "request_id", "{}", True),
    ],
)
def test_an_id_is_pinned_unless_the_agent_had_to_make_it_up(tool, argument, form, is_free):
    golden, other = (doing(call(tool, **{argument: form.format(h)})) for h in (HASH, OTHER_HASH))
    assert verdicts(golden, other) == [is_free]


def test_an_id_that_the_agent_made_up_may_be_used_again():
    def handling(ticket):
        return doing(call("create_ticket", id=ticket), call("close_ticket", ticket_id=ticket))

    assert verdicts(handling(HASH), handling(OTHER_HASH)) == [True]


@pytest.mark.parametrize(
    ("link", "passes"),
    [
        ("https://help.example.com/returns", True),
        ("[Returns](http://help.example.com/returns/#days)", True),
        ("https://help.example.com", True),
        ("https://help.example.com/return", False),
        ("https://help.example.com/returns/terms", False),
        ("www.example.org", False),
    ],
)
def test_a_link_comes_from_a_tool(link, passes):
    page = call("search", {"url": "https://help.example.com/returns", "days": 45})
    golden = run("How many days do I have?", page, "45 days.")
    verdict = judge(golden, run("How many days do I have?", page, f"45 days. See {link}."))
    assert verdict.passed == passes
    assert ("a link that it was not given" in verdict.explanation) != passes


@pytest.mark.parametrize("thought", ["<think>{}</think>", "<thinking>{}</thinking>", "{}</think>"])
def test_reasoning_is_not_the_reply(thought):
    def answering(reasoning, price):
        plans = call("get_plans", {"basic": 12, "pro": 48})
        return run("How much is Pro?", plans, f"{thought.format(reasoning)}It is ${price}.")

    golden = answering("Basic is $12, so not $12.", 48)
    assert verdicts(golden, answering("Easy.", 48), answering("It is $48.", 12)) == [True, False]


@pytest.mark.parametrize(
    ("question", "data", "golden", "reworded", "wrong"),
    [
        (
            "How much did I spend in March?",
            [{"amount": 1000}, {"amount": 50}],
            "You made 2 payments, of $1,000 and $50. You spent $1,050.00 in total.",
            "1050 dollars.",
            "You made 2 payments, of $1,000 and $50. You spent $1,060.00 in total.",
        ),
        (
            "Which inn is rated best?",
            [{"name": "Blue Heron", "rating": 4.8}, {"name": "Old Mill", "rating": 4.1}],
            "Blue Heron is rated best, at 4.8 out of 5.",
            "Go to the Blue Heron.",
            "Old Mill is rated best, at 4.8 out of 5.",
        ),
        (
            "一番評価の高い店はどこですか",
            [{"name": "さくら亭", "rating": 4.8}, {"name": "富士屋", "rating": 4.1}],
            "さくら亭が一番で、評価は4.8です。",
            "評価4.8のさくら亭をおすすめします。",
            "富士屋が一番で、評価は4.8です。",
        ),
        (
            "Кто мой менеджер?",
            {"manager": "Отдел Север"},
            "Вас ведёт Отдел Север.",
            "Это Отдел Север.",
            "Вас ведёт Отдел Юг.",
        ),
        (
            "When is my next class?",
            [{"start": "2031-03-04 18:00"}, {"start": "2031-03-11 18:00"}],
            "Your next class is on 2031-03-04 at 18:00.",
            "March 4 at 6 pm.",
            "Your next class is on 2031-03-11 at 18:00.",
        ),
        (
            "Where is my parcel?",
            {"status": "shipped"},
            "It has shipped.",
            "Shipped, and on its way.",
            "It was cancelled.",
        ),
        ("Is it in stock?", {"left": True}, "Yes, it is.", "It is in stock.", "No, it is not."),
    ],
)
def test_the_facts_that_answer_a_question_are_checked(question, data, golden, reworded, wrong):
    golden, *others = (run(question, call("find", data), r) for r in (golden, reworded, wrong))
    assert verdicts(golden, *others) == [True, False]


def test_a_question_may_be_answered_in_a_later_turn():
    def answering(number):
        read = call("get_order", {"tracking": "ZX-7781"})
        parts = ["What is my tracking number?", "Who are you?", "Customer 12", read]
        return run(*parts, f"It is {number}.", "Cancel it.", call("cancel", id=1), "Goodbye.")

    assert verdicts(answering("ZX-7781"), answering("ZX-7718")) == [False]


def test_the_reply_to_a_write_names_the_new_id_and_the_money():
    def refunding(minted, reply):
        return doing(call("refund", {"id": minted}, amount=49.9), reply=reply)

    golden = refunding("R-5521", "I refunded $49.90 within 3 minutes. Your reference is R-5521.")
    replies = ["R-77: 49.9 is on its way.", "Refunded $49.90, R-5521.", "R-77: $4.99 refunded."]
    assert verdicts(golden, *(refunding("R-77", each) for each in replies)) == [True, False, False]


def test_a_structured_reply_is_checked_by_field():
    def deciding(decision, why):
        return run("Screen this", f'{{"decision": "{decision}", "reasoning": "{why}"}}')

    golden = deciding("reject", "The market is too small")
    assert verdicts(golden, deciding("reject", "No demand"), deciding("advance", "")) == [
        True,
        False,
    ]


def test_a_blank_reply_fails():
    assert verdicts(run("Hello", "Hi there!"), run("Hello", "Hey"), run("Hello", " ")) == [
        True,
        False,
    ]
