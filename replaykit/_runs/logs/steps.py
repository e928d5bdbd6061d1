"""A step of a trace, in no tracer's own terms, and what the formats need to make one."""

from typing import Any, Literal

from attrs import field, frozen

from replaykit._runs.logs.events import Event
from replaykit._runs.traffic import Json


@frozen(kw_only=True)
class Work:
    """What was done in a step: a model was asked, a tool ran, or anything else."""

    kind: Literal["model", "tool", "other"]
    input: Any = None
    """A model's request, a tool's arguments, or what an agent was given."""
    output: Any = None
    tool: str = ""
    call_id: Any = None
    beside: list[Event] = field(factory=list)
    """The tools and the tokens, where they are kept apart from the request and the response."""


@frozen(kw_only=True, eq=False)
class Step:
    """A span, an observation, or a line in a log of requests."""

    work: Work
    trace: str
    id: str = ""
    parent: str | None = None
    session: str | None = None
    start: float = 0.0
    error: str | None = None


def nested(attributes: Json, prefix: str) -> Any:
    """Rebuild the value that was flattened into `prefix.0.role`, `prefix.0.content` and so on."""
    root: Json = {}
    for key, value in attributes.items():
        if key.startswith(f"{prefix}."):
            *path, last = key.removeprefix(f"{prefix}.").split(".")
            table = root
            for name in path:
                table = table.setdefault(name, {})
            table[last] = value
    return _with_lists(root) if root else attributes.get(prefix)


def _with_lists(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if value and all(key.isdecimal() for key in value):
        return [_with_lists(value[key]) for key in sorted(value, key=int)]
    return {key: _with_lists(item) for key, item in value.items()}
