"""Each shortcut on the recording path gives what the long way would."""

import inspect
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replaykit._instrument.specs import UNBOUND, Signature, ToolSpec
from replaykit._runs.model import ToolCall
from replaykit._runs.secrets import texts as secret_texts
from replaykit._runs.secrets.places import HIDDEN, Places
from replaykit._runs.secrets.redact import Redaction, Redactor
from replaykit._runs.values import encode
from replaykit._runs.values.tree import Typed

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

    assert secret_texts.worth_searching([text]) == [text]
    assert pattern in secret_texts._patterns_for(text)


@pytest.mark.parametrize(
    "start",
    "sk- sk_live_ rk_test_ whsec_ ghp_ github_pat_ glpat- xoxb- hf_ gsk_ xai- AIza ya29.".split(),  # noqa: SIM905
)
def test_the_shortest_key_of_each_kind_is_found(start):
    key = start + "1" * 16

    assert secret_texts.worth_searching([key]) == secret_texts.secrets_in(key) == [key]


NAMES = st.sampled_from(["id", "note", "password", "token", "X-Api-Key", "ssn", "cursor", "key"])
TEXTS = NAMES | st.sampled_from(["late", "a text of more than sixteen letters"])
PLAIN = st.none() | st.integers(-(2**65), 2**65) | st.floats(allow_nan=False) | TEXTS | st.binary()


def nested(*others):
    def compound(inner):
        kinds = [st.lists(inner, max_size=3), st.dictionaries(NAMES, inner, max_size=3)]
        return st.one_of(*kinds, *(other(inner) for other in others))

    return st.recursive(PLAIN, compound, max_leaves=6)


def typed(inner):
    pairs = st.lists(st.tuples(NAMES, inner).map(list), max_size=2)
    wrapped = st.builds(Typed, st.sampled_from(["object", "secret"]), st.just("a:B"), inner, inner)
    return wrapped | st.builds(Typed, st.just("mapping"), st.just("a:B"), pairs)


@settings(max_examples=150)
@given(nested(typed))
def test_the_quick_look_at_a_run_misses_no_text_and_no_hidden_place(tree):
    places, seen = Places(["ssn"], []), []
    call = ToolCall("get_order", {"id": 1}, tree)
    places.rewritten(call, lambda text, place: seen.append((text, place)) or text)

    if any(place in HIDDEN for _, place in seen):
        assert places.open_texts(call) is None
    elif (texts := places.open_texts(call)) is not None:
        assert set(texts) >= {text for text, _ in seen if text}


@settings(max_examples=100)
@given(nested(st.tuples, lambda inner: st.dictionaries(st.integers(), inner, max_size=1)))
def test_a_value_that_is_copied_reads_as_if_it_had_been_encoded(value):
    assert repr(encode.encode(value)) == repr(encode._Encoder(uploads=False).encode(value))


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
