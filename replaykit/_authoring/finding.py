"""Find the agents that a project's files define, and name one in its settings.

The files are only parsed, never imported. An agent is a function or a method with
`@replaykit.agent`, or an object that a module builds with a framework, such as `Agent(...)`.
Nothing else can be named this way, so whoever can name an agent cannot run just any function.
"""

import ast
import os
import re
from collections.abc import Iterator
from pathlib import Path

from replaykit._authoring.exchange import named_agents
from replaykit._errors import UsageError, suggestion
from replaykit._store.declarations import save_agent
from replaykit._store.project import Project

_NOT_SOURCE = {"build", "dist", "node_modules", "site-packages", "tests"}
# `replaykit.agent(fn)`, `Agent(...)`, `create_agent(...)` and `builder.compile()`.
_BUILDS_AGENT = re.compile(r"(.*\.)?(\w*[aA]gent|Crew)|(?!re\.|regex\.).+\.compile")


def find_agents(project: Project) -> list[str]:
    """Their import paths."""
    found = []
    for path in _source_files(project.folder):
        try:
            source = path.read_bytes()
            tree = ast.parse(source) if re.search(rb"[aA]gent|[gG]raph|Crew", source) else None
        except (OSError, SyntaxError, ValueError):
            continue
        module = _module_name(path, project.folder)
        found += [f"{module}:{name}" for name in _agents_in(tree.body if tree else [])]
    return sorted(set(found))


def name_agent(project: Project, given: str) -> str:
    """Add an agent to `[tool.replaykit]`, as the project's own if it has none. Gives its path."""
    module, _, name = given.strip().rpartition(":")
    module = re.sub(r"[/\\]", ".", module.removesuffix(".py")).removeprefix("src.")
    agent, found = f"{module}:{name}", find_agents(project)
    if agent not in found:
        hint = f" {suggestion(given, found)}" if found else ""
        raise UsageError(
            f"The project's files define no agent {given!r}. An agent is a function with "
            f"@replaykit.agent on it, and its path looks like shop.support:support.{hint}"
        )
    if agent not in (named := named_agents(project)):
        save_agent(project, agent, is_default=not named)
    return agent


def _source_files(root: Path) -> Iterator[Path]:
    for folder, subfolders, files in os.walk(root):
        if "pyvenv.cfg" in files or "conda-meta" in subfolders:
            subfolders.clear()
            continue
        subfolders[:] = [n for n in subfolders if n.isidentifier() and n not in _NOT_SOURCE]
        for name in files:
            if name.endswith(".py") and name.removesuffix(".py").isidentifier():
                yield Path(folder, name)


def _module_name(path: Path, root: Path) -> str:
    name = ".".join(path.relative_to(root).with_suffix("").parts)
    return name.removeprefix("src.").removesuffix(".__init__")


def _agents_in(statements: list[ast.stmt]) -> Iterator[str]:
    for node in statements:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                if any(_callee(each).split(".")[-1] == "agent" for each in node.decorator_list):
                    yield node.name
            case ast.ClassDef():
                methods = [each for each in node.body if not isinstance(each, ast.Assign)]
                yield from (f"{node.name}.{name}" for name in _agents_in(methods))
            case (
                ast.Assign(targets=[ast.Name(name)], value=ast.Call() as call)
                | ast.AnnAssign(target=ast.Name(name), value=ast.Call() as call)
            ) if _BUILDS_AGENT.fullmatch(_callee(call)):
                yield name


def _callee(node: ast.expr) -> str:
    """What is called, without arguments or type parameters: `Agent` for `Agent[Deps]("x")`."""
    if isinstance(node, ast.Call):
        return _callee(node.func)
    return _callee(node.value) if isinstance(node, ast.Subscript) else ast.unparse(node)
