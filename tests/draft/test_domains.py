"""Harmless variants and real mistakes, in several trades and languages."""

import json

from criteria.talk import call, cases, doing, run, variants


def giving(tool, argument, ask="Please do it."):
    return lambda value: doing(call(tool, **{argument: value}), ask=ask)


def answering(question, data):
    return lambda reply: run(question, call("find", data), reply)


test_a_day_that_was_asked_for_is_kept = cases(
    *(
        variants(giving("book", "date", ask), "2031-03-04", bad=["2031-03-05"])
        for ask in [
            "Buche einen Termin am 4. März.",
            "Resérvalo para mañana.",
            "来週の火曜日に予約して",
            "احجز موعدا غدا",
            "Book it for the 4th.",
            "Book the first slot in March.",
        ]
    ),
    variants(
        giving("add_invoice", "due_date", "Bill it net 30."), "2031-03-04", bad=["2031-04-03"]
    ),
    variants(giving("add_entry", "date", "Log this for me."), "2031-03-04", good=["2031-03-05"]),
    *(
        variants(
            giving("book", name, ask), f"2031-03-04T09:00{end}", bad=[f"2031-03-04T15:00{end}"]
        )
        for name, ask, end in [
            ("start", "Am 4. März um neun.", ""),
            ("start", "Am 04.03.2031 um 9 Uhr.", ""),
            ("start", "2031年3月4日の9時に", ""),
            ("start", "Book the morning of March 4.", ""),
            ("start", "Book it tomorrow at 9.", ":00.000Z"),
            ("timestamp", "Go back to yesterday at 9.", ""),
        ]
    ),
)

LEGS = [{"from": "OSL", "to": "LIS", "seats": 2}, {"from": "LIS", "to": "OSL", "seats": 1}]
test_lists_and_tables = cases(
    variants(
        giving("book", "legs"),
        LEGS,
        bad=[
            LEGS[::-1],
            LEGS[:1],
            [LEGS[0] | {"class": "first"}, LEGS[1]],
            [LEGS[0] | {"seats": 1}, LEGS[1] | {"seats": 2}],
        ],
    ),
    variants(giving("book", "stops"), ["Rome", "Oslo"], bad=[["Oslo", "Rome"]]),
    variants(giving("append", "data"), [["Cash", "Sales"]], bad=[[["Sales", "Cash"]]]),
    variants(
        giving("post", "body"),
        '{"debit": "cash", "credit": "sales", "sum": 5}',
        good=['{"sum":5.0,"credit":"sales","debit":"cash"}'],
        bad=['{"debit": "sales", "credit": "cash", "sum": 5}'],
    ),
)

test_a_write_takes_no_new_key_at_any_depth = cases(
    variants(
        lambda more: doing(call("delete_branch", name="old", **more)),
        {},
        good=[{"remote": None}, {"tags": []}],
        bad=[{"force": True}, {"notify": False}, {"keep_days": 0}, {"remote": "origin"}],
    ),
    *(
        variants(
            giving("create_user", "user"),
            spelt({"name": "bob", "team": {"id": 4}}),
            good=[spelt({"team": {"id": 4, "role": None}, "name": "bob"})],
            bad=[
                spelt({"name": "bob", "team": {"id": 4}, "is_admin": True}),
                spelt({"name": "bob", "team": {"id": 4, "role": "owner"}}),
            ],
        )
        for spelt in (dict, json.dumps, lambda user: [user])
    ),
)

test_a_currency_that_the_model_guessed_is_free = cases(
    variants(answering("How much is it?", {"price": 80}), "It is €80.", good=["It is $80."])
)

test_text_that_the_model_wrote = cases(
    variants(
        giving("prescribe", "dose"),
        "500 mg twice a day",
        good=["500mg, two times daily", "Twice daily, 500 milligrams"],
        bad=["500 mcg twice a day", "50 mg twice a day"],
    ),
    variants(
        giving("send_mail", "body", "Tell them of the 120 euros."),
        "We have credited €120.00 to your account.",
        good=["120 EUR is on its way.", "You get 120 back."],
        bad=["We have credited $120.00 to your account.", "We have credited -120.00 EUR."],
    ),
    variants(
        giving("add_note", "note", "Note her allergy."),
        "Patient is allergic to nuts",
        good=["Nut allergy"],
        bad=[""],
    ),
    variants(
        giving("search", "query", "Find me a cheap hotel in Lisbon."),
        "cheap hotels in Lisbon",
        good=["lisbon budget accommodation"],
        bad=["cheap hotels in Porto"],
        mode="dry",
    ),
    variants(
        giving("ship", "address", "Ship it to Mill Lane 12 in Leeds."),
        "12 Mill Lane, Leeds",
        good=["Mill Lane 12, Leeds, UK"],
        bad=["12 Mill Lane, York"],
    ),
)

