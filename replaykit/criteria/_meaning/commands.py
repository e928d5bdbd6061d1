"""Tools that run whatever they are given, in SQL, a shell or HTTP: one call reads, the next writes.

Such a call is judged by its command. Whatever is not known to read is taken to write.
"""

import shlex
from collections.abc import Hashable, Iterator
from typing import Literal

from replaykit._runs.model import ToolCall
from replaykit._runs.values.tree import Plain
from replaykit.criteria._meaning.effects import is_named, name_words
from replaykit.criteria._meaning.shell import shell_reads
from replaykit.criteria._meaning.versions import LATEST, Words


def runs_commands(tool: str, words: Words = LATEST) -> bool:
    """`run_sql` does. `save_query` is given a statement too, but does something else with it."""
    parts = set(name_words(tool, words))
    others = parts - words.runner_words
    return others != parts and not others & words.write_verbs


def command_effect(call: ToolCall, words: Words = LATEST) -> Literal["read", "write"] | None:
    """What a call's command does. None if it has none."""
    if not runs_commands(call.name, words):
        return None
    reads = list(_readings(call, words))
    if not reads:
        return None
    return "read" if all(reads) else "write"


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
    for name, value in call.plain_args.items():
        text = _command_line(value, words)
        language = command_language(name, text, words) if text else None
        if name == words.method_name and text.upper() in methods:
            yield text.upper() in words.reading_methods
        elif language == "sql":
            yield _sql_reads(text, words)
        elif language == "shell":
            # A tool named `git` is given `status`.
            yield shell_reads(text, words) or shell_reads(f"{call.name} {text}", words)


def _command_line(value: Plain, words: Words) -> str:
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
