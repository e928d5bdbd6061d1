"""Scenarios as one JSON document, goldens included: what `export` writes and `import` reads back.

A scenario travels as the text of its file, so that comments come along, and its runs as Base64. A
document may come from anywhere, so it cannot name code that the project does not already trust.

`Importer` serves every kind of import. It decides by content whether the project already has a
scenario, since a rotated log has an old name and a renamed one has old conversations.
"""

import base64
import binascii
import functools
import itertools
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

import tomlkit
from attrs import evolve, field, frozen

from replaykit._errors import ScenarioError, UsageError
from replaykit._replay.options import select
from replaykit._run.convert import convert
from replaykit._run.model import Run
from replaykit._run.tree import plain
from replaykit._suite.editor import ScenarioEditor, edit_scenario
from replaykit._suite.migrate import FORMAT, require_format
from replaykit._suite.project import Project
from replaykit._suite.recordings import read_run, unpack_run
from replaykit._suite.scenario_file import (
    ACCEPTED_FOLDER,
    GOLDEN_FILE,
    LEARNED_FILE,
    SAMPLE_FILE,
    SCENARIO_FILE,
    ScenarioFile,
    accepted_files,
    fingerprint,
    folder_for,
    is_scenario,
    read_scenario,
    readable_files,
    scenario_folders,
)
from replaykit._suite.toml_editor import value_text
from replaykit.criteria import Python
from replaykit.criteria._criterion import innermost

_RUN_FILES = {"golden": GOLDEN_FILE, "sample": SAMPLE_FILE, "learned": LEARNED_FILE}


@frozen(kw_only=True)
class _Exported:
    """One scenario in an export. Its runs are in Base64."""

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
    """The names of the existing scenarios that already hold what the file has."""
    notes: list[str] = field(factory=list)
    """What was left out, and what else to know about the new scenarios."""


@frozen
class Content:
    """What a scenario tests, whatever it is called."""

    inputs: str
    """Its conversation or its written case, as a text to compare."""
    has_run: bool
    rules: tuple[object, ...] = ()
    """Its criteria and tool settings."""

    @classmethod
    def of(cls, run: Run | None, file: ScenarioFile | None = None) -> "Content":
        """Describe a golden or a sample with its *file*. A conversation from a log has none yet."""
        inputs: list[object] = []
        for turn in run.turns if run else ():
            calls = [(c.name, c.plain_args, plain(c.outcome), c.error) for c in turn.tool_calls]
            inputs.append((turn.plain_input, calls, plain(turn.reply)))
        if file is None:
            return cls(repr(inputs), run is not None)
        keys = file.keys
        if file.source != "recorded":
            inputs += [keys.message, keys.payload, keys.goal, keys.expected_tools, keys.set]
        if keys.workspace:
            inputs.append(keys.workspace)
        # A criterion that holds a NaN is not equal to itself, but its fingerprint is.
        rules = (*(fingerprint(each.criterion) for each in file.entries), *keys.tools.items())
        return cls(repr(inputs), run is not None, rules)


