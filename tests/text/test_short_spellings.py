"""Amounts and dates in the short or local ways in which people write them."""

import pytest
from criteria.talk import call, cases, doing, holds, variants


def says(reply, fact):
    return holds(doing(reply=reply), kind="output", mentions=[fact])


@pytest.mark.parametrize(
    ("reply", "fact"),
    [
        ("It pays $85k.", 85000),
        ("It pays 85,5k EUR.", 85500),
        ("We lost -$1.2M.", -1200000),
        ("It is worth USD 2bn.", 2 * 10**9),
        ("We have 12k users.", 12000),
        ("三万円を送金しました。", 30000),
        ("合計は一億二千三百万五十円です。", 123000050),
        ("3万5千円です。", 35000),
        ("2千万円です。", 20000000),
        ("千円です。", 1000),
        ("二十五件あります。", 25),
        ("Sie kommt am 4.1. mit DHL.", "2027-01-04"),
        ("Booked: 8-12 February.", "2031-02-08"),
        ("Booked from the 8th to 12th of February.", "2031-02-08"),
        ("We meet 2:00\N{EN DASH}2:45 PM.", "14:00"),
        ("We meet between 9:30 and 10:15 p.m.", "21:30"),
        ("We meet from 10 to 11 pm.", "22:00"),
        ("We meet 11:30-1:00 pm.", "11:30"),
        ("Vom 4.1. bis 06.01. ist zu.", "2027-01-06"),
    ],
)
def test_a_short_spelling_is_read(reply, fact):
    assert says(reply, fact)


@pytest.mark.parametrize(
    ("reply", "fact"),
    [
        ("It pays $85k.", 85),
        ("It is 5m long.", 5000000),
        ("It costs $5/kg, or $5kg.", 5000),
        ("三千円を送金しました。", 30000),
        ("3千円を送金しました。", 3),
        ("数十万円です。", 100000),
        ("万一の場合は千葉へ。", 1000),
        ("See section 4.1.", "2027-01-04"),
        ("The rating is 4.1.", "2027-01-04"),
        ("We meet 11:30-1:00 pm.", "23:30"),
        ("Take room 2 and 3 pm is fine.", "14:00"),
        ("I am 4.1.", "2027-01-04"),
        ("Siehe den 4.1.2 Absatz.", "2027-01-04"),
        ("Sie kommt am 14.1. an.", "2027-01-04"),
    ],
)
def test_a_likeness_is_not_that_fact(reply, fact):
    assert not says(reply, fact)


test_an_amount_may_be_short_in_either_run = cases(
    *(
        variants(
            lambda amount: doing(call("send_email", body=f"We are glad to offer you {amount}.")),
            golden,
            good=["$1,200,000", "$1.2M", "1.2 million dollars"],
            bad=["$1.2k", "$2.1M"],
        )
        for golden in ("$1,200,000", "$1.2M")
    )
)
