"""The classes that are stored by a form of their own: well-known ones, and those a user registers.

A well-known class is listed as `package.Class`, so that we import none of these libraries, and so
that it may move within its package. A recording names only the class. Which code rebuilds it is
decided here, and never by the file.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from replaykit._errors import UsageError
from replaykit._runs.values.classes import attributes_of, blank, with_attributes
from replaykit._runs.values.forms import arrays, errors, http, mail, standard, tables
from replaykit._runs.values.forms.form import Form
from replaykit._runs.values.kinds import kind_of

T = TypeVar("T")

_KNOWN = standard.FORMS | mail.FORMS | http.FORMS | errors.FORMS | arrays.FORMS | tables.FORMS
_registered: dict[type, Form] = {}
_BY_ATTRIBUTES = Form(
    lambda value: (attributes_of(value), None),
    lambda cls, attributes, _: with_attributes(blank(cls), attributes),
    covers_subclasses=True,
)
_POINTER_BYTES = 8


def register_type(
    cls: type[T],
    *,
    to_data: Callable[[T], Any] | None = None,
    from_data: Callable[[Any], T] | None = None,
) -> type[T]:
    """Have the instances of a class recorded, compared and served. It also works as a decorator.

    Given only the class, its instances and those of its subclasses are stored by their attributes,
    and are rebuilt without calling a constructor.

    Args:
        to_data: Gives an instance's content, as anything that can be stored. Criteria see this.
        from_data: Makes an instance of that content. The two serve this class, not its subclasses.
    """
    if not isinstance(cls, type):
        raise UsageError(f"register_type takes a class, not a {type(cls).__name__}.")
    if callable(to_data) and callable(from_data):
        _registered[cls] = Form(
            lambda value: (to_data(value), None), lambda _, data, __: from_data(data)
        )
    elif to_data is not None or from_data is not None:
        raise UsageError("register_type needs a function for both to_data and from_data, or none.")
    elif kind_of(cls) == "opaque" and not _find(cls):
        if not _is_all_attributes(cls):
            raise UsageError(
                f"A {cls.__name__} holds more than its attributes. Give to_data and from_data."
            )
        _registered[cls] = _BY_ATTRIBUTES
    form_of.cache_clear()
    return cls


def _find(cls: type) -> Form | None:
    """The form of a class or of its nearest ancestor, if it has one."""
    for base in cls.__mro__:
        package = str(base.__module__).partition(".")[0]
        form = _registered.get(base) or _KNOWN.get(f"{package}.{base.__qualname__}")
        if form is _BY_ATTRIBUTES and not _is_all_attributes(cls):
            return None
        if form and (base is cls or form.covers_subclasses):
            # Such as numpy's float64, which is a float.
            is_plain_data = base not in _registered and kind_of(cls) in ("scalar", "text", "object")
            return None if is_plain_data else form
    return None


form_of = functools.lru_cache(maxsize=1024)(_find)


def _is_all_attributes(cls: type) -> bool:
    """False for a class that keeps state in C, as a lock does. Its instances are larger."""
    pointers = int(cls.__dictoffset__ > 0) + int(cls.__weakrefoffset__ > 0)
    for base in cls.__mro__:
        slots = vars(base).get("__slots__", ())
        names = [slots] if isinstance(slots, str) else slots
        pointers += len(set(names) - {"__dict__", "__weakref__"})
    expected = object.__basicsize__ + pointers * _POINTER_BYTES
    return cls.__basicsize__ <= expected and not cls.__itemsize__
