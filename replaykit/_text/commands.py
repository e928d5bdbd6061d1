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
from replaykit._text import vocabulary
from replaykit._text.names import guess_effect, is_named, name_words


def runs_commands(tool: str) -> bool:
    """`run_sql` does. `save_query` is given a statement too, but does something else with it."""
    parts = set(name_words(tool))
    others = parts - vocabulary.RUNNER_WORDS
    return others != parts and not others & vocabulary.WRITE_VERBS


def command_effect(call: ToolCall) -> Literal["read", "write"] | None:
    """What a call's command does. None if it has none."""
    if vocabulary.VIEWING_COMMAND in call.plain_args.items():
        return "read"
    reads = list(_readings(call)) if runs_commands(call.name) else []
    if reads:
        return "read" if all(reads) else "write"
    return _action_effect(call)


def overrules_a_read(call: ToolCall) -> bool:
    """Whether a call has SQL that changes data. That is a write, even through a reading tool."""
    if not runs_commands(call.name):
        return False
    for name, text in call.plain_args.items():
        is_sql = isinstance(text, str) and command_language(name, text) == "sql"
        if is_sql and vocabulary.SQL_CHANGE.search(vocabulary.SQL_STRING.sub("''", text)):
            return True
    return False


def program_argument(call: ToolCall) -> str | None:
    """The name of the argument that holds a Python program, if the tool runs one."""
    if vocabulary.PROGRAM_TOOLS.isdisjoint(name_words(call.name)):
        return None
    texts = [name for name, value in call.plain_args.items() if isinstance(value, str)]
    named = [name for name in texts if is_named(name, vocabulary.PROGRAM_NAMES)]
    # `python(query=...)` has a program under another name, and `search_code(query=...)` has none.
    if not named and len(texts) == 1 and set(name_words(call.name)) & vocabulary.PYTHON_TOOLS:
        named = texts
    return named[0] if named and runs_commands(call.name) else None


def program_operations(call: ToolCall) -> frozenset[str]:
    """The functions, mutations and statements through which a call's program writes."""
    name = program_argument(call)
    return operations_of(call.plain_args[name]) if name else frozenset()


def command_language(name: str, text: str) -> Literal["sql", "shell"] | None:
    """What an argument is written in, if it is a command."""
    if is_named(name, vocabulary.SQL_NAMES):
        return "sql"
    if is_named(name, vocabulary.MAYBE_SQL_NAMES) and vocabulary.SQL.match(text):
        return "sql"
    return "shell" if is_named(name, vocabulary.SHELL_NAMES) else None


def code_meaning(text: Plain) -> Hashable:
    """The same for any spacing and, in SQL, for any case outside quotes."""
    if not isinstance(text, str):
        return None
    if not vocabulary.SQL.match(text):
        return tuple(vocabulary.CODE_TOKEN.findall(text))
    tokens = vocabulary.CODE_TOKEN.findall(text.strip().rstrip(";"))
    return tuple(token if token[0] in "'\"" else token.casefold() for token in tokens)


def _readings(call: ToolCall) -> Iterator[bool]:
    """For each command among the arguments, whether it only reads."""
    methods = vocabulary.READING_METHODS | vocabulary.WRITING_METHODS
    if program_argument(call):
        yield not program_operations(call)
        return
    for name, value in call.plain_args.items():
        text = command_line(value)
        language = command_language(name, text) if text else None
        if isinstance(value, str) and len(call.plain_args) == 1:
            language = language or _language_of_tool(call.name)
        if name == vocabulary.METHOD_NAME and text.upper() in methods:
            yield text.upper() in vocabulary.READING_METHODS
        elif language == "sql":
            yield _sql_reads(text)
        elif language == "shell":
            # A tool named `git` is given `status`.
            yield script_reads(text) or script_reads(f"{call.name} {text}")


