"""A proxy that passes for a wrapped client, and makes tools of its operators.

A `Proxy` lets each attribute of its target be exchanged on the way out, which is how `wrap` turns
methods into tools. Python looks for operators and protocols on an object's class, never through
`__getattr__`, and libraries test for them there: what has `__await__` is awaited. So each class of
target gets a subclass of `Proxy` with just the protocols that it has itself.

An assignment such as `db[key] = value` can write as much as any method, so `Operations` makes it a
call too, under the name of its special method. A store's `db[key]` and `key in db` are calls as
well, or the agent would read from the real store what its withheld write never put there. Reading a
property is no call: it gives what the trial assigned, or else the real value.
"""

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from replaykit._intercept import guard
from replaykit._intercept.context import RunContext, Session, current_context, current_toolbox
from replaykit._intercept.hooks import Call, Hook, WrapOptions
from replaykit._run.classes import kind_of
from replaykit._run.encode import encode
from replaykit._run.secrets import is_secret_variable
from replaykit._run.tree import unstorable

Exchange = Callable[[str, Any], Any]
"""Gets the name and the value of an attribute or item, and gives what is handed out for it."""
Operate = Callable[[Any, str, tuple[Any, ...], Callable[[], Any]], Any]
"""Gets the target, a special method's name, its arguments, and a function that executes it."""

_BINARY = "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor"
_OTHERS = (
    "await aiter anext next reversed delitem lt le gt ge neg pos abs invert round divmod "
    "int float complex index bytes fspath"
)
_OPERATORS = [f"__{side}{name}__" for name in _BINARY.split() for side in ("", "r", "i")]
_OPERATORS += [f"__{name}__" for name in _OTHERS.split()]
_IN_PLACE = [f"__i{name}__" for name in _BINARY.split()]
_HEAP_TYPE = 1 << 9
_IN_MEMORY = {"builtins", "collections", "httpx", "httpx2", "multidict", "requests", "urllib3"}
"""The packages whose containers, such as a session's headers, only hold their items in memory."""


def _execute(target: Any, method: str, args: tuple[Any, ...], execute: Callable[[], Any]) -> Any:
    return execute()


class Proxy:
    __slots__ = (
        "__weakref__",
        "_replaykit_exchange",
        "_replaykit_known",
        "_replaykit_operate",
        "_replaykit_target",
    )
    _replaykit_properties: frozenset[str] = frozenset()
    """The attributes to which an assignment runs the target's own code."""

    def __new__(cls, target: Any, exchange: Exchange, operate: Operate = _execute) -> "Proxy":
        target_class: type = type(target)
        return object.__new__(_proxy_class_for(target_class))

    def __init__(self, target: Any, exchange: Exchange, operate: Operate = _execute) -> None:
        object.__setattr__(self, "_replaykit_target", target)
        object.__setattr__(self, "_replaykit_exchange", exchange)
        object.__setattr__(self, "_replaykit_operate", operate)
        object.__setattr__(self, "_replaykit_known", {})

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """For `isinstance`, by which frameworks recognise their tools."""
        return self._replaykit_target.__class__

    def __getattr__(self, name: str) -> Any:
        if name in self._replaykit_properties:
            value = _access_attribute(self, "__get__", getattr, name)
        else:
            value = getattr(self._replaykit_target, name)
        known, exchanged = self._replaykit_known.get(name, (self, None))
        # A bound method is a new object each time, but an equal one.
        if known is not value and not (inspect.ismethod(value) and known == value):
            exchanged = self._replaykit_exchange(name, value)
            self._replaykit_known[name] = value, exchanged
        return exchanged

    def __setattr__(self, name: str, value: Any) -> None:
        _access_attribute(self, "__set__", setattr, name, value)

    def __delattr__(self, name: str) -> None:
        _access_attribute(self, "__delete__", delattr, name)

    def __bool__(self) -> bool:
        return bool(self._replaykit_target)

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, Proxy):
            other = other._replaykit_target
        return self._replaykit_target == other

    def __hash__(self) -> int:
        return hash(self._replaykit_target)

    def __dir__(self) -> list[str]:
        return dir(self._replaykit_target)

    def __repr__(self) -> str:
        return repr(self._replaykit_target)

    def __str__(self) -> str:
        return str(self._replaykit_target)

    def __format__(self, spec: str) -> str:
        return format(self._replaykit_target, spec)

    # Left to the target, a copy would come out unwrapped, and execute in a dry run.

    def __copy__(self) -> "Proxy":
        target = copy.copy(self._replaykit_target)
        return Proxy(target, self._replaykit_exchange, self._replaykit_operate)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Proxy":
        target = copy.deepcopy(self._replaykit_target, memo)
        return Proxy(target, self._replaykit_exchange, self._replaykit_operate)

    def __reduce_ex__(self, protocol: Any) -> Any:
        raise TypeError("A wrapped client cannot be pickled. Wrap it where it is to be used.")


