"""Tools that run whatever they are given: SQL, a shell line, a program or an HTTP request.

One call reads and the next writes, so each is judged by its command. Whatever is not known to read
is taken to write. The same goes for a tool that is told its verb, as `calendar(action="list")` is.
"""

import ast
import builtins
import functools
import itertools
import re
import shlex
import warnings
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Literal

from replaykit._run.model import ToolCall
from replaykit._run.tree import Plain
from replaykit._text.names import guess_effect, is_named, name_words
from replaykit._text.vocabulary import LATEST, Version2, Words, at_least_2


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


# Shell commands: whether one only reads, and when two are the same.
#
# A line is split into its commands as a shell would split it. It reads if each of them is known to
# read, and nothing is redirected into a file.


def shell_reads(text: str, words: Words = LATEST) -> bool:
    if words.substitution.search(text):
        return False
    for command in commands_in(words.discarded_output.sub("", text), words):
        parts = [part for part in command if part not in words.separators]
        if any(_is_punctuation(part, words) for part in parts):
            return False
        line = " ".join(parts)
        if not words.reading_command.match(line) or words.changing_option.search(line):
            return False
    return True


def shell_meaning(text: Plain, words: Words = LATEST) -> Hashable:
    """The same for any quoting, order of options and wording of a `-m` message."""
    if not isinstance(text, str):
        return None
    if isinstance(words, Version2):
        text = without_asides(text, words)
    return tuple(_command_meaning(command, words) for command in commands_in(text, words))


def commands_in(text: str, words: Words = LATEST) -> list[list[str]]:
    """The words of each command, with the separator that ends it."""
    lexer = shlex.shlex(
        text.strip().rstrip(";"), posix=True, punctuation_chars=words.shell_punctuation
    )
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    commands: list[list[str]] = [[]]
    try:
        for part in lexer:
            commands[-1].append(part)
            if part in words.separators:
                commands.append([])
    except ValueError:  # A quote is left open.
        return [["(", text]]
    return commands


def _is_punctuation(part: str, words: Words) -> bool:
    return bool(part) and not part.strip(words.shell_punctuation)


def _command_meaning(command: list[str], words: Words) -> Hashable:
    """An option goes with the word after it, which may be its value."""
    parts: list[list[str]] = []
    for word in command:
        follows_an_option = parts and len(parts[-1]) == 1 and parts[-1][0].startswith("-")
        if word.startswith("-"):
            parts.append(word.split("=", 1))
        elif follows_an_option and word not in words.separators:
            is_message = parts[-1][0] in words.message_options.get(command[0], ())
            parts[-1].append("" if is_message else word)
        else:
            parts.append([word])
    options = Counter(tuple(part) for part in parts if part[0].startswith("-"))
    operands = tuple(part[0] for part in parts if not part[0].startswith("-"))
    return operands, frozenset(options.items())


# Whether a shell script only reads, following it into its loops and the commands that it runs.
#
# Each substitution is judged first and taken out. What is left is cut into simple commands, and
# each
# of those must be known to read. `find -exec`, `xargs`, `sh -c` and `ssh` are judged by what they
# run, and a program such as `docker` or `aws` by its verb.

_DEEPEST = 8


def script_reads(script: str, words: Version2) -> bool:
    outer, inner = _without_substitutions(script.replace("\\\n", " "), words)
    for text in (outer, *inner):
        commands = _simple_commands(text, words)
        if commands is None or not all(_command_reads(each, words) for each in commands):
            return False
    return True


def without_asides(script: str, words: Version2) -> str:
    """A script without what only shows how it went: `2>&1`, or a read after its last write.

    A read before a write stays, since it may be the write's condition, input or folder.
    """
    tokens = list(words.shell_token.finditer(script))
    if "`" in script or any(token[0] in words.shell_openings for token in tokens):
        return script
    for operator, target in reversed(list(itertools.pairwise(tokens))):
        if _is_harmless_redirection(operator["operator"] or "", target[0], words):
            script = script[: operator.start()] + script[target.end() :]
    end = len(script)
    for token in reversed(list(words.shell_token.finditer(script))):
        if token["operator"] in words.separators:
            if not script_reads(script[token.end() : end], words):
                return script[:end]
            end = token.start()
    return script if script_reads(script[:end], words) else script[:end]


