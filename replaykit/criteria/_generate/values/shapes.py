"""Whether the form of a reply is part of what the agent promises.

An object that the agent returns has fields that its caller relies on. JSON that a model wrapped
around its text, or copied from a tool, has none: another model says the same in prose.
"""

import enum

from replaykit._runs.values.paths import leaves
from replaykit._runs.values.tree import Plain, plain, text_of
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._generate.values.binary import is_binary
from replaykit.criteria._generate.values.cues import is_pause_id
from replaykit.criteria._generate.values.prose import is_remark
from replaykit.criteria._meaning.text import data_in
from replaykit.criteria._rules.rows import cells

_MOST_CELLS = 200


class Shape(enum.Enum):
    TEXT = enum.auto()
    FIELDS = enum.auto()
    ROWS = enum.auto()
    """A table that a tool returned."""


def shape_of_reply(evidence: Evidence, turn: int) -> Shape:
    reply = plain(evidence.run.turns[turn - 1].reply)
    data = data_in(reply)
    if is_binary(data):
        return Shape.FIELDS
    if data is None or isinstance(data, str):
        return Shape.TEXT
    is_copied = source_of_copy(evidence, turn) is not None
    if is_copied and isinstance(data, list):
        return Shape.ROWS if len(cells(data)) <= _MOST_CELLS else Shape.TEXT
    if isinstance(reply, str) and (is_copied or _is_one_sentence(data)):
        return Shape.TEXT
    return Shape.FIELDS


def source_of_copy(evidence: Evidence, turn: int) -> int | None:
    """The read of that turn whose result the reply is, word for word."""
    reply = _trimmed(plain(evidence.run.turns[turn - 1].reply))
    for index in reversed(range(evidence.end_of(turn - 1), evidence.end_of(turn))):
        if evidence.only_reads(index) and _trimmed(evidence.calls[index].plain_result) == reply:
            return index
    return None


def text_in_reply(evidence: Evidence, turn: int) -> str:
    """All that a text says. Of fields, the sentences that their rules leave free."""
    data = data_in(plain(evidence.run.turns[turn - 1].reply))
    if isinstance(data, str):
        return "" if is_binary(data) else data
    shape = shape_of_reply(evidence, turn)
    if shape is Shape.TEXT:
        return "\n".join(map(text_of, cells(data)))
    if shape is Shape.ROWS:
        return ""
    texts = [leaf for path, leaf in leaves(data) if isinstance(leaf, str) and not is_remark(path)]
    return "\n".join(text for text in texts if len(text.split()) > 3 and not is_binary(text))


def without_pause_ids(reply: Plain) -> Plain:
    """A structured reply, less the ids of calls that wait for approval, and what is under them."""
    ids = {leaf for path, leaf in leaves(reply) if isinstance(leaf, str) and is_pause_id(path)}

    def kept(value: Plain) -> Plain:
        if isinstance(value, list):
            return list(map(kept, value))
        if not isinstance(value, dict):
            return value
        lasting = {}
        for key, item in value.items():
            part = kept(item)
            is_id = key in ids or (isinstance(item, str) and item in ids)
            is_emptied = item and not part
            if not is_id and not is_emptied:
                lasting[key] = part
        return lasting

    return kept(reply) if ids else reply


def _is_one_sentence(data: Plain) -> bool:
    match [leaf for _, leaf in leaves(data)]:
        case [str(text)]:
            return len(text.split()) > 3 or text.endswith((".", "!", "。"))
    return False


def _trimmed(value: Plain) -> Plain:
    return data_in(value.strip()) if isinstance(value, str) else value
