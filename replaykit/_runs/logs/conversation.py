"""A conversation that was read from a log.

It is told a log's events in order. It cuts them into turns, pairs each result with its call, and
keeps a list of what it had to leave out. The run model then makes a `Run` of it.
"""

from collections.abc import Iterable
from typing import Any

from attrs import define, field

from replaykit._errors import UsageError
from replaykit._runs.logs.events import (
    Answered,
    Called,
    Counted,
    Event,
    Heard,
    Instructed,
    LeftOut,
    Offered,
    Said,
)
from replaykit._runs.traffic import ModelCall, OfferedTool
from replaykit._runs.values.tree import Plain


@define(eq=False)
class LoggedCall:
    """A call to a tool, with its result once that has been read."""

    id: Any
    name: str
    arguments: dict[str, Plain]
    turn: int
    batch: int
    """Calls made together share a number, counted from 1 in each turn."""
    result: Plain = None
    failed: bool = False
    finished: bool = False
    known: bool = True
    """False if it finished, but the log does not say what it gave."""


@define
class LoggedTurn:
    """A message from the user, and all that the agent did about it."""

    message: str | None
    reply: Plain = None
    calls: list[LoggedCall] = field(factory=list)
    model_calls: list[ModelCall] = field(factory=list)

    @property
    def is_answered(self) -> bool:
        """Whether the agent said or did anything."""
        return self.reply is not None or bool(self.calls)


class Conversation:
    """The turns so far, and what the model was told beforehand."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.turns: list[LoggedTurn] = []
        self.instructions = ""
        self.offered: dict[str, OfferedTool] = {}
        self.left_out: dict[str, list[int]] = {}
        """What a run cannot hold, in words, and the turns that it was in."""
        self.waiting: list[LoggedCall] = []
        """The calls that have no final result."""
        self._follows_a_result = False
        for event in events:
            self.add(event)

    @property
    def calls(self) -> list[LoggedCall]:
        """Those of every turn."""
        return [call for turn in self.turns for call in turn.calls]

    def add(self, event: Event) -> None:
        """Take the next event of the log."""
        match event:
            case Instructed(text):
                self._instruct(text)
            case Offered(tools):
                for tool in tools:
                    self.offered.setdefault(tool.name, tool)
            case Heard():
                self._hear(event)
            case Said(reply) if self.turns:
                self.turns[-1].reply = reply
            case Said():
                self._leave_out("what the agent said before the user's first message")
            case Called():
                self._call(event)
            case Answered():
                self._answer(event)
            case Counted(model_call) if self.turns:
                self.turns[-1].model_calls.append(model_call)
            case LeftOut(what):
                self._leave_out(what)
        if isinstance(event, Said | Called | Answered):
            self._follows_a_result = isinstance(event, Answered)

    def call_for(self, answer: Answered) -> LoggedCall | None:
        """The waiting call that a result belongs to."""
        if answer.id:
            for call in self.waiting:
                if call.id == answer.id:
                    return call
        fitting = [call for call in self.waiting if not (answer.id and call.id)]
        named = [call for call in fitting if call.name == answer.name] or fitting
        recent = [call for call in named if call.turn == len(self.turns)] or named
        return recent[0] if recent else None

    def _instruct(self, text: str) -> None:
        if text in self.instructions:
            return  # Some logs repeat the prompt with each request.
        if any(turn.is_answered for turn in self.turns):
            self._leave_out("a later system message")
        else:
            self.instructions = f"{self.instructions}\n{text}" if self.instructions else text

    def _hear(self, heard: Heard) -> None:
        if heard.files and self._follows_a_result:
            # Where a tool's result can only be text, frameworks send its files as the user.
            for file in heard.files:
                self._leave_out(f"{file} that a tool returned")
            return
        self._follows_a_result = False
        last = self.turns[-1] if self.turns else None
        if last and last.message and not last.is_answered:
            last.message += f"\n\n{heard.text}"  # The model saw both before it answered.
        else:
            self.turns.append(LoggedTurn(heard.text))
        for file in heard.files:
            self._leave_out(f"{file} that the user sent, which the agent will not get in a replay")

    def _call(self, called: Called) -> None:
        if not self.turns:
            self.turns.append(LoggedTurn(None))
        calls = self.turns[-1].calls
        batch = calls[-1].batch if calls else 1
        if calls and calls[-1].finished:
            batch += 1
        calls.append(LoggedCall(called.id, called.name, called.arguments, len(self.turns), batch))
        self.waiting.append(calls[-1])

    def _answer(self, answer: Answered) -> None:
        call = self.call_for(answer)
        if call is None:
            whose = str(answer.id or answer.name or "a call")[:80]
            raise UsageError(f"The transcript holds the result of {whose}, which nobody made.")
        call.result, call.known, call.finished = answer.result, answer.known, True
        call.failed = call.failed or answer.failed
        if answer.final:
            self.waiting.remove(call)

    def _leave_out(self, what: str) -> None:
        turns = self.left_out.setdefault(what, [])
        if self.turns and len(self.turns) not in turns[-1:]:
            turns.append(len(self.turns))
