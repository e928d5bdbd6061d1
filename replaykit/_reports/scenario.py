"""A scenario: inputs, criteria and tool overrides."""

from pathlib import Path
from typing import Any, Literal

from attrs import evolve, field, frozen

from replaykit._errors import UsageError
from replaykit._runs.model import Effect, Run, ToolInfo
from replaykit.criteria._criterion import Criterion
from replaykit.criteria._evaluate import Mode

EVERY_TOOL = "*"


@frozen(kw_only=True)
class ToolSetting:
    """One `[tools.NAME]` table."""

    effect: Effect | None = None
    use: Literal["real", "recorded", "excluded"] | None = None
    returns: Any = None
    raises: str | None = None
    renamed: str | None = None
    """The name that the tool has now."""

    def __attrs_post_init__(self) -> None:
        if sum(each is not None for each in (self.use, self.returns, self.raises)) > 1:
            raise UsageError("give only one of use, returns and raises")

    @property
    def is_faked(self) -> bool:
        return self.returns is not None or self.raises is not None

    @property
    def is_overridden(self) -> bool:
        return self.use is not None or self.is_faked

    @property
    def is_withheld(self) -> bool:
        return self.is_overridden and self.use != "real"


@frozen(kw_only=True)
class Scenario:
    name: str
    path: Path
    """Its `scenario.toml`."""
    agent: str | None = None
    mode: Mode = "live"
    tools: dict[str, ToolSetting] = field(factory=dict)
    criteria: tuple[Criterion, ...] = ()
    generated: tuple[bool, ...] = ()
    """For each criterion, whether it is still as we wrote it. The others are the user's."""
    golden: Run
    accepted: tuple[Run, ...] = ()

    def recorded_name(self, tool: str) -> str:
        """The name that the golden and the criteria have for a tool."""
        return next((old for old, each in self.tools.items() if each.renamed == tool), tool)

    def current_name(self, tool: str) -> str:
        return self.tools.get(tool, ToolSetting()).renamed or tool

    def override(self, tool: str) -> ToolSetting:
        """The setting that says how a tool is used."""
        own = self.tools.get(self.recorded_name(tool), ToolSetting())
        return own if own.is_overridden else self.tools.get(EVERY_TOOL, own)

    def in_own_terms(self, run: Run) -> Run:
        """A run with the names and effects that this scenario gives to its tools."""
        tools = {self.recorded_name(name): info for name, info in run.tools.items()}
        for name, setting in self.tools.items():
            if setting.effect and name != EVERY_TOOL:
                tools[name] = evolve(tools.get(name, ToolInfo()), effect=setting.effect)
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
