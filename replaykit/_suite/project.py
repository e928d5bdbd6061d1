"""A project: its `[tool.replaykit]` settings, and where it keeps scenarios and state.

Scenarios are for version control, and live in `recordings/` unless the settings or the caller name
another root. Everything else that we write, such as the history and the locks, is *state*, and
lives in `.replaykit/`.
"""

import hashlib
import json
import os
import re
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeAlias

from attrs import asdict, evolve, field, frozen

from replaykit._errors import ScenarioError, UsageError
from replaykit._options import Reads, User
from replaykit._remedies import command_line
from replaykit._run.convert import convert
from replaykit._run.redaction import Redaction, Redactor
from replaykit._run.traffic import Price
from replaykit._suite.files import nearby, parse_toml, read_text, write_files
from replaykit.criteria._criterion import Criterion

Root: TypeAlias = str | os.PathLike[str] | None
DeclaredEffect: TypeAlias = Literal["read", "write"]

_SAFE_NAME = re.compile(
    r"(?!(con|prn|aux|nul|com\d|lpt\d)(\.|$))[a-z0-9]([a-z0-9._-]{0,78}[a-z0-9])?"
)


@frozen(kw_only=True)
class JudgeSettings:
    provider: Literal["anthropic", "openai"] = "anthropic"
    model: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    """The name of the variable that holds the key, if it is not the provider's usual one."""
    function: str | None = None
    enabled: bool = True
    """False if the settings say `judge = false`."""

    @property
    def is_given(self) -> bool:
        """Whether the settings name a judge, so that none has to be found."""
        return evolve(self, enabled=True) != JudgeSettings()


@frozen(kw_only=True)
class AgentSettings:
    """One agent's own settings. What is left out is taken from the project's."""

    mission: str | None = None
    editable: tuple[str, ...] | None = None
    auto_improve: bool | None = None


