"""Write scenarios, keeping what their users have written in them.

A scenario's file is changed section by section, so that comments and the user's own criteria stay
as they are. Each change reads the file afresh under the folder's lock, and is checked by parsing
the result before anything is written. A golden is replaced only once its scenario has been copied.
"""

import functools
import hashlib
import itertools
import shutil
import threading
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit

from replaykit._draft.loosen import loosen
from replaykit._errors import ScenarioError, UsageError
from replaykit._run.model import Effect, Run, ToolCall, Turn
from replaykit._run.tree import leaves
from replaykit._suite import scenario_file as toml_text
from replaykit._suite.files import (
    parse_toml,
    read_bytes,
    read_text,
    require_writable,
    why_not,
    write_files,
    writing,
)
from replaykit._suite.history import note_removal
from replaykit._suite.project import DeclaredEffect, Project
from replaykit._suite.recordings import FORMAT, pack_run, read_run, recording_files, text_path
from replaykit._suite.scenario import Scenario
from replaykit._suite.scenario_file import (
    ACCEPTED_FOLDER,
    GOLDEN_FILE,
    LEARNED_FILE,
    SAMPLE_FILE,
    SCENARIO_FILE,
    Entry,
    ScenarioFile,
    accepted_files,
    criterion_text,
    find_folder,
    fingerprint,
    folder_for,
    is_scenario,
    key_text,
    read_scenario,
    value_text,
)
from replaykit._suite.transactions import DELETE, changing, commit
from replaykit._text.names import guess_effect
from replaykit.criteria._criterion import Criterion
from replaykit.criteria._evaluate import Mode


class NameTaken(ScenarioError):
    """A scenario exists where a new one was to be saved."""


def require_savable(project: Project, folder: Path) -> None:
    """Raise if a golden could not be saved in *folder*, so that no tool executes in vain."""
    golden = folder / GOLDEN_FILE
    with changing(folder):
        for path in (golden, text_path(golden), folder / SCENARIO_FILE):
            require_writable(path)
        if file := existing_file(folder):
            _rewritten(file, (), ())
            require_writable(project.state(REMOVED_FOLDER) / ".copy")


def save_golden(
    project: Project,
    folder: Path,
    name: str,
    golden: Run,
    criteria: Sequence[Criterion],
    effects: Mapping[str, Effect],
    mode: Mode | None = None,
    replace: bool = False,
) -> Path | None:
    """Make *golden* the scenario's, and replace the criteria that were generated from the last.

    A *mode* keeps the scenario from running live, unless its file states one that does so already.
    A scenario that exists is changed only with *replace*, and the result is then where its old
    files are kept.
    """
    with changing(folder):
        if (exists := is_scenario(folder)) and not replace:
            raise NameTaken(f"{name} was not saved: another recording has just taken that name.")
        file = existing_file(folder) or ScenarioFile.parse(
            _opening(folder, name, golden), folder / SCENARIO_FILE
        )
        # A criterion that the user has changed stands in for the one that it was made from.
        edited = {entry.mark for entry in file.entries if not entry.is_generated}
        fresh = [criterion for criterion in criteria if fingerprint(criterion) not in edited]
        outdated = [number for number, entry in enumerate(file.entries) if entry.is_generated]
        head, *rest = _rewritten(file, outdated, fresh)
        head = _recorded_head(head, golden.agent, mode)
        rest = [each for each in rest if "payload" not in tomllib.loads(each)]
        tools = [_effect_text(*each) for each in effects.items() if each[0] not in file.keys.tools]
        # Our guess about a tool that is no longer used may come to name one that no longer exists.
        unused = {
            _effect_text(tool, guess_effect(tool)) for tool in file.keys.tools.keys() - effects
        }
        text = _checked(
            file, [head, *tools, *(each for each in rest if each.strip() not in unused)]
        )
        files = {**recording_files(folder / GOLDEN_FILE, golden), file.path: text}
        for path in filter(Path.exists, [*accepted_files(folder), folder / SAMPLE_FILE]):
            files |= {path: DELETE, text_path(path): DELETE}
        kept = keep_copy(project, folder) if exists else None
        commit(folder, files)
    return kept


def save_accepted(
    folder: Path, runs: Sequence[Run], removed: Sequence[Criterion], added: Sequence[Criterion]
) -> None:
    """Keep more correct runs, and exchange some generated criteria for looser ones."""
    with changing(folder):
        file = ScenarioFile.read(folder / SCENARIO_FILE)
        removed, added = _still_needed(file, runs, removed, added)
        files = {file.path: _checked(file, _rewritten(file, _numbers_of(removed, file), added))}
        for run in runs:
            # Named by content, so that the runs accepted on two branches do not collide.
            digest = hashlib.sha256(pack_run(run)).hexdigest()[:10]
            files |= recording_files(folder / ACCEPTED_FOLDER / f"{digest}.msgpack", run)
        commit(folder, files)


