"""Write tools' effects into `[tool.replaykit.effects]` of the project's `pyproject.toml`.

That file is the user's, and other programs read it. So it keeps its comments, layout and line ends,
and nothing is written unless the result holds the same data but for the effects.
"""

import threading
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit

from replaykit._errors import UsageError
from replaykit._store import toml_text
from replaykit._store.files import parse_toml, read_bytes, read_text, write_files
from replaykit._store.project import DeclaredEffect, Project

Effects = Mapping[str, DeclaredEffect]

_TABLE = ("tool", "replaykit", "effects")
_ONE_AT_A_TIME = threading.Lock()


def save_effects(project: Project, effects: Effects) -> None:
    """Add these to the declared effects, or correct them. With no `pyproject.toml`, make one."""
    path = (project.folder / "pyproject.toml").resolve()
    with _ONE_AT_A_TIME:
        old = read_text(path) if path.exists() else ""
        new = _with_effects(old, effects, path)
        if new == old:
            return
        if old and b"\r\n" in read_bytes(path):
            new = new.replace("\n", "\r\n")
        write_files({path: new.encode()})


def _with_effects(text: str, effects: Effects, path: Path) -> str:
    wanted = parse_toml(text, path)
    declared = _table_in(wanted)
    if effects.items() <= declared.items():
        return text
    declared.update(effects)

    # TOML lets a table be given only once, and one that is written inline cannot be added to later.
    for edit in (_with_new_table, _with_keys_set):
        with suppress(ValueError):
            changed = edit(text, effects)
            if tomllib.loads(changed) == wanted:
                return changed
    raise UsageError(
        f"{path} is laid out in a way that cannot be kept. Add these to [{'.'.join(_TABLE)}] "
        f"yourself:\n{tomlkit.dumps(effects)}"
    )


def _with_new_table(text: str, effects: Effects) -> str:
    """The table goes after the last of our settings, or else at the end."""
    sections = toml_text.sections(text)
    place = len(sections)
    for number, section in enumerate(sections, 1):
        if "replaykit" in tomllib.loads(section).get("tool", {}):
            place = number
    before, after = "".join(sections[:place]).rstrip("\n"), "".join(sections[place:])
    table = f"[{'.'.join(_TABLE)}]\n{tomlkit.dumps(effects)}"
    if before:
        table = f"{before}\n\n{table}"
    return f"{table}\n{after}" if after else table


def _with_keys_set(text: str, effects: Effects) -> str:
    document = tomlkit.parse(text)
    _table_in(document).update(effects)
    return document.as_string()


def _table_in(document: Any) -> Any:
    table = document
    for key in _TABLE:
        if key not in table:
            table[key] = {}
        table = table[key]
    return table
