"""Find and read scenarios.

A scenario is a folder: its `scenario.toml`, a golden or a sample, and any accepted runs. Its name
is the folder's, unless that would be no safe file name, when the file states it. Reading imports
nothing and runs nothing.
"""

import functools
import os
import tomllib
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit
from attrs import field, frozen

from replaykit._errors import ReplaykitError, ScenarioError, UsageError, suggestion
from replaykit._options import Mode, Set, User, checked_share
from replaykit._run.convert import convert
from replaykit._suite.files import parse_toml, read_text
from replaykit._suite.migrate import FORMAT, migrate_scenario, require_format
from replaykit._suite.project import Project, Root, folder_name
from replaykit._suite.recordings import read_run
from replaykit._suite.scenario import Scenario, Source, ToolSetting
from replaykit._suite.toml_editor import is_item_of, split_sections
from replaykit._suite.transactions import finish_commit
from replaykit.criteria._criterion import Criterion, table_fingerprint

SCENARIO_FILE = "scenario.toml"
GOLDEN_FILE = "golden.msgpack"
SAMPLE_FILE = "sample.msgpack"
LEARNED_FILE = "learned.msgpack"
ACCEPTED_FOLDER = "accepted"
MARK = "generated"
"""The key under which a generated criterion has its fingerprint."""


@frozen(kw_only=True)
class _Keys:
    """The keys that a `scenario.toml` may have. `Scenario` says what each means."""

    format: int = FORMAT
    name: str | None = None
    agent: str | None = None
    mode: Mode | None = None
    source: Source | None = None
    set: Set = "happy"
    tags: tuple[str, ...] = ()
    enabled: bool = True
    min_accuracy: float | None = None
    message: tuple[str, ...] = ()
    goal: str | None = None
    user: User | None = None
    max_turns: int | None = None
    payload: dict[str, Any] = field(factory=dict)
    expected_tools: tuple[str, ...] = ()
    workspace: str | None = None
    verify: str | None = None
    tools: dict[str, ToolSetting] = field(factory=dict)
    criteria: Any = ()


@frozen
class Entry:
    """A criterion as it stands in a file."""

    criterion: Criterion
    mark: str | None
    """The fingerprint that it had when it was generated, if it was."""
    enabled: bool = True
    """One that is switched off stays in the file, and is the user's, but is not checked."""

    @property
    def is_generated(self) -> bool:
        return self.criterion.generated


@frozen
class ScenarioFile:
    """A `scenario.toml` that has been parsed and validated, without the runs beside it."""

    path: Path
    stored_text: str
    """The text as it was read, which may be in an older format."""
    keys: _Keys
    entries: tuple[Entry, ...]

    @classmethod
    def read(cls, path: Path) -> "ScenarioFile":
        return cls.parse(read_text(path), path)

    @classmethod
    def parse(cls, text: str, path: Path) -> "ScenarioFile":
        """Parse a text in any format that we read. Nothing is read from *path*."""
        data = parse_toml(text, path)
        require_format(data.get("format", FORMAT), path)
        migrate_scenario(data)
        try:
            keys = convert(data, _Keys)
            checked_share("min_accuracy", keys.min_accuracy)
            if keys.max_turns is not None and keys.max_turns < 1:
                raise UsageError(f"max_turns must be 1 or more, not {keys.max_turns}")
            if keys.verify and not keys.workspace:
                raise UsageError("verify needs a workspace to run in")
            if keys.name is not None:
                folder_name(keys.name)
        except UsageError as error:
            raise ScenarioError(f"{path}: {error}") from None
        if not isinstance(keys.criteria, list | tuple):
            raise ScenarioError(f"{path}: each criterion needs its own [[criteria]] line.")
        entries = (
            _read_entry(table, number, path) for number, table in enumerate(keys.criteria, 1)
        )
        return cls(path, text, keys, tuple(entries))

    @functools.cached_property
    def text(self) -> str:
        """The text in today's format. Every edit starts from this."""
        if tomllib.loads(self.stored_text).get("format", FORMAT) == FORMAT:
            return self.stored_text
        # tomlkit gathers the criteria in one place. Doing so first takes their comments along.
        sections = split_sections(self.stored_text)
        sections.sort(key=functools.partial(is_item_of, "criteria"))
        # The blank line at the end sets off a criterion that the migration appends.
        migrate_scenario(document := tomlkit.parse("".join(sections).rstrip() + "\n\n"))
        return document.as_string().rstrip() + "\n"

    @property
    def source(self) -> Source:
        return self.keys.source or ("written" if self._has_inputs else "recorded")

    @property
    def _has_inputs(self) -> bool:
        return bool(self.keys.message or self.keys.payload)

    def require_inputs(self, has_golden: bool, has_sample: bool) -> None:
        """Raise unless the scenario's inputs come from exactly one place."""
        if has_golden and (self._has_inputs or self.source != "recorded"):
            problem = (
                "has a golden, so it takes no message or payload, and its source must be "
                '"recorded". Remove those keys'
            )
        elif self.source == "recorded" and not has_golden:
            problem = (
                f"has no {GOLDEN_FILE} beside it, and no message. Record the scenario, or add a "
                "message"
            )
        elif self.source != "recorded" and not self._has_inputs and not has_sample:
            problem = "needs a message or a payload"
        elif not all(map(str.strip, self.keys.message)):
            problem = "has an empty message"
        elif self.keys.goal and has_golden:
            problem = (
                "has a golden, so it takes no goal: the adaptive user follows the recorded messages"
            )
        elif self.keys.goal and self.keys.user == "scripted":
            problem = 'has a goal, which the scripted user cannot follow. Remove user = "scripted"'
        else:
            return
        raise ScenarioError(f"{self.path} {problem}.")


