"""Decide whether a call reads or writes, for tools that run whatever they are given.

Such a tool takes SQL, a shell line, a Python program or an HTTP method. One call to it reads and
the next writes, so each call is classed by its command. A command that is not known to read counts
as a write. The same goes for a tool that takes its verb as an argument, as in
`calendar(action="list")`.
"""

import ast
import builtins
import functools
import re
import warnings
from collections.abc import Iterator
from typing import Literal, TypeAlias

from replaykit._run.model import ToolCall
from replaykit._run.tree import Plain
from replaykit._text import vocabulary
from replaykit._text.names import guess_effect, is_named, name_words
from replaykit._text.shell import command_line, script_reads
from replaykit._text.vocabulary import word_set

Language: TypeAlias = Literal["sql", "shell"]

_SHELL_TOOLS = word_set("bash sh shell terminal zsh")
_SQL_TOOLS = word_set("duckdb mysql postgres psql sql sqlite")
_PYTHON_TOOLS = word_set("ipython python")
_RUNNER_WORDS = word_set("cli cmd command exec execute git http interpreter kubectl query repl")
_RUNNER_WORDS |= {"request", "run", *_SHELL_TOOLS, *_SQL_TOOLS, *_PYTHON_TOOLS}
_SHELL_NAMES = "args|argv|cmd|command|script"
_CODE_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|[\w.]+|\S""")


def command_effect(call: ToolCall) -> Literal["read", "write"] | None:
    """Return what the command in a call does, or None if the call holds no command."""
    if call.plain_args.get("command") == "view":  # How editor and memory tools read a file.
        return "read"
    reads = list(_commands_only_read(call)) if runs_commands(call.name) else []
    if reads:
        return "read" if all(reads) else "write"
    return _action_effect(call)


def runs_commands(tool: str) -> bool:
    """Check whether a tool's name says that it runs commands: `run_sql`, but not `save_query`."""
    parts = set(name_words(tool))
    others = parts - _RUNNER_WORDS
    return others != parts and not others & vocabulary.WRITE_VERBS


def command_language(name: str, text: str) -> Language | None:
    """Return what an argument is written in, if it is a command."""
    if is_named(name, "sql") or (
        is_named(name, f"query|statement|{_SHELL_NAMES}") and _is_sql(text)
    ):
        return "sql"
    return "shell" if is_named(name, _SHELL_NAMES) else None


def code_meaning(text: Plain) -> tuple[str, ...]:
    """Return a key that is the same for any spacing and, in SQL, for any case outside quotes."""
    if not isinstance(text, str):
        return ()
    if not _is_sql(text):
        return tuple(_CODE_TOKEN.findall(text))
    tokens = _CODE_TOKEN.findall(text.strip().rstrip(";"))
    return tuple(token if token[0] in "'\"" else token.casefold() for token in tokens)


def _commands_only_read(call: ToolCall) -> Iterator[bool]:
    """Yield, for each command among a call's arguments, whether it only reads."""
    if program_argument(call):
        yield not program_operations(call)
        return
    for name, value in _inner_arguments(call.plain_args).items():
        text = command_line(value)
        language = command_language(name, text) if text else None
        if isinstance(value, str) and len(call.plain_args) == 1:
            language = language or _language_of_tool(call.name)
        if name == "method" and text.upper() in ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"):
            yield text.upper() in ("GET", "HEAD")
        elif language == "sql":
            yield _sql_reads(text)
        elif language == "shell":
            # A tool named `git` is given `status`.
            yield script_reads(text) or script_reads(f"{call.name} {text}")


def _inner_arguments(arguments: dict[str, Plain]) -> dict[str, Plain]:
    """Return the arguments inside a tool's only one, as in `execute(action={"command": "ls"})`."""
    match list(arguments.values()):
        case [dict(inner)]:
            return _inner_arguments(inner)
    return arguments


