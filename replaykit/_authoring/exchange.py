"""Scenarios as one JSON document, goldens included: what `export` writes and `import` reads back.

A scenario travels as the text of its file, so that comments come along, and its runs as Base64. A
document may come from anywhere, so it cannot name code that the project does not already trust.
"""

import base64
import binascii
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomlkit
from attrs import evolve, field, frozen

from replaykit._errors import ScenarioError, UsageError
from replaykit._replay.selection import select
from replaykit._runs.values.convert import convert
from replaykit._store.files import write_files
from replaykit._store.project import Project
from replaykit._store.readable import recording_files
from replaykit._store.recordings import FORMAT, require_format, unpack_run
from replaykit._store.scenarios import (
    ACCEPTED_FOLDER,
    GOLDEN_FILE,
    LEARNED_FILE,
    SAMPLE_FILE,
    SCENARIO_FILE,
    ScenarioFile,
    accepted_files,
    folder_for,
    is_scenario,
    read_scenario,
    readable_files,
)
from replaykit.criteria import Python
from replaykit.criteria._criterion import innermost


@frozen(kw_only=True)
class _Exported:
    name: str
    scenario: str
    """The text of its file, so that comments travel too."""
    golden: str | None = None
    sample: str | None = None
    learned: str | None = None
    accepted: tuple[str, ...] = ()


@frozen(kw_only=True)
class _Document:
    format: int
    scenarios: list[_Exported]
    left_out: dict[str, str] = field(factory=dict)
    """In an export from the Evals page, the scenarios that could not be read, and why."""


@frozen
class Imported:
    """What became of a file that was imported."""

    added: list[str] = field(factory=list)
    """The names of the new scenarios."""
    skipped: list[str] = field(factory=list)
    """The names that were taken."""
    notes: list[str] = field(factory=list)
    """What was left out, and what else to know about the new scenarios."""


def export_scenarios(project: Project, names: Sequence[str]) -> dict[str, Any]:
    scenarios = []
    for name, folder in select(project, names).items():
        read_scenario(folder)
        runs = {key: folder / file for key, file in _RUN_FILES.items() if (folder / file).exists()}
        scenarios.append(
            {
                "name": name,
                "scenario": ScenarioFile.read(folder / SCENARIO_FILE).text,
                **{key: _encoded(path) for key, path in runs.items()},
                "accepted": list(map(_encoded, accepted_files(folder))),
            }
        )
    return {"format": FORMAT, "scenarios": scenarios}


def is_export(data: Any) -> bool:
    """Whether that is meant as an export, sound or not."""
    return isinstance(data, dict) and ("scenarios" in data or list(data) == ["format"])


def import_scenarios(project: Project, data: Any, source: str, agent: str | None) -> Imported:
    """Nothing is written unless all of it is sound. *agent* replaces any that it names."""
    require_format(data.get("format", FORMAT) if isinstance(data, dict) else FORMAT, source)
    try:
        document: _Document = convert(data, _Document)
    except UsageError as error:
        raise UsageError(f"{source} is not an export of scenarios: {error}") from None
    agents, checks, imported = named_agents(project), named_checks(project), Imported()
    for name in document.left_out:
        imported.notes.append(f"{name} is not in this export, because it could not be read.")
    files: dict[Path, bytes] = {}
    for each in document.scenarios:
        folder = folder_for(project, each.name)
        if is_scenario(folder) or folder / SCENARIO_FILE in files:
            imported.skipped.append(each.name)
            continue
        file = ScenarioFile.parse(each.scenario, Path(f"{source}, {each.name}"))
        file.require_inputs(has_golden=bool(each.golden), has_sample=bool(each.sample))
        require_named_checks(file, checks)
        own = agent or (file.keys.agent if file.keys.agent in agents else None)
        if file.keys.agent and not own:
            imported.notes.append(
                f"{each.name} named {file.keys.agent}, which this project does not, so that was "
                "left out. To choose its agent, use --agent or edit its file."
            )
        files |= _run_files(each, folder, own, source)
        files[folder / SCENARIO_FILE] = _adopted(file, each.name, folder, own)
        imported.added.append(each.name)
    write_files(files)
    return imported


def named_agents(project: Project) -> set[str]:
    """Those that the project trusts as agents. As a check, one would run outside any turn."""
    in_files = (file.keys.agent for file in readable_files(project))
    return set(filter(None, [project.settings.agent, *project.settings.agents, *in_files]))


def named_checks(project: Project) -> set[str]:
    return {function for file in readable_files(project) for function in _functions(file)}


def require_named_checks(file: ScenarioFile, trusted: set[str]) -> None:
    for function in sorted(_functions(file) - trusted):
        raise ScenarioError(
            f"{file.path} would run {function}, which this project does not name. "
            "Add such a check by editing the scenario's file."
        )


_RUN_FILES = {"golden": GOLDEN_FILE, "sample": SAMPLE_FILE, "learned": LEARNED_FILE}


def _functions(file: ScenarioFile) -> set[str]:
    criteria = (each for entry in file.entries for each in innermost(entry.criterion))
    return {each.function for each in criteria if isinstance(each, Python)}


def _encoded(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()


def _run_files(
    exported: _Exported, folder: Path, agent: str | None, source: str
) -> dict[Path, bytes]:
    texts = {folder / file: getattr(exported, key) for key, file in _RUN_FILES.items()}
    for number, text in enumerate(exported.accepted, 1):
        texts[folder / ACCEPTED_FOLDER / f"{number}.msgpack"] = text
    files: dict[Path, bytes] = {}
    for path, text in texts.items():
        where = f"{source}, {path.name} of {exported.name},"
        try:
            run = unpack_run(base64.b64decode(text), where) if text else None
        except (binascii.Error, ValueError):
            raise ScenarioError(f"{where} is not Base64.") from None
        if run:
            files |= recording_files(path, evolve(run, agent=agent))
    return files


def _adopted(file: ScenarioFile, name: str, folder: Path, agent: str | None) -> bytes:
    document = tomlkit.parse(file.text)
    for key, value in {"agent": agent, "name": None if folder.name == name else name}.items():
        if value is None:
            document.pop(key, None)
        elif document.get(key) != value:
            document[key] = value
    return document.as_string().encode()