def _action_effect(call: ToolCall) -> Literal["read", "write"] | None:
    """What the verb in a call's `action` does. None if it has none that we know."""
    arguments = call.plain_args
    names = [name for name in arguments if name.lower() in vocabulary.ACTION_NAMES]
    if len(names) != 1 or not _leaves_the_verb_open(call.name):
        return None
    action = arguments[names[0]]
    parts = name_words(action) if isinstance(action, str) else []
    if not parts:
        return None
    others = {name: value for name, value in arguments.items() if name != names[0]}
    if guess_effect(action, "") == "read":
        is_a_look = not (vocabulary.LOOKING_ACTIONS | vocabulary.READ_NOUNS).isdisjoint(parts)
        if not is_a_look:
            return None
        return "read" if all(_is_inert(*each) for each in others.items()) else "write"
    # To `add` two numbers changes nothing.
    is_arithmetic = len(others) > 1 and all(isinstance(n, int | float) for n in others.values())
    if vocabulary.WRITE_VERBS.isdisjoint(parts) or (parts == ["add"] and is_arithmetic):
        return None
    return "write"


def _leaves_the_verb_open(tool: str) -> bool:
    """`manage_order` does. In `create_rule` and `search_events`, an action is only data."""
    parts = name_words(tool.rpartition(".")[2].rpartition("__")[2])
    if not parts or vocabulary.ABOUT_ACTIONS.intersection(parts):
        return False
    if parts[0] in vocabulary.MANAGING_VERBS:
        return True
    verbs = vocabulary.WRITE_VERBS - vocabulary.ALSO_NOUNS
    return verbs.isdisjoint(parts) and guess_effect(tool, "") == "write"


def _is_inert(name: str, value: Plain) -> bool:
    """Whether an argument holds no command that writes, as that of a `query` action may."""
    language = command_language(name, value) if isinstance(value, str) else None
    if language == "sql":
        return _sql_reads(value)
    return language is None or script_reads(value)


def _language_of_tool(tool: str) -> Literal["sql", "shell"] | None:
    parts = name_words(tool)
    if vocabulary.READ_VERBS.intersection(parts) - vocabulary.RUNNER_WORDS:
        return None  # `sql_list_tables` is given no statement.
    if vocabulary.SQL_TOOLS.intersection(parts[-1:]):
        return "sql"
    return "shell" if vocabulary.SHELL_TOOLS.intersection(parts) else None


def command_line(value: Plain) -> str:
    """An argument as one text, even if it was given as a list of words."""
    match value:
        case [str(shell), str(option), str(script)] if (
            shell in vocabulary.SHELLS and option in vocabulary.SCRIPT_OPTIONS
        ):
            return script
        case list():
            return shlex.join(map(str, value))
    return value if isinstance(value, str) else ""


def _sql_reads(text: str) -> bool:
    for statement in vocabulary.SQL_STRING.sub("''", text).split(";"):
        if not statement.strip():
            continue
        if not vocabulary.SQL_READ.match(statement) or vocabulary.SQL_CHANGE.search(statement):
            return False
    return True


# Shell commands: whether one only reads, and when two are the same.
#
# A line is split into its commands as a shell would split it. It reads if each of them is known to
# read, and nothing is redirected into a file.


def shell_meaning(text: Plain) -> Hashable:
    """The same for any quoting, order of options and wording of a `-m` message."""
    if not isinstance(text, str):
        return None
    text = without_asides(text)
    return tuple(_command_meaning(command) for command in commands_in(text))


def commands_in(text: str) -> list[list[str]]:
    """The words of each command, with the separator that ends it."""
    lexer = shlex.shlex(
        text.strip().rstrip(";"), posix=True, punctuation_chars=vocabulary.SHELL_PUNCTUATION
    )
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    commands: list[list[str]] = [[]]
    try:
        for part in lexer:
            commands[-1].append(part)
            if part in vocabulary.SEPARATORS:
                commands.append([])
    except ValueError:  # A quote is left open.
        return [["(", text]]
    return commands


def _command_meaning(command: list[str]) -> Hashable:
    """An option goes with the word after it, which may be its value."""
    parts: list[list[str]] = []
    for word in command:
        follows_an_option = parts and len(parts[-1]) == 1 and parts[-1][0].startswith("-")
        if word.startswith("-"):
            parts.append(word.split("=", 1))
        elif follows_an_option and word not in vocabulary.SEPARATORS:
            is_message = parts[-1][0] in vocabulary.MESSAGE_OPTIONS.get(command[0], ())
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


