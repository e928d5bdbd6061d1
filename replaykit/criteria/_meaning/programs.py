"""What a Python program changes outside itself, as far as its text shows.

The program is parsed, never run. An operation is a call that is named like a write, such as
`refund(...)` or `os.remove(...)`, or a GraphQL mutation or changing SQL statement among its texts.
A program with no operation is taken to read.
"""

import ast
import builtins
import functools
import warnings

from replaykit.criteria._meaning.effects import guess_effect, name_words
from replaykit.criteria._meaning.version2 import Version2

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
