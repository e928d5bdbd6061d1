"""The form in which values are held once they have been encoded.

A tree is None, a bool, a 64-bit integer, a float, text, bytes, a list of trees, a dict from
text to trees, or a `Typed` node for anything else. It shares nothing mutable with the value
that it came from.
"""

import hashlib
import json
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from attrs import evolve, frozen

Tree: TypeAlias = Any
Plain: TypeAlias = Any
"""A tree reduced to what JSON can say. Criteria see values in this form."""

# Given a setting, `json.dumps` makes a new encoder for each value.
_JSON = json.JSONEncoder(ensure_ascii=False)


@frozen
class Typed:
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
    """A tree's content, without the classes and the state that it takes to rebuild it."""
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
    """All that a plain value says, as one text."""
    return value if isinstance(value, str) else _JSON.encode(value)


def nodes(tree: Tree, path: str = "") -> Iterator[tuple[str, Tree]]:
    """Every part of a tree with its dotted path, parents first."""
    yield path, tree
    if isinstance(tree, Typed):
        yield from nodes(tree.data, path)
        if tree.state is not None:
            yield from nodes(tree.state, path)
    elif isinstance(tree, dict | list):
        for child_path, child in children(tree, path):
            yield from nodes(child, child_path)


def children(container: dict[Any, Any] | list[Any], path: str) -> Iterator[tuple[str, Any]]:
    """The items of the table or list that is at *path*, each with its own path."""
    items = container.items() if isinstance(container, dict) else enumerate(container)
    for key, child in items:
        yield (f"{path}.{key}" if path else str(key)), child


def map_text(tree: Tree, change: Callable[[str], str]) -> Tree:
    """A copy of a tree with *change* applied to its texts, other than keys."""
    match tree:
        case str():
            return change(tree)
        case dict():
            return {key: map_text(value, change) for key, value in tree.items()}
        case list():
            return [map_text(item, change) for item in tree]
        case Typed(kind="upload" | "opaque"):
            return tree
        case Typed():
            return evolve(tree, data=map_text(tree.data, change))
    return tree


def without_contents(tree: Tree, classes: frozenset[str], why: str) -> Tree:
    """A copy of a tree in which each instance of those classes is known only by its class."""
    match tree:
        case dict():
            return {key: without_contents(item, classes, why) for key, item in tree.items()}
        case list():
            return [without_contents(item, classes, why) for item in tree]
        case Typed() if tree.cls in classes:
            return Typed("opaque", tree.cls, None, why)
        case Typed():
            return evolve(tree, data=without_contents(tree.data, classes, why))
    return tree


def with_part(tree: Tree, path: str, part: Tree) -> Tree:
    """A copy of a tree that has *part* at a dotted path."""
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
    if not any(node.kind == "opaque" for node in typed_nodes(tree)):
        return []  # As for nearly every value, and to spell out the paths takes far longer.
    lost = []
    for where, node in nodes(tree, path):
        if isinstance(node, Typed) and node.kind == "opaque":
            lost.append(f"{where} (a {node.class_name}: {node.state})")
    return lost


def typed_nodes(tree: Tree) -> Iterator[Typed]:
    """Every `Typed` node of a tree, in no particular order."""
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if type(node) is dict:
            waiting += node.values()
        elif type(node) is list:
            waiting += node
        elif type(node) is Typed:
            yield node
            waiting += node.data, node.state
