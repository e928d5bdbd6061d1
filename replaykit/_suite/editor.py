"""Every change to a scenario's files, and to the settings in `pyproject.toml`.

    with edit_scenario(folder) as editor:
        editor.set_keys(enabled=False)
        editor.put_run(GOLDEN_FILE, run)

The block holds the scenario's lock and starts from the files as they are then, so two changes at
once both count. When it ends, the new `scenario.toml` is validated and all files are committed
together. If it raises, nothing is written. People edit that file too, so their comments and
criteria stay as they are.

A golden may have taken an hour to record. So a scenario that is removed, or whose golden is
replaced, is first put into the project's `.replaykit/removed/`.
"""

import hashlib
import itertools
import re
import shutil
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import tomlkit

from replaykit._errors import ScenarioError
from replaykit._run.model import Effect, Run, ToolCall, Turn
from replaykit._run.redaction import Redactor
from replaykit._run.stamps import with_mentioned_folders
from replaykit._run.tree import leaves
from replaykit._suite.files import (
    describe_os_error,
    parse_toml,
    require_writable,
    write_files,
    writing,
)
from replaykit._suite.history import note_removal
from replaykit._suite.migrate import FORMAT, marks_of
from replaykit._suite.project import Project
from replaykit._suite.recordings import pack_run, read_run, recording_files, text_path
from replaykit._suite.scenario import Scenario, ToolSetting
from replaykit._suite.scenario_file import (
    ACCEPTED_FOLDER,
    GOLDEN_FILE,
    LEARNED_FILE,
    MARK,
    SAMPLE_FILE,
    SCENARIO_FILE,
    Entry,
    ScenarioFile,
    find_folder,
    fingerprint,
    folder_for,
    is_scenario,
    name_in,
    read_scenario,
    scenario_in,
)
from replaykit._suite.toml_editor import (
    KeyPath,
    TomlEditor,
    comments_in,
    is_item_of,
    key_text,
    split_sections,
    value_text,
)
from replaykit._suite.transactions import DELETE, commit, locked
from replaykit.criteria import Outcome
from replaykit.criteria._criterion import Criterion

REMOVED_FOLDER = "removed"
_OPENING = (
    "# Edit freely. A criterion that you write or change is yours, and is never rewritten.\n"
    "# The `generated` lines only tell replaykit which criteria you have not changed.\n"
    f"format = {FORMAT}\n"
)
_REASON = "# The model's reason: "
"""How the comments begin that `refine` wrote into criteria in release 0.2.0."""
_settings_lock = threading.Lock()


@contextmanager
def edit_scenario(folder: Path, seen: str | None = None) -> Iterator["ScenarioEditor"]:
    """Open a scenario, or a new one, under its lock, and save the changes when the block ends.

    If they were planned on an earlier reading of its file, give that text as *seen*. They are
    then refused if someone else has changed the file since.
    """
    with locked(folder):
        editor = ScenarioEditor(folder)
        if seen is not None and editor.stored_text not in (seen, ""):
            path = folder / SCENARIO_FILE
            raise ScenarioError(f"{path} has just been changed by someone else. Try again.")
        yield editor
        editor.commit()


