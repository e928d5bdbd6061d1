"""Name classes, find them again without importing anything, and make instances without their code.

A recording holds a class as `module:qualname`. When a value is served, its class must exist in the
process already. Its constructor ran when the value was first made, and may convert, validate or
count, so it is never run again.
"""

import functools
import os
import sys
import types
from typing import Any

# Recordings hold these classes of ours under the names that they had then.
_MOVED = {"replaykit._runs.encode:UploadName": "replaykit._runs.values.encode:UploadName"}


def name_of(thing: Any) -> str:
    """`module:qualname`, with a script named as it would be imported."""
    return f"{importable(thing.__module__)}:{thing.__qualname__}"


def find_class(name: str) -> type | None:
    """The class of that name among those that exist now."""
    name = _MOVED.get(name, name)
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
    """A new instance, made by the nearest `__new__` that is not written in Python."""
    base: Any = cls
    while not isinstance(vars(base).get("__new__"), types.BuiltinFunctionType):
        base = base.__base__  # The ancestor that decides the layout, which the MRO may put late.
    return base.__new__(cls, *args)


def attributes_of(value: Any) -> dict[str, Any]:
    """What is in an instance's `__dict__` and in its slots."""
    state: Any = object.__getstate__(value)
    in_dict, in_slots = state if isinstance(state, tuple) else (state, None)
    return {**(in_dict or {}), **(in_slots or {})}


def with_attributes(value: Any, attributes: dict[str, Any]) -> Any:
    """Set attributes, even on an instance that is frozen."""
    for name, item in attributes.items():
        object.__setattr__(value, name, item)
    return value


def _in_module(module: str, qualname: str) -> type | None:
    found: Any = sys.modules.get(module)
    for part in qualname.split("."):
        # Not getattr: a module's `__getattr__` may import.
        found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) else None


@functools.lru_cache(maxsize=4)
def _script_name(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def importable(module: str) -> str:
    if module not in ("__main__", "__mp_main__"):
        return module
    main = sys.modules[module]
    if spec := getattr(main, "__spec__", None):
        return str(spec.name)
    return _script_name(getattr(main, "__file__", None) or "__main__")


def _all_classes() -> list[type]:
    """Every class, with siblings in the order of their definition."""
    found: list[type] = [object]
    seen = {id(object)}
    for cls in found:
        children: list[type] = type.__subclasses__(cls)
        for child in children:
            if id(child) not in seen:
                seen.add(id(child))
                found.append(child)
    return found
