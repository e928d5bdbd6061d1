"""Choose the scenarios to run."""

import fnmatch
from collections.abc import Sequence
from pathlib import Path

from attrs import frozen

from replaykit._errors import ScenarioError
from replaykit._replay.options import Options
from replaykit._reports.scenario import Scenario
from replaykit._store.history.reports import last_failed
from replaykit._store.project import Project
from replaykit._store.scenarios import find_folder, read_scenario, scenario_folders


def select(project: Project, names: Sequence[str]) -> dict[str, Path]:
    """The folders of the scenarios with these names or globs or, with none, of all."""
    folders = scenario_folders(project)
    if not names and not folders:
        raise ScenarioError(
            f"There are no scenarios in {project.root}. Make one with `replaykit record NAME`."
        )
    chosen = {} if names else folders
    for name in names:
        is_glob = isinstance(name, str) and name not in folders
        matching = [each for each in folders if is_glob and fnmatch.fnmatchcase(each, name)]
        chosen |= {each: folders[each] for each in matching} or {name: find_folder(project, name)}
    return chosen


@frozen
class Selection:
    enabled: dict[str, Scenario | ScenarioError]
    """One that cannot be read may be among them."""
    disabled: list[str]


def pick(names: Sequence[str], options: Options) -> Selection:
    folders = select(options.project, names)
    failed = last_failed(options.project) if options.last_failed else folders
    found = {name: _read(folder) for name, folder in folders.items() if name in failed}
    picked = {name: each for name, each in found.items() if _is_picked(each, options)}
    enabled = {name: each for name, each in picked.items() if getattr(each, "enabled", True)}
    if not enabled:
        why = (
            "is disabled (see `replaykit enable`)"
            if picked
            else "is outside that set or those tags"
        )
        why = why if found else "passed its last replay, or has had none"
        raise ScenarioError(f"There is nothing to run: each scenario {why}.")
    return Selection(enabled, [name for name in picked if name not in enabled])


def _read(folder: Path) -> Scenario | ScenarioError:
    try:
        return read_scenario(folder)
    except ScenarioError as error:
        return error


def _is_picked(scenario: Scenario | ScenarioError, options: Options) -> bool:
    if isinstance(scenario, ScenarioError):
        return True
    has_tag = not options.tags or not set(options.tags).isdisjoint(scenario.tags)
    return has_tag and options.set in (None, scenario.set)
