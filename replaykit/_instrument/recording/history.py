"""Tell which of a turn's inputs merely continue the turn before."""

from collections.abc import Iterator
from typing import Any

from attrs import frozen

from replaykit._runs.model import Carry
from replaykit._runs.replies import members
from replaykit._runs.values.encode import Budget, encode
from replaykit._runs.values.kinds import kind_of
from replaykit._runs.values.paths import MISSING, lookup
from replaykit._runs.values.tree import Tree, with_part


@frozen
class Leftover:
    """An object that the caller had when a turn ended, and what it held then."""

    source: str
    value: Any
    tree: Tree


def leftovers(
    inputs: dict[str, Any], result: Any, history: str | None, budget: Budget | None
) -> list[Leftover]:
    held = {f"inputs.{path}": lookup(inputs, path) for path in _paths(inputs, history)}
    held |= {"result": result} | {f"result.{key}": part for key, part in members(result).items()}
    return [
        Leftover(source, value, encode(value, budget=budget))
        for source, value in held.items()
        if _can_grow(value)
    ]


def continued(
    inputs: dict[str, Any], trees: dict[str, Tree], before: list[Leftover], history: str | None
) -> tuple[dict[str, Tree], tuple[Carry, ...]]:
    """The inputs without what they carry over from *before*, and where to find that."""
    carried = []
    for path in _paths(inputs, history):
        value = lookup(inputs, path)
        candidates = [each for each in before if path == history or each.value is value]
        now = encode(value) if candidates else None
        fitting = [each for each in candidates if _starts(now, each.tree)]
        if fitting:
            best = max(fitting, key=lambda each: (_length(each.tree), each.value is value))
            added = now[len(best.tree) :] if isinstance(now, list) else None
            trees = with_part(trees, path, added)
            carried.append(Carry(path, best.source))
    return trees, tuple(carried)


def _paths(inputs: dict[str, Any], history: str | None) -> Iterator[str]:
    if history and lookup(inputs, history) is not MISSING:
        yield history
    yield from (name for name in inputs if name != (history or "").partition(".")[0])


def _can_grow(value: Any) -> bool:
    kinds = ("sequence", "mapping", "object", "model")
    return kind_of(type(value)) in kinds and not isinstance(value, tuple)


def _length(tree: Tree) -> int:
    return len(tree) if isinstance(tree, list) else 0


def _starts(now: Tree, earlier: Tree) -> bool:
    both_lists = isinstance(now, list) and isinstance(earlier, list)
    return bool(now[: len(earlier)] == earlier if both_lists else now == earlier)