def _access_attribute(proxy: Proxy, method: str, action: Callable[..., Any], *args: Any) -> Any:
    """Get, set or delete an attribute of the target. A property goes by way of `operate`."""
    target = proxy._replaykit_target
    if args[0] not in proxy._replaykit_properties:
        return action(target, *args)
    return proxy._replaykit_operate(target, method, args, lambda: action(target, *args))


def _call(proxy: Proxy, /, *args: Any, **kwargs: Any) -> Any:
    target = proxy._replaykit_target
    call = functools.partial(target) if isinstance(target, type) else target.__call__
    return proxy._replaykit_exchange("__call__", call)(*args, **kwargs)


def _get_item(proxy: Proxy, key: Any) -> Any:
    return proxy._replaykit_exchange(str(key), proxy._replaykit_target[key])


def _get_stored_item(proxy: Proxy, key: Any) -> Any:
    """Get an item of a target that can also be assigned to, which makes reading it a call."""
    target = proxy._replaykit_target
    item = proxy._replaykit_operate(target, "__getitem__", (key,), lambda: target[key])
    return proxy._replaykit_exchange(str(key), item)


def _enter(proxy: Proxy) -> Any:
    return _wrap_entered(proxy, "__enter__", proxy._replaykit_target.__enter__())


async def _enter_async(proxy: Proxy) -> Any:
    return _wrap_entered(proxy, "__aenter__", await proxy._replaykit_target.__aenter__())


def _wrap_entered(proxy: Proxy, name: str, value: Any) -> Any:
    """Return what a `with` statement is to get: never the bare target."""
    if value is proxy._replaykit_target:
        return proxy
    return proxy._replaykit_exchange(name, value)


def _forwarding_method(name: str) -> Callable[..., Any]:
    """Return a special method that calls the target's own."""

    def method(proxy: Proxy, /, *args: Any) -> Any:
        target = proxy._replaykit_target
        result = getattr(target, name)(*args)
        return proxy if result is target and name in _OPERATORS else result

    return method


def _intercepted_method(name: str, execute: Callable[..., Any]) -> Callable[..., Any]:
    """Return a special method that leaves it to `operate` whether to *execute*."""

    def method(proxy: Proxy, /, *args: Any) -> Any:
        target = proxy._replaykit_target
        result = proxy._replaykit_operate(target, name, args, lambda: execute(proxy, *args))
        return proxy if result is target else result

    return method


_PROTOCOLS: dict[str, Callable[..., Any]] = {
    "__call__": _call,
    "__getitem__": _get_item,
    "__enter__": _enter,
    "__aenter__": _enter_async,
}
for _name in ("__exit__", "__aexit__", "__setitem__", "__contains__", "__iter__", "__len__"):
    _PROTOCOLS[_name] = _forwarding_method(_name)