def script_reads(script: str) -> bool:
    outer, inner = _without_substitutions(script.replace("\\\n", " "))
    for text in (outer, *inner):
        commands = _simple_commands(text)
        if commands is None or not all(_command_reads(each) for each in commands):
            return False
    return True


def without_asides(script: str) -> str:
    """A script without what only shows how it went: `2>&1`, or a read after its last write.

    A read before a write stays, since it may be the write's condition, input or folder.
    """
    tokens = list(vocabulary.SHELL_TOKEN.finditer(script))
    if "`" in script or any(token[0] in vocabulary.SHELL_OPENINGS for token in tokens):
        return script
    for operator, target in reversed(list(itertools.pairwise(tokens))):
        if _is_harmless_redirection(operator["operator"] or "", target[0]):
            script = script[: operator.start()] + script[target.end() :]
    end = len(script)
    for token in reversed(list(vocabulary.SHELL_TOKEN.finditer(script))):
        if token["operator"] in vocabulary.SEPARATORS:
            if not script_reads(script[token.end() : end]):
                return script[:end]
            end = token.start()
    return script if script_reads(script[:end]) else script[:end]


def _is_harmless_redirection(operator: str, target: str) -> bool:
    # Without the `&`, a number is the name of a file.
    is_file = target.isdigit() and not operator.endswith("&")
    return ">" in operator and target in vocabulary.HARMLESS_TARGETS and not is_file


def _without_substitutions(script: str) -> tuple[str, list[str]]:
    """The script with a plain word in place of each substitution, and their commands."""
    inner: list[str] = []

    def take_out(match: re.Match[str]) -> str:
        command = match["inner"] or match["ticked"]
        if command and "$(" in command:
            # It holds arithmetic or quotes that hid another one.
            command, deeper = _without_substitutions(command)
            inner.extend(deeper)
        if command:
            inner.append(command)
        return "_" if command or match[0].startswith("$") else match[0]

    for _ in range(_DEEPEST):
        script, before = vocabulary.SHELL_NESTING.sub(take_out, script), script
        if script == before:
            break
    return script, inner


def _simple_commands(text: str) -> list[list[str]] | None:
    """The words of each command. None if it writes to a file, or cannot be made out."""
    commands: list[list[str]] = [[]]
    redirection = ""
    for token in vocabulary.SHELL_TOKEN.finditer(text):
        operator, word = token["operator"], token["word"]
        if token["stray"] or operator == "<<":
            return None
        if word and '"' in word and vocabulary.SUBSTITUTION.search(word) and word[0] != "'":
            return None  # Quotes hid it from the search for substitutions.
        if word and redirection:
            if ">" in redirection and word not in vocabulary.HARMLESS_TARGETS:
                return None
            redirection = ""
        elif word:
            commands[-1] += shlex.split(word)
        elif operator and ("<" in operator or ">" in operator):
            redirection = operator
        elif operator:
            commands.append([])
    return commands


def _command_reads(command: list[str]) -> bool:
    start = 0
    while start < len(command) and _is_preamble(command[start]):
        start += 1
    if start == len(command) or command[start] == vocabulary.SHELL_LOOP:
        return True
    name, *rest = command[start:]
    if name in vocabulary.SHELLS and len(rest) > 1 and rest[0] in vocabulary.SCRIPT_OPTIONS:
        return script_reads(rest[1])
    if name in vocabulary.COMMAND_WRAPPERS:
        return _command_reads(_after_options(rest, vocabulary.COMMAND_WRAPPERS[name]))
    if name == vocabulary.REMOTE_SHELL and len(rest) > 1:
        host, *remote = rest
        has_options = host.startswith("-") or remote[0].startswith("-")
        return not has_options and script_reads(" ".join(remote))
    own, *executed = _split_at_exec(rest)
    line = " ".join([name, *own])
    is_known = vocabulary.READING_COMMAND.match(line) or _has_reading_verb([name, *own])
    if not is_known or vocabulary.CHANGING_OPTION.search(line):
        return False
    return all(_command_reads(each) for each in executed)


