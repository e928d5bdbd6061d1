"""Whether what a recording holds is what a run is declared to hold."""

import datetime as dt
import functools
import types
import typing
from collections.abc import Callable
from typing import Any

from replaykit._runs.model import Run

Test = Callable[[Any], bool]


def require_shape(cls: Any, fields: dict[str, Any]) -> None:
    """Raises KeyError or TypeError."""
    tests = _tests(cls)
    if not all(tests[name](value) for name, value in fields.items()):
        raise TypeError(cls)


def require_sound(run: object) -> None:
    """Raises TypeError or ValueError."""
    if not isinstance(run, Run):
        raise TypeError(run)
    if run.started is not None:
        dt.datetime.fromisoformat(run.started)
    if any(c.turn != n for n, turn in enumerate(run.turns, 1) for c in turn.tool_calls):
        raise ValueError("a call is in another turn than it says")


@functools.cache
def _tests(cls: Any) -> dict[str, Test]:
    return {name: _test(hint) for name, hint in typing.get_type_hints(cls).items()}


def _test(hint: Any) -> Test:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Literal:
        return lambda value: value in parts
    tests = [_test(part) for part in parts if part is not ...]
    if origin in (typing.Union, types.UnionType):
        return lambda value: any(test(value) for test in tests)
    if origin is dict:
        return lambda value: isinstance(value, dict) and all(map(tests[1], value.values()))
    if origin is tuple:
        return lambda value: isinstance(value, tuple) and all(map(tests[0], value))
    return lambda value: hint is Any or isinstance(value, int | float if hint is float else hint)