@functools.lru_cache(maxsize=1024)
def _proxy_class_for(cls: type) -> type[Proxy]:
    """Return a subclass of `Proxy` with just the protocols and operators that *cls* has."""
    own: dict[str, Any] = {}
    for base in reversed(cls.__mro__[:-1]):
        own |= vars(base)
    methods = {name: method for name, method in _PROTOCOLS.items() if own.get(name)}
    if issubclass(cls, type):
        methods["__getitem__"] = _get_item  # A generic class, which has `__class_getitem__`.

    # An operator may keep its operand, as `tool | parser` does, or call its methods. So where it
    # is plain Python it is given the proxy as `self`, and nothing unwrapped comes of it.
    is_plain_python = all(base.__flags__ & _HEAP_TYPE for base in cls.__mro__[:-1])
    for name in filter(own.get, _OPERATORS):
        takes_proxy = is_plain_python and inspect.isfunction(own[name])
        methods[name] = own[name] if takes_proxy else _forwarding_method(name)

    changing = [name for name in ("__setitem__", "__delitem__") if _may_write(cls, name)]
    is_store = bool(changing)
    changing += [name for name in _IN_PLACE if _may_write(cls, name)]
    for name in changing:
        if methods[name] is not own[name] or not _only_calls_methods(own[name], own):
            methods[name] = _intercepted_method(name, methods[name])
    if is_store and "__getitem__" in methods:
        methods["__getitem__"] = _get_stored_item
    if is_store and "__contains__" in methods:
        methods["__contains__"] = _intercepted_method("__contains__", methods["__contains__"])

    properties = frozenset(name for name, each in own.items() if _is_settable(name, each))
    fields = {"__slots__": (), "__module__": __name__, "_replaykit_properties": properties}
    return type("Proxy", (Proxy,), fields | methods)


def _may_write(cls: type, name: str) -> bool:
    """Check whether a class has that special method, and may reach beyond memory with it."""
    for base in cls.__mro__:
        if name in vars(base):
            is_in_memory = base.__module__.partition(".")[0] in _IN_MEMORY
            # An abstract class only has methods that lead to those of its subclass.
            is_mixin = base.__module__ == "collections.abc"
            return bool(vars(base)[name]) and (is_mixin or not is_in_memory)
    return False


def _only_calls_methods(function: Any, own: dict[str, Any]) -> bool:
    """Check whether an operator does nothing but call public methods, as `self.delete(key)`.

    With the proxy as `self`, those methods are the tools.
    """
    code = function.__code__
    if code.co_freevars or not code.co_names:
        return False
    return all(inspect.isfunction(own.get(name)) and name[0] != "_" for name in code.co_names)


def _is_settable(name: str, member: Any) -> bool:
    """Check for a public property with a setter, or a descriptor that acts as one."""
    if name.startswith("_"):
        return False
    if isinstance(member, property):
        return member.fset is not None or member.fdel is not None
    return inspect.isfunction(getattr(type(member), "__set__", None))


# Operators as tools.

_DESCRIPTIONS = {
    "__getitem__": "Get an item.",
    "__contains__": "Check whether it has an item.",
    "__setitem__": "Set an item.",
    "__delitem__": "Delete an item.",
    "__set__": "Set a property.",
    "__delete__": "Delete a property.",
}
_IN_PLACE_DESCRIPTION = "Change it in place."
_ITEM_READS = ("__getitem__", "__contains__")
_PROPERTY_WRITES = ("__set__", "__delete__")
_PART = "<a part of the client>"
"""Recorded for an item that is no data. It is looked up for real, and its methods are tools."""
_DELETED = object()

Place = tuple[int, str]
"""An object's id, and one of its items or properties."""
_withheld_values: WeakKeyDictionary[Session, dict[Place, Any]] = WeakKeyDictionary()


