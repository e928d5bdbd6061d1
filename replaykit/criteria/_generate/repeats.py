"""Whether the very same write again would do no harm.

It does none if the call plainly sets a state, or removes one record that it names. The verb alone
does not show that: `remove_user(id)` may be repeated, and `remove_stock(sku, quantity)` takes more
each time. In doubt a repeat counts, because a doubled write that passes is the worse mistake.
"""

from replaykit._runs.model import ToolCall
from replaykit._runs.values.paths import leaves
from replaykit._runs.values.tree import Plain
from replaykit.criteria._generate.values.cues import is_repeatable, is_write_verb
from replaykit.criteria._meaning.effects import is_identifier, is_named, name_words
from replaykit.criteria._meaning.notation import as_number
from replaykit.criteria._meaning.text import is_empty
from replaykit.criteria._meaning.version1 import word_set

_UPDATING = word_set("change edit mark modify patch rename replace update upsert")
_REMOVING = word_set("delete remove")
# These speak of a change from what is there, in an argument's name or as the value of its mode.
_STEPS = word_set(
    """add added additional adjust adjustment append change credit debit decrease decrement deduct
    delta diff difference extend extra inc increase increment insert minus offset plus prepend push
    relative remove shift subtract toggle"""
)
_MODES = "action|direction|kind|method|mode|op|operation|operator|type"
_QUANTITIES = word_set("count index position qty quantity units")
# Running totals, for which a number may as well be the change as the new value.
_TALLIES = word_set("balance counter credits inventory points quota score stock wallet")
# Once it is gone, another record is the last or the oldest.
_RANKS = word_set("earliest first last latest newest next oldest random recent top")
# To set one of these is to make another.
_MADE_BY_SETTING = word_set("alarm alert appointment meeting reminder timer up")


def may_repeat(call: ToolCall) -> bool:
    if not is_repeatable(call.name):
        return False
    tool = name_words(call.name.rpartition(".")[2])
    verb = next(filter(is_write_verb, tool))
    if verb == "run":
        return True
    given = [(path, value) for path, value in leaves(call.plain_args) if not is_empty(value)]
    # `put` stores under a key in one API, and adds to a cart or a queue in the next.
    if verb == "put" or any(_is_a_step(path, value) for path, value in given):
        return False
    if verb == "set":
        return _MADE_BY_SETTING.isdisjoint(tool) or any(map(is_identifier, call.plain_args))
    numbers = [path for path, value in given if _is_a_measure(path, value)]
    if verb in _UPDATING:
        return not any(_may_add_up(path, tool) for path in numbers)
    if _RANKS.intersection(tool) or (verb in _REMOVING and not given):
        return False
    # A number by itself names the record, as in `delete_invoice(invoice=7)`.
    return not numbers or (len(given) == 1 and not _may_add_up(numbers[0], tool))


def _is_a_step(path: str, value: Plain) -> bool:
    """As in `quantity_change=20`, `append=True`, `operation="add"` and `stock="+5"`."""
    if isinstance(value, str) and is_named(path, _MODES):
        return not _STEPS.isdisjoint(name_words(value))
    if value is not True and not _is_a_measure(path, value):
        return False
    if not _STEPS.isdisjoint(name_words(path)) or is_named(path, "by"):
        return True
    # With more digits, it is a telephone number.
    return isinstance(value, str) and value.startswith("+") and len(value) < 8


def _is_a_measure(path: str, value: Plain) -> bool:
    return as_number(value) is not None and not is_identifier(path)


def _may_add_up(path: str, tool: list[str]) -> bool:
    words = name_words(path)
    if "new" in words:
        return False
    return not _QUANTITIES.isdisjoint(words) or not _TALLIES.isdisjoint([*tool, *words])