class ScenarioEditor:
    """The unsaved changes to one scenario. Get one from `edit_scenario`.

    A criterion's *number* is its place among the file's entries, from 0.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.is_new = not is_scenario(folder)
        self.backup: Path | None = None
        """Where the old files were copied to, once `back_up` and the commit have happened."""
        self._toml = TomlEditor(folder / SCENARIO_FILE)
        self.stored_text = self._toml.text
        self._parsed: ScenarioFile | None = None
        self._files: dict[Path, bytes] = {}
        self._backup_in: Project | None = None
        self._toml.text = self.stored_text or _OPENING

    @property
    def file(self) -> ScenarioFile:
        """The scenario's file with the changes so far. Raises ScenarioError if it is not valid."""
        if self._parsed is None or self._parsed.stored_text != self._toml.text:
            self._parsed = ScenarioFile.parse(self._toml.text, self._toml.path)
        return self._parsed

    # Keys

    def replace_text(self, text: str) -> None:
        """Replace the whole file. This is the one change that a broken file allows."""
        self._toml.text = text

    def set_keys(self, **keys: Any) -> None:
        """Set keys at the top level of the file. None removes one."""
        _require_no_null({key: value for key, value in keys.items() if value is not None})
        toml = self._migrated() if keys else self._toml
        for key, value in keys.items():
            if value is None:
                toml.remove((key,))
            else:
                toml.set((key,), value)

    def set_name(self, name: str) -> None:
        """State the scenario's name in the file, unless its folder has that name."""
        self.set_keys(name=None if name == self.folder.name else name)

    def set_effect(self, tool: str, effect: Effect | None) -> None:
        """State a tool's effect. None removes that, and the tool's table if it says no more."""
        if effect:
            self._migrated().set(("tools", tool, "effect"), effect)
        elif setting := self.file.keys.tools.get(tool):
            says_more = setting != ToolSetting(effect=setting.effect)
            self._migrated().remove(("tools", tool, "effect") if says_more else ("tools", tool))

    def set_tool_use(self, tool: str, **use: Any) -> None:
        """Say how a tool is used, with `use`, `returns` or `raises`. With none, it is as usual."""
        _require_no_null(use)
        old, toml = self.file.keys.tools.get(tool, ToolSetting()), self._migrated()
        if not (use or old.effect or old.renamed):
            toml.remove(("tools", tool))
        for key in ("use", "returns", "raises", "sequence"):
            if getattr(old, key) is not None:
                toml.remove(("tools", tool, key))
        for key, value in use.items():
            toml.set(("tools", tool, key), value)

    # Criteria

    def add_criterion(self, criterion: Criterion, comment: str = "") -> None:
        """Append a criterion as the user's own, so that it is never rewritten."""
        with self._criteria() as tables:
            tables.append(_section(Entry(criterion, None), [f"# {comment}\n"] if comment else []))

    def replace_criterion(self, number: int, criterion: Criterion) -> None:
        """Change a criterion as a person would. Its mark stays, so no new draft undoes this."""
        old = self.file.entries[number]
        with self._criteria() as tables:
            new = Entry(criterion, old.mark, old.enabled)
            tables[number] = _section(new, _own_comments(tables[number]))

    def hide_secrets(self, redactor: Redactor) -> None:
        """Hide the learned secrets in the inputs and criteria. A generated one stays generated."""
        for key in ("message", "payload", "goal"):
            value = getattr(self.file.keys, key)
            if (hidden := redactor.hide(value)) != value:
                self.set_keys(**{key: hidden})
        for number, old in enumerate(self.file.entries):
            if (criterion := redactor.hide(old.criterion)) != old.criterion:
                mark = fingerprint(criterion) if old.is_generated else old.mark
                with self._criteria() as tables:
                    comments = redactor.hide(_own_comments(tables[number]))
                    tables[number] = _section(Entry(criterion, mark, old.enabled), comments)

    def switch_criterion(self, number: int, enabled: bool) -> None:
        with self._criteria() as tables:
            document: Any = tomlkit.parse(tables[number])
            if enabled:
                document["criteria"][0].pop("enabled", None)
            else:
                document["criteria"][0]["enabled"] = False
            tables[number] = document.as_string()

    def remove_criterion(self, number: int) -> None:
        with self._criteria() as tables:
            tables[number] = ""

    def set_generated(self, criteria: Sequence[Criterion]) -> None:
        """Make these the generated criteria. The user's own criteria and comments stay."""
        entries = self.file.entries
        added, outdated = list(criteria), []
        for number, entry in enumerate(entries):
            if entry.is_generated and entry.criterion in added:
                added.remove(entry.criterion)
            elif entry.is_generated:
                outdated.append(number)
        # A criterion that the user has changed stands in for the one that it was made from.
        edited = {entry.mark for entry in entries if not entry.is_generated}
        if any(
            isinstance(entry.criterion, Outcome) and not entry.is_generated for entry in entries
        ):
            added = [each for each in added if not isinstance(each, Outcome)]
        fresh = [Entry(each, fingerprint(each)) for each in added]
        fresh = [entry for entry in fresh if edited.isdisjoint(marks_of(entry.criterion))]
        with self._criteria() as tables:
            for number in outdated:
                # A new criterion takes the place and the comments of one on the same subject.
                subject = _subject(entries[number])
                successor = next((each for each in fresh if _subject(each) == subject), None)
                tables[number] = _section(successor, _own_comments(tables[number]))
                if successor:
                    fresh.remove(successor)
            tables += map(_section, fresh)

    # Runs

    def put_run(self, name: str, run: Run) -> None:
        """Store a run, with its readable text, under a file name such as `GOLDEN_FILE`."""
        self._files |= recording_files(self.folder / name, with_mentioned_folders(run))

    def add_accepted(self, run: Run) -> None:
        # It is named by content, so that the runs accepted on two branches do not collide.
        digest = hashlib.sha256(pack_run(run)).hexdigest()[:10]
        self.put_run(f"{ACCEPTED_FOLDER}/{digest}.msgpack", run)

    def remove_run(self, path: Path) -> None:
        if path.exists():
            self._files |= {path: DELETE, text_path(path): DELETE}

    def back_up(self, project: Project) -> None:
        """Have the commit first copy the old files to where removed scenarios are kept."""
        self._backup_in = None if self.is_new else project

    def commit(self) -> None:
        """Validate the scenario, and write the files that have changed: all of them, or none."""
        if self._toml.text != self.stored_text:
            self.file.require_inputs(self._will_have(GOLDEN_FILE), self._will_have(SAMPLE_FILE))
            self._files[self._toml.path] = self._toml.content()
        if self._backup_in:
            self.backup = backup = _place_among_removed(self._backup_in, self.folder)
            old = filter(Path.is_file, self.folder.rglob("*"))
            write_files({backup / path.relative_to(self.folder): path.read_bytes() for path in old})
        if self._files:
            commit(self.folder, self._files)

    def _will_have(self, name: str) -> bool:
        path = self.folder / name
        return self._files[path] != DELETE if path in self._files else path.exists()

    def _migrated(self) -> TomlEditor:
        """Return the text to change, which must first be in today's format."""
        self._toml.text = self.file.text
        return self._toml

    @contextmanager
    def _criteria(self) -> Iterator[list[str]]:
        """Lend the text of each criterion, to be changed in place or appended to."""
        sections = split_sections(self._migrated().text)
        places = [place for place, each in enumerate(sections) if is_item_of("criteria", each)]
        if len(places) != len(self.file.entries):
            raise ScenarioError(
                f"{self._toml.path} can only be changed if each criterion is a [[criteria]] table."
            )
        yield (tables := [sections[place] for place in places])
        for place, table in zip(places, tables, strict=False):
            sections[place] = table
        self._toml.text = "".join([*sections, *tables[len(places) :]])


