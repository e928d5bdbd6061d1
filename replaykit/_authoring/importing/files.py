"""`replaykit import`: make scenarios of a file, whatever kind it is.

A file is an export of scenarios, a log of conversations or a table of cases, and its content says
which. Each conversation becomes a golden and each case a written scenario, in safe mode, because
nobody has yet seen what the agent does with them. One that cannot be read is named and passed
over, and one that the project already has is skipped. A scenario that exists is never replaced.
"""

from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path, PurePath

from attrs import field, frozen

from replaykit._authoring.draft import DraftScope
from replaykit._authoring.exchange import (
    Content,
    Imported,
    Importer,
    import_scenarios,
    is_export,
    named_agents,
)
from replaykit._authoring.importing import cases, promptfoo
from replaykit._authoring.importing.goldens import as_golden, conversations_in
from replaykit._authoring.importing.tables import Row, read_table
from replaykit._errors import ReplaykitError, UsageError
from replaykit._runs.logs.files import Parsed, parse_json, text_in
from replaykit._runs.logs.finding import Found
from replaykit._runs.secrets.redact import Redactor
from replaykit._store.editing import write_scenario, written_file
from replaykit._store.files import read_bytes
from replaykit._store.project import Project, Root

_NO_CHECK = "it has no check, so any trial that ends without an error passes."


def import_file(
    path: str | PathLike[str],
    *,
    name: str | None = None,
    agent: str | None = None,
    root: Root = None,
) -> Imported:
    """Make a scenario of each conversation in a log or trace, or of each row in a CSV of cases.

    The format is recognised by its content, and nothing is executed. The scenarios are saved in
    safe mode. A file from `replaykit export` gives its scenarios as they were, except that none
    is set to run live. The result lists the names that were `added`, those `skipped` because they
    already have the same content, and `notes` on whatever was left out.

    Args:
        path: The file.
        name: What to call the scenarios that the file does not name, which are numbered if there
            are several. By default, the file's own name.
        agent: The agent's import path. By default, that of the project.
        root: The folder of scenarios. By default, `recordings` in the project.

    Raises:
        UsageError: Nothing in the file can be read. The message says what it seems to be.
    """
    return import_bytes(Project.find(root), str(path), read_bytes(Path(path)), agent, name)


def import_bytes(
    project: Project, source: str, content: bytes, agent: str | None, name: str | None = None
) -> Imported:
    """`import_file` for an upload. *source* is the file's name, which is never opened."""
    text = text_in(content, source)
    parsed = parse_json(text, source)
    if parsed and is_export(parsed.data):
        return import_scenarios(project, parsed.data, source, agent)
    if not agent and not project.settings.agent and len(named := named_agents(project)) == 1:
        [agent] = named
    if parsed:
        batch = _conversations(project, parsed, source, agent)
    else:
        batch = _cases(project, text, source, agent)
    return _saved(project, batch, source, agent, name)


@frozen
class _Entry:
    """A conversation or a case that has been read."""

    content: Content
    save: Callable[[str], list[str]]
    """Saves it under a name, and gives what the user should hear about it."""


@frozen
class _Item:
    """A conversation or a case."""

    place: str
    """Where it is in the file, in words."""
    name: object
    """What the file calls it, if anything."""
    read: Callable[[], _Entry]


@frozen
class _Batch:
    items: list[_Item]
    notes: list[str] = field(factory=list)
    """Those that concern the whole file."""


def _conversations(project: Project, parsed: Parsed, source: str, agent: str | None) -> _Batch:
    def read(found: Found) -> _Entry:
        golden = as_golden(found, agent)
        run = Redactor(project.settings.redact).redact(golden.run)

        def save(name: str) -> list[str]:
            DraftScope(name, project, force=False).save(run, mode="safe")
            return golden.notes

        return _Entry(Content.of(run), save)

    items = []
    for number, found in enumerate(conversations_in(parsed, source), 1):
        place = f"conversation {number}"
        if parsed.lines and found.index is not None:
            place = f"line {parsed.lines[found.index]}"
        items.append(_Item(place, found.name, partial(read, found)))
    return _Batch(items, [f"{problem} It was left out." for problem in parsed.broken])


def _cases(project: Project, text: str, source: str, agent: str | None) -> _Batch:
    table = read_table(text, source)
    kind = promptfoo if table.is_promptfoo else cases

    def read(row: Row) -> _Entry:
        if row.has_extra_cells:
            raise UsageError(
                "It has more cells than the header. Quote a text that has a separator."
            )
        case = kind.read_case(row)
        texts = Redactor(project.settings.redact).redact(case.keys)
        keys = {"agent": agent, "mode": "safe", "source": "written", **texts}

        def save(name: str) -> list[str]:
            if write_scenario(project, name, keys).is_smoke_test:
                return [*case.notes, _NO_CHECK]
            return list(case.notes)

        return _Entry(Content.of(None, written_file(keys, Path(source))), save)

    items = [
        _Item(f"line {row.line}", row.cells.get(kind.NAME), partial(read, row))
        for row in table.rows
    ]
    return _Batch(items, kind.table_notes(table))


def _saved(
    project: Project, batch: _Batch, source: str, agent: str | None, given: str | None
) -> Imported:
    """Save what is new. A *given* name asks for scenarios of that name, so others do not count."""
    stem = given or PurePath(source).stem
    imported = Imported(notes=[f"{source}: {note}" for note in batch.notes])
    importer, redact = Importer(project, agent), Redactor(project.settings.redact).redact
    problems = []
    for number, item in enumerate(batch.items, 1):
        own = " ".join(redact(item.name).split()) if isinstance(item.name, str) else ""
        try:
            entry = item.read()
            if existing := importer.existing(entry.content, own, "" if own else given or ""):
                imported.skipped.append(existing)
                continue
            is_numbered = not own and len(batch.items) > 1
            name = importer.free_name(own or stem, number if is_numbered else None)
            notes = entry.save(name)
        except ReplaykitError as error:
            problems.append((item.place, str(error)))
            imported.notes.append(f"{source}, {item.place}, was left out. {error}")
        else:
            imported.added.append(name)
            imported.notes.extend(f"{name}: {note}" for note in notes)
    if not imported.added and not imported.skipped:
        raise UsageError(redact(_nothing_read(source, problems)))
    return Imported(imported.added, imported.skipped, redact(imported.notes))


def _nothing_read(source: str, problems: list[tuple[str, str]]) -> str:
    if not problems:
        return f"{source} holds no conversation or case."
    place, problem = problems[0]
    if len(problems) == 1:
        return f"{source}{f', {place}' if place.startswith('line') else ''}: {problem}"
    return f"{source}: none of its {len(problems)} entries can be used. As for {place}: {problem}"
