"""A scenario: what the agent is given, what it must do, and how its tools are treated.

A recorded scenario has a golden, from which its inputs and its tools' answers come. A written one
has only messages. `basis` is a run in either case, so that a replay need not tell them apart.
"""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeAlias

from attrs import evolve, field, frozen

from replaykit._errors import UsageError
from replaykit._options import Mode, Set, User
from replaykit._run.model import Drawn, Effect, Run, ToolInfo, Turn, all_calls
from replaykit._run.redaction import KnownSecrets, Redactor
from replaykit._run.tree import text_of
from replaykit._text.names import guess_effect
from replaykit.criteria import CallsAny, Criterion, NoToolErrors, Rubric
from replaykit.criteria._criterion import is_pure

EVERY_TOOL = "*"
Source: TypeAlias = Literal["recorded", "written", "suggested"]


@frozen(kw_only=True)
class Fake:
    """One answer of a faked tool."""

    returns: Any = None
    raises: str | None = None


@frozen(kw_only=True)
class ToolSetting:
    """One `[tools.NAME]` table."""

    effect: Effect | None = None
    use: Literal["real", "recorded", "excluded"] | None = None
    returns: Any = None
    raises: str | None = None
    sequence: tuple[Fake, ...] | None = None
    """An answer for each call. The last is given again."""
    renamed: str | None = None
    """The name that the tool has now."""

    def __attrs_post_init__(self) -> None:
        given = (self.use, self.returns, self.raises, self.sequence)
        if sum(each is not None for each in given) > 1:
            raise UsageError("give only one of use, returns, raises and sequence")
        if self.sequence == ():
            raise UsageError("a sequence needs at least one answer")

    def fake(self, earlier_calls: int) -> Fake:
        """Return the faked answer for a call that so many calls of this tool came before."""
        fakes = self.sequence or (Fake(returns=self.returns, raises=self.raises),)
        return fakes[min(earlier_calls, len(fakes) - 1)]

    @property
    def is_faked(self) -> bool:
        return any(each is not None for each in (self.returns, self.raises, self.sequence))

    @property
    def is_overridden(self) -> bool:
        """Whether it says how the tool is used, as against only its effect or its name."""
        return self.use is not None or self.is_faked

    @property
    def is_withheld(self) -> bool:
        """Whether it keeps the real tool from executing."""
        return self.is_overridden and self.use != "real"


_UNSET = ToolSetting()