def save_renewed(
    project: Project,
    folder: Path,
    golden: Run,
    removed: Sequence[Criterion],
    added: Sequence[Criterion],
) -> None:
    """Replace the golden and exchange some generated criteria. The accepted runs stay."""
    with changing(folder):
        file = ScenarioFile.read(folder / SCENARIO_FILE)
        files = recording_files(folder / GOLDEN_FILE, golden)
        if removed or added:
            edited = {entry.mark for entry in file.entries if not entry.is_generated}
            fresh = [criterion for criterion in added if fingerprint(criterion) not in edited]
            files[file.path] = _checked(file, _rewritten(file, _numbers_of(removed, file), fresh))
        keep_copy(project, folder)
        commit(folder, files)


def save_refined(
    file: ScenarioFile,
    removed: Sequence[Criterion],
    added: Sequence[Criterion],
    reasons: Sequence[tuple[Criterion, str]],
    effects: Mapping[str, Effect | None],
) -> None:
    """Exchange generated criteria for a model's, unless the file has changed since it was read.

    The *effects* replace those that the file states. With None, it no longer states one.
    """
    edited = {entry.mark for entry in file.entries if not entry.is_generated}
    fresh = [criterion for criterion in added if fingerprint(criterion) not in edited]
    by_mark = {fingerprint(criterion): reason for criterion, reason in reasons}
    sections = []
    for section in _rewritten(file, _numbers_of(removed, file), fresh):
        if toml_text.is_criterion(section):
            mark = tomllib.loads(section)["criteria"][0].get(toml_text.MARK)
            if mark in by_mark and mark not in edited:
                section = toml_text.with_reason(section, by_mark[mark])
        sections.append(section)
    document = tomlkit.parse(toml_text.joined(sections))
    stated = document.get("tools", {})
    for tool, effect in effects.items():
        if tool not in stated or "effect" not in stated[tool]:
            continue
        if effect:
            stated[tool]["effect"] = effect
        elif len(stated[tool]) > 1:
            del stated[tool]["effect"]
        else:
            del stated[tool]
    replace_text(file.path, file.text, _checked(file, [document.as_string()]).decode())


def save_rubric(folder: Path, rubric: Criterion) -> None:
    """Add a drafted rubric. It is the user's from now on, so it outlives the golden."""
    with changing(folder):
        file = ScenarioFile.read(folder / SCENARIO_FILE)
        table = tomlkit.dumps({"criteria": [rubric.to_dict()]})
        write_files({file.path: _checked(file, [file.text, f"# Drafted by the judge.\n{table}"])})


def existing_file(folder: Path) -> ScenarioFile | None:
    path = folder / SCENARIO_FILE
    return ScenarioFile.read(path) if path.exists() else None


def _still_needed(
    file: ScenarioFile,
    runs: Sequence[Run],
    removed: Sequence[Criterion],
    added: Sequence[Criterion],
) -> tuple[list[Criterion], list[Criterion]]:
    """An exchange of criteria, made good for whatever was accepted since it was planned."""
    now = [entry.criterion for entry in file.entries if entry.is_generated]
    planned = now
    if all(each in now for each in removed):
        planned = [each for each in now if each not in removed]
        planned += [each for each in added if each not in planned]
    new = functools.reduce(loosen, runs, planned)
    return [each for each in now if each not in new], [each for each in new if each not in now]


def _numbers_of(generated: Sequence[Criterion], file: ScenarioFile) -> list[int]:
    entries = enumerate(file.entries)
    return [n for n, entry in entries if entry.is_generated and entry.criterion in generated]


def _opening(folder: Path, name: str, golden: Run) -> str:
    named = "" if folder.name == name else f"name = {value_text(name)}\n"
    agent = f"agent = {value_text(golden.agent)}\n" if golden.agent else ""
    return (
        "# Edit freely. A criterion that you write or change is yours, and is never rewritten.\n"
        f"format = {FORMAT}\n{named}{agent}"
    )


def _recorded_head(head: str, agent: str | None, mode: Mode | None) -> str:
    """The top of a file that may have been written by hand, now that it has a golden."""
    document = tomlkit.parse(head)
    if agent and agent != document.get("agent"):
        document["agent"] = agent
    if mode and document.get("mode") in (None, "live"):
        document["mode"] = mode
    for key in ("message", "payload", "source"):
        document.pop(key, None)
    return document.as_string()


def _effect_text(tool: str, effect: Effect) -> str:
    return f"[tools.{key_text(tool)}]\neffect = {value_text(effect)}"


def _rewritten(file: ScenarioFile, removed: Sequence[int], added: Sequence[Criterion]) -> list[str]:
    """The file's sections, with some criteria replaced by others. Their comments stay."""
    sections = toml_text.sections(file.text)
    places = [place for place, section in enumerate(sections) if toml_text.is_criterion(section)]
    if len(places) != len(file.entries):
        raise ScenarioError(
            f"{file.path} can only be changed if each criterion is a [[criteria]] table."
        )
    waiting = list(added)
    for number in removed:
        old = file.entries[number].criterion
        # An added criterion takes the place, and so the comments, of the one that it succeeds.
        successor = next((each for each in waiting if _subject(each) == _subject(old)), None)
        if successor is not None:
            waiting.remove(successor)
        if successor != old:
            comments = "".join(toml_text.comments(sections[places[number]]))
            table = "" if successor is None else criterion_text(successor)
            sections[places[number]] = comments + table
    return [*sections, *map(criterion_text, waiting)]