# Whole scenarios and settings


def write_scenario(
    project: Project,
    name: str,
    keys: Mapping[str, Any],
    sample: Run | None = None,
    vet: Callable[[Scenario], None] | None = None,
) -> Scenario:
    """Save a new written scenario with these keys in its file, and perhaps a *sample* run.

    *vet* is shown the scenario first, and may raise to refuse it.
    """
    if vet:
        vet(scenario_in(folder_for(project, name), new_file(project, name, keys), project))
    with edit_scenario(folder_for(project, name)) as editor:
        editor.replace_text(new_file(project, name, keys, has_sample=sample is not None).text)
        if sample:
            editor.put_run(SAMPLE_FILE, sample)
    return read_scenario(editor.folder, project)


def new_file(
    project: Project, name: str, keys: Mapping[str, Any], has_sample: bool = False
) -> ScenarioFile:
    """Return the file that `write_scenario` would write, or raise as it would."""
    if is_scenario(folder := folder_for(project, name)):
        raise ScenarioError(
            f"The scenario {name!r} already exists. Edit it, remove it or pick another name."
        )
    named = {} if folder.name == name else {"name": name}
    file = written_file({**named, **keys}, folder / SCENARIO_FILE)
    file.require_inputs(has_golden=False, has_sample=has_sample)
    return file


def written_file(keys: Mapping[str, Any], path: Path) -> ScenarioFile:
    """Make a scenario file with those of the keys that are not empty. Nothing is written."""
    given = {key: value for key, value in keys.items() if value not in (None, (), [], {})}
    _require_no_null(given)
    return ScenarioFile.parse(tomlkit.dumps({"format": FORMAT, **given}), path)


def remove_scenario(project: Project, name: str) -> Path:
    """Move a scenario to where removed ones are kept, and return its folder there."""
    folder = find_folder(project, name)
    with locked(folder):
        kept = _place_among_removed(project, folder)
        try:
            shutil.move(folder, kept)
        except OSError as error:
            raise ScenarioError(
                f"{folder} cannot be removed: {describe_os_error(error)}."
            ) from None
    with suppress(ScenarioError):  # A history that cannot be used shows no results either.
        note_removal(project, name)
    return kept


def removed_scenarios(project: Project) -> dict[Path, str]:
    """Return the folder and the name of each removed or replaced scenario, the latest first."""
    folders = filter(is_scenario, project.state(REMOVED_FOLDER).glob("[!.]*"))
    latest_first = sorted(folders, key=lambda folder: folder.stat().st_ctime_ns, reverse=True)
    return {folder: name_in(folder, _original_name(folder)) for folder in latest_first}


def restore_scenario(project: Project, kept: Path) -> str:
    """Move one of `removed_scenarios` back, and return its name.

    A scenario that has that name now is removed first, so it can be restored in its turn.
    """
    name = name_in(kept, _original_name(kept))
    if is_scenario(folder := folder_for(project, name)):
        remove_scenario(project, name)
    with locked(folder), writing(folder):
        shutil.copytree(kept, folder, dirs_exist_ok=True)
        shutil.rmtree(kept)
    return name


