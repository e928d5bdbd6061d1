"""Make the inputs for a message that the recording does not have, or not at this point.

A recorded turn serves as the *template*. The inputs that hold the conversation, which are the
message and any history, get this trial's words in place of the recorded ones. The other inputs,
such as an attachment, go with the recorded turns that the message covers.

All of this is done on stored values, before they are turned back into the agent's own types.
"""

import re
from collections.abc import Sequence

from attrs import evolve, frozen

from replaykit._errors import UsageError
from replaykit._runs.model import Turn
from replaykit._runs.values.tree import Tree, Typed, map_text, nodes


@frozen
class Sent:
    """The trial's last turn."""

    arguments: dict[str, Tree]
    message: str | None
    reply: str | None = None


def template_for(turns: Sequence[Turn], covers: Sequence[int], message_input: str) -> int:
    """The number of the turn whose inputs show best how such a message is passed.

    Only a later turn shows how the history goes on. An image may travel inside the message's own
    input, so a message takes the fullest of the turns that it covers, or else the plainest of all.
    """

    def size(number: int) -> int:
        return len(list(nodes((turns[number - 1].arguments or {}).get(message_input))))

    if own := [number for number in covers if number > 1]:
        return max(own, key=size)
    later = [number for number, turn in enumerate(turns, 1) if number > 1 and turn.message]
    return min(later, key=size, default=1)


def other_inputs(turns: Sequence[Turn], covers: Sequence[int], latest: Sent) -> dict[str, Tree]:
    """An input that every turn has keeps its last value, unless some turn left it empty."""
    recorded = [turn.arguments or {} for turn in turns if turn.message]
    inputs = {}
    for name, value in latest.arguments.items():
        if all(name in each for each in recorded):
            inputs[name] = next((each[name] for each in recorded if _is_empty(each[name])), value)
    for number in covers:
        for name, value in (turns[number - 1].arguments or {}).items():
            if not _is_empty(value) or name not in inputs:
                inputs[name] = value
    return inputs


class Rewording:
    """*template* is a recorded turn, and *before* the one before it, if there is one."""

    def __init__(self, template: Turn, before: Turn | None, text: str | None, latest: Sent) -> None:
        self._template = template
        self._before = before or Turn()
        self._latest = latest
        self._now = _swap(template.message, text)
        self._earlier = _swap(self._before.message, latest.message)
        self._reply = _swap(self._before.reply, latest.reply)
        self._is_placed = not self._now

    def conversation_inputs(self, message_input: str, history_input: str) -> dict[str, Tree]:
        """Raises if the recording does not show where the words go."""
        carried = {carry.path.partition(".")[0] for carry in self._template.carried}
        inputs = {}
        for name, tree in (self._template.arguments or {}).items():
            # The user may have said the same twice, and a history then has the earlier one.
            swaps = self._reply | self._now | self._earlier
            if name == message_input:
                swaps |= self._now
            if name in carried:
                inputs[name] = self._swapped(tree, swaps)
            elif name in (message_input, history_input) or self._holds_history(tree):
                before = (self._before.arguments or {}).get(name)
                inputs[name] = self._grown(before, tree, self._latest.arguments.get(name), swaps)
        if not self._is_placed:
            raise UsageError(
                "The adaptive user cannot tell where its words go: no input of the golden holds "
                'the message as one text. Say which does, with @replaykit.agent(message="...").'
            )
        return inputs

    def _grown(self, before: Tree, now: Tree, sent: Tree, swaps: dict[str, str]) -> Tree:
        """A history that the caller builds anew for each turn grows from the one that we sent."""
        if isinstance(now, Typed) and isinstance(before, Typed) and isinstance(sent, Typed):
            return evolve(now, data=self._grown(before.data, now.data, sent.data, swaps))
        if isinstance(now, dict) and isinstance(before, dict) and isinstance(sent, dict):
            return {k: self._grown(before.get(k), v, sent.get(k), swaps) for k, v in now.items()}
        if not self._holds_history(now):
            return self._swapped(now, swaps)
        are_alike = isinstance(now, list | str) and type(before) is type(now) is type(sent)
        if are_alike and now[: len(before)] == before:
            return sent + self._swapped(now[len(before) :], swaps)
        if before is None and sent is None:
            return self._swapped(now, swaps)
        if before is None and isinstance(now, list) and isinstance(sent, list):
            return sent + self._swapped(now, swaps)
        raise UsageError(
            "The adaptive user cannot continue this history: in the golden, it does not simply "
            'grow from turn to turn. Replay this scenario with user = "scripted".'
        )

    def _holds_history(self, tree: Tree) -> bool:
        """Whether it has the exchange before the template's. One text may be all of that."""
        message, reply = self._before.message, self._before.reply
        if isinstance(tree, str):
            is_transcript = isinstance(reply, str) and reply in tree and tree != reply
            is_other = tree != self._template.message
            return bool(message and message in tree and is_transcript and is_other)
        texts = [node for _, node in nodes(tree) if isinstance(node, str)]
        if message and message == self._template.message:
            return texts.count(message) > 1 or (message in texts and reply in texts)
        return message in texts or any(map(self._holds_history, texts))

    def _swapped(self, tree: Tree, swaps: dict[str, str]) -> Tree:
        either = "|".join(map(re.escape, sorted(swaps, key=len, reverse=True)))

        def swap(match: re.Match[str]) -> str:
            self._is_placed |= match[0] in self._now
            return swaps[match[0]]

        def change(text: str) -> str:
            return re.sub(rf"(?<!\S)(?:{either})(?!\S)", swap, text)

        return map_text(tree, change) if swaps else tree


def _swap(old: Tree, new: str | None) -> dict[str, str]:
    return {old: new} if old and isinstance(old, str) and new is not None else {}


def _is_empty(tree: Tree) -> bool:
    return tree in (None, "", [], {})
