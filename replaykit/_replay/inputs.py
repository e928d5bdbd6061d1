"""Make each turn's inputs for a trial, which continues its own conversation.

A recorded turn has the agent's arguments as they were. `Inputs` gives the trial those, with a
thread id and uploads of its own, and with its own replies in the history.

A chat, a written scenario and an imported log have only texts, from which the `Composer` makes
arguments. The agent's declaration says where a text goes, and whether it takes a history or a
thread id. If the agent keeps the history itself, in the list that it was given or in one that it
returns, that list goes into the next turn.

The adaptive user says things that the recording does not have, or not at that point. A recorded
turn then serves as the *template*. The inputs that hold the conversation, which are the message and
any history, get this trial's words in place of the recorded ones. The other inputs, such as an
attachment, go with the recorded turns that the message covers.
"""

import copy
import re
import typing
import uuid
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from attrs import evolve, frozen

from replaykit._errors import UsageError
from replaykit._intercept.specs import AgentSpec
from replaykit._replay.fresh import FreshValues
from replaykit._replay.targets import Target
from replaykit._run.classes import kind_of
from replaykit._run.convert import convert
from replaykit._run.decode import decode, view
from replaykit._run.messages import is_transcript, members
from replaykit._run.model import Turn
from replaykit._run.tree import MISSING, Tree, Typed, assign, lookup, map_text, nodes, plain
from replaykit._suite.scenario import Scenario


