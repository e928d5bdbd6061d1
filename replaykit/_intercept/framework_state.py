"""Keep what a tool does to its framework's state, and do that again when the tool is served.

Frameworks hand their tools a context, through which a tool may set a variable that the next prompt
shows, save a file, or end the agent's loop. A served tool does not execute, so the agent would go
on differently than it did in the golden. Such changes are therefore recorded beside the result,
under a key of their own, and are applied and taken off again before the agent gets that result.

An adapter supplies the `FrameworkState` of its library's context. It makes no difference whether
the tool was hooked by that adapter or has `@replaykit.tool`.
"""

import inspect
from collections.abc import Awaitable, Iterable, Iterator, Mapping
from typing import Any, cast

from replaykit._intercept.context import ForwardingWatch, StandIn, Watch, logged
from replaykit._intercept.frameworks import FrameworkState, adapters, is_context
from replaykit._run.encode import encode
from replaykit._run.model import Delivery
from replaykit._run.tree import MISSING, Tree, unstorable

Change = dict[str, Any]
"""The `path` of keys to a value, and its new `value`. With no value, it was deleted."""


def with_framework_state(watch: Watch, arguments: Iterable[Any]) -> Watch:
    """Return a call's watch, extended to the state behind any context among its arguments."""
    state = _state_among(arguments)
    return _StateWatch(watch, state) if state else watch


@logged
def _state_among(arguments: Iterable[Any]) -> FrameworkState | None:
    for argument in arguments:
        cls: type = type(argument)
        if FrameworkState in cls.__mro__:
            return cast(FrameworkState, argument)
        for adapter in adapters() if is_context(cls) else ():
            if state := adapter.state_of(argument):
                return state
    return None


class _StateWatch(ForwardingWatch):
    """Adds the changes of state to a real result, and applies those in a served one."""

    def __init__(self, call: Watch, state: FrameworkState) -> None:
        super().__init__(call)
        self._state = state
        self._served: Any = MISSING
        if stand_in := call.stand_in:
            self.stand_in = lambda delivery: self._serve(stand_in, delivery)

    def returned(self, value: Any) -> Any:
        self.inner.delivery = self.delivery
        if self._served is not MISSING:
            self.inner.returned(self._served)
        elif "stream" not in self.delivery and (changes := logged(self._state.changes)()):
            is_spread = type(value) is dict and list(value) != ["result"]
            fields = value if is_spread else {"result": value}
            self.inner.returned({**fields, self._state.key: changes})
        else:
            return self.inner.returned(value)
        return value

    def _serve(self, stand_in: StandIn, delivery: Delivery | None) -> Any:
        answer = stand_in(delivery)
        if inspect.iscoroutine(answer):
            return self._serve_async(answer)
        if self._has_changes(answer):
            self._state.apply(answer[self._state.key])
        return self._without_changes(answer)

    async def _serve_async(self, answer: Awaitable[Any]) -> Any:
        value = await answer
        if self._has_changes(value):
            await self._state.apply_async(value[self._state.key])
        return self._without_changes(value)

    def _has_changes(self, value: Any) -> bool:
        return isinstance(value, dict) and self._state.key in value

    def _without_changes(self, value: Any) -> Any:
        """Return the tool's own result. The trial's log gets the whole, as the golden has it."""
        if not self._has_changes(value):
            return value
        self._served = value
        rest = {key: part for key, part in value.items() if key != self._state.key}
        return rest["result"] if list(rest) == ["result"] else rest


class Snapshot:
    """What nested dicts held at one moment, from which to tell what has changed since."""

    def __init__(self, data: Mapping[str, Any]) -> None:
        self._before = {key: encode(value) for key, value in data.items()}

    def changes(self, data: Mapping[str, Any]) -> list[Change]:
        """Return what differs in *data*, but for values that cannot be stored.

        Each change is as narrow as can be, so that tools that ran together do not undo each other.
        """
        return list(_changes(self._before, data, []))


def _changes(before: dict[str, Tree], now: Mapping[str, Any], path: list[str]) -> Iterator[Change]:
    yield from ({"path": [*path, key]} for key in before if key not in now)
    for key, value in now.items():
        old = before.get(key, MISSING)
        if isinstance(old, dict) and isinstance(value, dict):
            yield from _changes(old, value, [*path, key])
        elif (new := encode(value)) != old and not unstorable(new, ""):
            yield {"path": [*path, key], "value": value}


def apply_changes(data: dict[str, Any], changes: list[Change]) -> dict[str, Any]:
    """Change nested dicts in place, and return their outermost entries that were changed."""
    for change in changes:
        *steps, key = change["path"]
        holder = data
        for step in steps:
            holder = holder.setdefault(step, {})
        if "value" in change:
            holder[key] = change["value"]
        else:
            holder.pop(key, None)
    return {key: data[key] for change in changes if (key := change["path"][0]) in data}
