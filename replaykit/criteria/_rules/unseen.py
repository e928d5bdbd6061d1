"""Values that a run holds only a stand-in for, so that a rule cannot tell right from wrong.

Any account that was redacted reads `<secret:1>`, and any socket `<socket>`. Such a value is equal
to the golden's whatever it was, so a check that meets one says that it did not compare it.
"""

from collections.abc import Iterator

from replaykit._runs.values.paths import lookup
from replaykit._runs.values.tree import Tree, Typed, nodes, plain
from replaykit.criteria._meaning.versions import Words, at_least_2
from replaykit.criteria._rules.values import (
    Absent,
    Anything,
    Fields,
    Reference,
    Rule,
    named_values,
    overlap,
)


def uncompared(rules: Fields, tree: Tree, words: Words) -> Iterator[str]:
    """For each stand-in that one of the rules is applied to: its path, and why it is there."""
    # Within one run, one secret has one placeholder, so a reference does compare it.
    compared = {
        path: rule
        for path, rule in rules.by_path.items()
        if not isinstance(rule, Anything | Absent | Reference)
    }
    redacted = at_least_2(words).redacted
    for path, node in nodes(tree) if compared else ():
        is_lost = isinstance(node, Typed) and node.kind == "opaque"
        if not is_lost and not (isinstance(node, str) and redacted.search(node)):
            continue
        applied = [rule for ruled, rule in compared.items() if overlap(ruled, path)]
        if applied and is_lost:
            yield f"{path} could not be stored (a {node.class_name})".lstrip()
        elif applied and (redacted.fullmatch(node) or _names_a_secret(applied, words)):
            yield f"{path} is redacted".lstrip()


def once_unstorable(rules: Fields, tree: Tree) -> dict[str, str]:
    """By path, the class of each value that can be stored now, but whose rule is a stand-in."""
    classes = {}
    for path in rules.stand_ins:
        node = lookup(tree, path)
        if not isinstance(node, Typed):
            continue
        stand_in = f"<{node.class_name}>"
        if rules.by_path[path].literals() == [stand_in] and plain(node) != stand_in:
            classes[path] = node.class_name
    return classes


def _names_a_secret(rules: list[Rule], words: Words) -> bool:
    """A secret in passing, in a text whose rules are about other things, takes nothing away."""
    return any(at_least_2(words).redacted.search(str(value)) for value in named_values(rules))
