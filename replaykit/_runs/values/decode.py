"""Turn a tree back into a fresh value, with classes that the process has already imported."""

import dataclasses
import datetime as dt
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

import attrs

from replaykit._runs.values import kinds
from replaykit._runs.values.classes import find_class
from replaykit._runs.values.tree import Tree, Typed, plain, unstorable

OpenUpload = Callable[[Typed], Any]


class Unrestorable(Exception):
    """A value cannot be given back as it was. The message names it."""


def decode(tree: Tree, name: str, open_upload: OpenUpload = plain) -> Any:
    """The value exactly as it was. *name* is what an error calls it."""
    if lost := unstorable(tree, name):
        raise Unrestorable(f"{lost[0]} could not be stored")
    return _Decoder(name, open_upload).decode(tree)


def view(tree: Tree) -> Any:
    """The value where it can be rebuilt, and otherwise its plain data. For looking, not serving."""
    try:
        return decode(tree, "value")
    except Unrestorable:
        return plain(tree)


@attrs.frozen
class _Decoder:
    name: str
    open_upload: OpenUpload

    def decode(self, tree: Tree) -> Any:
        match tree:
            case dict():
                return {key: self.decode(item) for key, item in tree.items()}
            case list():
                return [self.decode(item) for item in tree]
            case Typed(kind="upload"):
                return self.open_upload(tree)
            case Typed():
                return self._typed(tree)
        return tree

    def _typed(self, node: Typed) -> Any:
        cls = find_class(node.cls)
        if cls is None:
            raise Unrestorable(f"{self.name} needs the class {node.cls}, which is not imported")
        # The file's word for what a class is does not count, or it could have any class built.
        if node.kind not in _BUILDERS or kinds.kind_of(cls) != node.kind:
            raise Unrestorable(f"{self.name} needs {node.cls}, which is not that kind of data")
        data, state = self.decode(node.data), self.decode(node.state)
        try:
            return _BUILDERS[node.kind](cls, data, state)
        except Exception as error:
            raise Unrestorable(f"{self.name} no longer fits {node.cls}: {error}") from error


def _with_attributes(value: Any, attributes: dict[str, Any]) -> Any:
    for name, item in attributes.items():
        object.__setattr__(value, name, item)
    return value


def _moment(cls: Any, text: str, state: dict[str, Any] | None) -> Any:
    from zoneinfo import ZoneInfo

    value = cls.fromisoformat(text)
    if state is None:
        return value
    zone = ZoneInfo(state["zone"]) if state["zone"] else value.tzinfo
    if "label" in state:
        zone = dt.timezone(value.utcoffset(), state["label"])
    return value.replace(tzinfo=zone, fold=state["fold"])


def _scalar(cls: type, data: Any, attributes: dict[str, Any]) -> Any:
    base: Any = kinds.base_of(cls, kinds.SCALARS)
    value = base.__new__(cls, int(data, 0) if base is int else data)
    if base is bytearray:
        value.extend(data)
    return _with_attributes(value, attributes)


def _sequence(cls: type, items: list[Any], state: dict[str, Any]) -> Any:
    base: Any = kinds.base_of(cls, kinds.SEQUENCES)
    value = base.__new__(cls, items)
    if base is deque:
        deque.__init__(value, items, state["maxlen"])
    elif base in (list, set):
        base.__init__(value, items)
    return _with_attributes(value, state["attributes"])


def _mapping(cls: type, items: Any, state: dict[str, Any]) -> Any:
    base: Any = kinds.base_of(cls, kinds.MAPPINGS)
    value = base.__new__(cls)
    for key, item in dict(items).items():
        base.__setitem__(value, key, item)
    if base is defaultdict:
        value.default_factory = kinds.DEFAULT_FACTORIES.get(state["factory"])
    return _with_attributes(value, state["attributes"])


def _object(cls: Any, attributes: dict[str, Any], _: None) -> Any:
    value = _with_attributes(cls.__new__(cls), attributes)
    # The class may have gained a field since the recording.
    fields: Any = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    for field in attrs.fields(cls) if attrs.has(cls) else fields:
        if field.name not in attributes and field.init:
            object.__setattr__(value, field.name, _default(field))
    return value


def _default(field: Any) -> Any:
    factory = getattr(field.default, "factory", getattr(field, "default_factory", None))
    if callable(factory):
        return factory()
    if field.default is dataclasses.MISSING or field.default is attrs.NOTHING:
        raise ValueError(f"the recording has no field {field.name!r}")
    return field.default


def _model(cls: Any, fields: dict[str, Any], state: dict[str, Any]) -> Any:
    extra = None if state["extra"] is None else {key: fields.pop(key) for key in state["extra"]}
    for name, field in cls.model_fields.items():
        if name not in fields:
            if field.is_required():
                raise ValueError(f"the recording has no field {name!r}")
            fields[name] = field.get_default(call_default_factory=True, validated_data=fields)
    # Validation is skipped: it could change a value that has been validated once already.
    return _with_attributes(
        cls.__new__(cls),
        {
            "__dict__": fields,
            "__pydantic_fields_set__": set(state["given"]),
            "__pydantic_extra__": extra,
            "__pydantic_private__": state["private"],
        },
    )


def _error(cls: Any, _: str, state: dict[str, Any]) -> Any:
    # A user's constructor rarely takes what ends up in `args`, so the built-in one is used.
    builtin: Any = next(base for base in cls.__mro__ if base.__module__ == "builtins")
    error = builtin.__new__(cls, *(state["args"] if issubclass(cls, BaseExceptionGroup) else ()))
    return _with_attributes(error, {"args": tuple(state["args"]), **state["attributes"]})


_BUILDERS: dict[str, Callable[[Any, Any, Any], Any]] = {
    "enum": lambda cls, value, _: cls(value),
    "text": lambda cls, text, _: cls(text),
    "secret": lambda cls, secret, _: cls(secret),
    "duration": lambda _, __, parts: dt.timedelta(*parts),
    "namedtuple": lambda cls, fields, _: cls(**fields),
    "moment": _moment,
    "scalar": _scalar,
    "sequence": _sequence,
    "mapping": _mapping,
    "object": _object,
    "model": _model,
    "error": _error,
}
