"""A run: what happened in one conversation. Goldens, trials and captured threads are all runs.

A run is a list of turns, and a turn is one call of the agent: its input, its calls to tools and to
models, and its reply. All of it is frozen. Values are held as trees, and properties such as `args`
and `result` decode a fresh copy each time.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Literal, TypeAlias

from attrs import evolve, field, frozen

from replaykit._run.decode import view
from replaykit._run.traffic import Exchange, Json, Link, OfferedTool
from replaykit._run.traffic import ModelCall as ModelCall
from replaykit._run.tree import Plain, Tree, Typed, plain
from replaykit._run.workspace import Workspace


class Drawn:
    """A base for the objects that draw themselves in a notebook."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        from replaykit._views.html import draw

        return draw(self)


Effect: TypeAlias = Literal["read", "write", "local"]
Delivery: TypeAlias = Literal["value", "awaitable", "stream", "async stream", "transcript"]
Folder: TypeAlias = tuple[str, str]
"""A kind, "project", "temp" or "workspace", and a path."""
NOT_LOGGED = Typed("opaque", "builtins:object", None, "the log does not hold it")
"""The outcome of an imported call whose result is missing. It is never served."""


@frozen
class ToolCall:
    """One call of a wrapped tool: its `name` and `args`, and its `result` or `error`."""

    name: str
    """The tool's name."""
    arguments: dict[str, Tree]
    """By parameter name, with defaults filled in."""
    outcome: Tree = None
    """What it returned, or the chunks that it yielded."""
    raised: Tree = None
    defaults: tuple[str, ...] = ()
    """The arguments that have their default value."""
    delivery: Delivery = "value"
    finished: bool = True
    """False if the caller stopped waiting for it, or closed its stream early."""
    turn: int = 1
    """The turn in which it was made, counted from 1."""
    batch: int = 1
    """Calls made together share a number, counted from 1 in each turn."""
    seconds: float = field(default=0.0, eq=False)
    within: int | None = field(default=None, eq=False)
    """For a call that a tool made, the index of that tool's call in the run's `tool_calls`."""
    served: bool = field(default=False, eq=False)
    """Whether a replay answered it in the tool's place."""

    @property
    def args(self) -> dict[str, Any]:
        """A fresh copy of the arguments."""
        return {name: view(value) for name, value in self.arguments.items()}

    @property
    def result(self) -> Any:
        """A fresh copy of the result. A stream's result is the list of its chunks."""
        return view(self.outcome)

    @property
    def error(self) -> str | None:
        """The exception that it raised, as `Class: message`."""
        if self.raised is None:
            return None
        return f"{self.raised.class_name}: {plain(self.raised)}".removesuffix(": ")

    @cached_property
    def plain_args(self) -> dict[str, Plain]:
        return {plain(name): plain(value) for name, value in self.arguments.items()}

    @cached_property
    def plain_result(self) -> Plain:
        return plain(self.outcome)


@frozen
class Carry:
    """An input that continues the previous turn, so that a trial must use its own."""

    path: str
    """Where it is among this turn's inputs. Only what the caller appended is stored there."""
    source: str
    """Where it was when the previous turn ended: `inputs.<path>` or `result.<path>`."""


