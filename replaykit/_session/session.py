"""A session that writes down what an agent does.

It opens a log for each turn, tool call and model request, and can put them together into a `Run`
at any moment, from any thread. Recording a golden, a trial and capture in production are all
subclasses: they differ in what they let execute and in what they keep.
"""

import datetime as dt
import functools
import threading
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from replaykit._intercept.context import RunContext, Session, Watch, harmless
from replaykit._intercept.processes import patch_processes
from replaykit._intercept.specs import WORKSPACE, AgentSpec, Args, Kwargs, ToolSpec, declared_effect
from replaykit._intercept.threads import patch_tasks_and_waits
from replaykit._intercept.toolbox import PROCESS_TOOLBOX, Toolbox
from replaykit._intercept.unwrapped import UnwrappedWatcher, install_audit_hook
from replaykit._llm.http_clients import patch_http_clients
from replaykit._llm.request import ModelRequest
from replaykit._llm.request_log import RequestLog
from replaykit._llm.traffic import TrafficLog, idle_tools
from replaykit._run.encode import Budget, encode
from replaykit._run.messages import content_text, is_transcript
from replaykit._run.model import Carry, Effect, Run, ToolInfo, Turn
from replaykit._run.redaction import KnownSecrets, Redactor
from replaykit._run.tree import Tree, lookup, unstorable
from replaykit._session.logs import CallLog, TurnLog, without_carried
from replaykit._session.work import StartedWork
from replaykit._suite.project import Settings

if TYPE_CHECKING:
    from replaykit._session.workspace import WorkspaceCopy

T = TypeVar("T")


class Tracer(Protocol):
    """Makes a span of each turn, call and request. It may give a watch around the log."""

    def turn(self, watch: Watch, agent: AgentSpec) -> Watch | None: ...

    def call(self, log: CallLog) -> Watch | None: ...

    def request(self, log: RequestLog) -> None: ...


class OutsideAgent(Protocol):
    """What a run knows of its agent, if that is in another process."""

    listed_tools: set[str]
    """The tools that it has listed through our proxy, by each name that a model may know."""
    harmless_tools: dict[str, Effect]
    """The tools that it may execute by itself, since they are declared to read or to be local."""

    def describe_wait(self) -> str:
        """Say what the run is waiting for, with the last output of that."""