def load(name: str, *, root: Root = None) -> Scenario:
    """Read a scenario, with its golden and criteria. This imports nothing and runs nothing.

    Args:
        name: The scenario's name.
        root: The folder of scenarios. By default, `recordings` in the project.

    Raises:
        ScenarioError: There is no such scenario, or its files cannot be read.
    """
    project = Project.find(root)
    return read_scenario(find_folder(project, name), project)


def read_scenario(folder: Path, project: Project) -> Scenario:
    """Read the scenario in a folder, with all its runs."""
    finish_commit(folder)
    return scenario_in(folder, ScenarioFile.read(folder / SCENARIO_FILE), project)


def scenario_in(folder: Path, file: ScenarioFile, project: Project) -> Scenario:
    """Return the scenario that a folder holds with this file, which need not be on disk yet."""
    entries = [entry for entry in file.entries if entry.enabled]
    shared = project.settings.criteria_for(file.keys.tags)
    golden, sample, learned = folder / GOLDEN_FILE, folder / SAMPLE_FILE, folder / LEARNED_FILE
    file.require_inputs(golden.exists(), sample.exists())
    return Scenario(
        name=_scenario_name(folder, file.keys.name),
        path=file.path,
        agent=file.keys.agent,
        saved_mode=file.keys.mode,
        tools=file.keys.tools,
        criteria=(*(entry.criterion for entry in entries), *shared),
        project_criteria=tuple(shared),
        golden=read_run(golden) if golden.exists() else None,
        sample=read_run(sample) if sample.exists() and not file.keys.message else None,
        source=file.source,
        set=file.keys.set,
        tags=file.keys.tags,
        enabled=file.keys.enabled,
        min_accuracy=file.keys.min_accuracy,
        messages=file.keys.message,
        goal=file.keys.goal,
        user=file.keys.user,
        max_turns=file.keys.max_turns,
        payload=file.keys.payload,
        expected_tools=file.keys.expected_tools,
        workspace=file.keys.workspace,
        verify=file.keys.verify,
        accepted=tuple(map(read_run, accepted_files(folder))),
        learned=read_run(learned) if learned.exists() else None,
    ).redacted(project.redactor())


def accepted_files(folder: Path) -> list[Path]:
    return sorted((folder / ACCEPTED_FOLDER).glob("[!.]*.msgpack"))


def scenario_folders(project: Project) -> dict[str, Path]:
    """Return every scenario's folder by its name, including those whose files are broken."""
    return dict(_named_folders(project))


