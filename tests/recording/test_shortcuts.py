"""Each shortcut on the recording path gives what the long way would."""

import inspect
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replaykit._instrument.specs import UNBOUND, Signature, ToolSpec
from replaykit._runs.secrets import texts as secret_texts
from replaykit._runs.secrets.redact import Redaction, Redactor

PATTERNS = [
    *secret_texts._KEYS,
    *secret_texts._ANNOUNCED,
    *secret_texts._IN_URL,
    *secret_texts._LABELLED,
]


@pytest.mark.parametrize("pattern", PATTERNS, ids=range(len(PATTERNS)))
@settings(max_examples=20)
@given(data=st.data())
def test_the_search_for_secrets_skips_no_text_that_a_pattern_matches(pattern, data):
    # Without its conditions a pattern matches more, and is quicker to draw from.
    wider = re.sub(r"\(\?(=|!|<!)[^)]*\)|\\b", "", pattern)
    text = data.draw(st.from_regex(re.compile(wider, re.ASCII), fullmatch=True))

    assert pattern in secret_texts._patterns_for(text)


@pytest.mark.parametrize(
    "start",
    "sk- sk_live_ rk_test_ whsec_ ghp_ github_pat_ glpat- xoxb- hf_ gsk_ xai- AIza ya29.".split(),  # noqa: SIM905
)
def test_the_shortest_key_of_each_kind_is_found(start):
    key = start + "1" * 16

    assert secret_texts.secrets_in(key) == [key]


FUNCTIONS = [
    lambda: locals(),
    lambda a, b: locals(),
    lambda a, b=1, c=2: locals(),
    lambda a, /, b, *, c: locals(),
    lambda a=1, *, b=2, c: locals(),
]
CALLS = st.tuples(st.integers(0, 4), st.lists(st.sampled_from("abcd"), max_size=3))


@settings(max_examples=100)
@given(st.sampled_from(FUNCTIONS), st.lists(CALLS, min_size=1, max_size=3))
def test_arguments_are_named_as_python_binds_them_whatever_calls_came_before(fn, calls):
    spec = ToolSpec(name="tool", signature=Signature(fn))
    for count, keywords in calls * 2:
        args, kwargs = tuple(range(10, 10 + count)), {name: name for name in keywords}
        try:
            expected = fn(*args, **kwargs)
        except TypeError:
            expected = {UNBOUND: list(args), **kwargs}

        assert list(spec.arguments(args, kwargs)[0].items()) == list(expected.items())


@settings(max_examples=100)
@given(st.sampled_from(FUNCTIONS), st.lists(CALLS, min_size=1, max_size=3))
def test_the_given_arguments_are_those_that_python_binds_in_its_order(fn, calls):
    signature = Signature(fn)
    for count, keywords in calls * 2:
        args, kwargs = tuple(range(count)), {name: name for name in keywords}
        try:
            bound = inspect.signature(fn).bind(*args, **kwargs).arguments
        except TypeError:
            with pytest.raises(TypeError):
                signature.given(args, kwargs)
        else:
            assert list(signature.given(args, kwargs).items()) == list(bound.items())


def test_a_placeholder_keeps_its_number_although_its_text_holds_no_secret():
    redactor = Redactor(Redaction())
    redactor.redact(["<secret:1>"])

    assert redactor.redact({"password": "open sesame"}) == {"password": "<secret:2>"}
