"""An editor can say what every public name is, and what each of its arguments is for."""

import ast
import functools
import inspect
import itertools
import re
import textwrap

import attrs
import pytest
from compatibility.test_surface import members, parameters

import replaykit
from replaykit._run.model import ToolCall, Turn
from replaykit._run.traffic import ModelCall

PUBLIC = [
    getattr(module, name)
    for module in (replaykit, replaykit.criteria, replaykit.testing)
    for name in module.__all__
]
CLASSES = [each for each in PUBLIC if inspect.isclass(each)]
FUNCTIONS = [each for each in PUBLIC if not inspect.isclass(each)]
# What a decorator is put on, and what `wrap` is given, is the subject of the first sentence.
SUBJECTS = {"fn", "cls", "client"}


@functools.cache
def explained_fields(cls):
    """Those with a string under them, which is what an editor shows."""
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
    found = set()
    for statement, after in itertools.pairwise(definition.body):
        if isinstance(statement, ast.AnnAssign) and isinstance(after, ast.Expr):
            found.add(statement.target.id)
    return found


def is_explained(cls, name):
    field = attrs.fields_dict(cls).get(name) if attrs.has(cls) else None
    if field and field.metadata.get("help"):  # A criterion's key, which a form explains too.
        return True
    for owner in cls.__mro__:
        if owner.__module__.startswith("replaykit") and name in explained_fields(owner):
            return True
    member = inspect.getattr_static(cls, name, None)
    if isinstance(member, property | classmethod | staticmethod) or inspect.isfunction(member):
        return bool(member.__doc__)
    # attrs makes a slot of a cached property, so its docstring is only in the source.
    return bool(re.search(rf'def {name}\(self\).*:\n +"""', inspect.getsource(cls)))


def public_members(cls):
    if cls is replaykit.testing.ScriptedModel:
        return ["url"]
    return members(cls)


def test_every_public_name_has_a_docstring_of_its_own():
    assert [each.__name__ for each in PUBLIC if not each.__doc__] == []


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda each: each.__name__)
def test_a_functions_docstring_names_every_argument(function):
    text = function.__doc__
    if function is replaykit.areplay:
        assert "`replay`" in text
        text = replaykit.replay.__doc__
    names = {name.strip("*=") for name in parameters(function)} - SUBJECTS
    assert {name for name in names if not re.search(rf"\b{name}:|\*{name}\*", text)} == set()


@pytest.mark.parametrize("cls", [*CLASSES, Turn, ToolCall, ModelCall], ids=lambda c: c.__name__)
def test_every_public_attribute_has_a_docstring(cls):
    assert cls.__doc__
    assert [name for name in public_members(cls) if not is_explained(cls, name)] == []