@frozen(kw_only=True)
class OutsideSettings:
    """One `[tool.replaykit.outside.NAME]` table: an agent that is a command or a service."""

    command: tuple[str, ...] = ()
    url: str | None = None
    """With a command too, that starts the service anew for each conversation."""
    body: dict[str, Any] = field(factory=lambda: {"message": "{message}", "session": "{session}"})
    headers: dict[str, str] = field(factory=dict)
    reply: str | None = None
    """The dotted path to the reply in a JSON answer. If it is empty, the answer is plain text."""
    mcp: dict[str, tuple[str, ...]] = field(factory=dict)
    """The command or the URL of each MCP server, by its name."""
    local: tuple[str, ...] = ()
    """The tools that work in a workspace, and so execute in any run that has one."""

    def __attrs_post_init__(self) -> None:
        if not self.command and not self.url:
            raise UsageError("give a command, a url, or both")
        for position, argument in enumerate(self.command):
            # Inside other text, such as a shell's line, the user's words could become code.
            is_alone = position > 0 and re.fullmatch(r"(--[\w.-]+=)?\{message\}", argument)
            if "{message}" in argument and (self.url or not is_alone):
                raise UsageError(
                    'command: "{message}" must be an argument of its own, or follow "--option=". '
                    "With a url, it belongs in the body"
                )
        if self.url:
            self._check_service(self.url)
        for name, server in self.mcp.items():
            if not re.fullmatch(r"[a-z0-9]+([_-][a-z0-9]+)*", name) or not server:
                raise UsageError(f"mcp.{name}: use a lower-case name, and give a command or a URL")

    def _check_service(self, url: str) -> None:
        if not url.startswith(("http://", "https://")):
            raise UsageError(f"url must start with http:// or https://, not {url!r}")
        # At a fixed port, the user's real service could answer in place of the one that we start.
        if bool(self.command) != ("{port}" in url):
            raise UsageError(
                "a service that is started by a command needs {port} in its url, as in "
                '"http://127.0.0.1:{port}/chat". One that is already running needs its own port'
            )
        try:
            body = json.dumps(self.body, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise UsageError(f"body: {error}") from None
        if "{message}" not in body and '"{messages}"' not in body:
            raise UsageError('body needs "{message}" or "{messages}" as one of its values')


@frozen
class ProjectCriterion:
    """One `[[tool.replaykit.criteria]]` table: a criterion that many scenarios share."""

    criterion: Criterion
    tags: tuple[str, ...] = ()
    """It applies to the scenarios that have one of these. With none, it applies to all."""


@frozen(kw_only=True)
class Settings:
    """The `[tool.replaykit]` table of `pyproject.toml`."""

    root: str = "recordings"
    agent: str | None = None
    trials: int = 1
    concurrency: int = 4
    timeout: float = 300
    max_cost: float | None = None
    max_tokens: int | None = None
    min_accuracy: float | None = None
    min_scenario_accuracy: float | None = None
    max_trials: int = 20
    keep_reports: int = 200
    throttle_budget: float = 120
    model_traffic: bool = True
    effects: dict[str, DeclaredEffect] = field(factory=dict)
    """By tool. Each counts as a declaration, so a tool that reads may execute in safe mode."""
    reads: Reads = "real"
    """Whether safe mode executes a declared read that is not recorded."""
    guard_writes: bool = True
    allow_unwrapped: tuple[str, ...] = ()
    """The only hosts and programs that a trial which withholds writes may reach unwrapped."""
    varies: tuple[str, ...] = ()
    """Regular expressions for the parts of arguments and of offline requests that may differ."""
    settle: float = 5
    """The seconds to wait, after the last turn, for work that the agent has left running."""
    criteria: tuple[ProjectCriterion, ...] = ()
    refine: bool = False
    """Whether `record` has the judge's model write down what counts, as `refine` does."""
    user: User = "scripted"
    setup: str | None = None
    factory: str | None = None
    provide: dict[str, str] = field(factory=dict)
    redact: Redaction = field(factory=Redaction)
    judge: JudgeSettings = field(factory=JudgeSettings)
    prices: dict[str, Price] = field(factory=dict)
    """By a model's id, or a glob."""
    owner: str | None = None
    """The one e-mail address that a model may put into a scenario."""
    mission: str | None = None
    editable: tuple[str, ...] = ()
    auto_improve: bool = False
    agents: dict[str, AgentSettings] = field(factory=dict)
    """By import path, or by an outside agent's name."""
    outside: dict[str, OutsideSettings] = field(factory=dict)
    """The agents that run in other processes, by name."""

    @property
    def named_agents(self) -> set[str]:
        """Every agent that these settings name."""
        return set(filter(None, [self.agent, *self.agents, *self.outside]))

    def for_agent(self, agent: str) -> "Settings":
        """Return these settings with one agent's own laid over them."""
        own = asdict(self.agents.get(agent, AgentSettings()), recurse=False)
        return evolve(self, **{key: value for key, value in own.items() if value is not None})

    def criteria_for(self, tags: Collection[str]) -> list[Criterion]:
        """Return the project's criteria that apply to a scenario with these tags."""
        applying = (e for e in self.criteria if not e.tags or not set(e.tags).isdisjoint(tags))
        return [each.criterion for each in applying]

    def __attrs_post_init__(self) -> None:
        if self.owner is not None and not re.fullmatch(r"[^\s@]+@[^\s@]+", self.owner):
            raise UsageError(f"owner must be an e-mail address, not {self.owner!r}")
        for agent in self.agents:
            if ":" not in agent and agent not in self.outside:
                raise UsageError(
                    f'agents.{agent}: name the agent by its import path, as in agents."shop:help"'
                )
        for agent in self.outside:
            if not is_outside_name(agent):
                raise UsageError(f"outside.{agent}: a name has only letters, digits, - and _")
        for name in ("throttle_budget", "settle"):
            if not getattr(self, name) >= 0:
                raise UsageError(f"{name} must be a number of seconds from 0 up")
        for name, patterns in {
            "redact.patterns": self.redact.patterns,
            "varies": self.varies,
        }.items():
            for pattern in patterns:
                try:
                    re.compile(pattern)
                except re.error as error:
                    raise UsageError(f"{name}: {pattern!r}: {error}") from None


@frozen
class Project:
    folder: Path
    root: Path
    """The folder of scenarios."""
    settings: Settings = field(hash=False)

    @classmethod
    def find(cls, root: Root = None, start: Path | None = None) -> "Project":
        """Find the project: the nearest folder upwards with a `pyproject.toml`, or this one.

        In a monorepo, *root* may be the scenarios of a project further in. Those need that
        project's code and settings, unless only the outer one has any settings.
        """
        here = Path.cwd()
        upwards = (start or here, *(start or here).parents)
        folder = next((f for f in upwards if (f / "pyproject.toml").is_file()), here)
        settings = _read_settings(folder / "pyproject.toml")
        found = cls(
            folder, (folder / settings.root if root is None else Path(root)).absolute(), settings
        )
        if not start and not found.has_usual_root and folder in found.root.parents:
            inner = cls.find(root, start=found.root)
            is_its_own = folder in inner.folder.parents and inner.has_usual_root
            if is_its_own and (inner.settings != Settings() or settings == Settings()):
                return inner
        return found

    def redactor(self) -> Redactor:
        """Return a new redactor with this project's settings. It numbers secrets from 1."""
        return Redactor(self.settings.redact)

    def scenario_folder(self, name: str) -> Path:
        return self.root / folder_name(name)

    @property
    def has_usual_root(self) -> bool:
        return self.root.resolve() == (self.folder / self.settings.root).resolve()

    @property
    def unusual_root(self) -> str | None:
        """The folder of scenarios as a command has to name it, unless that is the usual one."""
        return None if self.has_usual_root else nearby(self.root)

    def command(self, *words: str) -> str:
        """Return a command of ours for this project, as the user can paste it."""
        return command_line(self.unusual_root, *words)

    def state(self, name: str) -> Path:
        """Return the path of a file of ours that is not for version control. Nothing is made."""
        return (self.folder if self.has_usual_root else self.root) / ".replaykit" / name

    def make_state(self, name: str) -> Path:
        """Return the path of a state file, in a folder that only its owner can open."""
        ignore = self.state(".gitignore")
        # Only the owner can change a folder's mode. If it cannot be made, the write says why.
        with suppress(OSError):
            ignore.parent.mkdir(0o700, parents=True, exist_ok=True)
            if (mode := ignore.parent.stat().st_mode) & 0o077:
                ignore.parent.chmod(mode & ~0o077)
        if not ignore.exists():
            write_files({ignore: b"*\n"})
        return self.state(name)


def is_outside_name(agent: str | None) -> bool:
    """Check whether an agent is named as an outside one is, and not by an import path."""
    return bool(re.fullmatch(r"[\w-]+", agent or ""))


def folder_name(name: str) -> str:
    """Return a name that is safe on every file system, and that no other scenario's leads to."""
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise UsageError(f"A scenario's name must be one line of text, not {name!r}.")
    if _SAFE_NAME.fullmatch(name):
        return name
    name = unicodedata.normalize("NFC", name)
    slug = "-".join(re.findall(r"\w+", name.lower()))[:40] or "scenario"
    return f"{slug}~{hashlib.sha256(name.encode()).hexdigest()[:10]}"


def _read_settings(path: Path) -> Settings:
    if not path.is_file():
        return Settings()
    try:
        tools = parse_toml(read_text(path), path).get("tool", {})
    except ScenarioError as error:
        raise UsageError(str(error)) from None
    try:
        table = tools.get("replaykit", {}) if isinstance(tools, dict) else tools
        criteria = table.pop("criteria", []) if isinstance(table, dict) else []
        if not isinstance(criteria, list):
            raise UsageError("each criterion needs its own [[tool.replaykit.criteria]] line.")
        if isinstance(table, dict) and isinstance(table.get("judge"), bool):
            table["judge"] = {"enabled": table["judge"]}
        settings: Settings = convert(table, Settings)
        return evolve(settings, criteria=tuple(_read_criteria(criteria)))
    except UsageError as error:
        raise UsageError(f"{path}, [tool.replaykit]: {error}") from None


def _read_criteria(tables: list[Any]) -> Iterator[ProjectCriterion]:
    """Read the project's criteria, except for those that are switched off."""
    for number, table in enumerate(tables, 1):
        try:
            keys = dict(convert(table, dict[str, Any]))
            if "tag" in keys:
                raise UsageError("unknown key 'tag'. Did you mean 'tags'?")
            tags = convert(keys.pop("tags", []), tuple[str, ...])
            is_enabled = convert(keys.pop("enabled", True), bool)
            criterion = Criterion.from_dict(keys)
        except UsageError as error:
            raise UsageError(f"criterion {number}: {error}") from None
        if is_enabled:
            yield ProjectCriterion(criterion, tags)
