"""Turn a tree back into a fresh value, with classes that the process has already imported.

Nothing is imported, and no constructor of the user's runs: an instance is made blank and is then
given its recorded state. A value that cannot be made exactly as it was is refused by name.
"""

import dataclasses
import datetime as dt
import pathlib
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

import attrs

from replaykit._run.classes import (
    DEFAULT_FACTORIES,
    MAPPINGS,
    SCALARS,
    SEQUENCES,
    base_of,
    blank,
    find_class,
    kind_of,
    library_base,
    with_attributes,
)
from replaykit._run.forms import form_of
from replaykit._run.tree import Tree, Typed, plain, unstorable, walk

OpenUpload = Callable[[Typed], Any]


class Unrestorable(Exception):
    """A value cannot be given back as it was. The message names it."""


class _NotImported(Unrestorable):
    pass


def decode(tree: Tree, name: str, open_upload: OpenUpload = plain) -> Any:
    """Return the value exactly as it was, or raise `Unrestorable`, which calls it *name*."""
    if lost := unstorable(tree, name):
        raise Unrestorable(f"{lost[0]} could not be stored")
    return _Decoder(name, open_upload).decode(tree)


def view(tree: Tree) -> Any:
    """Return the value if it can be rebuilt, or else its plain data. This is not for serving."""
    try:
        return decode(tree, "value")
    except Unrestorable:
        return plain(tree)


def unservable(tree: Tree, name: str) -> str | None:
    """Return why a value could not be served, as far as this process can tell."""
    try:
        if any(isinstance(node, Typed) for node in walk(tree)):
            decode(tree, name)
    except _NotImported:
        return None  # The process that serves it will have imported the agent.
    except Unrestorable as error:
        return str(error)
    return None


@attrs.frozen
class _Decoder:
    name: str
    open_upload: OpenUpload
    classes: dict[str, type] = attrs.field(factory=dict)
    """Those found so far. To find one can mean a search through all that exist."""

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
        """Rebuild the instance that a node stands for."""
        cls = self._class_of(node)
        build = self._builder(cls, node)
        data, state = self.decode(node.data), self.decode(node.state)
        try:
            return build(cls, data, state)
        except Exception as error:
            if isinstance(data, str) and data.startswith("<secret:"):
                return data  # Such as a UUID that was a token. A placeholder is served as text.
            raise Unrestorable(f"{self.name} no longer fits {node.cls}: {error}") from error

    def _class_of(self, node: Typed) -> type:
        if node.cls not in self.classes:
            if (cls := find_class(node.cls)) is None:
                raise _NotImported(f"{self.name} needs the class {node.cls}, which is not imported")
            self.classes[node.cls] = cls
        return self.classes[node.cls]

    def _builder(self, cls: type, node: Typed) -> Callable[[Any, Any, Any], Any]:
        """Return the function that builds a node's class.

        The file's word for what a class is does not count, or it could have any class built.
        """
        if node.kind == "form":
            if form := form_of(cls):
                return form.put_together
            raise Unrestorable(f"{self.name} needs {node.cls}, which register_type was not given")
        if node.kind in _BUILDERS and kind_of(cls) == node.kind:
            return _BUILDERS[node.kind]
        raise Unrestorable(f"{self.name} needs {node.cls}, which is not that kind of data")


# One builder for each kind of class. Each is given the class, and a node's `data` and `state`.


def _build_text(cls: Any, text: str, state: dict[str, Any] | None) -> Any:
    """Rebuild a value from its text, such as a path, a Decimal or a UUID."""
    if issubclass(cls, pathlib.Path) and not issubclass(cls, type(pathlib.Path())):
        # Another platform's path cannot exist here, but its pure twin reads and joins the same.
        if issubclass(cls, pathlib.PureWindowsPath):
            return pathlib.PureWindowsPath(text)
        if issubclass(cls, pathlib.PurePosixPath):
            return pathlib.PurePosixPath(text)
    base = library_base(cls)
    if base is cls:
        return cls(text)
    state = state or {"text": text, "attributes": {}}
    value = blank(cls) if base.__new__ is object.__new__ else base.__new__(cls, state["text"])
    if base.__init__ is not object.__init__:
        base.__init__(value, state["text"])
    return with_attributes(value, state["attributes"])


def _build_secret(cls: type, secret: Any, _: None) -> Any:
    return with_attributes(blank(cls), {"_secret_value": secret})


