"""Name classes, find them again without importing anything, and make instances without their code.

A recording holds a class as `module:qualname`. When a value is served, its class must exist in the
process already. Its constructor ran when the value was first made, and may convert, validate or
count, so it is never run again.
"""

import collections
import dataclasses
import datetime as dt
import enum
import functools
import os
import sys
import types
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

import attrs


def name_of(thing: Any) -> str:
    """Return a class's or a function's `module:qualname`. A script is named as it is imported."""
    return f"{importable(thing.__module__)}:{thing.__qualname__}"


def find_class(name: str) -> type | None:
    """Return the class of that name among those that exist now."""
    module, _, qualname = name.partition(":")
    if found := _in_module(module, qualname):
        return found
    # No module leads to a class made inside a function, or in the script that is running.
    for cls in reversed(_all_classes()):
        if cls.__qualname__ == qualname and name_of(cls) == name:
            return cls
    # A private module may exist in one version only, as `pathlib._local` does.
    return _in_module(module.partition("._")[0], qualname)


def blank(cls: type, *args: Any) -> Any:
    """Return a new instance, made by the nearest `__new__` that is not written in Python."""
    base: Any = cls
    while not isinstance(vars(base).get("__new__"), types.BuiltinFunctionType):
        base = base.__base__  # The ancestor that decides the layout, which the MRO may put late.
    return base.__new__(cls, *args)


def attributes_of(value: Any) -> dict[str, Any]:
    """Return what is in an instance's `__dict__` and in its slots."""
    state: Any = object.__getstate__(value)
    in_dict, in_slots = state if isinstance(state, tuple) else (state, None)
    return {**(in_dict or {}), **(in_slots or {})}


def with_attributes(value: Any, attributes: dict[str, Any]) -> Any:
    """Set attributes, even on an instance that is frozen."""
    for name, item in attributes.items():
        object.__setattr__(value, name, item)
    return value


def _in_module(module: str, qualname: str) -> type | None:
    """Return a class from a module that has been imported already."""
    found: Any = sys.modules.get(module)
    for part in qualname.split("."):
        # Not getattr: a module's `__getattr__` may import.
        found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) else None


@functools.lru_cache(maxsize=4)
def _script_name(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def importable(module: str) -> str:
    """Return the name by which a module is imported, which for `__main__` is its file's."""
    if module not in ("__main__", "__mp_main__"):
        return module
    main = sys.modules[module]
    if spec := getattr(main, "__spec__", None):
        return str(spec.name)
    return _script_name(getattr(main, "__file__", None) or "__main__")


def _all_classes() -> list[type]:
    """Return every class, with siblings in the order of their definition."""
    found: list[type] = [object]
    seen = {id(object)}
    for cls in found:
        children: list[type] = type.__subclasses__(cls)
        for child in children:
            if id(child) not in seen:
                seen.add(id(child))
                found.append(child)
    return found


# Kinds: which sort of data a class is. The encoder and the decoder both ask here.
#
# A kind covers every class of that sort, whoever wrote it: any enum, any named tuple, any data
# class. A class of no kind is `opaque`, though it may still have a form of its own.

# Written as text and rebuilt from it. Named rather than imported, to keep our own import quick.
_TEXTUAL = {
    "builtins.complex",
    "decimal.Decimal",
    "fractions.Fraction",
    "ipaddress._IPAddressBase",
    "pydantic.networks._BaseMultiHostUrl",
    "pydantic.networks._BaseUrl",
    "uuid.UUID",
}
_TEXT_LIBRARIES = {name.partition(".")[0] for name in _TEXTUAL} | {"pathlib", "numpy"}
SCALARS = (str, int, float, bytes, bytearray)
SEQUENCES = (list, tuple, set, frozenset, collections.deque)
MAPPINGS = (collections.OrderedDict, collections.defaultdict, dict)
DEFAULT_FACTORIES = {cls.__name__: cls for cls in (list, dict, set, int, float, str)}


def _kind_of(cls: type) -> str:
    """Return a class's kind, such as `enum` or `mapping`."""
    ancestry = {_dotted(base) for base in cls.__mro__}
    # The first that holds counts: an enum may be a text too, and a named tuple is a sequence.
    tests = {
        "enum": issubclass(cls, enum.Enum),
        "error": issubclass(cls, BaseException),
        "model": "pydantic.main.BaseModel" in ancestry,
        "secret": "pydantic.types._SecretBase" in ancestry,
        "text": issubclass(cls, PurePath) or not ancestry.isdisjoint(_TEXTUAL),
        "moment": cls in (dt.datetime, dt.date, dt.time),
        "duration": cls is dt.timedelta,
        "scalar": issubclass(cls, SCALARS),
        "namedtuple": issubclass(cls, tuple) and hasattr(cls, "_fields"),
        "sequence": issubclass(cls, SEQUENCES),
        "mapping": issubclass(cls, MAPPINGS),
        "object": dataclasses.is_dataclass(cls) or attrs.has(cls) or cls is types.SimpleNamespace,
    }
    for kind, holds in tests.items():
        if holds:
            return kind
    return "opaque"


def _dotted(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


kind_of: Callable[[type], str] = functools.lru_cache(maxsize=1024)(_kind_of)


def base_of(cls: type, bases: tuple[type, ...]) -> type:
    """Return the first of *bases* that a class is built on."""
    return next(base for base in bases if issubclass(cls, base))


def library_base(cls: type) -> Any:
    """Return the library's class that a class of the kind `text` is, or is built on."""
    return next(base for base in cls.__mro__ if base.__module__.split(".")[0] in _TEXT_LIBRARIES)


def is_struct_sequence(cls: type) -> bool:
    """Return whether a tuple class has fields beyond its items, as `time.struct_time` does."""
    return issubclass(cls, tuple) and hasattr(cls, "n_sequence_fields")
