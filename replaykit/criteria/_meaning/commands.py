"""Tools that run whatever they are given: SQL, a shell line, a program or an HTTP request.

One call reads and the next writes, so each is judged by its command. Whatever is not known to read
is taken to write. The same goes for a tool that is told its verb, as `calendar(action="list")` is.
"""

import shlex
from collections.abc import Hashable, Iterator
from typing import Literal

from replaykit._runs.model import ToolCall
from replaykit._runs.values.tree import Plain
from replaykit.criteria._meaning.effects import guess_effect, is_named, name_words
from replaykit.criteria._meaning.programs import operations_of
from replaykit.criteria._meaning.scripts import script_reads
from replaykit.criteria._meaning.shell import shell_reads
from replaykit.criteria._meaning.version2 import Version2
from replaykit.criteria._meaning.versions import LATEST, Words, at_least_2


def runs_commands(tool: str, words: Words = LATEST) -> bool:
    """`run_sql` does. `save_query` is given a statement too, but does something else with it."""
    parts = set(name_words(tool, words))
    others = parts - words.runner_words
    return others != parts and not others & words.write_verbs


def command_effect(call: ToolCall, words: Words = LATEST) -> Literal["read", "write"] | None:
    """What a call's command does. None if it has none."""
    if isinstance(words, Version2) and words.viewing_command in call.plain_args.items():
        return "read"
    reads = list(_readings(call, words)) if runs_commands(call.name, words) else []
    if reads:
        return "read" if all(reads) else "write"
    return _action_effect(call, words) if isinstance(words, Version2) else None


def overrules_a_read(call: ToolCall, words: Words = LATEST) -> bool:
    """Whether a call has SQL that changes data. That is a write, even through a reading tool."""
    if not isinstance(words, Version2) or not runs_commands(call.name, words):
        return False
    for name, text in call.plain_args.items():
        is_sql = isinstance(text, str) and command_language(name, text, words) == "sql"
        if is_sql and words.sql_change.search(words.sql_string.sub("''", text)):
            return True
    return False


def program_argument(call: ToolCall, words: Words = LATEST) -> str | None:
    """The name of the argument that holds a Python program, if the tool runs one."""
    words = at_least_2(words)
    if words.program_tools.isdisjoint(name_words(call.name, words)):
        return None
    texts = [name for name, value in call.plain_args.items() if isinstance(value, str)]
    named = [name for name in texts if is_named(name, words.program_names, words)]
    # `python(query=...)` has a program under another name, and `search_code(query=...)` has none.
    if not named and len(texts) == 1 and set(name_words(call.name, words)) & words.python_tools:
        named = texts
    return named[0] if named and runs_commands(call.name, words) else None


def program_operations(call: ToolCall, words: Words = LATEST) -> frozenset[str]:
    """The functions, mutations and statements through which a call's program writes."""
    name = program_argument(call, words)
    return operations_of(call.plain_args[name], at_least_2(words)) if name else frozenset()


def command_language(name: str, text: str, words: Words = LATEST) -> Literal["sql", "shell"] | None:
    """What an argument is written in, if it is a command."""
    if is_named(name, words.sql_names, words):
        return "sql"
    if is_named(name, words.maybe_sql_names, words) and words.sql.match(text):
        return "sql"
    return "shell" if is_named(name, words.shell_names, words) else None


def code_meaning(text: Plain, words: Words = LATEST) -> Hashable:
    """The same for any spacing and, in SQL, for any case outside quotes."""
    if not isinstance(text, str):
        return None
    if not words.sql.match(text):
        return tuple(words.code_token.findall(text))
    tokens = words.code_token.findall(text.strip().rstrip(";"))
    return tuple(token if token[0] in "'\"" else token.casefold() for token in tokens)


def _readings(call: ToolCall, words: Words) -> Iterator[bool]:
    """For each command among the arguments, whether it only reads."""
    methods = words.reading_methods | words.writing_methods
    if isinstance(words, Version2) and program_argument(call, words):
        yield not program_operations(call, words)
        return
    for name, value in call.plain_args.items():
        text = command_line(value, words)
        language = command_language(name, text, words) if text else None
        if isinstance(words, Version2) and isinstance(value, str) and len(call.plain_args) == 1:
            language = language or _language_of_tool(call.name, words)
        if name == words.method_name and text.upper() in methods:
            yield text.upper() in words.reading_methods
        elif language == "sql":
            yield _sql_reads(text, words)
        elif language == "shell":
            # A tool named `git` is given `status`.
            yield _shell_reads(text, words) or _shell_reads(f"{call.name} {text}", words)


def _action_effect(call: ToolCall, words: Version2) -> Literal["read", "write"] | None:
    """What the verb in a call's `action` does. None if it has none that we know."""
    arguments = call.plain_args
    names = [name for name in arguments if name.lower() in words.action_names]
    if len(names) != 1 or not _leaves_the_verb_open(call.name, words):
        return None
    action = arguments[names[0]]
    parts = name_words(action, words) if isinstance(action, str) else []
    if not parts:
        return None
    others = {name: value for name, value in arguments.items() if name != names[0]}
    if guess_effect(action, "", words) == "read":
        is_a_look = not (words.looking_actions | words.read_nouns).isdisjoint(parts)
        if not is_a_look:
            return None
        return "read" if all(_is_inert(*each, words) for each in others.items()) else "write"
    # To `add` two numbers changes nothing.
    is_arithmetic = len(others) > 1 and all(isinstance(n, int | float) for n in others.values())
    if words.write_verbs.isdisjoint(parts) or (parts == ["add"] and is_arithmetic):
        return None
    return "write"


def _leaves_the_verb_open(tool: str, words: Version2) -> bool:
    """`manage_order` does. In `create_rule` and `search_events`, an action is only data."""
    parts = name_words(tool.rpartition(".")[2].rpartition("__")[2], words)
    if not parts or words.about_actions.intersection(parts):
        return False
    if parts[0] in words.managing_verbs:
        return True
    verbs = words.write_verbs - words.also_nouns
    return verbs.isdisjoint(parts) and guess_effect(tool, "", words) == "write"


def _is_inert(name: str, value: Plain, words: Version2) -> bool:
    """Whether an argument holds no command that writes, as that of a `query` action may."""
    language = command_language(name, value, words) if isinstance(value, str) else None
    if language == "sql":
        return _sql_reads(value, words)
    return language is None or script_reads(value, words)


def _language_of_tool(tool: str, words: Version2) -> Literal["sql", "shell"] | None:
    parts = name_words(tool, words)
    if words.read_verbs.intersection(parts) - words.runner_words:
        return None  # `sql_list_tables` is given no statement.
    if words.sql_tools.intersection(parts[-1:]):
        return "sql"
    return "shell" if words.shell_tools.intersection(parts) else None


def _shell_reads(text: str, words: Words) -> bool:
    return script_reads(text, words) if isinstance(words, Version2) else shell_reads(text, words)


def command_line(value: Plain, words: Words = LATEST) -> str:
    """An argument as one text, even if it was given as a list of words."""
    match value:
        case [str(shell), str(option), str(script)] if (
            shell in words.shells and option in words.script_options
        ):
            return script
        case list():
            return shlex.join(map(str, value))
    return value if isinstance(value, str) else ""


def _sql_reads(text: str, words: Words) -> bool:
    for statement in words.sql_string.sub("''", text).split(";"):
        if not statement.strip():
            continue
        if not words.sql_read.match(statement) or words.sql_change.search(statement):
            return False
    return True
