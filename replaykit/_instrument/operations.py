"""Tools that are called by Python's syntax, and not by name: `db[key] = value`.

An assignment to a wrapped client can write as much as any of its methods, so it is a call too,
under the name of its special method. A store's `db[key]` and `key in db` are calls as well, or the
agent would read from the real store what its withheld write never put there.

Two things are not recorded: reading a property, and any of these in the trial of an older golden,
which has no answer to them. A write is withheld all the same, and the trial reads it back.
"""

import inspect
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from replaykit._instrument import guard
from replaykit._instrument.active import Scope, Strand, current_strand
from replaykit._instrument.adapters.hooks import Call, Hook, Options
from replaykit._instrument.registry import register_tool
from replaykit._runs.secrets.names import is_secret_variable
from replaykit._runs.values.encode import encode
from replaykit._runs.values.kinds import kind_of
from replaykit._runs.values.tree import unstorable

_DESCRIPTIONS = {
    "__getitem__": "Get an item.",
    "__contains__": "Check whether it has an item.",
    "__setitem__": "Set an item.",
    "__delitem__": "Delete an item.",
    "__set__": "Set a property.",
    "__delete__": "Delete a property.",
}
_IN_PLACE = "Change it in place."
ITEM_READS = ("__getitem__", "__contains__")
_PROPERTY_WRITES = ("__set__", "__delete__")
_PART = "<a part of the client>"
"""Recorded for an item that is no data. It is looked up for real, and its methods are tools."""
_DELETED = object()

Place = tuple[int, str]
"""An object's id, and one of its items or properties."""
_withheld_values: WeakKeyDictionary[Scope, dict[Place, Any]] = WeakKeyDictionary()


class Operations:
    """Those of one client or sub-client, which is at *path*."""

    def __init__(self, options: Options, path: str) -> None:
        self._options = options
        self._path = path
        self._tools: dict[str, Hook] = {}
        self._registered: set[str] = set()

    def __call__(
        self, target: Any, method: str, args: tuple[Any, ...], execute: Callable[[], Any]
    ) -> Any:
        """What `execute` gives, unless it is withheld. A withheld write gives the target."""
        strand = current_strand()
        if strand is None and not guard.IN_FORCE:
            return execute()
        is_in_turn = strand is not None and strand.turn is not None
        if method == "__get__":
            return _read_back(strand, target, method, args, execute)
        if method in _PROPERTY_WRITES and strand is not None and not is_in_turn:
            return execute()  # An import or a fixture is configuring the client.
        if method in ITEM_READS and not is_in_turn:
            return _read_back(strand, target, method, args, execute)
        tool = self._tool(method, args)
        is_call = strand is None or not strand.scope.overlooks(strand, tool)
        if is_call and tool.name not in self._registered:
            self._registered.add(tool.name)
            register_tool(tool)
        if method not in ITEM_READS:
            return _write(strand, tool, is_call, target, method, args, execute)
        if strand is None or not is_call:
            return _read_back(strand, target, method, args, execute)
        # A real read that fills a cache goes on to read it, and no recording has that answer.
        if strand.inside_tool and _place(target, method, args) in _assigned(strand):
            return _read_back(strand, target, method, args, execute)
        result = tool.call(_ItemRead(args[0], strand.scope), execute)
        return execute() if isinstance(result, str) and result == _PART else result

    def _tool(self, method: str, args: tuple[Any, ...]) -> Hook:
        steps = [self._path, args[0] if method in _PROPERTY_WRITES else "", method]
        name = ".".join(filter(None, steps))
        if name not in self._tools:
            self._tools[name] = self._options.spec(name, _DESCRIPTIONS.get(method, _IN_PLACE))
        return self._tools[name]


class _ItemRead(Call):
    """An item whose key may name a secret is recorded under that key, so that it is redacted."""

    def __init__(self, key: Any, scope: Scope) -> None:
        super().__init__({"key": key})
        self._secret_name = key if isinstance(key, str) and is_secret_variable(key) else None
        self._may_intrude = scope.may_intrude

    def keep(self, result: Any, record: Callable[[Any], Any]) -> None:
        may_be_a_part = inspect.isroutine(result) or kind_of(type(result)) == "opaque"
        if may_be_a_part and self._may_intrude and unstorable(encode(result), ""):
            result = _PART
        elif self._secret_name and not isinstance(result, bool):
            result = {self._secret_name: result}
        record(result)

    def served(self, value: Any) -> Any:
        if self._secret_name and isinstance(value, dict) and list(value) == [self._secret_name]:
            return value[self._secret_name]
        return value


def _write(
    strand: Strand | None,
    tool: Hook,
    is_call: bool,
    target: Any,
    method: str,
    args: tuple[Any, ...],
    execute: Callable[[], Any],
) -> Any:
    results = []

    def execute_and_keep() -> None:
        """An operator gives the client itself, which is nothing to record."""
        results.append(execute())

    if strand is None or is_call:
        tool.call(Call(_arguments(method, args)), execute_and_keep)
    elif not (strand.scope.guard and strand.scope.guard.blocks(tool)):
        execute_and_keep()
    if results:
        return results[0]
    if strand is not None and method in _DESCRIPTIONS:
        values = _withheld_values.setdefault(strand.scope, {})
        values[_place(target, method, args)] = args[1] if len(args) > 1 else _DELETED
    return target


def _arguments(method: str, args: tuple[Any, ...]) -> dict[str, Any]:
    if method == "__set__":
        return {args[0]: args[1]}  # Under its own name, by which a secret is recognised.
    if method == "__delete__":
        return {}
    if method in ("__setitem__", "__delitem__"):
        return dict(zip(("key", "value"), args, strict=False))
    return {"value": args[0]}


def _read_back(
    strand: Strand | None,
    target: Any,
    method: str,
    args: tuple[Any, ...],
    execute: Callable[[], Any],
) -> Any:
    """What the trial has assigned there, or else the real value."""
    values = _assigned(strand)
    if not values or (place := _place(target, method, args)) not in values:
        return execute()
    if method == "__contains__":
        return values[place] is not _DELETED
    if values[place] is not _DELETED:
        return values[place]
    raise KeyError(args[0]) if method == "__getitem__" else AttributeError(args[0])


def _assigned(strand: Strand | None) -> dict[Place, Any]:
    return _withheld_values.get(strand.scope, {}) if strand else {}


def _place(target: Any, method: str, args: tuple[Any, ...]) -> Place:
    """By its text, because a key such as a slice may have no hash."""
    is_property = method in ("__get__", *_PROPERTY_WRITES)
    return id(target), f".{args[0]}" if is_property else f"[{args[0]!r}]"
