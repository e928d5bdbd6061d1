"""Naming classes and functions, and finding classes again without importing anything."""

import os
import sys
from typing import Any

# Recordings hold these classes of ours under the names that they had then.
_MOVED = {"replaykit._runs.encode:UploadName": "replaykit._runs.values.encode:UploadName"}


def name_of(thing: Any) -> str:
    """`module:qualname`, with a script named as it would be imported."""
    return f"{_importable(thing.__module__)}:{thing.__qualname__}"


def find_class(name: str) -> type | None:
    """The class of that name among those that exist now."""
    name = _MOVED.get(name, name)
    module, _, qualname = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in qualname.split("."):
        # Not getattr: a module's `__getattr__` may import.
        found = getattr(found, "__dict__", {}).get(part)
    if isinstance(found, type):
        return found
    # No module leads to a class made inside a function, or in the script that is running.
    namesakes = [cls for cls in _all_classes() if cls.__qualname__ == qualname]
    return next((cls for cls in reversed(namesakes) if name_of(cls) == name), None)


def _importable(module: str) -> str:
    if module not in ("__main__", "__mp_main__"):
        return module
    main = sys.modules[module]
    if spec := getattr(main, "__spec__", None):
        return str(spec.name)
    return os.path.splitext(os.path.basename(getattr(main, "__file__", None) or "__main__"))[0]


def _all_classes() -> list[type]:
    """Every class, with siblings in the order of their definition."""
    found: list[type] = [object]
    seen = {id(object)}
    for cls in found:
        subclasses: list[type] = type.__subclasses__(cls)
        children = [child for child in subclasses if id(child) not in seen]
        seen.update(map(id, children))
        found += children
    return found