def _original_name(kept: Path) -> str:
    """Return the name that a removed folder had, without the number that kept it apart."""
    return re.sub(r"~\d{1,9}$", "", kept.name)


def require_savable(project: Project, folder: Path) -> None:
    """Raise if a golden could not be saved in *folder*, so that no tool executes in vain."""
    golden = folder / GOLDEN_FILE
    with locked(folder):
        for path in (golden, text_path(golden), folder / SCENARIO_FILE):
            require_writable(path)
        if not (editor := ScenarioEditor(folder)).is_new:
            editor.set_generated(())  # It is not committed.
            require_writable(project.state(REMOVED_FOLDER) / ".copy")


def save_learned(folder: Path, calls: Sequence[ToolCall]) -> None:
    """Store real answers for safe mode to serve, as the calls of a run with one turn.

    An answer to a call that has been learned before takes the place of the old one.
    """
    path = folder / LEARNED_FILE
    with edit_scenario(folder) as editor:
        before = read_run(path).tool_calls if path.exists() else ()
        kept = list(before)
        for call in calls:
            kept = [old for old in kept if (old.name, old.arguments) != (call.name, call.arguments)]
            kept.append(call)
        # They are sorted, so that the file does not change with the order of the trials.
        kept.sort(key=lambda call: (call.name, repr(call.plain_args)))
        if tuple(kept) != before:
            editor.put_run(LEARNED_FILE, Run((Turn(tool_calls=tuple(kept)),)))


def save_settings(project: Project, values: Mapping[str, Any], table: KeyPath = ()) -> None:
    """Set keys in `[tool.replaykit]`, or in a *table* inside it. This may make `pyproject.toml`."""
    with _settings_lock:
        toml = TomlEditor((project.folder / "pyproject.toml").resolve())
        parse_toml(before := toml.text, toml.path)
        for key, value in values.items():
            toml.set(("tool", "replaykit", *table, key), value)
        if toml.text != before:
            write_files({toml.path: toml.content()})


def _place_among_removed(project: Project, folder: Path) -> Path:
    """Return a path that is free, as an earlier scenario of the same name may be kept too."""
    wanted = project.make_state(REMOVED_FOLDER) / folder.name
    with writing(wanted):
        wanted.parent.mkdir(exist_ok=True)
    numbered = (wanted.with_name(f"{wanted.name}~{number}") for number in itertools.count(2))
    return next(place for place in itertools.chain([wanted], numbered) if not place.exists())


def _require_no_null(keys: Mapping[str, Any]) -> None:
    for path, value in leaves(keys):
        if value is None:
            raise ScenarioError(
                f"{path} is null, which a scenario's TOML file cannot hold. Leave it out."
            )


# A criterion as text


def table_text(criterion: Criterion) -> str:
    """Write a `[[criteria]]` table, with a line for each argument and for each step."""
    lines = ["[[criteria]]"]
    for key, value in criterion.to_dict().items():
        if isinstance(value, dict):
            lines += [
                f"{key}.{key_text(path)} = {value_text(rule)}" for path, rule in value.items()
            ]
        else:
            lines.append(
                f"{key} = {_list_text(value) if key in ('steps', 'routes') else value_text(value)}"
            )
    return "\n".join(lines) + "\n"


def _list_text(items: list[Any], indent: str = "") -> str:
    """Write a list with one item on each line."""
    inner = indent + "  "
    lines = [_list_text(i, inner) if isinstance(i, list) else value_text(i) for i in items]
    return "[\n" + "".join(f"{inner}{line},\n" for line in lines) + f"{indent}]"


def _section(entry: Entry | None, comments: Sequence[str] = ()) -> str:
    """Write an entry after a blank line and its comments. With no entry, only those are left."""
    lines = list(comments)
    if entry:
        header, keys = table_text(entry.criterion).split("\n", 1)
        lines += [f"{header}\n", keys]
        if entry.mark:
            lines.append(f"{MARK} = {value_text(entry.mark)}\n")
        if not entry.enabled:
            lines.append("enabled = false\n")
    return "".join(["\n", *lines]) if lines else ""


def _own_comments(section: str) -> list[str]:
    """Return the user's comments. A model's reason does not outlive the criterion it is about."""
    return [line for line in comments_in(section) if not line.startswith(_REASON)]


def _subject(entry: Entry) -> tuple[str, str | None]:
    """Return what a criterion is about: its kind, and its tool if it has one."""
    return entry.criterion.kind, getattr(entry.criterion, "tool", None)