def _language_of_tool(tool: str) -> Literal["sql", "shell"] | None:
    """Return the language in a tool's name, if any. Its only argument is then such a command."""
    parts = name_words(tool)
    if vocabulary.READ_VERBS.intersection(parts) - _RUNNER_WORDS:
        return None  # `sql_list_tables` is given no statement.
    if _SQL_TOOLS.intersection(parts[-1:]):
        return "sql"
    return "shell" if _SHELL_TOOLS.intersection(parts) else None


# SQL

_SQL = re.compile(
    r"""[\s(]*( select\s.*(\bfrom\b|[(;]) | select\s+\d | with\s.*\bas\s*\(
              | insert\s+(or\s+\w+\s+)?into\s | update\s+\S+\s+set\s | delete\s+from\s
              | (create|drop|alter)\s+(unique\s+)?(table|index|view|schema|database)s?\b
              | (desc|describe|explain|pragma|show|truncate|use)\s )""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_SQL_READ = re.compile(
    r"[\s(]*((select|with|values|desc|describe|explain|use)\b|pragma [\w.]+\s*(\(|$))",
    re.IGNORECASE,
)
_SQL_CHANGE = re.compile(
    r"(?<!\w\.)\b(insert|update|delete|merge|into|drop|alter|create|truncate|exec(ute)?)\b"
    r"|\b((set|next)val|pg_(?!\w*size)\w+(?=\())\b",
    re.IGNORECASE,
)
# A string, a quoted name or a comment. MySQL executes `/*! ... */`, and reads `1--1` as a sum.
_SQL_QUOTE_OR_COMMENT = re.compile(
    r"""(?P<quoted> '(?:[^']|'')*' | "[^"]*" | `[^`]*` | \[[^][;'"\n]*\] )
      | (?: (?<!\S)-- | --\s | ^[\ \t]*\# ) [^\r\n]* | /\*(?!M?!) .*? \*/""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)


def has_changing_sql(call: ToolCall) -> bool:
    """Check whether a call runs SQL that changes data. That is a write through any tool."""
    for name, text in _inner_arguments(call.plain_args).items() if runs_commands(call.name) else ():
        is_sql = isinstance(text, str) and command_language(name, text) == "sql"
        if is_sql and any(map(_SQL_CHANGE.search, _statements(text))):
            return True
    return False


def _is_sql(text: str) -> bool:
    return bool(_SQL.match(_bare_sql(text)))


def _sql_reads(text: str) -> bool:
    """Check whether every statement in a text of SQL only reads."""
    return all(_SQL_READ.match(each) and not _SQL_CHANGE.search(each) for each in _statements(text))


def _statements(text: str) -> list[str]:
    """Split SQL into bare statements, leaving out `SHOW`, which reads whatever words follow it."""
    statements = _bare_sql(text).split(";")
    return [each for each in statements if not re.match(r"(?i)\s*(show\s|\Z)", each)]


def _bare_sql(text: str) -> str:
    """Remove the comments from SQL, and put a plain word for whatever is quoted."""
    return _SQL_QUOTE_OR_COMMENT.sub(lambda match: " x " if match["quoted"] else " ", text)


# Tools that take their verb as an argument

# Fewer than the verbs that read in a tool's name: to `check` or `select` an item may change it.
_READING_ACTIONS = vocabulary.READ_NOUNS | word_set(
    "browse count describe fetch find get inspect list lookup query read retrieve search show view"
)
# A tool with one of these in its name permits or logs its `action`, and does not carry it out.
_AUDIT_WORDS = word_set(
    """access acl activity allow analytics audit authorise authorize log permission permissions
    permit policy record role rule track"""
)


def _action_effect(call: ToolCall) -> Literal["read", "write"] | None:
    """Return what the verb in a call's `action` does, or None if it has none that we know."""
    others = dict(call.plain_args)
    actions = [others.pop(n) for n in call.plain_args if n.lower() in ("action", "op", "operation")]
    if len(actions) != 1 or not isinstance(actions[0], str) or not _performs_its_action(call.name):
        return None
    words = name_words(actions[0])
    if guess_effect(actions[0]) == "read":
        if _READING_ACTIONS.isdisjoint(words):
            return None
        return "write" if any(_is_writing_command(*each) for each in others.items()) else "read"
    # To `add` two numbers changes nothing.
    is_arithmetic = len(others) > 1 and all(isinstance(n, int | float) for n in others.values())
    if vocabulary.WRITE_VERBS.isdisjoint(words) or (words == ["add"] and is_arithmetic):
        return None
    return "write"


def _performs_its_action(tool: str) -> bool:
    """Check whether a tool does what its `action` says. In `create_rule`, that is only data."""
    words = name_words(tool.rpartition(".")[2].rpartition("__")[2])
    if not words or _AUDIT_WORDS.intersection(words):
        return False
    if words[0] in ("exec", "execute", "handle", "manage", "run"):
        return True
    verbs = vocabulary.WRITE_VERBS - vocabulary.WRITE_OR_NOUN
    return verbs.isdisjoint(words) and guess_effect(tool) == "write"


def _is_writing_command(name: str, value: Plain) -> bool:
    """Check whether an argument holds SQL or a shell line that may write."""
    language = command_language(name, value) if isinstance(value, str) else None
    return bool(language) and not (_sql_reads if language == "sql" else script_reads)(value)


# Python programs
#
# A program is parsed, never run. It writes through its *operations*: the calls that are named like
# a write, such as `os.remove(...)`, and the GraphQL mutations and changing SQL among its texts.

_DATA = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp, ast.Constant)
_GRAPHQL_MUTATION = re.compile(r"\bmutation\b[^{}]{0,400}\{\s*(?:\{\s*)?(?:\w+\s*:\s*)?(\w+)")
_GRAPHQL_QUERY = re.compile(r"""(^|["'])\s*(\\n\s*)*(query\b[^{}]{0,400})?\{\s*(\{\s*)?\w""")
# What a program does to its own lists, tables and texts.
_CONTAINER_METHODS = word_set("add append clear drop insert remove update")
_HARMLESS_METHODS = word_set(
    "add_argument assign apply join merge replace reset_index set_index set_option start"
)
_CHANGING_METHODS = word_set(
    """Popen call check_call check_output chmod chown copy2 copyfile copytree dump makedirs
    mkdir popen rmdir rmtree savefig sendmail system to_excel to_parquet to_sql touch unlink
    writelines"""
)
_PURE_MODULES = word_set(
    """bisect bs4 calendar collections dataclasses datetime dateutil decimal fractions functools
    heapq itertools json math numpy operator pandas pathlib pprint random re scipy statistics
    string sympy textwrap time typing"""
)


