"""A criterion's description says what sets it apart, and cannot be taken for a literal value."""

from replaykit.criteria import AnyOf, Calls


def either(*last_steps):
    routes = [
        [{"kind": "sequence", "steps": [{"tool": "look", "turn": 1}, {"tool": "book", **step}]}]
        for step in last_steps
    ]
    return AnyOf(routes=routes).describe()


def test_routes_that_differ_only_by_turn_name_their_turns():
    assert either({"turn": 2, "args": {"days": 5}}, {"turn": 1}) == (
        "Either: In dry mode, calls look in turn 1, then book in turn 2. "
        "Or: In dry mode, calls look in turn 1, then book in turn 1."
    )


def test_routes_that_differ_only_by_an_argument_name_it():
    described = either({"args": {"days": 5}}, {"args": {"days": 6}})

    assert "book with days = 5. Or:" in described
    assert described.endswith("book with days = 6.")


def test_an_argument_that_must_be_given_or_left_out_is_said_in_words():
    rules = {"title": {"absent": False}, "cc": {"absent": True}, "note": "nothing"}

    assert Calls(tool="send", args=rules).describe() == (
        'Calls send with any non-empty title, no cc, note = "nothing".'
    )
