"""Write scenarios, keeping what their users have written in them.

A scenario's file is changed section by section, so that comments and the user's own criteria stay
as they are. Each change reads the file afresh under the folder's lock, and is checked by parsing
the result before anything is written. A golden is replaced only once its scenario has been copied.
"""

import functools
import hashlib
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path

import tomlkit

from replaykit._errors import ScenarioError
from replaykit._runs.model import Effect, Run
from replaykit._store import toml_text
from replaykit._store.editing import REMOVED_FOLDER, keep_copy, replace_text
from replaykit._store.files import require_writable, write_files
from replaykit._store.project import Project
from replaykit._store.readable import recording_files, text_path
from replaykit._store.recordings import FORMAT, pack_run
from replaykit._store.scenarios import (
    ACCEPTED_FOLDER,
    GOLDEN_FILE,
    SAMPLE_FILE,
    SCENARIO_FILE,
    ScenarioFile,
    accepted_files,
    is_scenario,
)
from replaykit._store.toml_text import criterion_text, fingerprint, key_text, value_text
from replaykit._store.transactions import DELETE, changing, commit
from replaykit.criteria._criterion import Criterion
from replaykit.criteria._evaluate import Mode
from replaykit.criteria._generate.loosen import loosen
from replaykit.criteria._meaning.effects import guess_effect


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
