"""Every name, argument, flag and route is a promise. `surface.txt` may only ever grow."""

import inspect
import re
import typing
from importlib.metadata import entry_points
from pathlib import Path
from unittest import mock

import attrs

import replaykit
from replaykit import _pytest
from replaykit._server.api import router
from replaykit._suite.project import Settings

PINNED = Path(__file__).with_name("surface.txt")
REFERENCE = Path(__file__).parents[2] / "docs" / "reference.md"


def parameters(fn):
    for name, parameter in inspect.signature(fn).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            [options] = typing.get_args(parameter.annotation)
            yield from (f"{key}=" for key in options.__annotations__)
        else:
            marks = {parameter.VAR_POSITIONAL: f"*{name}", parameter.KEYWORD_ONLY: f"{name}="}
            yield marks.get(parameter.kind, name)


def members(cls):
    """A criterion's keys, and of any other class what the reference lists."""
    row = re.search(rf"^\| `{cls.__name__}` \| (`.*)", REFERENCE.read_text(), re.MULTILINE)
    if row:
        listed = re.findall(r"`(\w+)", row[1])
        assert [name for name in listed if not hasattr(cls, name)] == []
        return listed
    return [each.name for each in attrs.fields(cls)] if attrs.has(cls) else []


def python():
    for module in (replaykit, replaykit.criteria, replaykit.testing):
        for name in module.__all__:
            thing = getattr(module, name)
            if not inspect.isclass(thing):
                yield f"{module.__name__}.{name}", list(parameters(thing))
                continue
            yield f"{module.__name__}.{name}", members(thing)


def commands():
    [script] = entry_points(group="console_scripts", name="replaykit")
    for name, command in sorted(script.load().commands.items()):
        yield f"replaykit {name}", [flag for each in command.params for flag in each.opts]
    parser = mock.Mock()
    _pytest.pytest_addoption(parser)
    yield "pytest", sorted(call.args[0] for call in parser.getgroup().addoption.call_args_list)
    yield "[tool.replaykit]", [each.name for each in attrs.fields(Settings)]


def surface():
    routes = [(route.path, sorted(route.methods)) for route in router.routes]
    found = {}
    for name, parts in (*python(), *commands(), *routes):
        found.setdefault(name, []).extend(parts)
    return found


def test_the_surface_is_as_pinned():
    lines = [f"{name}: {' '.join(parts)}".rstrip() for name, parts in surface().items()]
    assert lines == PINNED.read_text().splitlines()
