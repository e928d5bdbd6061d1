"""The form in which values are held once they have been encoded.

A tree is None, a bool, a 64-bit integer, a float, text, bytes, a list of trees, a dict from
text to trees, or a `Typed` node for anything else. It shares nothing mutable with the value
that it came from.

Two functions go through a whole tree, or through any JSON data: `walk` reads every part, and
`rebuild` makes a changed copy. `nodes` and `leaves` also give each part's dotted path, which takes
far longer.
"""

import enum
import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping, MutableMapping, MutableSequence
from typing import Any, Final, TypeAlias

from attrs import evolve, frozen

Tree: TypeAlias = Any
Plain: TypeAlias = Any
"""A tree reduced to what JSON can say. Criteria see values in this form."""

# Given a setting, `json.dumps` makes a new encoder for each value.
_JSON = json.JSONEncoder(ensure_ascii=False)


@frozen
class Typed:
    """A value of any class that JSON lacks."""

    kind: str
    """Which decoder rebuilds it."""
    cls: str
    """Its class, as `module:qualname`."""
    data: Tree
    """What a reader would call its content."""
    state: Tree = None
    """Whatever else it takes to rebuild it."""

    @property
    def class_name(self) -> str:
        return self.cls.rpartition(":")[2].rpartition("<locals>.")[2]


def plain(tree: Tree) -> Plain:
    """Return a tree's content, without the classes and the state that it takes to rebuild it."""
    match tree:
        case str():
            # Lone surrogates cannot be printed, nor written to a scenario file.
            return tree if tree.isascii() else tree.encode(errors="replace").decode()
        case dict():
            return {plain(key): plain(value) for key, value in tree.items()}
        case list():
            return [plain(item) for item in tree]
        case bytes():
            return f"<{len(tree)} bytes, sha256 {hashlib.sha256(tree).hexdigest()[:16]}>"
        case Typed(kind="mapping", data=list(pairs)):
            return {text_of(plain(key)): plain(value) for key, value in pairs}
        case Typed(kind="opaque" | "client", data=None):
            return f"<{tree.class_name}>"
        case Typed():
            return plain(tree.data)
    return tree


def text_of(value: Plain) -> str:
    """Return a text as it is, and any other plain value as JSON."""
    return value if isinstance(value, str) else _JSON.encode(value)


def shortened(value: Any, characters: int = 300, items: int = 30) -> Any:
    """Return plain data with each long text and list cut, so that it fits a model's context."""
    if isinstance(value, str) and len(value) > characters:
        return f"{value[:characters]}... ({len(value) - characters} more characters)"
    if isinstance(value, list):
        kept = [shortened(item, characters, items) for item in value[:items]]
        return [*kept, f"... ({len(value) - items} more)"] if len(value) > items else kept
    if isinstance(value, dict):
        return {key: shortened(item, characters, items) for key, item in value.items()}
    return value


def walk(tree: Tree) -> Iterator[Tree]:
    """Yield every part of a tree in reading order, parents first."""
    waiting = [tree]
    while waiting:
        yield (node := waiting.pop())
        if (cls := type(node)) is dict:
            waiting += reversed(node.values())
        elif cls is list:
            waiting += reversed(node)
        elif cls is Typed:
            waiting += [node.data] if node.state is None else [node.state, node.data]


def rebuild(tree: Tree, change: Callable[[Tree], Tree]) -> Tree:
    """Return a copy of a tree with *change* applied to every part, children before their parent.

    Keys stay as they are, and so does the inside of an upload or of a value that was not stored.
    """
    if isinstance(tree, dict):
        tree = {key: rebuild(item, change) for key, item in tree.items()}
    elif isinstance(tree, list):
        tree = [rebuild(item, change) for item in tree]
    elif isinstance(tree, Typed) and tree.kind not in ("upload", "opaque"):
        tree = evolve(tree, data=rebuild(tree.data, change))
    return change(tree)


def map_text(tree: Tree, change: Callable[[str], str]) -> Tree:
    """Return a copy of a tree with *change* applied to its texts, other than keys."""
    return rebuild(tree, lambda node: change(node) if isinstance(node, str) else node)


def nodes(tree: Tree, path: str = "") -> Iterator[tuple[str, Tree]]:
    """Yield every part of a tree with its dotted path, parents first."""
    yield path, tree
    if isinstance(tree, Typed):
        yield from nodes(tree.data, path)
        if tree.state is not None:
            yield from nodes(tree.state, path)
    elif isinstance(tree, dict | list):
        for child_path, child in _children(tree, path):
            yield from nodes(child, child_path)


def leaves(value: Plain, path: str = "") -> Iterator[tuple[str, Plain]]:
    """Yield each scalar and each empty container, with its path."""
    if isinstance(value, dict | list) and value:
        for child_path, child in _children(value, path):
            yield from leaves(child, child_path)
    else:
        yield path, value


def _children(container: dict[Any, Any] | list[Any], path: str) -> Iterator[tuple[str, Any]]:
    """Yield the items of the table or list that is at *path*, each with its own path."""
    items = container.items() if isinstance(container, dict) else enumerate(container)
    for key, child in items:
        yield (f"{path}.{key}" if path else str(key)), child


