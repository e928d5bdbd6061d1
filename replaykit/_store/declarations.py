"""Write settings, such as tools' effects, into `[tool.replaykit]` in `pyproject.toml`.

That file is the user's, and other programs read it. So it keeps its comments, layout and line ends,
and nothing is written unless the result holds the same data but for those settings.
"""

import threading
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit

from replaykit._errors import UsageError
from replaykit._store import toml_text
from replaykit._store.files import parse_toml, read_bytes, read_text, write_files
from replaykit._store.project import DeclaredEffect, Project

Table = tuple[str, ...]
Values = Mapping[str, Any]

_OURS = ("tool", "replaykit")
_ONE_AT_A_TIME = threading.Lock()


def save_effects(project: Project, effects: Mapping[str, DeclaredEffect]) -> None:
    """Add these to the declared effects, or correct them. With no `pyproject.toml`, make one."""
    _save(project, (*_OURS, "effects"), effects)


def save_allowed(project: Project, allowed: Sequence[str]) -> None:
    """Set the hosts and programs that an agent may reach outside its tools."""
    _save(project, _OURS, {"allow_unwrapped": list(allowed)})


def save_agent(project: Project, agent: str, is_default: bool) -> None:
    """Name an agent, as the project's own or as one more."""
    if is_default:
        _save(project, _OURS, {"agent": agent})
    else:
        _save(project, (*_OURS, "agents"), {agent: {}})


def _save(project: Project, table: Table, values: Values) -> None:
    path = (project.folder / "pyproject.toml").resolve()
    with _ONE_AT_A_TIME:
        old = read_text(path) if path.exists() else ""
        new = _with_values(old, table, values, path)
        if new == old:
            return
        if old and b"\r\n" in read_bytes(path):
            new = new.replace("\n", "\r\n")
        write_files({path: new.encode()})


def _with_values(text: str, table: Table, values: Values, path: Path) -> str:
    wanted = parse_toml(text, path)
    declared = _table_in(wanted, table)
    if all(declared.get(key) == value for key, value in values.items()):
        return text
    declared.update(values)

    # TOML lets a table be given only once, and one that is written inline cannot be added to later.
    for edit in (_with_new_table, _with_keys_set):
        with suppress(ValueError):
            changed = edit(text, table, values)
            if tomllib.loads(changed) == wanted:
                return changed
    raise UsageError(
        f"{path} is laid out in a way that cannot be kept. Add these to [{'.'.join(table)}] "
        f"yourself:\n{tomlkit.dumps(values)}"
    )


def _with_new_table(text: str, table: Table, values: Values) -> str:
    """The table goes after the last of our settings, or else at the end."""
    sections = toml_text.sections(text)
    place = len(sections)
    for number, section in enumerate(sections, 1):
        if "replaykit" in tomllib.loads(section).get("tool", {}):
            place = number
    before, after = "".join(sections[:place]).rstrip("\n"), "".join(sections[place:])
    added = f"[{'.'.join(table)}]\n{tomlkit.dumps(values)}"
    if before:
        added = f"{before}\n\n{added}"
    return f"{added}\n{after}" if after else added


def _with_keys_set(text: str, table: Table, values: Values) -> str:
    document = tomlkit.parse(text)
    _table_in(document, table).update(values)
    return document.as_string()


def _table_in(document: Any, table: Table) -> Any:
    found = document
    for key in table:
        if key not in found:
            found[key] = {}
        found = found[key]
    return found
