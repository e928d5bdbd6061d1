"""Which wrapped tool a model means, when the two have different names for it."""

import re
from collections.abc import Iterable

from replaykit._instrument import registry


def is_name_for(wire_name: str, ours: str) -> bool:
    """Providers allow no dots, and the model never sees the prefix of `wrap(name=...)`."""
    if ours in (wire_name, registry.WIRE_NAMES.get(wire_name)):
        return True
    steps = ours.split(".")
    return any(_flat(wire_name) == _flat("_".join(steps[at:])) for at in range(len(steps)))


def our_name(wire_name: str, others: Iterable[str] = ()) -> str | None:
    """The name of the tool, if this process has wrapped it or it is among the *others*."""
    if wire_name in registry.WIRE_NAMES:
        return registry.WIRE_NAMES[wire_name]
    if wire_name in (others := list(others)) or wire_name in registry.TOOLS:
        return wire_name
    for name in (*others, *list(registry.TOOLS)):
        if is_name_for(wire_name, name):
            return name
    paths = (wire_name, wire_name.replace("__", "."), wire_name.replace("_", ".", 1))
    return next(filter(registry.is_method, paths), None)


def _flat(name: str) -> str:
    return re.sub(r"[._-]+", "_", name)