def _is_harmless_redirection(operator: str, target: str, words: Version2) -> bool:
    # Without the `&`, a number is the name of a file.
    is_file = target.isdigit() and not operator.endswith("&")
    return ">" in operator and target in words.harmless_targets and not is_file


def _without_substitutions(script: str, words: Version2) -> tuple[str, list[str]]:
    """The script with a plain word in place of each substitution, and their commands."""
    inner: list[str] = []

    def take_out(match: re.Match[str]) -> str:
        command = match["inner"] or match["ticked"]
        if command and "$(" in command:
            # It holds arithmetic or quotes that hid another one.
            command, deeper = _without_substitutions(command, words)
            inner.extend(deeper)
        if command:
            inner.append(command)
        return "_" if command or match[0].startswith("$") else match[0]

    for _ in range(_DEEPEST):
        script, before = words.shell_nesting.sub(take_out, script), script
        if script == before:
            break
    return script, inner


def _simple_commands(text: str, words: Version2) -> list[list[str]] | None:
    """The words of each command. None if it writes to a file, or cannot be made out."""
    commands: list[list[str]] = [[]]
    redirection = ""
    for token in words.shell_token.finditer(text):
        operator, word = token["operator"], token["word"]
        if token["stray"] or operator == "<<":
            return None
        if word and '"' in word and words.substitution.search(word) and word[0] != "'":
            return None  # Quotes hid it from the search for substitutions.
        if word and redirection:
            if ">" in redirection and word not in words.harmless_targets:
                return None
            redirection = ""
        elif word:
            commands[-1] += shlex.split(word)
        elif operator and ("<" in operator or ">" in operator):
            redirection = operator
        elif operator:
            commands.append([])
    return commands


def _command_reads(command: list[str], words: Version2) -> bool:
    start = 0
    while start < len(command) and _is_preamble(command[start], words):
        start += 1
    if start == len(command) or command[start] == words.shell_loop:
        return True
    name, *rest = command[start:]
    if name in words.shells and len(rest) > 1 and rest[0] in words.script_options:
        return script_reads(rest[1], words)
    if name in words.command_wrappers:
        return _command_reads(_after_options(rest, words.command_wrappers[name]), words)
    if name == words.remote_shell and len(rest) > 1:
        host, *remote = rest
        has_options = host.startswith("-") or remote[0].startswith("-")
        return not has_options and script_reads(" ".join(remote), words)
    own, *executed = _split_at_exec(rest, words)
    line = " ".join([name, *own])
    is_known = words.reading_command.match(line) or _has_reading_verb([name, *own], words)
    if not is_known or words.changing_option.search(line):
        return False
    return all(_command_reads(each, words) for each in executed)


def _has_reading_verb(command: list[str], words: Version2) -> bool:
    # A quoted value stays one word, so that no part of it is taken for the verb.
    line = " ".join(part.replace(" ", "_") for part in command)
    return any(form.match(line) for form in words.subcommand_reads)


def _is_preamble(word: str, words: Version2) -> bool:
    return word in words.shell_keywords or bool(words.shell_assignment.match(word))


def _after_options(parts: list[str], with_value: tuple[str, ...]) -> list[str]:
    start = 0
    while start < len(parts) and parts[start].startswith("-"):
        start += 2 if parts[start] in with_value else 1
    return parts[start:]


def _split_at_exec(parts: list[str], words: Version2) -> list[list[str]]:
    """A command's own arguments, and then each command that it is told to run."""
    own: list[str] = []
    found, current = [own], own
    for part in parts:
        if current is own and part in words.exec_options:
            current = []
            found.append(current)
        elif current is not own and part in (";", "+"):
            current = own
        else:
            current.append(part)
    return found


# What a Python program changes outside itself, as far as its text shows.
#
# The program is parsed, never run. An operation is a call that is named like a write, such as
# `refund(...)` or `os.remove(...)`, or a GraphQL mutation or changing SQL statement among its
# texts.
# A program with no operation is taken to read.

UNREADABLE = "a program that cannot be parsed"
_DATA = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp, ast.Constant)


