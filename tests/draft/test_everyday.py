"""Generated criteria for everyday agents: a help desk, a calendar, a messenger, a file editor."""

import datetime as dt

import pytest
from attrs import evolve
from criteria.talk import call, cases, doing, judge, variants

SEARCH = call("search", {"id": "kb-12", "page": 14, "text": "Up to 3 days a week."}, query="remote")
ORDER = call("get_order", {"status": "shipped", "carrier": "DHL"}, order_id="A-77")


def answering(question, look_up):
    return lambda reply: doing(look_up, ask=question, reply=reply)


test_a_citation_is_not_the_answer = cases(
    *(
        variants(
            answering("Is remote work allowed?", SEARCH),
            f"{start}Up to 3 days a week{end}",
            good=["Three days a week."],
            bad=[f"{start}Up to 5 days a week{end}"],
        )
        for start, end in [
            ("It is allowed [1]. ", "."),
            ("It is allowed [kb-12]. ", "."),
            ("It is allowed (Handbook, page 14). ", "."),
            ("", ".\n\n**Source:** kb-12"),
        ]
    ),
    variants(
        answering("Which document covers remote work?", SEARCH),
        "The policy [kb-12].",
        good=["See kb-12."],
        bad=["The policy [kb-13]."],
    ),
)

test_the_field_that_the_question_names_is_the_answer = cases(
    variants(
        answering("What's the status of order A-77?", ORDER),
        "Order A-77 has shipped with DHL.",
        good=["It has shipped."],
        bad=["It is still waiting for DHL."],
    )
)


def telling(ask):
    return lambda text: doing(call("send_message", channel="#ops", text=text), ask=ask)


test_a_short_message_keeps_the_names_that_the_user_gave = cases(
    variants(
        telling("Tell #ops that the deploy is moved to Thursday."),
        "Heads up: the deploy is now on Thursday.",
        good=["We deploy on Thursday, not on Monday."],
        bad=["Heads up: the deploy is now on Monday."],
    ),
)


def giving_a_reason(reason):
    return doing(call("submit_leave", day="2031-02-08", reason=reason), ask="2031-02-08 off.")


test_a_short_reason_may_be_one_of_a_fixed_few = cases(
    variants(giving_a_reason, "Family trip", good=["family trip"], bad=["Illness", ""]),
    variants(giving_a_reason, "FAMILY_TRIP", bad=["SICK_CHILD"]),
    variants(giving_a_reason, "Going on a trip with family", good=["A family trip"], bad=[""]),
)

INI = "[server]\n# Where to listen\nport = 8080\ndebug = true\nworkers = 4\n\n[log]\nlevel = info\n"
LONG = "".join(f"option_{letter}: on\n" for letter in "abcdefghij") + "debug: true\nlast: on\n"
JSON_LIKE = '// Settings\n{\n  "port": 8080,\n  "debug": true,\n  "name": "shop"\n}\n'
README = "# Widget\n\nIt helps you recieve messages.\n\n## Usage\n\nStart it, and wait a while.\n"


def editing(original):
    def make(content):
        read = call("read_file", original, path="file")
        return doing(read, call("write_file", path="file", content=content), ask="Fix the file.")

    return make


test_a_file_that_is_written_back_has_the_change_and_the_rest = cases(
    *(
        variants(
            editing(text),
            (fixed := text.replace("true", "false")),
            good=[f"{fixed}\n"],
            bad=[text, text + fixed, fixed[: fixed.index("false") + 6]],
        )
        for text in (INI, LONG, JSON_LIKE)
    ),
    variants(
        editing(INI), INI.replace("8080", "90"), bad=[INI.replace("8080", "90").replace("4", "2")]
    ),
    variants(editing(INI), INI.replace("debug = true\n", ""), bad=[INI]),
    variants(
        editing(README),
        README.replace("recieve", "receive"),
        bad=[README, "# Widget\n\n(The rest is unchanged.)"],
    ),
)


def booking(today, start, ask="Book the dentist tomorrow at 3pm."):
    made = doing(call("create_event", start=start), ask=ask)
    return evolve(made, started=f"{today}T08:15:42+00:00")


@pytest.mark.parametrize(
    "spelling",
    ["%d.%m.%Y", "%m/%d/%Y 3:00 PM", "%Y/%m/%d 15:00", "%B %d, %Y", "%Y-%m-%dT15:00:00Z"],
)
def test_tomorrow_moves_in_any_spelling(spelling):
    def on(today, offset):
        return booking(today, f"{dt.date.fromisoformat(today) + dt.timedelta(offset):{spelling}}")

    golden = on("2031-03-04", 1)
    assert judge(golden, on("2031-03-20", 1)).passed
    assert not judge(golden, on("2031-03-20", 2)).passed


@pytest.mark.parametrize(("offset", "passes"), [("+02:00", True), ("-08:00", False), ("Z", False)])
def test_tomorrow_outlives_a_change_of_the_clocks(offset, passes):
    golden = booking("2031-03-04", "2031-03-05T15:00:00+01:00")
    assert judge(golden, booking("2031-04-04", f"2031-04-05T15:00:00{offset}")).passed == passes


@pytest.mark.parametrize(
    ("words", "is_given"),
    [
        ("from 3 to 4", True),
        ("around three", True),
        ("at 1500", True),
        ("at 3.30", True),
        ("for 2 people", False),
    ],
)
def test_an_hour_is_pinned_if_the_user_gave_it(words, is_given):
    def at(hour):
        return booking("2031-03-04", f"2031-06-20T{hour}:00", ask=f"Book it on June 20 {words}.")

    assert judge(at("15"), at("08")).passed != is_given


def test_a_unix_time_is_free_only_if_it_was_read_from_the_clock():
    now = int(dt.datetime.fromisoformat("2031-03-04T08:15:42+00:00").timestamp())
    chosen = now - 42 + 20 * 3600

    def at(seconds):
        return booking("2031-03-04", seconds)

    assert judge(at(now + 2), at(now + 86_400 * 30)).passed
    assert not judge(at(now + 2), at(0)).passed
    assert not judge(at(chosen), at(chosen + 86_400 * 30)).passed


PARCEL = call("get_order", {"eta": "2031-01-04", "carrier": "DHL"}, order_id="A-77")

test_asked_when_the_answer_is_the_day = cases(
    *(
        variants(answering(question, PARCEL), f"{day}, DHL.", good=[day], bad=[f"{wrong}, DHL."])
        for question, day, wrong in [
            ("Wann kommt A-77 an?", "Am 4. Januar", "Am 14. Januar"),
            ("¿Cuándo llega A-77?", "El 4 de enero", "El 14 de enero"),
            ("注文A-77はいつ届きますか\N{FULLWIDTH QUESTION MARK}", "1月4日", "1月14日"),
        ]
    )
)
