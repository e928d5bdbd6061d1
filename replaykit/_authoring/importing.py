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

from attrs import evolve, field, frozen

from replaykit._authoring.case_tables import (
    NAME,
    PROMPTFOO_NAME,
    Row,
    Table,
    deepeval_notes,
    deepeval_table,
    promptfoo_notes,
    read_case,
    read_deepeval_case,
    read_promptfoo_case,
    read_table,
    table_notes,
)
from replaykit._authoring.draft import DraftSession
from replaykit._authoring.exchange import (
    Content,
    Imported,
    Importer,
    import_scenarios,
    is_export,
    named_agents,
)
from replaykit._errors import ReplaykitError, UsageError
from replaykit._logs.conversation import Conversation, LoggedTurn, logged_run
from replaykit._logs.files import Parsed, is_named_as_lines, parse_json, text_in
from replaykit._logs.finding import Found, find_conversations, holds_many
from replaykit._logs.formats import is_output_tool
from replaykit._run.model import Run
from replaykit._suite.editor import write_scenario, written_file
from replaykit._suite.files import read_bytes
from replaykit._suite.project import Project, Root

_NO_CHECK = "it has no criteria, so any trial that ends without an error passes."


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
        UsageError: Nothing in the file can be read. The message says why.
    """
    project, source = Project.find(root), str(path)
    try:
        return _import(project, source, _read(read_bytes(Path(path)), source), agent, name)
    except MemoryError:
        pass  # The traceback holds all of the data, and raising in here would keep that.
    raise UsageError(
        f"{source} is too large for the memory that is free. Split it, and import each part: "
        "what has been imported already is skipped."
    )


def import_bytes(
    project: Project, source: str, content: bytes, agent: str | None, name: str | None = None
) -> Imported:
    """Do what `import_file` does for an upload. *source* is its name, which is never opened."""
    return _import(project, source, _read(content, source), agent, name)


def _read(content: bytes, source: str) -> Parsed | Table:
    """Return a file's JSON, or else its table of cases. Only that stays in memory."""
    text = text_in(content, source)
    del content
    return parse_json(text, source) or read_table(text, source)


def _import(
    project: Project, source: str, data: Parsed | Table, agent: str | None, name: str | None
) -> Imported:
    """Save the scenarios in a file that has been read."""
    if isinstance(data, Parsed) and is_export(data.data):
        return import_scenarios(project, data.data, source, agent)
    if not agent and not project.settings.agent and len(named := named_agents(project)) == 1:
        [agent] = named
    if isinstance(data, Table):
        batch = _cases(project, data, source, agent)
    elif table := deepeval_table(data.data):
        batch = _cases(project, table, source, agent)
    else:
        batch = _conversations(project, data, source, agent)
    if isinstance(data, Parsed):
        batch.notes.extend(f"{problem} It was left out." for problem in data.broken)
    return _save_batch(project, batch, source, agent, name)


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
    """All that a file holds, before any of it is read in full."""

    items: list[_Item]
    notes: list[str] = field(factory=list)
    """Those that concern the whole file."""


def _conversations(project: Project, parsed: Parsed, source: str, agent: str | None) -> _Batch:
    """List the conversations of a log as items to import."""

    def read(found: Found) -> _Entry:
        golden = _as_golden(found, agent)
        run = project.redactor().redact(golden.run)

        def save(name: str) -> list[str]:
            DraftSession(name, project, force=False).save(run, mode="safe")
            return golden.notes

        return _Entry(Content.of(run), save)

    items = []
    for number, found in enumerate(_conversations_in(parsed, source), 1):
        place = f"conversation {number}"
        if parsed.lines and found.index is not None:
            place = f"line {parsed.lines[found.index]}"
        items.append(_Item(place, found.name, partial(read, found)))
    return _Batch(items)


def _cases(project: Project, table: Table, source: str, agent: str | None) -> _Batch:
    """List the rows of a table of cases as items to import."""
    read_row, name_column, notes = read_case, NAME, table_notes
    if table.is_promptfoo:
        read_row, name_column, notes = read_promptfoo_case, PROMPTFOO_NAME, promptfoo_notes
    elif table.is_deepeval:
        read_row, notes = read_deepeval_case, deepeval_notes

    def read(row: Row) -> _Entry:
        if row.has_extra_cells:
            raise UsageError(
                "It has more cells than the header. Quote a text that has a separator."
            )
        case = read_row(row)
        texts = project.redactor().redact(case.keys)
        keys = {"agent": agent, "mode": "safe", "source": "written", **texts}

        def save(name: str) -> list[str]:
            if write_scenario(project, name, keys).is_smoke_test:
                return [*case.notes, _NO_CHECK]
            return list(case.notes)

        return _Entry(Content.of(None, written_file(keys, Path(source))), save)

    items = [_Item(row.place, row.cells.get(name_column), partial(read, row)) for row in table.rows]
    return _Batch(items, notes(table))