class Importer:
    """Finds the scenarios that an import would repeat, and free names for the others."""

    def __init__(self, project: Project, agent: str | None) -> None:
        self._project, self._agent = project, agent
        self._folders = scenario_folders(project)
        self._names = set(self._folders)
        # A written case can only repeat another, so a table of cases has no golden unpacked.
        self._contents = functools.cache(self._read_contents)

    def existing(self, content: Content, wanted: str, prefix: str = "") -> str | None:
        """Name a scenario that has this content, and perhaps further rules of the user's.

        Each is named only once, so what a file holds twice is there twice. Only names that start
        with *prefix* count, and *wanted* is preferred.
        """
        alike = self._contents(content.has_run).get(content.inputs, {})
        names = [
            name
            for name, other in alike.items()
            if name.startswith(prefix) and all(rule in other.rules for rule in content.rules)
        ]
        if not names:
            return None
        closest = min(names, key=lambda name: (name != wanted, len(alike[name].rules)))
        del alike[closest]
        return closest

    def free_name(self, stem: str, number: int | None = None) -> str:
        """Reserve `stem` or `stem-number`. If that is taken, count up from there."""
        numbered = (f"{stem}-{each}" for each in itertools.count(number or 2))
        for name in itertools.chain([] if number else [stem], numbered):
            if name not in self._names and not is_scenario(folder_for(self._project, name)):
                break
        self._names.add(name)
        return name

    def _read_contents(self, has_run: bool) -> dict[str, dict[str, Content]]:
        """Describe the agent's scenarios that have a run, or the others, by inputs and by name."""
        found: dict[str, dict[str, Content]] = {}
        for name, folder in self._folders.items():
            path = next(filter(Path.exists, [folder / GOLDEN_FILE, folder / SAMPLE_FILE]), None)
            if (path is not None) != has_run:
                continue
            with suppress(ScenarioError):  # A broken scenario only keeps its name.
                file = ScenarioFile.read(folder / SCENARIO_FILE)
                owner = file.keys.agent or self._project.settings.agent
                if self._agent is None or owner in (self._agent, None):
                    content = Content.of(read_run(path) if path else None, file)
                    found.setdefault(content.inputs, {})[name] = content
        return found


def export_scenarios(project: Project, names: Sequence[str]) -> dict[str, Any]:
    """Return the document for the scenarios with these names or globs, or for all."""
    scenarios = []
    for name, folder in select(project, names).items():
        read_scenario(folder, project)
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
    """Check whether JSON data is meant as an export, sound or not."""
    return isinstance(data, dict) and ("scenarios" in data or list(data) == ["format"])


def import_scenarios(project: Project, data: Any, source: str, agent: str | None) -> Imported:
    """Add the scenarios of an export that the project does not have yet.

    Nothing is written unless all of it is sound. *agent* replaces any that it names.
    """
    require_format(data.get("format", FORMAT) if isinstance(data, dict) else FORMAT, source)
    try:
        document: _Document = convert(data, _Document)
    except UsageError as error:
        raise UsageError(f"{source} is not an export of scenarios: {error}") from None
    agents, checks, imported = named_agents(project), named_checks(project), Imported()
    for name in document.left_out:
        imported.notes.append(f"{name} is not in this export, because it could not be read.")
    importer, new = Importer(project, agent), []
    # Of two scenarios that are alike, the one that the project has by name is the one to skip.
    for each in sorted(
        document.scenarios, key=lambda e: not is_scenario(folder_for(project, e.name))
    ):
        file = ScenarioFile.parse(each.scenario, Path(f"{source}, {each.name}"))
        file.require_inputs(has_golden=bool(each.golden), has_sample=bool(each.sample))
        runs = _runs_in(each, source)
        as_exported = Content.of(runs.get(GOLDEN_FILE) or runs.get(SAMPLE_FILE), file)
        file, runs = _redacted(project, file, runs)
        content = Content.of(runs.get(GOLDEN_FILE) or runs.get(SAMPLE_FILE), file)
        # The project may have the original, or what an earlier import made of it.
        existing = importer.existing(as_exported, each.name)
        existing = existing or importer.existing(content, each.name)
        if existing:
            imported.skipped.append(existing)
            continue
        name = importer.free_name(each.name)
        if file.keys.verify:
            imported.notes.append(
                f"{name} would run a command, so that was left out. If you trust it, add this to "
                f"the top of its file: verify = {value_text(file.keys.verify)}"
            )
            file = _without_verify(file)
        require_named_checks(file, checks)
        own = agent or (file.keys.agent if file.keys.agent in agents else None)
        if file.keys.agent and not own:
            imported.notes.append(
                f"{name} was exported with the agent {file.keys.agent}, which this project does "
                "not name, so it was imported with none. Name an agent when you import, or set "
                "one in its file."
            )
        new.append((name, file, own, runs))
    for name, file, own, runs in new:
        _adopt(project, name, file, own, runs)
        imported.added.append(name)
    return imported


