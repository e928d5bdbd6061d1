"""Which sort of data a class is. The encoder and the decoder both ask here.

A kind covers every class of that sort, whoever wrote it: any enum, any named tuple, any data class.
A class of no kind is `opaque`, though it may still have a form of its own.
"""

import collections
import dataclasses
import datetime as dt
import enum
import functools
import types
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

import attrs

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
    """The first of *bases* that a class is built on."""
    return next(base for base in bases if issubclass(cls, base))


def library_base(cls: type) -> Any:
    """The library's class that a class of the kind `text` is, or is built on."""
    return next(base for base in cls.__mro__ if base.__module__.split(".")[0] in _TEXT_LIBRARIES)


def is_struct_sequence(cls: type) -> bool:
    """Such as `time.struct_time`, which has fields beyond those that it has as a tuple."""
    return issubclass(cls, tuple) and hasattr(cls, "n_sequence_fields")