def program_argument(call: ToolCall) -> str | None:
    """Return the name of the argument that holds a Python program, if the tool runs one."""
    words = set(name_words(call.name))
    if words.isdisjoint({"code", "interpreter", "repl", *_PYTHON_TOOLS}):
        return None
    texts = [name for name, value in call.plain_args.items() if isinstance(value, str)]
    named = [name for name in texts if is_named(name, "code|program|script|snippet|source")]
    # `python(query=...)` has a program under another name, and `search_code(query=...)` has none.
    if not named and len(texts) == 1 and words & _PYTHON_TOOLS:
        named = texts
    return named[0] if named and runs_commands(call.name) else None


def program_operations(call: ToolCall) -> frozenset[str]:
    """Return the functions, mutations and statements through which a call's program writes."""
    name = program_argument(call)
    return _operations_of(call.plain_args[name]) if name else frozenset()


def literals_of(source: str) -> list[str | int | float]:
    """Return the texts and numbers that a program spells out, in order and without its comments."""
    tree = _parsed(source)
    constants = [node for node in ast.walk(tree) if isinstance(node, ast.Constant)] if tree else []
    constants.sort(key=lambda node: (node.lineno, node.col_offset))
    return [node.value for node in constants if isinstance(node.value, str | int | float)]


@functools.lru_cache(maxsize=256)
def _operations_of(source: str) -> frozenset[str]:
    """Return the operations through which a Python program writes."""
    tree = _parsed(source)
    return frozenset(_Program(tree).operations() if tree else ["a program that cannot be parsed"])