def with_part(tree: Tree, path: str, part: Tree) -> Tree:
    """Return a copy of a tree that has *part* at a dotted path."""
    if not path:
        return part
    if isinstance(tree, Typed):
        return evolve(tree, data=with_part(tree.data, path, part))
    key, _, rest = path.partition(".")
    copy = tree.copy()
    index = int(key) if isinstance(tree, list) else key
    copy[index] = with_part(tree[index], rest, part)
    return copy


def unstorable(tree: Tree, path: str) -> list[str]:
    """Name each part that could not be encoded, and say why."""
    if not any(type(node) is Typed and node.kind == "opaque" for node in walk(tree)):
        return []  # As for nearly every value, and to spell out the paths takes far longer.
    lost = []
    for where, node in nodes(tree, path):
        if isinstance(node, Typed) and node.kind == "opaque":
            lost.append(f"{where} (a {node.class_name}: {node.state})")
    return lost


# Dotted paths, such as `request.messages.-1.content`, into data and into live objects.
#
# Each step is a key of a mapping, a position in a list or tuple, or else an attribute. A path that
# leads nowhere gives `MISSING`, since None is a value like any other.


class _Missing(enum.Enum):
    MISSING = enum.auto()


MISSING: Final = _Missing.MISSING


def lookup(value: Any, path: str) -> Any:
    """Return what is at *path*, or MISSING. A key may itself contain dots, or be empty."""
    if type(value) is dict and path and path in value:  # As for nearly every agent's message.
        return value[path]
    return _follow(value, path.split(".") if path else [])


def _follow(value: Any, steps: list[str]) -> Any:
    """Return what a path's steps lead to. The longest key that they spell is tried first."""
    if not steps or value is MISSING:
        return value
    if isinstance(value, Mapping):
        for taken in range(len(steps), 0, -1):
            key = ".".join(steps[:taken])
            if key in value and (found := _follow(value[key], steps[taken:])) is not MISSING:
                return found
        return MISSING
    key, *rest = steps
    if isinstance(value, list | tuple) and re.fullmatch(r"-?\d+", key):
        index = int(key)
        return _follow(value[index], rest) if -len(value) <= index < len(value) else MISSING
    if value is None or type(value) in (str, int, float, bool, list):
        return MISSING
    return _follow(getattr(value, key, MISSING), rest)


def assign(value: Any, path: str, part: Any) -> None:
    """Put *part* at a path inside an object that is ours to change."""
    parent_path, _, key = path.rpartition(".")
    parent = lookup(value, parent_path)
    if isinstance(parent, MutableMapping):
        parent[key] = part
    elif isinstance(parent, MutableSequence):
        parent[int(key)] = part
    else:
        object.__setattr__(parent, key, part)


def keyed_leaves(value: Plain) -> Iterator[tuple[str | int, Plain]]:
    """Yield the leaves, each with its own key or index. That is far quicker than whole paths."""
    waiting: list[tuple[str | int, Plain]] = [("", value)]
    while waiting:
        key, node = waiting.pop()
        if isinstance(node, dict) and node:
            waiting += reversed(node.items())
        elif isinstance(node, list) and node:
            waiting += reversed(list(enumerate(node)))
        else:
            yield key, node


# How two structured values differ, for showing to a person. It never decides a verdict.
#
# deepdiff does the work. It lines up lists of scalars, so an item that was put in at the front is
# one difference, and not one for each item that it pushed along.


@frozen
class Difference:
    """One part that is not the same. On the side that lacks it, it is `MISSING`."""

    path: str
    """Dotted. It is empty if the values differ as a whole."""
    old: Plain
    new: Plain


def differences(old: Plain, new: Plain) -> list[Difference]:
    """Return the parts in which two values differ, in the order in which the values have them."""
    from deepdiff import DeepDiff
    from deepdiff.helper import notpresent

    report = DeepDiff(
        old,
        new,
        view="tree",
        ignore_private_variables=False,  # Or it skips the keys that start with two underscores.
        ignore_nan_inequality=True,
        threshold_to_diff_deeper=0,  # Or it gives up on tables that share few keys.
    )
    found = []
    for levels in report.values():
        for level in levels:
            steps = level.path(output_format="list")
            before = MISSING if level.t1 is notpresent else level.t1
            after = MISSING if level.t2 is notpresent else level.t2
            difference = Difference(".".join(map(str, steps)), before, after)
            found.append((_reading_order(steps, old, new), difference))
    found.sort(key=lambda pair: pair[0])
    return [difference for _, difference in found]


def _reading_order(steps: list[str | int], old: Plain, new: Plain) -> list[int]:
    """Return a key that sorts paths in reading order. The keys that only *new* has come last."""
    place = []
    for step in steps:
        if isinstance(step, int):
            place.append(step)
        else:
            keys = [key for side in (old, new) if isinstance(side, dict) for key in side]
            place.append(keys.index(step))
        old, new = _part(old, step), _part(new, step)
    return place


def _part(value: Plain, step: str | int) -> Plain:
    """Return the item at a key or an index, or None if there is none."""
    try:
        return value[step]
    except (LookupError, TypeError):
        return None