def named_agents(project: Project) -> set[str]:
    """Return the agents that the settings or a scenario name, which the project so trusts."""
    in_files = (file.keys.agent for file in readable_files(project))
    return project.settings.named_agents.union(filter(None, in_files))


def named_checks(project: Project) -> set[str]:
    """Return all that the project's scenarios name, of the things that take trust."""
    return {each for file in readable_files(project) for each in _needing_trust(file)}


def require_named_checks(file: ScenarioFile, trusted: set[str]) -> None:
    """Raise if a file names something that takes trust, and that is not among the *trusted*."""
    for action in sorted(_needing_trust(file) - trusted):
        raise ScenarioError(
            f"{file.path} would {action}, which this project does not name. "
            "Add that by editing the scenario's file."
        )


def python_checks(file: ScenarioFile) -> set[str]:
    """Return the import paths of a file's Python checks."""
    criteria = (each for entry in file.entries for each in innermost(entry.criterion))
    return {each.function for each in criteria if isinstance(each, Python)}


def _needing_trust(file: ScenarioFile) -> set[str]:
    """Describe a file's Python checks, its `verify`, and a workspace outside the project."""
    actions = {f"run {function}" for function in python_checks(file)}
    if file.keys.verify:
        actions.add(f"run the command {file.keys.verify!r}")
    folder = PureWindowsPath(file.keys.workspace or "")  # It knows both kinds of separator.
    if folder.anchor or ".." in folder.parts:
        actions.add(f"give its agent the folder {file.keys.workspace!r}")
    return actions


def _without_verify(file: ScenarioFile) -> ScenarioFile:
    document = tomlkit.parse(file.text)
    del document["verify"]
    return ScenarioFile.parse(document.as_string(), file.path)


def _encoded(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()


def _runs_in(exported: _Exported, source: str) -> dict[str, Run]:
    """Decode a scenario's runs. Each is under its path in the scenario's folder."""
    texts = {file: getattr(exported, key) for key, file in _RUN_FILES.items()}
    for number, text in enumerate(exported.accepted, 1):
        texts[f"{ACCEPTED_FOLDER}/{number}.msgpack"] = text
    runs = {}
    for path, text in texts.items():
        where = f"{source}, {path} of {exported.name},"
        try:
            if text:
                runs[path] = unpack_run(base64.b64decode(text), where)
        except (binascii.Error, ValueError):
            raise ScenarioError(f"{where} is not Base64.") from None
    return runs


def _redacted(
    project: Project, file: ScenarioFile, runs: dict[str, Run]
) -> tuple[ScenarioFile, dict[str, Run]]:
    """Hide the secrets in an exported scenario. It may come from other settings or older rules."""
    redactor, keys = project.redactor(), file.keys
    written = (keys.message, keys.payload, keys.goal, [each.criterion for each in file.entries])
    redactor.learn([list(runs.values()), () if GOLDEN_FILE in runs else written])
    editor = ScenarioEditor(project.state("import"))  # It only edits text, and is not committed.
    editor.replace_text(file.text)
    editor.hide_secrets(redactor)
    hidden = {path: redactor.hide(run) for path, run in runs.items()}
    return evolve(editor.file, path=file.path), hidden


def _adopt(
    project: Project, name: str, file: ScenarioFile, agent: str | None, runs: dict[str, Run]
) -> None:
    """Save an exported scenario under the name and the agent that it has in this project."""
    with edit_scenario(folder_for(project, name)) as editor:
        if not editor.is_new:
            raise ScenarioError(
                f"{editor.folder} has just been made by someone else. Import again."
            )
        editor.replace_text(file.text)
        editor.set_name(name)
        editor.set_keys(agent=agent)
        if file.keys.mode == "live":  # That was someone's choice for another place's tools.
            editor.set_keys(mode=None)
        for path, run in runs.items():
            editor.put_run(path, evolve(run, agent=agent))