def _parsed(source: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # Such as for a stray backslash.
            return ast.parse(source.strip())
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


class _Program:
    """Finds the writes in a Python program, from the calls and the texts in its syntax tree."""

    def __init__(self, tree: ast.Module) -> None:
        self._calls: list[ast.Call] = []
        self._texts: list[str] = []
        self._own = set(dir(builtins)) - {"eval", "exec", "__import__"}
        """The names whose calls are harmless, or are judged by their own code."""
        self._data: set[str] = set()
        """The variables that hold the program's own lists and tables."""
        for node in ast.walk(tree):
            self._note(node)
        self._statements = [text for text in self._texts if _is_sql(text)]

    def operations(self) -> set[str]:
        """Return the program's GraphQL mutations, changing SQL keywords and writing calls."""
        found = set()
        for text in self._texts:
            found.update(_GRAPHQL_MUTATION.findall(text))
        for statement in self._statements:
            change = _SQL_CHANGE.match(_bare_sql(statement).strip())
            if change:
                found.add(change[0].upper())
        found.update(filter(None, map(self._operation, self._calls)))
        return found

    def _note(self, node: ast.AST) -> None:
        """Collect the call, the text or the name that one node of the tree holds."""
        match node:
            case ast.Call():
                self._calls.append(node)
            case ast.Constant(value=str(text)):
                self._texts.append(text)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self._own.add(node.name)
            case ast.ImportFrom(module=str(module)):
                if module.partition(".")[0] in _PURE_MODULES:
                    self._own.update(each.asname or each.name for each in node.names)
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                if isinstance(value, ast.Lambda):
                    self._own.add(name)
                elif self._makes_data(value):
                    self._data.add(name)

    def _makes_data(self, value: ast.expr) -> bool:
        """Check whether an expression makes a list, table or text of the program's own."""
        match value:
            case ast.Call(func=ast.Name(id=name)):
                return name in self._own and name.islower() and name != "open"
        return isinstance(value, _DATA)

    def _operation(self, call: ast.Call) -> str | None:
        """Return the name of a call, if it writes."""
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
        """Check whether a call to `open` has a mode that writes."""
        # A path's own `open` is not given the path.
        start = 0 if isinstance(call.func, ast.Attribute) and len(call.args) == 1 else 1
        for given in (*call.args[start:], *(each.value for each in call.keywords)):
            text = given.value if isinstance(given, ast.Constant) else None
            if isinstance(text, str) and re.fullmatch("[rbt]*[wax+][bt+]*", text):
                return True
        return False

    def _method_writes(self, method: str, owner: ast.expr, call: ast.Call) -> bool:
        """Check whether calling a method on *owner* changes something outside the program."""
        while isinstance(owner, ast.Subscript):
            owner = owner.value
        name = owner.id if isinstance(owner, ast.Name) else None
        if method in _CHANGING_METHODS:
            return True
        if name in ("os", "shutil") and method in ("copy", "replace"):
            return True
        if method in ("to_csv", "to_json"):  # They write only if they are given a place.
            return bool(call.args)
        if method in ("execute", "executemany", "post", "request"):
            return not self._has_statement()
        if method in _HARMLESS_METHODS or name in _PURE_MODULES:
            return False
        if method in _CONTAINER_METHODS and name in self._data:
            return False
        has_verb = not vocabulary.WRITE_VERBS.isdisjoint(name_words(method)[:1])
        return has_verb and guess_effect(method, "") == "write"

    def _has_statement(self) -> bool:
        """Check whether the program holds SQL or GraphQL, which then says what its requests do."""
        return bool(self._statements) or any(
            _GRAPHQL_QUERY.match(text) or _GRAPHQL_MUTATION.search(text) for text in self._texts
        )
