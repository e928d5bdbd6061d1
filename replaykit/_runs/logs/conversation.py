"""A conversation that was read from a log, in no format's own terms.

Every format tells the same story in its own words: the user said this, the model called that,
the call gave this, the agent replied. A reader tells that story to a `Conversation`, in order,
and the conversation cuts it into turns and pairs each result with its call. The run model then
makes a `Run` of it, so nothing here needs to know that model.
"""

import json
from typing import Any

from attrs import define, field

from replaykit._errors import UsageError
from replaykit._runs.traffic import ModelCall, OfferedTool
from replaykit._runs.values.tree import Plain


@define(eq=False)
class LoggedCall:
    """A call to a tool, with its result once that has been read."""

    id: str | None
    name: str
    arguments: dict[str, Plain]
    batch: int
    """Calls made together share a number, counted from 1 in each turn."""
    result: Plain = None
    failed: bool = False
    finished: bool = False


@define
class LoggedTurn:
    """A message from the user, and all that the agent did about it."""

    message: str | None
    reply: str | None = None
    calls: list[LoggedCall] = field(factory=list)
    model_calls: list[ModelCall] = field(factory=list)


@define
class Conversation:
    """The turns so far, and what the model was told beforehand."""

    turns: list[LoggedTurn] = field(factory=list)
    instructions: str = ""
    offered: dict[str, OfferedTool] = field(factory=dict)
    _unanswered: list[LoggedCall] = field(factory=list, init=False)

    def instruct(self, text: str) -> None:
        """Add to the system prompt. What is added once the agent is at work is not part of it."""
        has_begun = any(turn.reply or turn.calls for turn in self.turns)
        if text and not has_begun:
            self.instructions = f"{self.instructions}\n{text}".removeprefix("\n")

    def offer(self, tools: list[OfferedTool]) -> None:
        """The model was told of these tools."""
        for tool in tools:
            self.offered.setdefault(tool.name, tool)

    def hear(self, text: str) -> None:
        """The user said something, which starts a turn."""
        last = self.turns[-1] if self.turns else None
        if last and last.message and last.reply is None and not last.calls:
            last.message += f"\n\n{text}"  # The model saw both before it answered.
        else:
            self.turns.append(LoggedTurn(text))

    def say(self, text: str) -> None:
        """The agent said something. The last that it says in a turn is its reply."""
        if text and self.turns:  # Before the first turn it is a greeting.
            self.turns[-1].reply = text

    def count(self, model_call: ModelCall) -> None:
        """A model answered, and the log says how many tokens that took."""
        if self.turns:
            self.turns[-1].model_calls.append(model_call)

    def call(self, call_id: str | None, name: str, arguments: Plain) -> None:
        """The agent called a tool."""
        if not isinstance(name, str):
            raise TypeError(name)
        if not self.turns:
            self.turns.append(LoggedTurn(None))
        calls = self.turns[-1].calls
        batch = calls[-1].batch if calls else 1
        if calls and calls[-1].finished:
            batch += 1
        calls.append(LoggedCall(call_id, name, _named(arguments), batch))
        self._unanswered.append(calls[-1])

    def answer(self, call_id: str | None, result: Plain, failed: bool = False) -> None:
        """A tool gave its result. Where there are no ids, results follow the calls' order."""
        for call in self._unanswered:
            if not call_id or call.id == call_id:
                call.result, call.failed, call.finished = result, failed, True
                self._unanswered.remove(call)
                return
        raise UsageError(f"is the result of {call_id or 'a call'}, which nobody made.")


def _named(arguments: Any) -> dict[str, Plain]:
    """Arguments by name. Models do send broken JSON, which is kept as the text that it was."""
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments or "{}")
        except ValueError:
            return {"arguments": arguments}
    return arguments if isinstance(arguments, dict) else {"arguments": arguments}
