"""A conversation that was read from a log.

It is given a log's events in order. It cuts them into turns, pairs each result with its call, and
keeps a list of what it had to leave out. `logged_run` then makes a `Run` of it.
"""

from collections.abc import Iterable
from typing import Any

from attrs import define, field

from replaykit._errors import ToolError, UsageError
from replaykit._llm.content import (
    Call,
    Event,
    Instructions,
    LeftOut,
    Reply,
    Result,
    ToolList,
    Usage,
    UserMessage,
)
from replaykit._run.encode import encode
from replaykit._run.model import NOT_LOGGED, Run, ToolCall, ToolInfo, Turn
from replaykit._run.traffic import ModelCall, OfferedTool
from replaykit._run.tree import Plain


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
        """The calls of every turn."""
        return [call for turn in self.turns for call in turn.calls]

    def add(self, event: Event) -> None:
        """Take the next event of the log."""
        match event:
            case Instructions(text):
                self._add_instructions(text)
            case ToolList(tools):
                for tool in tools:
                    self.offered.setdefault(tool.name, tool)
            case UserMessage():
                self._add_message(event)
            case Reply(reply) if self.turns:
                self.turns[-1].reply = reply
            case Reply():
                self._leave_out("what the agent said before the user's first message")
            case Call():
                self._add_call(event)
            case Result():
                self._add_result(event)
            case Usage(model_call) if self.turns:
                self.turns[-1].model_calls.append(model_call)
            case LeftOut(what):
                self._leave_out(what)
        if isinstance(event, Reply | Call | Result):
            self._follows_a_result = isinstance(event, Result)

    def call_for(self, answer: Result) -> LoggedCall | None:
        """Return the waiting call that a result belongs to: by id, by name, or else in order."""
        if answer.id:
            for call in self.waiting:
                if call.id == answer.id:
                    return call
        fitting = [call for call in self.waiting if not (answer.id and call.id)]
        named = [call for call in fitting if call.name == answer.name] or fitting
        recent = [call for call in named if call.turn == len(self.turns)] or named
        return recent[0] if recent else None

    def remove(self, call: LoggedCall) -> None:
        """Take out a waiting call that has turned out to be no call to a tool."""
        self.waiting.remove(call)
        self.turns[call.turn - 1].calls.remove(call)

    def _add_instructions(self, text: str) -> None:
        """Add to the system prompt, unless the agent has already answered."""
        if text in self.instructions:
            return  # Some logs repeat the prompt with each request.
        if any(turn.is_answered for turn in self.turns):
            self._leave_out("a later system message")
        else:
            self.instructions = f"{self.instructions}\n{text}" if self.instructions else text

    def _add_message(self, message: UserMessage) -> None:
        """Start a turn with the user's message, or add it to a turn that has no answer yet."""
        if message.files and self._follows_a_result:
            # Where a tool's result can only be text, frameworks send its files as the user.
            for file in message.files:
                self._leave_out(f"{file} that a tool returned")
            return
        self._follows_a_result = False
        last = self.turns[-1] if self.turns else None
        if last and last.message and not last.is_answered:
            last.message += f"\n\n{message.text}"  # The model saw both before it answered.
        else:
            self.turns.append(LoggedTurn(message.text))
        for file in message.files:
            self._leave_out(f"{file} that the user sent, which the agent will not get in a replay")

    def _add_call(self, call: Call) -> None:
        """Add a call to the last turn. It starts a new batch if the call before it has finished."""
        if not self.turns:
            self.turns.append(LoggedTurn(None))
        calls = self.turns[-1].calls
        batch = calls[-1].batch if calls else 1
        if calls and calls[-1].finished:
            batch += 1
        calls.append(LoggedCall(call.id, call.name, call.arguments, len(self.turns), batch))
        self.waiting.append(calls[-1])

    def _add_result(self, answer: Result) -> None:
        """Give a result to its call. Raises UsageError if no call waits for it."""
        call = self.call_for(answer)
        if call is None:
            whose = str(answer.id or answer.name or "a call")[:80]
            raise UsageError(
                f"The transcript holds the result of {whose}, but not that call itself."
            )
        call.result, call.known, call.finished = answer.result, answer.known, True
        call.failed = call.failed or answer.failed
        if answer.final:
            self.waiting.remove(call)

    def _leave_out(self, what: str) -> None:
        """Note something that a run cannot hold, and the turn that it was in."""
        turns = self.left_out.setdefault(what, [])
        if self.turns and len(self.turns) not in turns[-1:]:
            turns.append(len(self.turns))


def logged_run(conversation: Conversation) -> Run:
    """Return the run that a conversation from a log stands for.

    A log cannot tell which tools are wrapped, so its offered tools claim nothing about that.
    """
    turns = []
    for logged in conversation.turns:
        turn = Turn(
            message=logged.message,
            reply=encode(logged.reply),
            tool_calls=tuple(_tool_call(call) for call in logged.calls),
            model_calls=tuple(logged.model_calls),
            partial=not all(call.finished for call in logged.calls),
        )
        turns.append(turn)
    offered = tuple(conversation.offered.values())
    tools = {tool.name: ToolInfo(None, tool.description) for tool in offered if not tool.hosted}
    return Run(tuple(turns), tools, instructions=conversation.instructions, offered=offered)


def _tool_call(call: LoggedCall) -> ToolCall:
    outcome = encode(call.result) if call.known else NOT_LOGGED
    return ToolCall(
        call.name,
        {name: encode(value) for name, value in call.arguments.items()},
        outcome=None if call.failed else outcome,
        raised=encode(ToolError(call.result)) if call.failed else None,
        delivery="transcript",
        finished=call.finished,
        turn=call.turn,
        batch=call.batch,
    )