class Inputs:
    """Makes the arguments of one trial's turns. Call `heard` between one turn and the next."""

    def __init__(self, scenario: Scenario, target: Target, fresh: FreshValues) -> None:
        golden = scenario.basis
        self._turns = golden.turns
        self._payload = scenario.payload
        self._spec: AgentSpec = target.spec
        self._provided = set(target.fixtures)
        self._fresh = fresh
        self._history_input = _root(target.spec.history or golden.history or "")
        self._threads = {*golden.refreshed, target.spec.thread or ""} - {""}
        for turn in golden.turns:
            self._threads -= {path for path, node in nodes(turn.arguments) if _is_upload(node)}

        self._template = Turn()
        """The recorded turn that the last inputs were made from."""
        self._sent = _Sent({}, None)
        self._previous: dict[str, Any] = {}
        """The last turn's `inputs` and `result`, from which a history may be carried."""
        self._own_replies: dict[str, str] = {}

    @cached_property
    def _composer(self) -> "Composer":
        return Composer(self._spec)

    def for_turn(self, number: int) -> dict[str, Any]:
        """Return the arguments for a turn of the scenario, counted from 1."""
        turn = self._turns[number - 1]
        if turn.arguments is None:
            text = None if turn.message is None and self._payload else turn.message or ""
            return self._composed(self._fresh.follow(text))
        history = {self._history_input, *(_root(carry.path) for carry in turn.carried)}
        self._refresh_threads(turn)
        trees = {}
        for name, tree in turn.arguments.items():
            own = self._with_own_replies(tree) if name in history else tree
            trees[name] = self._fresh.follow(own)
        inputs = self._decoded(turn, trees, self._fresh.follow(turn.message))
        if self._keeps_history:
            self._composer.start_from(inputs)
        return inputs

    def for_adaptive_turn(self, text: str | None, covers: Sequence[int]) -> dict[str, Any]:
        """Return the arguments for a message that stands for the recorded turns in *covers*."""
        if self._turns[0].arguments is None:
            return self._composed(text)
        turns = [self._with_fresh_values(turn) for turn in self._turns]
        message_input = self._message_input()
        number = _template_for(turns, covers, message_input)
        before = turns[number - 2] if number > 1 else None
        text = turns[number - 1].message if text is None else text
        rewording = _Rewording(turns[number - 1], before, text, self._sent)
        trees = _other_inputs(turns, covers, self._sent)
        for name, tree in list(trees.items()):
            if not covers and self._is_optional_upload(name, tree):
                del trees[name]
        trees |= rewording.conversation_inputs(message_input, self._history_input)
        inputs = self._decoded(self._turns[number - 1], trees, text)
        if self._keeps_history:
            self._composer.add_history(text, inputs)
        return inputs

    def renamed(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """Give the inputs that the agent no longer takes to its parameters that lack a value."""
        signature = self._spec.signature
        gone = [name for name in inputs if not signature.accepts(name)]
        required = []
        for name, parameter in signature.named.items():
            is_filled = name in inputs or name in self._provided
            if not is_filled and parameter.default is parameter.empty:
                required.append(name)
        if len(gone) != len(required):
            return inputs
        new_names = dict(zip(gone, required, strict=True))
        return {new_names.get(name, name): value for name, value in inputs.items()}

    def heard(self, result: Any, reply: Any) -> None:
        """Take note of what the agent returned for the last inputs, and of the reply in that."""
        self._previous["result"] = result
        self._fresh.learn_pauses(plain(self._template.reply), reply)
        if self._keeps_history:
            self._composer.heard(self._sent.message, self._previous["inputs"], result, reply)
        if isinstance(reply, str):
            self._sent = evolve(self._sent, reply=reply)
            if isinstance(recorded := self._template.reply, str) and recorded:
                self._own_replies[recorded] = reply

    @property
    def _keeps_history(self) -> bool:
        """Whether no recorded turn shows how the history goes on, so that the composer keeps it."""
        return self._turns[0].arguments is None or len(self._turns) == 1

    def _composed(self, text: str | None) -> dict[str, Any]:
        """Return the arguments for a turn that has only a text."""
        inputs = self._composer.inputs(text, copy.deepcopy(self._payload))
        self._sent, self._previous = _Sent({}, text), {"inputs": inputs}
        return inputs

    def _decoded(self, template: Turn, trees: dict[str, Tree], text: str | None) -> dict[str, Any]:
        """Turn stored inputs into the agent's own values, with this trial's history and ids."""
        inputs = {}
        for name, tree in trees.items():
            if name not in self._provided and name not in self._spec.ignore:
                inputs[name] = decode(tree, f"the input {name}", self._fresh.upload)
        for carry in template.carried:
            if _root(carry.path) in inputs:
                added = lookup(inputs, carry.path)
                assign(inputs, carry.path, self._carried_history(carry.source, added))
        for path, thread in self._refresh_threads(template).items():
            assign(inputs, path, thread)
        self._template, self._sent, self._previous = (
            template,
            _Sent(trees, text),
            {"inputs": inputs},
        )
        return inputs

    def _refresh_threads(self, turn: Turn) -> dict[str, Any]:
        """Return this trial's thread ids by path. From now on they replace the old in any text."""
        threads = {}
        for path in self._threads:
            if (old := lookup(view(turn.arguments), path)) not in (None, MISSING):
                threads[path] = self._fresh.thread(old)
        return threads

    def _with_fresh_values(self, turn: Turn) -> Turn:
        """Return a recorded turn with this trial's ids in place of the golden's."""
        parts = self._fresh.follow([turn.message, turn.arguments, turn.reply])
        return evolve(turn, message=parts[0], arguments=parts[1], reply=parts[2])

    def _message_input(self) -> str:
        """Return the input that holds the message, by the name that it was recorded under."""
        recorded = self._turns[0].arguments or {}
        if (name := _root(self._spec.message_path or "")) in recorded:
            return name
        return next((key for key, tree in recorded.items() if tree == self._turns[0].message), "")

    def _is_optional_upload(self, name: str, tree: Tree) -> bool:
        parameter = self._spec.signature.named.get(name)
        is_optional = parameter is not None and parameter.default is not parameter.empty
        return is_optional and any(_is_upload(node) for _, node in nodes(tree))

    def _with_own_replies(self, tree: Tree) -> Tree:
        """Put this trial's earlier replies into a history, in place of the golden's."""

        def change(text: str) -> str:
            if text in self._own_replies:
                return self._own_replies[text]
            for old, new in self._own_replies.items():
                if " " in old:
                    text = text.replace(old, new)
            return text

        return map_text(tree, change)

    def _carried_history(self, source: str, added: list[Any] | None) -> Any:
        """Return the history that the last turn left at *source*, with what the caller added."""
        value = lookup(self._previous, source)
        if value is MISSING or (added and not isinstance(value, list)):
            raise UsageError(
                f"In the golden, each turn's history came from {source} of the turn before, which "
                "is missing in this trial. Record the scenario again."
            )
        if added:
            value.extend(added)
        return value


def _root(path: str) -> str:
    """Return the input that a path leads into."""
    return path.partition(".")[0]


def _is_upload(node: Tree) -> bool:
    return isinstance(node, Typed) and node.kind == "upload"


class Composer:
    """Makes an agent's arguments from texts, and keeps the history that it expects back."""

    def __init__(self, spec: AgentSpec) -> None:
        self._spec = spec
        self._thread = str(uuid.uuid4())
        self._history: list[Any] = []
        self._sent = 0
        """How long the history was when it was last handed to the agent."""
        self._unanswered: dict[str, str] | None = None
        """The message that `inputs` last put into the history, until the agent has answered."""
        self._message_list = _message_list(spec)

    def inputs(self, text: str | None, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments for a turn: the text, and the JSON data or files *given*."""
        spec, data = self._spec, dict(given)
        if text is not None and callable(spec.message):
            made = spec.message(text)
            data |= made if self._are_arguments(made) else {self._first_parameter(): made}
        elif text is not None and self._message_list:
            self._unanswered = {"role": "user", "content": text}
            self._history.append(self._unanswered)
        elif text is not None:
            if spec.message_path is None:
                raise UsageError(
                    f"It is not clear which parameter of {spec.name} takes the user's text. "
                    'Say so with @replaykit.agent(message="request.text").'
                )
            _put(data, spec.message_path, text)
        if (path := self._history_path) and lookup(data, path) is MISSING:
            _put(data, path, self._history)
        if spec.thread and lookup(data, spec.thread) is MISSING:
            is_int = spec.signature.hint(spec.thread) is int and "." not in spec.thread
            _put(data, spec.thread, uuid.UUID(self._thread).int % 2**31 if is_int else self._thread)
        self._sent = len(self._history)
        return {name: self._converted(name, value) for name, value in data.items()}

    def forget_unanswered(self) -> None:
        """Take a message out of the history if the agent could not be given it."""
        if self._history and self._history[-1] is self._unanswered:
            self._history.pop()

    def start_from(self, inputs: dict[str, Any]) -> None:
        """Take the history from the arguments of a recorded turn, before the agent gets them."""
        if (path := self._history_path) and isinstance(held := lookup(inputs, path), list):
            self._history, self._sent = held, len(held)

    def add_history(self, text: str | None, inputs: dict[str, Any]) -> None:
        """Put the history into arguments that were made in another way."""
        if path := self._history_path:
            if self._message_list:
                self._history.append({"role": "user", "content": text})
            assign(inputs, path, self._history)
            self._sent = len(self._history)

    def heard(self, text: str | None, inputs: dict[str, Any], result: Any, reply: Any) -> None:
        """Take the history from the agent if it keeps one. Otherwise add the exchange to it."""
        self._unanswered = None
        if self._history_path is None:
            return
        held = [result, *members(result).values(), lookup(inputs, self._history_path)]
        longer = [each for each in held if isinstance(each, list) and len(each) > self._sent]
        if own := [each for each in longer if is_transcript(each) or each is held[-1]]:
            self._history = own[0]
            return
        if not self._message_list:
            self._history.append({"role": "user", "content": text})
        self._history.append({"role": "assistant", "content": reply})

    @property
    def _history_path(self) -> str | None:
        return self._message_list or self._spec.history

    def _are_arguments(self, made: Any) -> bool:
        """Check whether a `message=` function has made all the arguments, or only the first."""
        return isinstance(made, Mapping) and all(map(self._spec.signature.accepts, made))

    def _first_parameter(self) -> str:
        return next(name for name in self._spec.signature.named if name not in self._spec.provide)

    def _converted(self, name: str, value: Any) -> Any:
        """Convert JSON data to the type that its parameter is annotated with."""
        hint = self._spec.signature.hint(name) if name in self._spec.signature.named else Any
        if value is self._history and not any(map(_is_record, typing.get_args(hint))):
            return value
        if hint is Any or type(value) not in (dict, list, str, int, float, bool):
            return value
        try:
            return convert(value, hint)
        except UsageError as error:
            raise UsageError(
                f"The input does not fit {name} of {self._spec.name}: {error}"
            ) from None


def _message_list(spec: AgentSpec) -> str | None:
    """Return the path of the list of messages that the text belongs in, if there is one."""
    path = spec.message_path or ""
    if indexed := re.match(r"(.+?)\.-?\d+(\.|$)", path):
        return indexed[1]
    hint = spec.signature.hint(path) if path in spec.signature.named else None
    if path == spec.history or (typing.get_origin(hint) or hint) in (list, Sequence):
        return path
    return None


def _is_record(hint: Any) -> bool:
    return isinstance(hint, type) and kind_of(hint) in ("model", "object")


def _put(data: dict[str, Any], path: str, value: Any) -> None:
    """Set a value at a dotted path, in copies of the dicts on the way."""
    key, _, rest = path.partition(".")
    if not rest:
        data[key] = value
    elif isinstance(inner := data.get(key, {}), dict):
        data[key] = dict(inner)
        _put(data[key], rest, value)


# Inputs for the adaptive user's words. All of this is done on stored values.


@frozen
class _Sent:
    """The trial's last turn."""

    arguments: dict[str, Tree]
    message: str | None
    reply: str | None = None


def _template_for(turns: Sequence[Turn], covers: Sequence[int], message_input: str) -> int:
    """Return the number of the turn whose inputs show best how such a message is passed.

    Only a later turn shows how the history goes on. An image may travel inside the message's own
    input, so a message takes the fullest of the turns that it covers, or else the plainest of all.
    """

    def size(number: int) -> int:
        return len(list(nodes((turns[number - 1].arguments or {}).get(message_input))))

    if own := [number for number in covers if number > 1]:
        return max(own, key=size)
    later = [number for number, turn in enumerate(turns, 1) if number > 1 and turn.message]
    return min(later, key=size, default=1)


def _other_inputs(turns: Sequence[Turn], covers: Sequence[int], latest: _Sent) -> dict[str, Tree]:
    """Return the inputs that go beside a message: those of the turns that it covers.

    An input that every turn has keeps its last value, unless some turn left it empty.
    """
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


class _Rewording:
    """Puts new words into a recorded turn, the *template*. *before* is the turn before it."""

    def __init__(
        self, template: Turn, before: Turn | None, text: str | None, latest: _Sent
    ) -> None:
        self._template = template
        self._before = before or Turn()
        self._latest = latest
        self._now = _replacement(template.message, text)
        self._earlier = _replacement(self._before.message, latest.message)
        self._reply = _replacement(self._before.reply, latest.reply)
        self._is_placed = not self._now

    def conversation_inputs(self, message_input: str, history_input: str) -> dict[str, Tree]:
        """Return the message and history inputs. Raises if it is unclear where the words go."""
        carried = {carry.path.partition(".")[0] for carry in self._template.carried}
        inputs = {}
        for name, tree in (self._template.arguments or {}).items():
            # The user may have said the same twice, and a history then has the earlier one.
            swaps = self._reply | self._now | self._earlier
            if name == message_input:
                swaps |= self._now
            if name in carried:
                inputs[name] = self._replaced(tree, swaps)
            elif name in (message_input, history_input) or self._holds_history(tree):
                before = (self._before.arguments or {}).get(name)
                inputs[name] = self._extended_history(
                    before, tree, self._latest.arguments.get(name), swaps
                )
        if not self._is_placed:
            raise UsageError(
                "The adaptive user cannot tell which argument takes its message, because no input "
                "of the golden is a single text. Name the argument with "
                '@replaykit.agent(message="...").'
            )
        return inputs

    def _extended_history(self, before: Tree, now: Tree, sent: Tree, swaps: dict[str, str]) -> Tree:
        """Add to the history that we *sent* what the golden's gained from *before* to *now*."""
        if isinstance(now, Typed) and isinstance(before, Typed) and isinstance(sent, Typed):
            return evolve(now, data=self._extended_history(before.data, now.data, sent.data, swaps))
        if isinstance(now, dict) and isinstance(before, dict) and isinstance(sent, dict):
            return {
                k: self._extended_history(before.get(k), v, sent.get(k), swaps)
                for k, v in now.items()
            }
        if not self._holds_history(now):
            return self._replaced(now, swaps)
        are_alike = isinstance(now, list | str) and type(before) is type(now) is type(sent)
        if are_alike and now[: len(before)] == before:
            return sent + self._replaced(now[len(before) :], swaps)
        if before is None and sent is None:
            return self._replaced(now, swaps)
        if before is None and isinstance(now, list) and isinstance(sent, list):
            return sent + self._replaced(now, swaps)
        raise UsageError(
            "The adaptive user cannot continue this conversation, because in the golden each "
            "turn's history is not just the previous one plus new messages. Set user = "
            '"scripted" in this scenario\'s file.'
        )

    def _holds_history(self, tree: Tree) -> bool:
        """Check whether an input has the exchange before the template's, perhaps as one text."""
        message, reply = self._before.message, self._before.reply
        if isinstance(tree, str):
            is_transcript = isinstance(reply, str) and reply in tree and tree != reply
            is_other = tree != self._template.message
            return bool(message and message in tree and is_transcript and is_other)
        texts = [node for _, node in nodes(tree) if isinstance(node, str)]
        if message and message == self._template.message:
            return texts.count(message) > 1 or (message in texts and reply in texts)
        return message in texts or any(map(self._holds_history, texts))

    def _replaced(self, tree: Tree, swaps: dict[str, str]) -> Tree:
        """Replace recorded words with this trial's, and note whether the new message went in."""
        either = "|".join(map(re.escape, sorted(swaps, key=len, reverse=True)))

        def swap(match: re.Match[str]) -> str:
            self._is_placed |= match[0] in self._now
            return swaps[match[0]]

        def change(text: str) -> str:
            return re.sub(rf"(?<!\S)(?:{either})(?!\S)", swap, text)

        return map_text(tree, change) if swaps else tree


def _replacement(old: Tree, new: str | None) -> dict[str, str]:
    """Return `{old: new}` if there is a text to replace, and else nothing."""
    return {old: new} if old and isinstance(old, str) and new is not None else {}


def _is_empty(tree: Tree) -> bool:
    return tree in (None, "", [], {})