@frozen(kw_only=True)
class Scenario(Drawn):
    """One test case, as `replaykit.load` reads it from its folder.

    `golden` is the recorded run, and `accepted` has further runs that are right. A trial passes if
    it meets the `criteria`. To change a scenario, edit the file at `path`.
    """

    name: str
    """What commands and `replaykit.replay` call it."""
    path: Path
    """Its `scenario.toml`."""
    agent: str | None = None
    """The agent's import path. With none, the project's settings say."""
    saved_mode: Mode | None = None
    """The mode that its file states. One that states another than `live` never runs live."""
    tools: dict[str, ToolSetting] = field(factory=dict)
    """Its `[tools.NAME]` tables, by name: effects, fakes and other overrides."""
    criteria: tuple[Criterion, ...] = ()
    """What a trial must meet: those of its file, in that order, and then the project's."""
    project_criteria: tuple[Criterion, ...] = ()
    """Those of its `criteria` that come from `pyproject.toml`."""
    golden: Run | None = None
    """The recorded run. None if the scenario was written."""
    accepted: tuple[Run, ...] = ()
    """Further runs that are right, which `accept` has added."""
    source: Source = "recorded"
    """Where it came from: `recorded`, `written`, or `suggested` by a model."""
    set: Set = "happy"
    """`happy`, or `edge` for a case that need not call its `expected_tools`."""
    tags: tuple[str, ...] = ()
    """Words to select it by."""
    enabled: bool = True
    """False keeps it out of every replay."""
    min_accuracy: float | None = None
    """The share of its trials that must pass, in place of the suite's floor."""
    messages: tuple[str, ...] = ()
    """What the user of a written scenario says, one turn each."""
    goal: str | None = None
    """What the user of a written scenario wants and knows, in place of later messages."""
    user: User | None = None
    """Who plays the user. With none, the project's settings say."""
    max_turns: int | None = None
    """How long the adaptive user may go on, if not for the usual number of turns."""
    payload: dict[str, Any] = field(factory=dict)
    """The agent's other arguments, in each turn of a written scenario."""
    expected_tools: tuple[str, ...] = ()
    """The tools of which a happy scenario must call at least one."""
    workspace: str | None = None
    """The folder of which each trial gets a fresh copy to work in, relative to the project."""
    verify: str | None = None
    """A shell command that must succeed in that copy after the last turn."""
    sample: Run | None = None
    """A run that lends a written scenario its inputs and tool results, and is not held correct."""
    learned: Run | None = None
    """Real answers to reads that the golden did not make, for safe mode to serve."""
    secrets: KnownSecrets = field(factory=KnownSecrets, repr=False, eq=False)
    """What was hidden in it. Each of its trials hides the same things in the same way."""

    def redacted(self, redactor: Redactor) -> "Scenario":
        """Return the scenario with today's secrets hidden alike in its runs and its criteria.

        A recording may be older than the rule or the setting that would have hidden a secret, and
        a written criterion may spell one out. Written messages stay, as the agent is to get them.
        """
        runs = {name: getattr(self, name) for name in ("golden", "sample", "accepted", "learned")}
        written = () if self.golden else (self.messages, self.payload, self.criteria)
        secrets = redactor.survey([runs, written], self.basis)
        criteria = {name: getattr(self, name) for name in ("criteria", "project_criteria")}
        hidden = redactor.hide(runs | criteria)
        return evolve(self, secrets=secrets, **hidden)

    @property
    def mode(self) -> Mode:
        """The mode that it runs in if a replay names none."""
        return self.saved_mode or "safe"

    @cached_property
    def basis(self) -> Run:
        """The run whose inputs a trial gets, and from which its tools are served."""
        written = Run(tuple(Turn(message) for message in self.messages) or (Turn(),))
        return self.golden or self.sample or written

    @cached_property
    def answer_key(self) -> Run | None:
        """The golden with the scenario's effects, as a trial is compared with it."""
        return self.golden and self.in_own_terms(self.golden)

    @property
    def message(self) -> str:
        """How the conversation opens."""
        first = self.basis.turns[0]
        return first.message or text_of(self.payload or first.plain_input)

    @property
    def has_late_calls(self) -> bool:
        """Whether calls after the last turn count. A log or a production thread ends before."""
        return self.golden is None or self.golden.left_running is not None

    @property
    def file_criteria(self) -> tuple[Criterion, ...]:
        """Those of its `criteria` that are in its own file."""
        return self.criteria[: len(self.criteria) - len(self.project_criteria)]

    @property
    def rubrics(self) -> list[Rubric]:
        return [each for each in self.criteria if isinstance(each, Rubric)]

    @cached_property
    def pure_criteria(self) -> tuple[Criterion, ...]:
        """The criteria that the run alone decides, with no judge and no code of the user's."""
        return tuple(filter(is_pure, self.criteria))

    @property
    def is_pure(self) -> bool:
        return len(self.pure_criteria) == len(self.criteria)

    @property
    def is_smoke_test(self) -> bool:
        """Whether it asks for no more than that nothing goes wrong."""
        expects_tools = self.expected_tools and self.set == "happy"
        return not (self.criteria or self.verify or expects_tools)

    def implied_criteria(self, served: Iterable[str] = ()) -> list[Criterion]:
        """Return the criteria that go without saying, chiefly that no tool of a written one fails.

        The error of a *served* tool is there on purpose, and a read that finds nothing is not the
        agent's fault.
        """
        implied: list[Criterion] = []
        if not self.golden and not any(isinstance(c, NoToolErrors) for c in self.criteria):
            implied.append(NoToolErrors(allow=tuple(served), allow_not_found=True))
        if self.expected_tools and self.set == "happy":
            implied.append(CallsAny(tools=self.expected_tools))
        return implied

    def recorded_name(self, tool: str) -> str:
        """Return the name that the golden and the criteria have for a tool."""
        return next((old for old, each in self.tools.items() if each.renamed == tool), tool)

    def current_name(self, tool: str) -> str:
        return self.tools.get(tool, _UNSET).renamed or tool

    def override(self, tool: str) -> ToolSetting:
        """Return the setting that says how a tool is used."""
        own = self.tools.get(self.recorded_name(tool), _UNSET)
        return own if own.is_overridden else self.tools.get(EVERY_TOOL, own)

    @cached_property
    def _idle_guesses(self) -> frozenset[str]:
        """The tools that the golden never called, and whose stated effect is still our guess.

        No criterion rests on such a guess, so it yields to a later declaration.
        """
        if self.golden is None:
            return frozenset()
        called = {call.name for call in all_calls(self.golden)}
        found = set()
        for name, info in self.golden.tools.items():
            stated = self.tools.get(name, _UNSET).effect
            is_guess = info.effect is None and stated == guess_effect(name, info.description)
            if is_guess and name not in called:
                found.add(name)
        return frozenset(found)

    def in_own_terms(self, run: Run) -> Run:
        """Return a run with the names and effects that this scenario gives to its tools."""
        if not self.tools:
            return run
        tools = {self.recorded_name(name): info for name, info in run.tools.items()}
        for name, setting in self.tools.items():
            info = tools.get(name, ToolInfo())
            if info.effect and name in self._idle_guesses:
                continue
            if setting.effect and name != EVERY_TOOL:
                is_guess = not info.effect and setting.effect == guess_effect(
                    name, info.description
                )
                tools[name] = evolve(
                    info, effect=setting.effect, is_guess=is_guess or info.is_guess
                )
        if not any(setting.renamed for setting in self.tools.values()):
            return evolve(run, tools=tools)
        turns = [
            evolve(
                turn,
                tool_calls=tuple(
                    evolve(c, name=self.recorded_name(c.name)) for c in turn.tool_calls
                ),
            )
            for turn in run.turns
        ]
        return evolve(run, tools=tools, turns=tuple(turns))
