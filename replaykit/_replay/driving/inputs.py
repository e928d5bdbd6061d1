"""Rebuild each turn's inputs for a trial, which continues its own conversation.

A recorded turn has the agent's arguments as they were. The trial gets those, with a thread id and
uploads of its own, and with its own replies in the history. A written or imported turn has only a
text, from which the `Composer` makes arguments. For the adaptive user's words, see `rewording`.
"""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from attrs import evolve

from replaykit._errors import UsageError
from replaykit._instrument.specs import AgentSpec
from replaykit._replay.driving.composer import Composer
from replaykit._replay.driving.rewording import Rewording, Sent, other_inputs, template_for
from replaykit._replay.driving.targets import Target
from replaykit._replay.serving.fresh import FreshValues
from replaykit._reports.scenario import Scenario
from replaykit._runs.model import Turn
from replaykit._runs.values.decode import decode, view
from replaykit._runs.values.paths import MISSING, assign, lookup
from replaykit._runs.values.tree import Tree, Typed, map_text, nodes, plain


class Inputs:
    """Call `heard` between one turn and the next."""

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
        self._sent = Sent({}, None)
        self._previous: dict[str, Any] = {}
        """The last turn's `inputs` and `result`, from which a history may be carried."""
        self._own_replies: dict[str, str] = {}

    @cached_property
    def _composer(self) -> Composer:
        return Composer(self._spec)

    def for_turn(self, number: int) -> dict[str, Any]:
        """Those of a recorded turn, in its place."""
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
        """Those for a message that stands for some recorded turns, or for none."""
        if self._turns[0].arguments is None:
            return self._composed(text)
        turns = [self._followed(turn) for turn in self._turns]
        message_input = self._message_input()
        number = template_for(turns, covers, message_input)
        before = turns[number - 2] if number > 1 else None
        text = turns[number - 1].message if text is None else text
        rewording = Rewording(turns[number - 1], before, text, self._sent)
        trees = other_inputs(turns, covers, self._sent)
        for name, tree in list(trees.items()):
            if not covers and self._is_optional_upload(name, tree):
                del trees[name]
        trees |= rewording.conversation_inputs(message_input, self._history_input)
        inputs = self._decoded(self._turns[number - 1], trees, text)
        if self._keeps_history:
            self._composer.add_history(text, inputs)
        return inputs

    def renamed(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """A parameter that was renamed since the recording is the one left without a value."""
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
        inputs = self._composer.inputs(text, copy.deepcopy(self._payload))
        self._sent, self._previous = Sent({}, text), {"inputs": inputs}
        return inputs

    def _decoded(self, template: Turn, trees: dict[str, Tree], text: str | None) -> dict[str, Any]:
        inputs = {}
        for name, tree in trees.items():
            if name not in self._provided and name not in self._spec.ignore:
                inputs[name] = decode(tree, f"the input {name}", self._fresh.upload)
        for carry in template.carried:
            if _root(carry.path) in inputs:
                added = lookup(inputs, carry.path)
                assign(inputs, carry.path, self._continued(carry.source, added))
        for path, thread in self._refresh_threads(template).items():
            assign(inputs, path, thread)
        self._template, self._sent, self._previous = template, Sent(trees, text), {"inputs": inputs}
        return inputs

    def _refresh_threads(self, turn: Turn) -> dict[str, Any]:
        """This trial's thread ids by path. From now on, they replace the old ones in any text."""
        threads = {}
        for path in self._threads:
            if (old := lookup(view(turn.arguments), path)) not in (None, MISSING):
                threads[path] = self._fresh.thread(old)
        return threads

    def _followed(self, turn: Turn) -> Turn:
        parts = self._fresh.follow([turn.message, turn.arguments, turn.reply])
        return evolve(turn, message=parts[0], arguments=parts[1], reply=parts[2])

    def _message_input(self) -> str:
        """By its recorded name, which the parameter may no longer have."""
        recorded = self._turns[0].arguments or {}
        if (name := _root(self._spec.message_path or "")) in recorded:
            return name
        return next((key for key, tree in recorded.items() if tree == self._turns[0].message), "")

    def _is_optional_upload(self, name: str, tree: Tree) -> bool:
        parameter = self._spec.signature.named.get(name)
        is_optional = parameter is not None and parameter.default is not parameter.empty
        return is_optional and any(_is_upload(node) for _, node in nodes(tree))

    def _with_own_replies(self, tree: Tree) -> Tree:
        def change(text: str) -> str:
            if text in self._own_replies:
                return self._own_replies[text]
            for old, new in self._own_replies.items():
                if " " in old:
                    text = text.replace(old, new)
            return text

        return map_text(tree, change)

    def _continued(self, source: str, added: list[Any] | None) -> Any:
        value = lookup(self._previous, source)
        if value is MISSING or (added and not isinstance(value, list)):
            raise UsageError(
                f"The golden took its history from {source} of the turn before, "
                "and this trial has none there. Record the scenario again."
            )
        if added:
            value.extend(added)
        return value


def _root(path: str) -> str:
    """The input that a path leads into."""
    return path.partition(".")[0]


def _is_upload(node: Tree) -> bool:
    return isinstance(node, Typed) and node.kind == "upload"