@functools.lru_cache(maxsize=256)
def operations_of(source: str, words: Version2) -> frozenset[str]:
    """The names of the operations."""
    tree = _parsed(source)
    if tree is None:
        return frozenset([UNREADABLE])
    return frozenset(_Program(tree, words).operations())


def literals_of(source: str) -> list[str | int | float]:
    """The texts and numbers that a program spells out, in order. No comment is among them."""
    tree = _parsed(source)
    constants = [node for node in ast.walk(tree) if isinstance(node, ast.Constant)] if tree else []
    constants.sort(key=lambda node: (node.lineno, node.col_offset))
    return [node.value for node in constants if isinstance(node.value, str | int | float)]


def _parsed(source: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # Such as for a stray backslash.
            return ast.parse(source.strip())
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


class _Program:
    def __init__(self, tree: ast.Module, words: Version2) -> None:
        self._words = words
        self._calls: list[ast.Call] = []
        self._texts: list[str] = []
        self._own = set(dir(builtins)) - words.evaluating_functions
        """The names whose calls are harmless, or are judged by their own code."""
        self._data: set[str] = set()
        """The variables that hold the program's own lists and tables."""
        for node in ast.walk(tree):
            self._note(node)
        self._statements = [text for text in self._texts if words.sql.match(text)]

    def operations(self) -> set[str]:
        found = set()
        for text in self._texts:
            found.update(self._words.graphql_mutation.findall(text))
        for statement in self._statements:
            change = self._words.sql_change.match(statement.strip())
            if change:
                found.add(change[0].upper())
        found.update(filter(None, map(self._operation, self._calls)))
        return found

    def _note(self, node: ast.AST) -> None:
        match node:
            case ast.Call():
                self._calls.append(node)
            case ast.Constant(value=str(text)):
                self._texts.append(text)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self._own.add(node.name)
            case ast.ImportFrom(module=str(module)):
                if module.partition(".")[0] in self._words.pure_modules:
                    self._own.update(each.asname or each.name for each in node.names)
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                if isinstance(value, ast.Lambda):
                    self._own.add(name)
                elif self._makes_data(value):
                    self._data.add(name)

    def _makes_data(self, value: ast.expr) -> bool:
        match value:
            case ast.Call(func=ast.Name(id=name)):
                return name in self._own and name.islower() and name != "open"
        return isinstance(value, _DATA)

    def _operation(self, call: ast.Call) -> str | None:
        match call.func:
            case ast.Name(id="open") | ast.Attribute(attr="open"):
                return "open" if self._opens_for_writing(call) else None
            case ast.Name(id=name):
                is_write = name not in self._own and guess_effect(name, "", self._words) == "write"
                return name if is_write and not name.istitle() else None
            case ast.Attribute(attr=method, value=owner):
                return method if self._method_writes(method, owner, call) else None
        return None

    def _opens_for_writing(self, call: ast.Call) -> bool:
        # A path's own `open` is not given the path.
        start = 0 if isinstance(call.func, ast.Attribute) and len(call.args) == 1 else 1
        for given in (*call.args[start:], *(each.value for each in call.keywords)):
            text = given.value if isinstance(given, ast.Constant) else None
            if isinstance(text, str) and self._words.writing_modes.fullmatch(text):
                return True
        return False

    def _method_writes(self, method: str, owner: ast.expr, call: ast.Call) -> bool:
        words = self._words
        while isinstance(owner, ast.Subscript):
            owner = owner.value
        name = owner.id if isinstance(owner, ast.Name) else None
        if method in words.changing_methods:
            return True
        if name in words.file_modules and method in words.file_methods:
            return True
        if method in words.exporting_methods:
            return bool(call.args)
        if method in words.statement_methods:
            return not self._has_statement()
        if method in words.harmless_methods or name in words.pure_modules:
            return False
        if method in words.container_methods and name in self._data:
            return False
        has_verb = not words.write_verbs.isdisjoint(name_words(method, words)[:1])
        return has_verb and guess_effect(method, "", words) == "write"

    def _has_statement(self) -> bool:
        """Whether it holds SQL or GraphQL, which then says what its requests do."""
        words = self._words
        return bool(self._statements) or any(
            words.graphql_query.match(text) or words.graphql_mutation.search(text)
            for text in self._texts
        )
