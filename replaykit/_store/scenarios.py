"""Find and read scenarios."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import field, frozen

from replaykit._errors import ReplaykitError, ScenarioError, UsageError, suggestion
from replaykit._reports.scenario import Scenario, ToolSetting
from replaykit._runs.convert import convert
from replaykit._store.files import parse_toml, read_text
from replaykit._store.project import Project, Root, folder_name
from replaykit._store.recordings import FORMAT, read_run, require_format
from replaykit._store.toml_text import MARK, fingerprint
from replaykit.criteria._criterion import Criterion
from replaykit.criteria._evaluate import Mode

SCENARIO_FILE = "scenario.toml"
GOLDEN_FILE = "golden.msgpack"
ACCEPTED_FOLDER = "accepted"


@frozen(kw_only=True)
class _Keys:
    format: int
    name: str | None = None
    agent: str | None = None
    mode: Mode = "live"
    tools: dict[str, ToolSetting] = field(factory=dict)
    criteria: Any = ()


@frozen
class Entry:
    """A criterion as it stands in a file."""

    criterion: Criterion
    mark: str | None

    @property
    def is_generated(self) -> bool:
        return self.mark == fingerprint(self.criterion)


@frozen
class ScenarioFile:
    path: Path
    text: str
    keys: _Keys
    entries: tuple[Entry, ...]

    @classmethod
    def read(cls, path: Path) -> "ScenarioFile":
        return cls.parse(read_text(path), path)

    @classmethod
    def parse(cls, text: str, path: Path) -> "ScenarioFile":
        data = parse_toml(text, path)
        require_format(data.get("format", FORMAT), path)
        try:
            keys = convert(data, _Keys)
            if keys.name is not None:
                folder_name(keys.name)
        except UsageError as error:
            raise ScenarioError(f"{path}: {error}") from None
        if not isinstance(keys.criteria, list | tuple):
            raise ScenarioError(f"{path}: each criterion needs its own [[criteria]] line.")
        entries = (_entry(table, number, path) for number, table in enumerate(keys.criteria, 1))
        return cls(path, text, keys, tuple(entries))


def load(name: str, *, root: Root = None) -> Scenario:
    """Read a scenario. This imports nothing and runs nothing."""
    return read_scenario(find_folder(Project.find(root), name))


def read_scenario(folder: Path) -> Scenario:
    file = ScenarioFile.read(folder / SCENARIO_FILE)
    return Scenario(
        name=_name(folder, file.keys.name),
        path=file.path,
        agent=file.keys.agent,
        mode=file.keys.mode,
        tools=file.keys.tools,
        criteria=tuple(entry.criterion for entry in file.entries),
        generated=tuple(entry.is_generated for entry in file.entries),
        golden=read_run(folder / GOLDEN_FILE),
        accepted=tuple(map(read_run, accepted_files(folder))),
    )


def accepted_files(folder: Path) -> list[Path]:
    return sorted((folder / ACCEPTED_FOLDER).glob("[!.]*.msgpack"))


def scenario_folders(project: Project) -> dict[str, Path]:
    """Every scenario by name, including those whose files are broken."""
    found = {}
    for folder in sorted(filter(is_scenario, project.root.glob("[!.]*"))):
        name = folder.name
        if "~" in name:
            with suppress(ReplaykitError):
                path = folder / SCENARIO_FILE
                name = _name(folder, parse_toml(read_text(path), path).get("name"))
        found[name] = folder
    return found


def folder_for(project: Project, name: str) -> Path:
    """Where the scenario of that name is, or else where it would go."""
    if is_scenario(folder := project.scenario_folder(name)):
        return folder
    # Someone may have named the folder by hand.
    return scenario_folders(project).get(name, folder)


def find_folder(project: Project, name: str) -> Path:
    if not is_scenario(folder := folder_for(project, name)):
        hint = suggestion(name, scenario_folders(project))
        raise ScenarioError(f"There is no scenario {name!r} in {project.root}. {hint}")
    return folder


def is_scenario(folder: Path) -> bool:
    return any((folder / name).is_file() for name in (SCENARIO_FILE, GOLDEN_FILE))


def _name(folder: Path, stated: object) -> str:
    """A copy of a folder is a new scenario, whatever name the file inside still has."""
    return stated if isinstance(stated, str) and folder_name(stated) == folder.name else folder.name


def _entry(table: Any, number: int, path: Path) -> Entry:
    mark = table.pop(MARK, None) if isinstance(table, dict) else None
    try:
        return Entry(Criterion.from_dict(table), mark)
    except UsageError as error:
        raise ScenarioError(f"{path}, criterion {number}: {error}") from None
