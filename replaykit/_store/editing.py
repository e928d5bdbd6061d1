"""Write a scenario by hand, switch one on or off, and remove one.

An edit keeps the file's comments and layout, and is checked by parsing it before it is written. A
scenario that is removed is only moved, into the project's `.replaykit/removed/`. One whose golden
is replaced is first copied there.
"""

import itertools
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
from replaykit._store.files import read_text, why_not, write_files, writing
from replaykit._store.history.reports import note_removal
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
from replaykit._store.transactions import changing, commit

REMOVED_FOLDER = "removed"


def write_scenario(
    project: Project, name: str, keys: Mapping[str, Any], sample: Run | None = None
) -> Scenario:
    """Make a new scenario with these keys in its file. Those that are empty are left out."""
    folder = folder_for(project, name)
    files = recording_files(folder / SAMPLE_FILE, sample) if sample else {}
    with changing(folder):
        file = new_file(project, name, keys, has_sample=sample is not None)
        commit(folder, {**files, file.path: file.text.encode()})
    return read_scenario(folder)


def new_file(
    project: Project, name: str, keys: Mapping[str, Any], has_sample: bool = False
) -> ScenarioFile:
    """The file that `write_scenario` would write."""
    if is_scenario(folder := folder_for(project, name)):
        raise ScenarioError(
            f"The scenario {name!r} exists. Edit it, remove it or pick another name."
        )
    named = {} if folder.name == name else {"name": name}
    file = written_file({**named, **keys}, folder / SCENARIO_FILE)
    file.require_inputs(has_golden=False, has_sample=has_sample)
    return file


def written_file(keys: Mapping[str, Any], path: Path) -> ScenarioFile:
    """Make a scenario file with those of the keys that are not empty. Nothing is written."""
    given = {key: value for key, value in keys.items() if value not in (None, (), [], {})}
    return ScenarioFile.parse(_toml({"format": FORMAT, **given}), path)


def set_enabled(project: Project, name: str, enabled: bool) -> None:
    folder = find_folder(project, name)
    with changing(folder):
        file = ScenarioFile.read(folder / SCENARIO_FILE)
        if file.keys.enabled != enabled:
            document = tomlkit.parse(file.text)
            document["enabled"] = enabled
            write_files({file.path: document.as_string().encode()})


def replace_text(path: Path, old: str, new: str) -> None:
    """Save an edit of a scenario's file, unless someone else has saved one since it was read."""
    with changing(path.parent):
        if path.exists() and old not in (read_text(path), _migrated_text(path)):
            raise ScenarioError(f"{path} has just been changed by someone else. Try again.")
        write_files({path: new.encode()})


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
    with changing(folder):
        kept = _place_among_removed(project, folder)
        try:
            shutil.move(folder, kept)
        except OSError as error:
            raise ScenarioError(f"{folder} cannot be removed: {why_not(error)}.") from None
    with suppress(ScenarioError):  # A history that cannot be used shows no results either.
        note_removal(project, name)
    return kept


def keep_copy(project: Project, folder: Path) -> Path:
    """Copy a scenario to where removed ones are kept, and return the copy's folder."""
    kept = _place_among_removed(project, folder)
    files = filter(Path.is_file, folder.rglob("*"))
    write_files({kept / path.relative_to(folder): path.read_bytes() for path in files})
    return kept


def _place_among_removed(project: Project, folder: Path) -> Path:
    """Return a path that is free, as an earlier scenario of the same name may be kept too."""
    wanted = project.make_state(REMOVED_FOLDER) / folder.name
    with writing(wanted):
        wanted.parent.mkdir(exist_ok=True)
    numbered = (wanted.with_name(f"{wanted.name}~{number}") for number in itertools.count(2))
    return next(place for place in itertools.chain([wanted], numbered) if not place.exists())


def _toml(keys: dict[str, Any]) -> str:
    for path, value in leaves(keys):
        if value is None:
            raise ScenarioError(f"A scenario file is TOML, which has no null. Leave out {path}.")
    return tomlkit.dumps(keys)


def _migrated_text(path: Path) -> str | None:
    with suppress(ScenarioError):  # The edit may be the repair of a broken file.
        return ScenarioFile.read(path).text
    return None