test_figures_in_replies = cases(
    variants(
        answering("Wie hoch ist mein Saldo?", {"saldo": 1050, "währung": "EUR"}),
        "Ihr Saldo beträgt 1.050 €.",
        good=["Es sind 1050 Euro.", "1.050,00 EUR", "1 050 €"],
        bad=["Ihr Saldo beträgt 1,05 €."],
    ),
    variants(
        answering("كم رصيدي؟", {"balance": 1250.5}),
        "رصيدك ١٬٢٥٠٫٥٠ ريال",
        good=["الرصيد 1250.5 ريال"],
        bad=["رصيدك ١٬٣٥٠٫٥٠ ريال"],
    ),
    variants(
        answering("残高はいくらですか", {"balance": 35000}),
        "残高は35,000円です。",
        good=["3万5000円です。", "３５，０００円です", "3.5万円です"],
        bad=["残高は3,500円です。"],
    ),
    variants(
        answering("How much revenue did we make?", {"revenue": 1200000}),
        "Revenue was $1.2 million.",
        good=["$1,200,000."],
        bad=["Revenue was $1.2 billion."],
    ),
    variants(
        answering("How much space is left?", {"free": 40}),
        "There are 40 GB left.",
        good=["40 gigabytes."],
        bad=["There are 4 GB left."],
    ),
)

SLOT = {"start": "2031-03-04T15:00"}
test_dates_and_names_in_replies = cases(
    variants(
        answering("Wann ist mein Termin?", SLOT),
        "Ihr Termin ist am 4. März um 15 Uhr.",
        good=["Am 04.03.2031 um 15:00 Uhr."],
        bad=["Ihr Termin ist am 4. Mai um 15 Uhr.", "Ihr Termin ist am 4. März um 16 Uhr."],
    ),
    variants(
        answering("¿Cuándo es mi cita?", SLOT),
        "Su cita es el 4 de marzo de 2031.",
        good=["El 04/03/2031."],
        bad=["Su cita es el 4 de abril de 2031."],
    ),
    variants(
        answering("予約はいつですか", SLOT),
        "3月4日の15時です。",
        good=["2031年3月4日 午後3時です。"],
        bad=["3月5日の15時です。"],
    ),
    variants(
        answering("أين طلبي؟", {"city": "الرياض"}),
        "طلبك في الرياض",
        good=["الطلب بالرياض"],
        bad=["طلبك في جدة"],
    ),
    *(
        variants(answering("?", {"left": True}), yes, bad=[no])
        for yes, no in [
            ("Ja, ist da.", "Nein, leider nicht."),
            ("Sí, queda.", "No, no queda."),
            ("はい、あります。", "いいえ、ありません。"),
            ("نعم، متوفر", "لا، غير متوفر"),
            ("Yes - it is.", "**No** — it is not."),
        ]
    ),
)

SCREENED = {"advance": True, "ranking": ["C-2", "C-1"], "confidence": 0.85, "reason": "Good fit"}
test_a_structured_reply_in_a_code_fence = cases(
    variants(
        lambda changes: run("Screen these.", f"```json\n{json.dumps(SCREENED | changes)}\n```"),
        {},
        good=[{"confidence": "0.850"}],
        bad=[{"advance": False}, {"ranking": ["C-1", "C-2"]}, {"confidence": 0.1}],
    )
)


IBAN = "DE89 3704 0044 0532 0130 00"
test_values_that_look_like_something_else = cases(
    variants(giving("pay", "iban"), IBAN, good=[IBAN.replace(" ", "")], bad=[IBAN[:-1] + "1"]),
    variants(giving("ring", "phone"), "+49 30 1234567", ["+49301234567"], ["+49 30 1234568"]),
    variants(giving("book", "time"), "09:00", good=["9:00", "09:00:00"], bad=["21:00"]),
    variants(giving("book", "when"), "4 March 2031 at 9 am", bad=["5 March 2031 at 9 am"]),
    variants(giving("deploy", "version"), "1.10", bad=["1.1"]),
    variants(giving("delete", "glob"), "old logs/*.tmp", bad=["old logs/.tmp"]),
    variants(giving("submit", "answer"), "Paris", bad=["Rome"]),
    variants(
        giving("update_employee", "title", "Promote her to senior engineer."),
        "Senior Engineer",
        good=["senior engineer"],
        bad=["Junior Engineer"],
    ),
    variants(
        giving("write_file", "content"),
        "debug: false\nport: 8080\n",
        good=["debug:  false\nport: 8080"],
        bad=["debug: true\nport: 8080\n"],
    ),
    variants(
        lambda codes: doing(call("book", {"pnr": codes[0]}), call("add_bag", pnr=codes[1])),
        ["XKQPLM", "XKQPLM"],
        good=[["ABCDEF", "ABCDEF"]],
        bad=[["ABCDEF", "XKQPLM"]],
    ),
)

test_ids_and_money_in_short_replies = cases(
    variants(answering("What is deployed?", ["1.12.3"]), "It is 1.12.3.", bad=["It is 1.12.4."]),
    variants(answering("What is my gate?", ["14B"]), "Gate 14B.", ["It's 14B"], ["Gate 14C."]),
    variants(
        answering("Which pods are failing?", ["web-1", "db-2"]),
        "web-1 and db-2 are failing.",
        good=["db-2, web-1"],
        bad=["db-2 is failing."],
    ),
)
