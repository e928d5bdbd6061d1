"""How two structured values differ, for showing to a person. It never decides a verdict.

deepdiff does the work. It lines up lists of scalars, so an item that was put in at the front is
one difference, and not one for each item that it pushed along.
"""

from attrs import frozen

from replaykit._runs.values.paths import MISSING
from replaykit._runs.values.tree import Plain


@frozen
class Difference:
    """One part that is not the same. On the side that lacks it, it is `MISSING`."""

    path: str
    """Dotted. It is empty if the values differ as a whole."""
    old: Plain
    new: Plain


def differences(old: Plain, new: Plain) -> list[Difference]:
    """The parts in which two values differ, in the order in which the values have them."""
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
            found.append((_place(steps, old, new), difference))
    found.sort(key=lambda pair: pair[0])
    return [difference for _, difference in found]


def _place(steps: list[str | int], old: Plain, new: Plain) -> list[int]:
    """Where a path comes in reading order. The keys that only *new* has come last."""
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
    try:
        return value[step]
    except (LookupError, TypeError):
        return None
