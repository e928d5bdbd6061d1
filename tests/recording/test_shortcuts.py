"""Each shortcut on the recording path gives what the long way would."""

import inspect
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replaykit._instrument.specs import Signature
from replaykit._runs import redact

PATTERNS = [*redact._our_patterns(), re.compile(redact.PLACEHOLDER.pattern, re.ASCII)]


@pytest.mark.parametrize("pattern", PATTERNS, ids=range(len(PATTERNS)))
@settings(max_examples=20)
@given(data=st.data())
def test_the_search_for_secrets_skips_no_text_that_a_pattern_matches(pattern, data):
    # Without its conditions a pattern matches more, and is quicker to draw from.
    wider = re.sub(r"\(\?(=|!|<!)[^)]*\)|\\b", "", pattern.pattern)
    text = data.draw(st.from_regex(re.compile(wider, re.ASCII), fullmatch=True))

    assert len(text) >= redact._SHORTEST_MATCH
    assert redact._may_hold_a_secret(text)


FUNCTIONS = [lambda: 0, lambda a, b: 0, lambda a, b=1, c=2: 0, lambda a, /, b, *, c: 0]


@settings(max_examples=100)
@given(st.sampled_from(FUNCTIONS), st.integers(0, 4), st.lists(st.sampled_from("abcd"), max_size=3))
def test_arguments_are_named_as_python_binds_them(fn, count, keywords):
    args, kwargs = tuple(range(count)), {name: name for name in keywords}
    try:
        bound = inspect.signature(fn).bind(*args, **kwargs).arguments
    except TypeError:
        with pytest.raises(TypeError):
            Signature(fn).given(args, kwargs)
    else:
        assert list(Signature(fn).given(args, kwargs).items()) == list(bound.items())