def _named_folders(project: Project) -> Iterator[tuple[str, Path]]:
    """Yield each scenario's name and folder, in order. A caller that stops early saves the rest."""
    for entry in sorted(_entries(project.root)):
        if is_scenario(folder := project.root / entry):
            yield name_in(folder), folder


def _entries(root: Path) -> list[str]:
    """List the names in the folder of scenarios, which need not exist, without hidden ones."""
    try:
        return [name for name in os.listdir(root) if not name.startswith(".")]
    except OSError:
        return []


def name_in(folder: Path, known_as: str | None = None) -> str:
    """Return the name of the scenario in a folder, even if its files are broken.

    For a folder that has been moved away, *known_as* is the name that the folder had.
    """
    original = folder.with_name(known_as) if known_as else folder
    if "~" in original.name:
        with suppress(ReplaykitError):
            path = folder / SCENARIO_FILE
            return _scenario_name(original, parse_toml(read_text(path), path).get("name"))
    return original.name


def readable_files(project: Project) -> Iterator[ScenarioFile]:
    """Yield the file of every scenario, except for those that are broken."""
    for folder in scenario_folders(project).values():
        with suppress(ReplaykitError):
            yield ScenarioFile.read(folder / SCENARIO_FILE)


def sole_agent(project: Project) -> str | None:
    """Return the agent that the scenarios name, if they all name the same."""
    agents = {file.keys.agent for file in readable_files(project)} - {None}
    return agents.pop() if len(agents) == 1 else None


def agents_left_out(project: Project, ran: Collection[str], agents: Collection[str]) -> set[str]:
    """Return those *agents* that have an enabled scenario which is not among those that *ran*."""
    found: set[str] = set()
    for name, folder in _named_folders(project):
        if len(found) == len(agents):
            break
        if name in ran:
            continue
        with suppress(ReplaykitError):
            keys = ScenarioFile.read(folder / SCENARIO_FILE).keys
            owner = keys.agent or project.settings.agent
            if keys.enabled:
                found.update(agent for agent in agents if owner in (agent, None))
    return found


def folder_for(project: Project, name: str) -> Path:
    """Return the folder that has the scenario of that name, or else where it would go."""
    if is_scenario(folder := project.scenario_folder(name)):
        return folder
    # A folder may have been named by hand. Only a listing tells `Pay` from `pay` on every system.
    by_hand = project.root / name
    is_named_so = os.path.isdir(by_hand) and name in _entries(project.root)
    return by_hand if is_named_so and is_scenario(by_hand) and name_in(by_hand) == name else folder


def find_folder(project: Project, name: str) -> Path:
    """Return the folder of an existing scenario, or raise with the nearest name as a hint."""
    if not is_scenario(folder := folder_for(project, name)):
        hint = suggestion(Path(name).name, scenario_folders(project))
        raise ScenarioError(f"There is no scenario {name!r} in {project.root}. {hint}")
    return folder


def is_scenario(folder: Path) -> bool:
    """Check whether a folder holds a scenario, even a broken one."""
    finish_commit(folder)
    return any((folder / name).is_file() for name in (SCENARIO_FILE, GOLDEN_FILE))


def _scenario_name(folder: Path, stated: object) -> str:
    """Return the name that a file states if that leads to its folder, or else the folder's.

    So a copy of a folder is a new scenario, whatever name the file inside still has.
    """
    return stated if isinstance(stated, str) and folder_name(stated) == folder.name else folder.name


def _read_entry(table: Any, number: int, path: Path) -> Entry:
    """Read one `[[criteria]]` table. Its *number* and *path* are for the error message."""
    mark = table.pop(MARK, None) if isinstance(table, dict) else None
    enabled = table.pop("enabled", True) if isinstance(table, dict) else True
    try:
        if not isinstance(enabled, bool):
            raise UsageError(f"enabled must be true or false, not {enabled!r}")
        criterion = Criterion.from_dict(table)
        if enabled and mark == fingerprint(criterion):
            criterion = criterion._as_generated()
        return Entry(criterion, mark, enabled)
    except UsageError as error:
        raise ScenarioError(f"{path}, criterion {number}: {error}") from None


def fingerprint(criterion: Criterion) -> str:
    """Return the mark for a generated criterion. It no longer fits once the user changes that."""
    return table_fingerprint(criterion.to_dict())