@frozen
class Turn:
    """One call of the agent: its `input`, the calls that it made, and its `output`."""

    message: str | None = None
    """What the user said, if the inputs include a text."""
    arguments: dict[str, Tree] | None = None
    """The agent's arguments. A transcript has only the message."""
    reply: Tree = None
    tool_calls: tuple[ToolCall, ...] = ()
    """The calls that the agent made, in order."""
    inner_calls: tuple[ToolCall, ...] = ()
    """Calls made by other tools. A live trial may have to serve one."""
    model_calls: tuple[ModelCall, ...] = ()
    """Its requests to models, in order."""
    exchanges: tuple[Exchange, ...] = field(default=(), repr=False)
    carried: tuple[Carry, ...] = ()
    error: str | None = None
    """The traceback, if the agent raised."""
    partial: bool = False
    seconds: float = field(default=0.0, eq=False)
    covers: tuple[int, ...] | None = None
    """With the adaptive user, the numbers of the recorded messages that this one stands for."""

    @property
    def input(self) -> dict[str, Any]:
        """A fresh copy of the agent's arguments."""
        return {name: view(value) for name, value in self._inputs.items()}

    @property
    def output(self) -> Any:
        """A fresh copy of the reply."""
        return view(self.reply)

    @cached_property
    def plain_input(self) -> dict[str, Plain]:
        return {name: plain(value) for name, value in self._inputs.items()}

    @property
    def whole_input(self) -> Plain:
        """The message if the agent was given nothing else, or each input by its name."""
        return (
            self.message if list(self.plain_input.values()) == [self.message] else self.plain_input
        )

    def _as_number(self, number: int) -> "Turn":
        """Return the turn with its calls marked as those of turn *number*."""
        return evolve(
            self,
            tool_calls=tuple(evolve(call, turn=number) for call in self.tool_calls),
            inner_calls=tuple(evolve(call, turn=number) for call in self.inner_calls),
        )

    @property
    def _inputs(self) -> dict[str, Tree]:
        return {"message": self.message} if self.arguments is None else self.arguments


@frozen
class ToolInfo:
    """What a run knows about one of its tools."""

    effect: Effect | None = None
    """As declared. None leaves it to be guessed."""
    description: str = ""
    is_guess: bool = field(default=False, eq=False)
    """Whether the effect is only our guess, which a scenario's file has stated."""


