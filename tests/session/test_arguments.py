"""Naming a call's arguments remembers earlier calls, and still gives what Python would."""

import inspect

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replaykit._intercept.specs import UNBOUND, Signature, ToolSpec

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
