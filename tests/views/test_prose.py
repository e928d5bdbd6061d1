"""Changed prose keeps its lines and tables, and a long run gives a page that a browser can open."""

import html
import re

from hypothesis import given
from hypothesis import strategies as st
from views.view_helpers import call, doing

import replaykit

OFFER = """Here are the lamps within your budget:

| Model  | Price  |
|--------|--------|
| Aqua   | $49.90 |
| Basalt | $64.00 |

- The Aqua ships today.
- The Basalt ships in March."""
REFUNDED = "I have refunded $49.90 for order A-77, because the parcel arrived six days late.\nBye."
REWORDED = "Sorry about that delay! Your money, $499.00 on A-77, should be back within a week."


def replies(old, new):
    return replaykit.diff(doing(reply=old), doing(reply=new))


def drawn(thing):
    return thing._repr_html_().partition("</style>")[2]


def marked(diff):
    return re.findall(r"<(?:del|ins)>(.*?)</", drawn(diff), re.DOTALL)


def test_an_edit_to_a_table_is_shown_line_by_line():
    diff = replies(OFFER, OFFER.replace("64.00", "46.00"))

    lines = [line.strip() for line in str(diff).splitlines()]
    at = lines.index("- | Basalt | $64.00 |")
    assert lines[at - 1 : at + 2 : 2] == ["| Aqua   | $49.90 |", "+ | Basalt | $46.00 |"]
    assert marked(diff) == ["64.00", "46.00"]
    assert '"rk-table">| Model  | Price  |\n|--------|--------|\n' in drawn(diff)
    assert "<details" not in drawn(diff)


def test_a_rewording_stands_beside_the_original_with_only_its_numbers_marked():
    diff = replies(REFUNDED, REWORDED)

    assert re.search(r"I have refunded .* Sorry about that delay!", str(diff))
    assert marked(diff) == ["49.90", "499.00"]


def test_a_reworded_paragraph_leaves_the_rest_of_the_text_aligned():
    diff = replies(f"{OFFER}\n\n{REFUNDED}", f"{OFFER}\n\n{REWORDED}")

    assert marked(diff) == ["49.90", "499.00"]
    assert str(diff).count("The Basalt ships in March.") == 1


def test_a_change_deep_in_a_long_text_is_shown_without_the_rest():
    for gap in " \n":
        old = gap.join(f"Clause {number} says nothing new." for number in range(3000))
        diff = replies(old, old.replace("Clause 1500 says", "Clause 1500 forbids"))

        assert "forbids" in str(diff)
        assert len(str(diff)) < 2000
        assert "forbids" in marked(diff)


def test_changed_prose_cannot_steer_a_terminal():
    assert "\x1b" not in str(replies(OFFER, f"{OFFER}\n\x1b[2J"))


TEXTS = st.lists(st.sampled_from(["a", "b1", " ", "\n", "|", "<i>", "   ", "word "])).map("".join)


@given(TEXTS, TEXTS)
def test_both_texts_are_drawn_whole(old, new):
    old, new = f"Old {old[:60]}.", f"New {new[:60]}."
    text = html.unescape(re.sub(r"<[^>]*>", "", drawn(replies(old, new))))

    assert old in text
    assert new in text


def test_the_page_of_a_long_run_is_bounded_and_still_holds_what_went_wrong():
    reads = [call("get_page", text=f"{number} " + "<lorem> " * 2000) for number in range(600)]
    stray = call("send_mail", body="Dear all. " * 500 + "The end.")

    page = drawn(replaykit.diff(doing(*reads), doing(*reads, stray)))

    assert len(page) < 5_000_000
    assert "The end." in page