@frozen
class Run(Drawn):
    """What an agent did in one conversation: a golden, or what happened in a trial.

    It is a list of `turns`, each with its input, its calls and its reply. `Run.from_messages` reads
    one from a log. In a notebook it draws itself.
    """

    turns: tuple[Turn, ...] = ()
    """One for each call of the agent."""
    tools: dict[str, ToolInfo] = field(factory=dict)
    agent: str | None = None
    """The agent's import path."""
    agent_name: str | None = None
    version: str | None = None
    """The version that the agent declared, or else a fingerprint of its instructions."""
    history: str | None = None
    """The path of the input that the agent declared to be its history."""
    refreshed: tuple[str, ...] = ()
    """The paths of the inputs that each trial gets a fresh value for: thread ids and uploads."""
    started: str | None = field(default=None, eq=False)
    """The local time, in ISO 8601."""
    instructions: str = ""
    """The system prompt that the main model was first given."""
    offered: tuple[OfferedTool, ...] = ()
    """The `name`, `description` and `schema` of each tool that a model was offered."""
    request_parts: tuple[Json, ...] = field(default=(), repr=False)
    """Each message and setting that was sent to a model, once."""
    request_links: tuple[Link, ...] = field(default=(), repr=False)
    unwrapped: tuple[str, ...] = field(default=(), repr=False)
    """The hosts and programs that were reached by neither a tool nor a model call."""
    left_running: int | None = field(default=None, repr=False)
    """How many of the agent's threads and tasks outlasted our wait. None if we did not wait."""
    is_from_first_release: bool = field(default=False, repr=False, eq=False)
    """That release saw less of an agent's work than we do: see `migrate.why_outdated`."""
    prompts: tuple[str, ...] = field(default=(), repr=False, eq=False)
    """Each system prompt that the agent sent, once. A log or an older golden has none."""
    folders: tuple[Folder, ...] = field(default=(), repr=False, eq=False)
    """Where the project and the temporary files were, so that a trial elsewhere is judged alike."""
    contacts: dict[str, str] = field(factory=dict, repr=False, eq=False)
    """The stand-ins for a thread's addresses and phone numbers, by a checksum of each real one."""
    workspace: Workspace | None = field(default=None, repr=False)
    """If it worked in a copy of a folder, its `changes` to the files and the `verification`."""

    @classmethod
    def from_messages(cls, messages: Iterable[Any] | Mapping[str, Any]) -> "Run":
        """Read one logged conversation. Each message from the user starts a turn.

        Give a list of messages, as data or as an SDK's objects; a whole request, whose `tools` and
        instructions are kept too; or a trace. The format is recognised by its content: OpenAI,
        Anthropic, Gemini, Bedrock, LangChain, pydantic-ai, ADK, OpenTelemetry, Langfuse and more.

        Raises:
            UsageError: It is in no such format, or holds several conversations.
        """
        from replaykit._logs.conversation import logged_run
        from replaykit._logs.finding import only_conversation

        return logged_run(only_conversation(messages))

    @cached_property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """The calls of all turns, in order. Those that a tool made itself are left out."""
        return tuple(call for turn in self.turns for call in turn.tool_calls)

    @property
    def model_calls(self) -> tuple[ModelCall, ...]:
        """The requests to models in all turns, in order."""
        return tuple(call for turn in self.turns for call in turn.model_calls)

    @property
    def exchanges(self) -> tuple[Exchange, ...]:
        return tuple(exchange for turn in self.turns for exchange in turn.exchanges)

    @property
    def main_call(self) -> ModelCall | None:
        """The first answer of the model that did the work, as against guardrails and helpers."""
        by_model: dict[str | None, list[ModelCall]] = {}
        for call in self.model_calls:
            if not call.error and not call.in_tool:
                by_model.setdefault(call.requested_model or call.model, []).append(call)
        wrapped = {tool.name for tool in self.offered if tool.wrapped_as}
        replies = {turn.reply for turn in self.turns if isinstance(turn.reply, str)}

        def weight(calls: list[ModelCall]) -> tuple[int, ...]:
            return (
                sum(asked.name in wrapped for call in calls for asked in call.tool_requests),
                sum(call.text in replies for call in calls),
                sum(call.input_tokens + call.output_tokens for call in calls),
            )

        return max(by_model.values(), key=weight)[0] if by_model else None

    @property
    def tokens(self) -> int:
        """The input and output tokens of all its model calls."""
        return sum(call.input_tokens + call.output_tokens for call in self.model_calls)

    @property
    def cost(self) -> float | None:
        """In US dollars. None if no model call was seen, or if one has no known price."""
        costs = [call.cost for call in self.model_calls]
        return None if not costs or None in costs else sum(filter(None, costs), 0.0)

    @property
    def output(self) -> Any:
        """The last reply."""
        replied = [turn for turn in self.turns if turn.reply is not None]
        return replied[-1].output if replied else None

    @cached_property
    def is_adaptive(self) -> bool:
        """Whether a model played the user, so that its turns need not be the recorded ones."""
        return any(turn.covers is not None for turn in self.turns)

    @property
    def partial(self) -> bool:
        """Whether a turn was cut short."""
        return any(turn.partial for turn in self.turns)

    @property
    def seconds(self) -> float:
        """How long its turns took together."""
        return sum(turn.seconds for turn in self.turns)

    def place(self, index: int) -> str:
        """Return where `tool_calls[index]` is, in words."""
        turn = self.tool_calls[index].turn
        earlier = sum(len(each.tool_calls) for each in self.turns[: turn - 1])
        return f"turn {turn}, call {index - earlier + 1}"


def works_on_files(run: Run, tool: str) -> bool:
    """Check whether a tool is local in a run with a workspace. Only the files then count."""
    return run.workspace is not None and run.tools.get(tool, ToolInfo()).effect == "local"


def without_changes(run: Run) -> Run:
    """Return a run that has left its workspace, if it has one, as it was."""
    return evolve(run, workspace=run.workspace and Workspace())


def given_arguments(call: ToolCall) -> dict[str, Plain]:
    """Return a call's arguments as plain data, without those that were left at their default."""
    return {name: value for name, value in call.plain_args.items() if name not in call.defaults}


def all_calls(run: Run) -> list[ToolCall]:
    """Return a run's calls, with those that its tools made themselves."""
    return [call for turn in run.turns for call in (*turn.tool_calls, *turn.inner_calls)]