def _save_batch(
    project: Project, batch: _Batch, source: str, agent: str | None, given: str | None
) -> Imported:
    """Save the items that are new, and note those that cannot be read.

    A *given* name asks for scenarios of that name, so equal ones of other names do not count.
    """
    stem = given or PurePath(source).stem
    imported = Imported(notes=[f"{source}: {note}" for note in batch.notes])
    importer, redact = Importer(project, agent), project.redactor().redact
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
    """Word the error for a file of which nothing could be imported."""
    if not problems:
        return f"{source} holds no conversation or case."
    place, problem = problems[0]
    if len(problems) == 1:
        return f"{source}{f', {place}' if place.startswith('line') else ''}: {problem}"
    return f"{source}: none of its {len(problems)} entries can be used. As for {place}: {problem}"


# Making a logged conversation fit to be a golden, and saying what that took
#
# `import` and `record --from-messages` share this. A golden has to be whole, and a log often is
# not: it stops after the user's last message, or before a call's result.

_MOST_TURNS_NAMED = 5


@frozen
class Golden:
    """A run from a log."""

    run: Run
    notes: list[str]
    """What the user should hear about it."""


def _conversations_in(parsed: Parsed, source: str) -> list[Found]:
    """Find the conversations. A broken line is refused, unless each line is a whole one."""
    if parsed.broken and not holds_many(parsed.data):
        raise UsageError(f"{source}, {parsed.broken[0]}")
    try:
        return find_conversations(parsed.data)
    except UsageError as error:
        if parsed.lines and not is_named_as_lines(source):
            source += ", read as a *.jsonl file"
        raise UsageError(f"{source}: {error}") from None


def only_golden(content: bytes, source: str, agent: str | None) -> Golden:
    """Read a file that is to hold just one conversation, in which each call has ended."""
    text = text_in(content, source)
    parsed = parse_json(text, source)
    if parsed is None:
        raise UsageError(f"{source} is not valid JSON. For cases in CSV, use `replaykit import`.")
    found = _conversations_in(parsed, source)
    if parsed.broken:
        raise UsageError(f"{source}, {parsed.broken[0]}")
    if len(found) != 1:
        raise UsageError(
            f"{source} holds {len(found)} conversations. Put the one to record in a file, "
            "or make a scenario of each with `replaykit import`."
        )
    try:
        return _as_golden(found[0], agent, needs_results=True)
    except UsageError as error:
        raise UsageError(f"{source}: {error}") from None


def _as_golden(found: Found, agent: str | None, needs_results: bool = False) -> Golden:
    """Make a run of a logged conversation, without its unanswered last turns.

    Without *needs_results*, a call is kept even if the log stops before its result.
    """
    conversation = found.conversation
    if conversation is None:
        raise UsageError(found.problem)
    if not any(turn.is_answered for turn in conversation.turns):
        raise UsageError("It has no message from a user that was answered.")
    notes = [
        f"left out {what}{_turns_text(turns)}." for what, turns in conversation.left_out.items()
    ]
    while not conversation.turns[-1].is_answered:
        notes.append(f"left out turn {len(conversation.turns)}, which the log has no answer to.")
        conversation.turns.pop()
    for turn in conversation.turns:
        _end_calls(turn, needs_results)
    return Golden(evolve(logged_run(conversation), agent=agent), [*notes, *_gaps(conversation)])


def _end_calls(turn: LoggedTurn, needs_results: bool) -> None:
    """Settle the calls that have no result. One to an output tool is the turn's reply."""
    for call in [call for call in turn.calls if not call.finished]:
        if is_output_tool(call.name):
            turn.calls.remove(call)
            turn.reply = call.arguments
        elif needs_results:
            raise UsageError(
                f"In turn {call.turn}, the call to {call.name} has no result. "
                "Add it, or remove the turn."
            )
        else:
            call.finished, call.known = True, False


def _gaps(conversation: Conversation) -> list[str]:
    """Say what the log itself lacks."""
    gaps = []
    numbered = list(enumerate(conversation.turns, 1))
    if unknown := dict.fromkeys(call.name for call in conversation.calls if not call.known):
        gaps.append(
            f"the log holds no result of {', '.join(unknown)}. The calls are checked, but a "
            "replay has no recorded answer for them."
        )
    if silent := [number for number, turn in numbered if turn.reply is None]:
        gaps.append(f"the log holds no reply{_turns_text(silent)}, so none is checked there.")
    if unasked := [number for number, turn in numbered if not turn.message]:
        gaps.append(
            f"the log holds no text from the user{_turns_text(unasked)}, so none will be sent."
        )
    return gaps


def _turns_text(turns: list[int]) -> str:
    """Name some turns in brackets, to follow a note."""
    if not turns:
        return ""
    shown = ", ".join(map(str, turns[:_MOST_TURNS_NAMED]))
    more = " and others" if turns[_MOST_TURNS_NAMED:] else ""
    return f" (turn{'s' if turns[1:] else ''} {shown}{more})"