def _build_namedtuple(cls: Any, fields: dict[str, Any], attributes: dict[str, Any] | None) -> Any:
    fields = getattr(cls, "_field_defaults", {}) | fields
    if differing := fields.keys() ^ set(cls._fields):
        raise ValueError(f"only one of them has the field {min(differing)!r}")
    value = blank(cls, [fields[name] for name in cls._fields])
    return with_attributes(value, attributes or {})


def _build_moment(cls: Any, text: str, state: dict[str, Any] | None) -> Any:
    """Rebuild a date, a time or a datetime, with its zone."""
    from zoneinfo import ZoneInfo

    value = cls.fromisoformat(text)
    if state is None:
        return value
    zone = ZoneInfo(state["zone"]) if state["zone"] else value.tzinfo
    if "label" in state:
        zone = dt.timezone(value.utcoffset(), state["label"])
    return value.replace(tzinfo=zone, fold=state["fold"])


def _build_scalar(cls: type, data: Any, attributes: dict[str, Any]) -> Any:
    base: Any = base_of(cls, SCALARS)
    value = blank(cls, int(data, 0) if base is int else data)
    if base is bytearray:
        value.extend(data)
    return with_attributes(value, attributes)


def _build_sequence(cls: type, items: list[Any], state: dict[str, Any]) -> Any:
    base: Any = base_of(cls, SEQUENCES)
    if "more_fields" in state:
        return blank(cls, items, state["more_fields"])
    value = blank(cls, items)
    if base is deque:
        deque.__init__(value, items, state["maxlen"])
    elif base in (list, set):
        base.__init__(value, items)
    return with_attributes(value, state["attributes"])


def _build_mapping(cls: type, items: Any, state: dict[str, Any]) -> Any:
    base: Any = base_of(cls, MAPPINGS)
    value = blank(cls)
    for key, item in dict(items).items():
        base.__setitem__(value, key, item)
    if base is defaultdict:
        value.default_factory = DEFAULT_FACTORIES.get(state["factory"])
    return with_attributes(value, state["attributes"])


def _build_object(cls: Any, attributes: dict[str, Any], _: None) -> Any:
    """Rebuild a data class, an attrs class or a namespace."""
    value = with_attributes(blank(cls), attributes)
    # The class may have gained a field since the recording.
    fields: Any = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    for field in attrs.fields(cls) if attrs.has(cls) else fields:
        if field.name not in attributes and field.init:
            object.__setattr__(value, field.name, _default(field))
    return value


def _default(field: Any) -> Any:
    """Return the default of a data class's field, or raise if it has none."""
    factory = getattr(field.default, "factory", getattr(field, "default_factory", None))
    if callable(factory):
        return factory()
    if field.default is dataclasses.MISSING or field.default is attrs.NOTHING:
        raise ValueError(f"the recording has no field {field.name!r}")
    return field.default


def _build_model(cls: Any, fields: dict[str, Any], state: dict[str, Any]) -> Any:
    """Rebuild a pydantic model."""
    extra = None
    if state["extra"] is not None:
        extra = {key: fields.pop(key) for key in state["extra"]}
    for name, field in cls.model_fields.items():
        if name not in fields:
            if field.is_required():
                raise ValueError(f"the recording has no field {name!r}")
            fields[name] = field.get_default(call_default_factory=True, validated_data=fields)
    # Validation is skipped: it could change a value that has been validated once already.
    return with_attributes(
        blank(cls),
        {
            "__dict__": fields,
            "__pydantic_fields_set__": set(state["given"]),
            "__pydantic_extra__": extra,
            "__pydantic_private__": state["private"],
        },
    )


def _build_error(cls: Any, _: str, state: dict[str, Any]) -> Any:
    error = blank(cls, *state["args"]) if issubclass(cls, BaseExceptionGroup) else blank(cls)
    return with_attributes(error, {"args": tuple(state["args"]), **state["attributes"]})


_BUILDERS: dict[str, Callable[[Any, Any, Any], Any]] = {
    "enum": lambda cls, value, _: cls(value),
    "text": _build_text,
    "secret": _build_secret,
    "duration": lambda _, __, parts: dt.timedelta(*parts),
    "namedtuple": _build_namedtuple,
    "moment": _build_moment,
    "scalar": _build_scalar,
    "sequence": _build_sequence,
    "mapping": _build_mapping,
    "object": _build_object,
    "model": _build_model,
    "error": _build_error,
}
