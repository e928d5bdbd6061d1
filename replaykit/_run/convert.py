"""Build typed objects from JSON or TOML data, strictly, with errors that name the place.

This is for what people write: settings, scenario files, payloads and fakes. cattrs does the work,
with hooks that refuse what it would otherwise coerce, such as the text "false" to True.
"""

import datetime as dt
import functools
import typing
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import Any
from uuid import UUID

import attrs
import cattrs
from cattrs.strategies import configure_union_passthrough

from replaykit._errors import UsageError, suggestion
from replaykit._run.classes import kind_of

_NAMES = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}


def convert(data: Any, annotation: Any) -> Any:
    """Return *data* as the annotated type. Raises UsageError, which lists every problem."""
    try:
        return _converter().structure(data, annotation)
    except Exception as error:
        raise UsageError("; ".join(_problems(error, ""))) from error


@functools.cache
def _converter() -> cattrs.Converter:
    converter = cattrs.Converter(forbid_extra_keys=True)
    configure_union_passthrough(str | int | float | bool | None, converter)
    for scalar in _NAMES:
        converter.register_structure_hook(scalar, _scalar)
    for moment in (dt.date, dt.datetime, dt.time):
        converter.register_structure_hook(moment, lambda text, cls: cls.fromisoformat(text))
    for textual in (Decimal, UUID):
        converter.register_structure_hook(textual, lambda value, cls: cls(str(value)))
    converter.register_structure_hook_func(_is_model, lambda data, cls: cls.model_validate(data))
    converter.register_structure_hook_func(_has_number_keys, _numbered)
    converter.register_structure_hook_func(_is_choice, _choice)
    converter.register_structure_hook_func(lambda hint: hint == tuple[str, ...], _texts)
    converter.register_structure_hook_factory(attrs.has, _table)
    return converter


def _is_model(hint: Any) -> bool:
    return isinstance(hint, type) and kind_of(hint) == "model"


def _is_choice(hint: Any) -> bool:
    return typing.get_origin(hint) is typing.Literal


def _scalar(value: Any, cls: type) -> Any:
    """Return a text, a number or a bool, and refuse a value of any other type."""
    if cls is int and type(value) is float and value.is_integer():
        return int(value)
    # A subclass, such as an enum, is the judge of its own values.
    fits = type(value) is cls or (cls is float and type(value) is int)
    if cls in _NAMES and not fits:
        raise ValueError(f"expected {_NAMES[cls]}, got {value!r}")
    return cls(value)


def _has_number_keys(hint: Any) -> bool:
    return typing.get_origin(hint) in (dict, Mapping) and typing.get_args(hint)[:1] == (int,)


def _numbered(data: Any, hint: Any) -> dict[int, Any]:
    """Return a table with integer keys. JSON and TOML can write a key only as text."""
    values = typing.get_args(hint)[1]
    return {int(key): _converter().structure(item, values) for key, item in data.items()}


def _choice(value: Any, hint: Any) -> Any:
    """Return the one of a Literal's choices that a value spells, in any case."""
    for choice in (choices := typing.get_args(hint)):
        if str(value).strip().casefold() == str(choice).casefold():
            return choice
    raise ValueError(f"{value!r} is not valid. {suggestion(str(value), map(str, choices))}")


def _texts(value: Any, _: Any) -> tuple[str, ...]:
    """Return a list of texts as a tuple. One text may stand for a list of one."""
    items = value if isinstance(value, list) else [value]
    return tuple(_scalar(item, str) for item in items)


def _table(cls: type, converter: cattrs.Converter) -> Callable[[Any, Any], Any]:
    """Return the hook that builds an attrs class, and that refuses anything but a table."""
    structure: Callable[[Any, Any], Any] = cattrs.gen.make_dict_structure_fn(cls, converter)

    def hook(data: Any, hint: Any) -> Any:
        if not isinstance(data, dict):
            raise ValueError(f"expected a table, got {data!r}")
        return structure(data, hint)

    return hook


def _problems(error: BaseException, path: str) -> Iterator[str]:
    """Yield each problem in one of cattrs' errors as a phrase, with its place."""
    place = f"{path}: " if path else ""
    match error:
        case cattrs.ClassValidationError() | cattrs.IterableValidationError():
            placed, unplaced = error.group_exceptions()
            for inner in unplaced:
                yield from _problems(inner, path)
            for inner, note in placed:
                step = note.name if isinstance(note, cattrs.AttributeValidationNote) else note.index
                if isinstance(step, int):
                    step += 1  # People count from 1.
                yield from _problems(inner, f"{path}.{step}" if path else str(step))
        case cattrs.ForbiddenExtraKeysError():
            valid = [field.name for field in attrs.fields(error.cl)] if attrs.has(error.cl) else []
            for key in sorted(error.extra_fields):
                yield f"{place}unknown key {key!r}. {suggestion(key, valid) if valid else ''}"
        case KeyError():
            yield f"{path} is missing"
        case AttributeError():
            yield f"{place}expected a table"
        case _:
            yield f"{place}{error}"