class RecordingSession(Session):
    """A run in progress that keeps a log of each turn, tool call and model request."""

    follows_tasks = True
    is_test_run = True
    spans: Tracer | None = None
    outside: OutsideAgent | None = None
    workspace: "WorkspaceCopy | None" = None
    budget: Budget | None = None
    known_secrets: KnownSecrets | None = None

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        if self.is_test_run:  # Production patches once, when capture is turned on.
            install_patches(settings)
        self.sees_models = settings.model_traffic
        self.settings = settings
        self.keeper = self
        self.toolbox = Toolbox(PROCESS_TOOLBOX)
        self.traffic = TrafficLog(self.toolbox)
        self.work = StartedWork()
        self.left_running: int | None = None
        self.is_finishing = False
        """Whether the last turn is over, and only work that the agent left running goes on."""
        self._latest: tuple[Run, Run] | None = None
        """The run when it was last asked for, with and without its secrets."""
        self.spoilt: str | None = None
        """Why the recording cannot be trusted."""
        self.call_count = 0
        self.provided = set(settings.provide)
        """The agent's parameters that are no inputs."""
        self._lock = threading.RLock()
        self._turns: list[TurnLog] = []
        self._tools: dict[str, ToolSpec] = {}
        self._agent: AgentSpec | None = None
        self._agent_path: str | None = None
        self._started: dt.datetime

    @functools.cached_property
    def redactor(self) -> Redactor:
        """The redactor that knows this run's secrets so far. Hold the lock to use it."""
        return Redactor(self.settings.redact, self.known_secrets)

    def run(self) -> Run:
        """Return all that has happened so far, without its secrets."""
        with self._lock:
            run = self.unredacted()
            if self._latest is None or self._latest[0] != run:
                # Starting afresh numbers the secrets alike, however often we were asked on the way.
                self.redactor = self.redactor.restarted()
                self._latest = run, self.redact(run)
            return self._latest[1]

    def redact(self, value: T) -> T:
        """Return a value without its own secrets, or those that the run has shown so far."""
        with self._lock:
            return self.redactor.redact(value)

    def unredacted(self) -> Run:
        """Return all that has happened so far, secrets included. It must not be stored or shown."""
        with self._lock:
            turns = tuple(log.turn() for log in self._turns)
            uploads = [path for log in self._turns for path in log.upload_paths()]
            tools = {name: ToolInfo() for name in sorted(self.toolbox.own)}
            tools |= {name: self.tool_info(tool) for name, tool in self._tools.items()}
            if self.is_test_run:
                offered = list(self.traffic.offered.values())
                if self.outside:  # Its own tools may have the names of some in this process.
                    offered = [each for each in offered if each.name in self.outside.listed_tools]
                tools |= idle_tools(self.toolbox, offered, tools, self.settings.effects)
            for name, effect in self.outside.harmless_tools.items() if self.outside else ():
                if name in self.traffic.offered:
                    tools.setdefault(name, ToolInfo(effect))
        if self._agent is None:
            return Run()
        refreshed = tuple(dict.fromkeys(filter(None, [self._agent.thread, *uploads])))
        run = Run(
            turns,
            tools,
            agent=self._agent_path,
            agent_name=self._agent.name,
            version=self._agent.version,
            history=self._agent.history,
            refreshed=refreshed,
            started=self._started.astimezone().isoformat(timespec="seconds"),
            unwrapped=tuple(self.net.caught) if self.net else (),
            left_running=self.left_running,
            workspace=self.workspace.outcome if self.workspace else None,
        )
        with self._lock:
            return self.traffic.completed(run, self.workspace.masked if self.workspace else str)

    def work_in(self, workspace: "WorkspaceCopy") -> None:
        """Give the run a workspace, in which its local tools may start programs."""
        self.workspace, self.working_folder = workspace, workspace.path
        self.provided.add(WORKSPACE)

    def watch_unwrapped_io(self) -> None:
        """Notice unwrapped connections and processes."""
        patch_processes()
        install_audit_hook()
        self.net = UnwrappedWatcher(self.settings.allow_unwrapped)

    def finish_work(self) -> None:
        """After the last turn, wait for what the agent has left running."""
        self.is_finishing = True
        self.work.finish(self.settings.settle)
        self.left_running = len(self.work.unfinished())

    def tool_info(self, tool: ToolSpec) -> ToolInfo:
        """Return a tool's description, and its effect as the code or the settings declare it."""
        effect = declared_effect(tool.name, tool.effect, self.settings.effects)
        return ToolInfo(effect, tool.description)

    def claims(self, context: RunContext) -> bool:
        return not self.closed and context.turn is not None

    def spoil(self, reason: str) -> None:
        """Note why the recording cannot be trusted. The first reason stays."""
        self.spoilt = self.spoilt or reason

    def adopt(self, context: RunContext, work: Any) -> None:
        if not self.closed:
            self.work.add(work, is_the_agents=context.turn is not None and not context.inside_tool)

    def begin_turn(
        self, context: RunContext, agent: AgentSpec, args: Args, kwargs: Kwargs
    ) -> Watch | None:
        """Start a turn, unless another agent is calling: this is then part of that one's turn."""
        if context.turn is not None or self.closed:
            return None
        if all(turn.ended for turn in self._turns[-1:]):
            self.work.settle()
        return self.open_turn(agent, args, kwargs)

    def open_turn(self, agent: AgentSpec, args: Args, kwargs: Kwargs) -> Watch | None:
        """Start a turn, and return its watch."""
        if self.is_test_run:  # Production must not hold on to its caller's objects.
            self.toolbox.agent_parts = [agent.signature.fn, args, kwargs]
        log = self.log_turn(agent, args, kwargs)
        if log and self.spans:
            return self.spans.turn(log, agent) or log
        return log

    def encode_input(self, value: Any) -> Tree:
        """Encode one of the agent's arguments, with files by their content."""
        return encode(value, uploads=True)

    def keeps(self, value: Any) -> bool:
        """Take account of a chunk that is held as it is, and say whether there is room for it."""
        return True

    @harmless
    def log_turn(self, agent: AgentSpec, args: Args, kwargs: Kwargs) -> TurnLog | None:
        """Open the log of a new turn, with the inputs that a trial will need."""
        given = agent.signature.given(args, kwargs)
        path = agent.path(given.pop(agent.signature.receiver or "", None))
        # A thread id that is left at its default still needs a fresh value in each trial.
        thread = agent.signature.named.get((agent.thread or "").partition(".")[0])
        if thread and thread.default not in (thread.empty, None):
            given.setdefault(thread.name, thread.default)
        left_out = {*agent.provide, *agent.ignore, *self.provided}
        inputs = {name: value for name, value in given.items() if name not in left_out}
        trees = {name: self.encode_input(value) for name, value in inputs.items()}
        for name in agent.supplied.intersection(trees):
            if unstorable(trees[name], name):  # The framework makes it again for a trial.
                del trees[name], inputs[name]
        with self._lock:
            if self._agent_path not in (None, path):
                self.spoil(f"it has turns from two agents, {self._agent_path} and {path}")
            if not self._turns:
                self._started = dt.datetime.now()
            self._agent, self._agent_path = agent, path
            carried: tuple[Carry, ...] = ()
            if self._turns:
                trees, carried = without_carried(
                    inputs, trees, self._turns[-1].leftovers, agent.history
                )
            turn = Turn(_message(agent, inputs), trees, carried=carried, partial=True)
            context = RunContext(self, turn=len(self._turns) + 1)
            log = TurnLog(self, context, agent, inputs, turn, self.turn_ended)
            self._turns.append(log)
            return log

    def begin_call(
        self, context: RunContext, tool: ToolSpec, args: Args, kwargs: Kwargs
    ) -> Watch | None:
        return self.log_call(context, tool, args, kwargs)

    def traced(self, log: CallLog) -> Watch:
        """Return a call's log, inside a span if the run is being traced."""
        if self.spans:
            return self.spans.call(log) or log
        return log

    @harmless
    def log_call(
        self, context: RunContext, tool: ToolSpec, args: Args, kwargs: Kwargs
    ) -> CallLog | None:
        """Open the log of a tool call, and add it to its turn."""
        arguments, defaults = tool.arguments(args, kwargs, self.budget)
        with self._lock:
            self.toolbox.note_call(tool.name)
            known = self._tools.setdefault(tool.name, tool)
            if known is not tool and known.origin != tool.origin:
                self.spoil(
                    f"two tools are named {tool.name!r}: {known.origin} and {tool.origin}. Give "
                    "one another name with @replaykit.tool(name=...)"
                )
            number = self._turn_number(context)
            log = CallLog(self, context, tool, arguments, defaults, number, self.call_ended)
            if not log.is_inner:
                self.call_count += 1
                if self.traffic.logs and (claim := self.traffic.claim(tool, log.call())):
                    log.memberships += (claim,)  # What one response asks for is a batch.
            log.index = self.call_count - 1
            self._turns[number - 1].add(log)
            return log

    def begin_request(self, context: RunContext, request: ModelRequest) -> RequestLog | None:
        if not self.claims(context):
            return None
        log = RequestLog(self, request, context.inside_tool)
        self.log_request(context, log)
        return log

    @harmless
    def log_request(self, context: RunContext, log: RequestLog) -> None:
        """Add the log of a request to a model to its turn."""
        log.prices = self.settings.prices
        with self._lock:
            self.traffic.add(log)
            self._turns[self._turn_number(context) - 1].requests.append(log)
        if self.spans:
            self.spans.request(log)

    def _turn_number(self, context: RunContext) -> int:
        """Return the turn that a call belongs to. A thread may outlast the turn that started it."""
        if context.turn and not self._turns[context.turn - 1].ended:
            return context.turn
        return len(self._turns)

    def call_ended(self, log: CallLog, outcome: Tree) -> None:
        """Hear that a tool call has ended. This is for subclasses."""

    def turn_ended(self) -> None:
        """Hear that a turn has ended. This is for subclasses."""


def install_patches(settings: Settings) -> None:
    """Patch what a session needs to see: tasks, waits and, unless it is off, model traffic."""
    patch_tasks_and_waits()
    if settings.model_traffic:
        patch_http_clients()


def _message(agent: AgentSpec, inputs: dict[str, Any]) -> str | None:
    """Return what the user said in a turn, if its inputs have a text for that."""
    found = lookup(inputs, agent.message_path) if agent.message_path else None
    if isinstance(found, list) and is_transcript(found):
        return content_text(lookup(found[-1], "content"))
    return str.__str__(found) if isinstance(found, str) else None
