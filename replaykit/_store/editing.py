"""Write a scenario by hand, switch one on or off, and remove one."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit

from replaykit._errors import ScenarioError
from replaykit._reports.scenario import Scenario
from replaykit._runs.model import Run
from replaykit._runs.values.paths import leaves
from replaykit._store.files import write_files
from replaykit._store.history import note_removal
from replaykit._store.project import Project
from replaykit._store.readable import recording_files
from replaykit._store.recordings import FORMAT
from replaykit._store.scenarios import (
    GOLDEN_FILE,
    SAMPLE_FILE,
    SCENARIO_FILE,
    ScenarioFile,
    find_folder,
    folder_for,
    is_scenario,
    read_scenario,
)

REMOVED_FOLDER = "removed"


def write_scenario(
    project: Project, name: str, keys: Mapping[str, Any], sample: Run | None = None
) -> Scenario:
    """Make a new scenario with these keys in its file. Those that are empty are left out."""
    file = new_file(project, name, keys, has_sample=sample is not None)
    files = recording_files(file.path.parent / SAMPLE_FILE, sample) if sample else {}
    write_files({**files, file.path: file.text.encode()})
    return read_scenario(file.path.parent)


def new_file(
    project: Project, name: str, keys: Mapping[str, Any], has_sample: bool = False
) -> ScenarioFile:
    """The file that `write_scenario` would write."""
    if is_scenario(folder := folder_for(project, name)):
        raise ScenarioError(
            f"The scenario {name!r} exists. Edit it, remove it or pick another name."
        )
    named = {} if folder.name == name else {"name": name}
    given = {key: value for key, value in keys.items() if value not in (None, (), [], {})}
    file = ScenarioFile.parse(_toml({"format": FORMAT, **named, **given}), folder / SCENARIO_FILE)
    file.require_inputs(has_golden=False, has_sample=has_sample)
    return file


def set_enabled(project: Project, name: str, enabled: bool) -> None:
    file = ScenarioFile.read(find_folder(project, name) / SCENARIO_FILE)
    if file.keys.enabled != enabled:
        document = tomlkit.parse(file.text)
        document["enabled"] = enabled
        write_files({file.path: document.as_string().encode()})


def edited(file: ScenarioFile, keys: Mapping[str, Any]) -> ScenarioFile:
    """The file with these keys replaced and its comments kept. Nothing is written."""
    document = tomlkit.parse(file.text)
    for key, value in tomlkit.parse(_toml(dict(keys))).items():
        document[key] = value
    changed = ScenarioFile.parse(document.as_string(), file.path)
    folder = file.path.parent
    changed.require_inputs((folder / GOLDEN_FILE).exists(), (folder / SAMPLE_FILE).exists())
    return changed


def remove_scenario(project: Project, name: str) -> Path:
    """Move it out of the way, and say where to: a golden may have taken an hour to record."""
    folder = find_folder(project, name)
    bin_ = project.make_state(REMOVED_FOLDER) / folder.name
    try:
        shutil.rmtree(bin_, ignore_errors=True)
        bin_.parent.mkdir(exist_ok=True)
        shutil.move(folder, bin_)
    except OSError as error:
        raise ScenarioError(f"{folder} cannot be removed: {error.strerror}.") from None
    with suppress(ScenarioError):  # A history that cannot be used shows no results either.
        note_removal(project, name)
    return bin_


def _toml(keys: dict[str, Any]) -> str:
    for path in (path for path, value in leaves(keys) if value is None):
        raise ScenarioError(f"A scenario file is TOML, which has no null. Leave out {path}.")
    return tomlkit.dumps(keys)
