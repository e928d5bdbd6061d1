"""Change one criterion in a scenario's file, and leave the rest as its author wrote it.

Each function gives the changed file, and writes nothing. A criterion's *number* is its place among
the file's entries, from 0.
"""

import tomlkit

from replaykit._errors import ScenarioError
from replaykit._store import toml_text
from replaykit._store.scenarios import Entry, ScenarioFile
from replaykit.criteria._criterion import Criterion


def with_added(file: ScenarioFile, criterion: Criterion) -> ScenarioFile:
    return _parsed(file, [file.text, _entry_text(Entry(criterion, mark=None))])


def with_replaced(file: ScenarioFile, number: int, criterion: Criterion) -> ScenarioFile:
    """It keeps the old one's comments, and its mark, so that recording again does not undo this."""
    sections, place = _find(file, number)
    old = file.entries[number]
    comments = "".join(toml_text.comments(sections[place]))
    sections[place] = comments + _entry_text(Entry(criterion, old.mark, old.enabled))
    return _parsed(file, sections)


def with_switched(file: ScenarioFile, number: int, enabled: bool) -> ScenarioFile:
    sections, place = _find(file, number)
    document = tomlkit.parse(f"{sections[place].rstrip()}\n")
    [table] = document["criteria"]
    if enabled:
        table.pop("enabled", None)
    else:
        table["enabled"] = False
    sections[place] = document.as_string()
    return _parsed(file, sections)


def without(file: ScenarioFile, number: int) -> ScenarioFile:
    sections, place = _find(file, number)
    del sections[place]
    return _parsed(file, sections)


def _find(file: ScenarioFile, number: int) -> tuple[list[str], int]:
    sections = toml_text.sections(file.text)
    places = [place for place, section in enumerate(sections) if toml_text.is_criterion(section)]
    if len(places) != len(file.entries):
        raise ScenarioError(
            f"{file.path} can only be changed if each criterion is a [[criteria]] table."
        )
    return sections, places[number]


def _entry_text(entry: Entry) -> str:
    lines = [toml_text.table_text(entry.criterion)]
    if entry.mark:
        lines.append(f"{toml_text.MARK} = {toml_text.value_text(entry.mark)}")
    if not entry.enabled:
        lines.append("enabled = false")
    return "\n".join(lines)


def _parsed(file: ScenarioFile, sections: list[str]) -> ScenarioFile:
    return ScenarioFile.parse(toml_text.joined(sections), file.path)
