"""A clock in a prompt is no change to it, and an edit that only looks like one is."""

import datetime as dt

import pytest

from replaykit._run.stamps import unstamped, unstamped_pair

THEN = dt.datetime(2026, 3, 1, 9, 7, 3, 512, dt.timezone(dt.timedelta(hours=1), "CET"))
NOW = dt.datetime(2027, 9, 22, 17, 45, 31, 42, dt.timezone(dt.timedelta(hours=2), "CEST"))
FORMATS = [
    "Sent {0:%A, %B %d, %Y at %I:%M %p %Z}. Be brief.",
    "{0:%a %b %e %H:%M:%S %Z %Y}",
    "{0:%a, %d %b %Y %H:%M:%S %z}",
    "[{0:%Y-%m-%d %H:%M:%S,%f}] user: hi",
    "Logged {0:%Y-%m-%d %H:%M} ({0:%A})",
    "{0:%H:%M} on {0:%A} {0.day} {0:%B %Y}",
    "{0:%d-%b-%Y}, {0:%d%b%Y} and {0:%Y %b %d}",
    "run_{0:%Y%m%dT%H%M%SZ} and {0:%Y-%m-%d_%H-%M-%S}",
    "{0} and {0:%FT%R%z}",
    "{0.year}年{0.month}月{0.day}日 {0.hour}時{0.minute}分",
    "The current time is {0:%H:%M}.",
    "Current time (UTC): {0:%I:%M %p}",
    "The local time in New York is {0:%I %p}.",
    "Today is {0:%A}, and the time is {0:%H:%M}.",
    "Today's date: {0:%B %d}",
    "You help. It is {0:%A} now.",
    "It's currently {0:%B %Y}.",
    "The current year is {0.year}.",
    "Day of the week: {0:%A}\nTime: {0:%H:%M}",
    '{{"current_time": "{0:%H:%M}", "timestamp": {1:.0f}}}',
    "<now>{1}</now>",
    "Es ist {0:%H:%M} Uhr.",
]


@pytest.mark.parametrize("form", FORMATS)
def test_a_clock_is_no_change(form):
    then, now = (unstamped(form.format(each, each.timestamp())) for each in (THEN, NOW))
    assert then == now


@pytest.mark.parametrize(
    ("then", "now"),
    [
        (repr(THEN.replace(tzinfo=None)), repr(dt.datetime(2027, 1, 2, 3, 4))),
        ("Sunday, March 1st, 2026, 9:07:03 AM", "Wednesday, September 22nd, 2027, 5:45:31 PM"),
        ("Sonntag, 1. März 2026", "Mittwoch, 22. Dezember 2027"),
        ("dimanche 1er mars 2026 à 9h07", "mercredi 22 août 2027 à 17h45"),
        ("domingo, 1 de marzo de 2026", "miércoles, 22 de septiembre de 2027"),
        ("It is Monday morning.", "It is Friday evening."),
    ],
)
def test_a_clock_in_other_words_is_no_change(then, now):
    assert unstamped(then) == unstamped(now)


@pytest.mark.parametrize(
    ("then", "now"),
    [
        ("We open at 9:00.", "We open at 10:00."),
        ("Today we close at 17:00.", "Today we close at 18:00."),
        ("Closing time: 17:00", "Closing time: 18:00"),
        ("We are closed on Sunday.", "We are closed on Monday."),
        ("If today is Sunday, do not ship.", "If today is Friday, do not ship."),
        ("Refuse when the time is 17:00.", "Refuse when the time is 19:00."),
        ("Use the 2025 price list.", "Use the 2026 price list."),
        ("Refund up to 2000.", "Refund up to 2050."),
        ("The limit is now 2000.", "The limit is now 2050."),
        ("The deadline is now Friday.", "The deadline is now Monday."),
        ("Call 1700000000.", "Call 1700000001."),
        ("Closed 2026-01-01.", "Closed 2026-01-01, 2026-01-02."),
        ("Today is 2026-03-01. May refunds wait.", "Today is 2026-03-01. June refunds wait."),
        ("Today is 2026-03-01\n- 9:00 stand-up", "Today is 2026-03-01\n- 9:30 stand-up"),
        ("Today is 2026-03-01. Be brief.", "Today is 2026-03-02. Be kind."),
    ],
)
def test_an_edit_is_a_change(then, now):
    assert unstamped(then) != unstamped(now)


@pytest.mark.parametrize(
    "form", ["%F", "%d/%m/%Y", "%m/%d/%y", "%Y%m%d", "%B %d, %Y", "%d %b %Y", "%Y年%m月%d日"]
)
@pytest.mark.parametrize(
    ("then", "now", "is_alike"),
    [(-40, 0, True), (-70, -30, True), (-70, -35, False), (-70, 0, False)],
)
def test_a_date_may_move_only_as_far_as_the_clock_has(form, then, now, is_alike):
    clock = dt.datetime.now().astimezone()
    old, new = (f"Orders since {clock + dt.timedelta(days):{form}}." for days in (then, now))
    old, new = unstamped_pair(old, new, (clock - dt.timedelta(40)).isoformat())
    assert (old == new) == is_alike


@pytest.mark.parametrize("form", ["As of {}, refunds take a week.", "Valid until {}T23:59:59Z"])
def test_the_date_of_a_rule_is_no_clock(form):
    old, new = unstamped_pair(form.format("2021-03-01"), form.format("2021-04-01"), None)
    assert old != new