def _subject(criterion: Criterion) -> tuple[str, str | None]:
    return criterion.kind, getattr(criterion, "tool", None)


def _checked(file: ScenarioFile, sections: list[str]) -> bytes:
    text = toml_text.joined(sections)
    ScenarioFile.parse(text, file.path)
    return text.encode()


# Write a scenario by hand, switch one on or off, and remove one.
#
# An edit keeps the file's comments and layout, and is checked by parsing it before it is written. A
# scenario that is removed is only moved, into the project's `.replaykit/removed/`. One whose golden
# is replaced is first copied there.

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
    return read_scenario(folder, project)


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


# Change one criterion in a scenario's file, and leave the rest as its author wrote it.
#
# Each function gives the changed file, and writes nothing. A criterion's *number* is its place
# among
# the file's entries, from 0.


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


# The real answers that `--learn` keeps, so that a safe replay needs no back end.
#
# They are stored as the calls of a run with one turn, in the scenario's folder.


def save_learned(folder: Path, calls: Sequence[ToolCall]) -> None:
    """Add some answers. One to a call that has been learned before takes its place."""
    path = folder / LEARNED_FILE
    with changing(folder):
        before = read_run(path).tool_calls if path.exists() else ()
        kept = list(before)
        for call in calls:
            kept = [old for old in kept if (old.name, old.arguments) != (call.name, call.arguments)]
            kept.append(call)
        # In an order of their own, so that the file does not change with that of the trials.
        kept.sort(key=lambda call: (call.name, repr(call.plain_args)))
        if tuple(kept) != before:
            commit(folder, recording_files(path, Run((Turn(tool_calls=tuple(kept)),))))


# Write settings, such as tools' effects, into `[tool.replaykit]` in `pyproject.toml`.
#
# That file is the user's, and other programs read it. So it keeps its comments, layout and line
# ends,
# and nothing is written unless the result holds the same data but for those settings.

Table = tuple[str, ...]
Values = Mapping[str, Any]

_OURS = ("tool", "replaykit")
_ONE_AT_A_TIME = threading.Lock()


def save_effects(project: Project, effects: Mapping[str, DeclaredEffect]) -> None:
    """Add these to the declared effects, or correct them. With no `pyproject.toml`, make one."""
    _save(project, (*_OURS, "effects"), effects)


def save_allowed(project: Project, allowed: Sequence[str]) -> None:
    """Set the hosts and programs that an agent may reach outside its tools."""
    _save(project, _OURS, {"allow_unwrapped": list(allowed)})


def save_agent(project: Project, agent: str, is_default: bool) -> None:
    """Name an agent, as the project's own or as one more."""
    if is_default:
        _save(project, _OURS, {"agent": agent})
    else:
        _save(project, (*_OURS, "agents"), {agent: {}})


def _save(project: Project, table: Table, values: Values) -> None:
    path = (project.folder / "pyproject.toml").resolve()
    with _ONE_AT_A_TIME:
        old = read_text(path) if path.exists() else ""
        new = _with_values(old, table, values, path)
        if new == old:
            return
        if old and b"\r\n" in read_bytes(path):
            new = new.replace("\n", "\r\n")
        write_files({path: new.encode()})


def _with_values(text: str, table: Table, values: Values, path: Path) -> str:
    wanted = parse_toml(text, path)
    declared = _table_in(wanted, table)
    if all(declared.get(key) == value for key, value in values.items()):
        return text
    declared.update(values)

    # TOML lets a table be given only once, and one that is written inline cannot be added to later.
    for edit in (_with_new_table, _with_keys_set):
        with suppress(ValueError):
            changed = edit(text, table, values)
            if tomllib.loads(changed) == wanted:
                return changed
    raise UsageError(
        f"{path} is laid out in a way that cannot be kept. Add these to [{'.'.join(table)}] "
        f"yourself:\n{tomlkit.dumps(values)}"
    )


def _with_new_table(text: str, table: Table, values: Values) -> str:
    """The table goes after the last of our settings, or else at the end."""
    sections = toml_text.sections(text)
    place = len(sections)
    for number, section in enumerate(sections, 1):
        if "replaykit" in tomllib.loads(section).get("tool", {}):
            place = number
    before, after = "".join(sections[:place]).rstrip("\n"), "".join(sections[place:])
    added = f"[{'.'.join(table)}]\n{tomlkit.dumps(values)}"
    if before:
        added = f"{before}\n\n{added}"
    return f"{added}\n{after}" if after else added


def _with_keys_set(text: str, table: Table, values: Values) -> str:
    document = tomlkit.parse(text)
    _table_in(document, table).update(values)
    return document.as_string()


def _table_in(document: Any, table: Table) -> Any:
    found = document
    for key in table:
        if key not in found:
            found[key] = {}
        found = found[key]
    return found
