"""Which classes count as data. The encoder and the decoder both ask here."""

import collections
import dataclasses
import datetime as dt
import enum
import functools
import types
from collections.abc import Callable
from pathlib import PurePath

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
SCALARS = (str, int, float, bytes, bytearray)
SEQUENCES = (list, tuple, set, frozenset, collections.deque)
MAPPINGS = (collections.OrderedDict, collections.defaultdict, dict)
DEFAULT_FACTORIES = {cls.__name__: cls for cls in (list, dict, set, int, float, str)}


def _kind_of(cls: type) -> str:
    ancestry = {f"{base.__module__}.{base.__qualname__}" for base in cls.__mro__}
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
    return next((kind for kind, holds in tests.items() if holds), "opaque")


kind_of: Callable[[type], str] = functools.lru_cache(maxsize=1024)(_kind_of)


def base_of(cls: type, bases: tuple[type, ...]) -> type:
    return next(base for base in bases if issubclass(cls, base))