class Operations:
    """Records or withholds the operators of one client or sub-client, which is at *path*."""

    def __init__(self, options: WrapOptions, path: str) -> None:
        self._options = options
        self._path = path
        self._tools: dict[str, Hook] = {}
        self._registered: set[str] = set()

    def __call__(
        self, target: Any, method: str, args: tuple[Any, ...], execute: Callable[[], Any]
    ) -> Any:
        """Return what *execute* gives, unless it is withheld. A withheld write gives the target."""
        context = current_context()
        if context is None and not guard.IN_FORCE:
            return execute()
        is_in_turn = context is not None and context.turn is not None
        if method == "__get__":
            return _read_back(context, target, method, args, execute)
        if method in _PROPERTY_WRITES and context is not None and not is_in_turn:
            return execute()  # An import or a fixture is configuring the client.
        if method in _ITEM_READS and not is_in_turn:
            return _read_back(context, target, method, args, execute)
        tool = self._tool(method, args)
        if tool.name not in self._registered:
            self._registered.add(tool.name)
            current_toolbox().add(tool)
        if method not in _ITEM_READS:
            return _write(context, tool, target, method, args, execute)
        if context is None:
            return _read_back(context, target, method, args, execute)
        # A real read that fills a cache goes on to read it, and no recording has that answer.
        if context.inside_tool and _place(target, method, args) in _withheld_in(context):
            return _read_back(context, target, method, args, execute)
        result = tool.call(_ItemRead(args[0], context.session), execute)
        return execute() if isinstance(result, str) and result == _PART else result

    def _tool(self, method: str, args: tuple[Any, ...]) -> Hook:
        """Return the tool for an operator, such as `cache.__setitem__` or `level.__set__`."""
        steps = [self._path, args[0] if method in _PROPERTY_WRITES else "", method]
        name = ".".join(filter(None, steps))
        if name not in self._tools:
            self._tools[name] = self._options.spec(
                name, _DESCRIPTIONS.get(method, _IN_PLACE_DESCRIPTION)
            )
        return self._tools[name]


class _ItemRead(Call):
    """The reading of an item. If its key names a secret it is kept under that, to be redacted."""

    def __init__(self, key: Any, session: Session) -> None:
        super().__init__({"key": key})
        self._secret_name = key if isinstance(key, str) and is_secret_variable(key) else None
        self._is_test_run = session.is_test_run

    def record(self, result: Any, store: Callable[[Any], Any]) -> None:
        may_be_a_part = inspect.isroutine(result) or kind_of(type(result)) == "opaque"
        if may_be_a_part and self._is_test_run and unstorable(encode(result), ""):
            result = _PART
        elif self._secret_name and not isinstance(result, bool):
            result = {self._secret_name: result}
        store(result)

    def served(self, value: Any) -> Any:
        if self._secret_name and isinstance(value, dict) and list(value) == [self._secret_name]:
            return value[self._secret_name]
        return value


def _write(
    context: RunContext | None,
    tool: Hook,
    target: Any,
    method: str,
    args: tuple[Any, ...],
    execute: Callable[[], Any],
) -> Any:
    """Make a call of an operator that writes. If it is withheld, keep its value to read back."""
    results = []

    def execute_and_keep() -> None:
        """An operator gives the client itself, which is nothing to record."""
        results.append(execute())

    tool.call(Call(_arguments(method, args)), execute_and_keep)
    if results:
        return results[0]
    if context is not None and method in _DESCRIPTIONS:
        values = _withheld_values.setdefault(context.session, {})
        values[_place(target, method, args)] = args[1] if len(args) > 1 else _DELETED
    return target


def _arguments(method: str, args: tuple[Any, ...]) -> dict[str, Any]:
    """Return the arguments that are recorded for an operator that writes."""
    if method == "__set__":
        return {args[0]: args[1]}  # Under its own name, by which a secret is recognised.
    if method == "__delete__":
        return {}
    if method in ("__setitem__", "__delitem__"):
        return dict(zip(("key", "value"), args, strict=False))
    return {"value": args[0]}


def _read_back(
    context: RunContext | None,
    target: Any,
    method: str,
    args: tuple[Any, ...],
    execute: Callable[[], Any],
) -> Any:
    """Return what the trial has assigned to an item or property, or else the real value."""
    values = _withheld_in(context)
    if not values or (place := _place(target, method, args)) not in values:
        return execute()
    if method == "__contains__":
        return values[place] is not _DELETED
    if values[place] is not _DELETED:
        return values[place]
    raise KeyError(args[0]) if method == "__getitem__" else AttributeError(args[0])


def _withheld_in(context: RunContext | None) -> dict[Place, Any]:
    """Return what a trial has assigned without its taking effect."""
    return _withheld_values.get(context.session, {}) if context else {}


def _place(target: Any, method: str, args: tuple[Any, ...]) -> Place:
    """Identify an item or property. It goes by text, since a key such as a slice has no hash."""
    is_property = method in ("__get__", *_PROPERTY_WRITES)
    return id(target), f".{args[0]}" if is_property else f"[{args[0]!r}]"
