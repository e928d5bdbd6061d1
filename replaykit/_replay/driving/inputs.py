"""Rebuild each turn's inputs for a trial, which continues its own conversation."""

import copy
from functools import cached_property
from typing import Any

from replaykit._errors import UsageError
from replaykit._instrument.specs import AgentSpec
from replaykit._replay.driving.composer import Composer
from replaykit._replay.driving.targets import Target
from replaykit._replay.serving.fresh import FreshValues
from replaykit._reports.scenario import Scenario
from replaykit._runs.model import Turn
from replaykit._runs.values.decode import decode, view
from replaykit._runs.values.paths import MISSING, assign, lookup
from replaykit._runs.values.tree import Tree, Typed, map_text, nodes


class Inputs:
    def __init__(self, scenario: Scenario, target: Target, fresh: FreshValues) -> None:
        golden = scenario.basis
        self._payload = scenario.payload
        self._spec: AgentSpec = target.spec
        self._provided = set(target.fixtures)
        self._fresh = fresh
        self._history = target.spec.history or golden.history or ""
        self._previous: dict[str, Any] = {}
        self._own_replies: dict[str, str] = {}
        uploads = {
            path
            for turn in golden.turns
            for path, node in nodes(turn.arguments)
            if isinstance(node, Typed) and node.kind == "upload"
        }
        self._threads = {*golden.refreshed, target.spec.thread or ""} - uploads - {""}

    @cached_property
    def _composer(self) -> Composer:
        return Composer(self._spec)

    def for_turn(self, turn: Turn) -> dict[str, Any]:
        if turn.arguments is None:
            text = None if turn.message is None and self._payload else turn.message or ""
            return self._composer.inputs(self._fresh.follow(text), copy.deepcopy(self._payload))
        threads = {
            path: self._fresh.thread(old)
            for path in self._threads
            if (old := lookup(view(turn.arguments), path)) not in (None, MISSING)
        }
        history = {
            path.partition(".")[0] for path in (self._history, *(c.path for c in turn.carried))
        }
        inputs = {
            name: self._decoded(name, self._with_own_replies(tree) if name in history else tree)
            for name, tree in turn.arguments.items()
            if name not in self._provided and name not in self._spec.ignore
        }
        for carry in turn.carried:
            if carry.path.partition(".")[0] in inputs:
                assign(
                    inputs, carry.path, self._continued(carry.source, lookup(inputs, carry.path))
                )
        for path, new in threads.items():
            assign(inputs, path, new)
        return inputs

    def renamed(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """A parameter that was renamed since the recording is the one left without a value."""
        signature = self._spec.signature
        gone = [name for name in inputs if not signature.accepts(name)]
        unfilled = [n for n in signature.named if n not in inputs and n not in self._provided]
        required = [n for n in unfilled if signature.named[n].default is signature.named[n].empty]
        new = dict(zip(gone, required, strict=True)) if len(gone) == len(required) else {}
        return {new.get(name, name): value for name, value in inputs.items()}

    def heard(self, turn: Turn, inputs: dict[str, Any], result: Any, reply: Any) -> None:
        self._previous = {"inputs": inputs, "result": result}
        if turn.arguments is None:
            self._composer.heard(turn.message, inputs, result, reply)
        elif isinstance(turn.reply, str) and turn.reply and isinstance(reply, str):
            self._own_replies[turn.reply] = reply

    def _decoded(self, name: str, tree: Tree) -> Any:
        return decode(self._fresh.follow(tree), f"the input {name}", self._fresh.upload)

    def _with_own_replies(self, tree: Tree) -> Tree:
        def change(text: str) -> str:
            if text in self._own_replies:
                return self._own_replies[text]
            for old, new in self._own_replies.items():
                text = text.replace(old, new) if " " in old else text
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