def _has_reading_verb(command: list[str]) -> bool:
    # A quoted value stays one word, so that no part of it is taken for the verb.
    line = " ".join(part.replace(" ", "_") for part in command)
    return any(form.match(line) for form in vocabulary.SUBCOMMAND_READS)


def _is_preamble(word: str) -> bool:
    return word in vocabulary.SHELL_KEYWORDS or bool(vocabulary.SHELL_ASSIGNMENT.match(word))


def _after_options(parts: list[str], with_value: tuple[str, ...]) -> list[str]:
    start = 0
    while start < len(parts) and parts[start].startswith("-"):
        start += 2 if parts[start] in with_value else 1
    return parts[start:]


def _split_at_exec(parts: list[str]) -> list[list[str]]:
    """A command's own arguments, and then each command that it is told to run."""
    own: list[str] = []
    found, current = [own], own
    for part in parts:
        if current is own and part in vocabulary.EXEC_OPTIONS:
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
def operations_of(source: str) -> frozenset[str]:
    """The names of the operations."""
    tree = _parsed(source)
    if tree is None:
        return frozenset([UNREADABLE])
    return frozenset(_Program(tree).operations())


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
    def __init__(self, tree: ast.Module) -> None:
        self._calls: list[ast.Call] = []
        self._texts: list[str] = []
        self._own = set(dir(builtins)) - vocabulary.EVALUATING_FUNCTIONS
        """The names whose calls are harmless, or are judged by their own code."""
        self._data: set[str] = set()
        """The variables that hold the program's own lists and tables."""
        for node in ast.walk(tree):
            self._note(node)
        self._statements = [text for text in self._texts if vocabulary.SQL.match(text)]

    def operations(self) -> set[str]:
        found = set()
        for text in self._texts:
            found.update(vocabulary.GRAPHQL_MUTATION.findall(text))
        for statement in self._statements:
            change = vocabulary.SQL_CHANGE.match(statement.strip())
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
                if module.partition(".")[0] in vocabulary.PURE_MODULES:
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
                is_write = name not in self._own and guess_effect(name, "") == "write"
                return name if is_write and not name.istitle() else None
            case ast.Attribute(attr=method, value=owner):
                return method if self._method_writes(method, owner, call) else None
        return None

    def _opens_for_writing(self, call: ast.Call) -> bool:
        # A path's own `open` is not given the path.
        start = 0 if isinstance(call.func, ast.Attribute) and len(call.args) == 1 else 1
        for given in (*call.args[start:], *(each.value for each in call.keywords)):
            text = given.value if isinstance(given, ast.Constant) else None
            if isinstance(text, str) and vocabulary.WRITING_MODES.fullmatch(text):
                return True
        return False

    def _method_writes(self, method: str, owner: ast.expr, call: ast.Call) -> bool:
        while isinstance(owner, ast.Subscript):
            owner = owner.value
        name = owner.id if isinstance(owner, ast.Name) else None
        if method in vocabulary.CHANGING_METHODS:
            return True
        if name in vocabulary.FILE_MODULES and method in vocabulary.FILE_METHODS:
            return True
        if method in vocabulary.EXPORTING_METHODS:
            return bool(call.args)
        if method in vocabulary.STATEMENT_METHODS:
            return not self._has_statement()
        if method in vocabulary.HARMLESS_METHODS or name in vocabulary.PURE_MODULES:
            return False
        if method in vocabulary.CONTAINER_METHODS and name in self._data:
            return False
        has_verb = not vocabulary.WRITE_VERBS.isdisjoint(name_words(method)[:1])
        return has_verb and guess_effect(method, "") == "write"

    def _has_statement(self) -> bool:
        """Whether it holds SQL or GraphQL, which then says what its requests do."""
        return bool(self._statements) or any(
            vocabulary.GRAPHQL_QUERY.match(text) or vocabulary.GRAPHQL_MUTATION.search(text)
            for text in self._texts
        )
