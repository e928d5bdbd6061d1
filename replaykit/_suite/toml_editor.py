"""Change a TOML file that people edit too, and leave the rest of it as they wrote it.

tomlkit keeps the comments and spacing inside a table. In a whole document, though, it gives the
comment above a header to the table before, and gathers `[[criteria]]` tables that stood apart, so
a comment can end up over the wrong table. A `TomlEditor` therefore holds the text as *sections*,
each a table with the comments above it, and has tomlkit edit only the one that holds the key.

An edit counts only if the result parses to the old data with just that change.
"""

import functools
import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit

from replaykit._errors import ScenarioError
from replaykit._suite.files import read_bytes, read_text

KeyPath = tuple[str, ...]

# Strings are matched only to be stepped over, since they may hold a `#` or a `[`.
_STRING = r"""(?s:"{3}(?:\\.|[^\\])*?"{3,5}|'{3}.*?'{3,5})|"(?:\\.|[^"\\\n])*"|'[^'\n]*'"""
_COMMENT = re.compile(rf"{_STRING}|(?P<comment>#.*)")
_LINES_ABOVE = r"^(?:[ \t]*\n)*(?:[ \t]*#.*\n)*"
_HEADER = r"[ \t]*\[(?!\[?\s*criteria\s*\.)"  # `[criteria.args]` is part of its criterion.
_TABLE_START = re.compile(rf"{_LINES_ABOVE}(?P<table>{_HEADER})?|{_COMMENT.pattern}", re.MULTILINE)


class TomlEditor:
    """The text of a TOML file, as it is being changed. It writes nothing to disk."""

    def __init__(self, path: Path) -> None:
        """Start from the file at *path*, or from an empty text if there is none."""
        self.path = path
        self.text = read_text(path) if path.exists() else ""
        self._line_end = "\r\n" if self.text and b"\r\n" in read_bytes(path) else "\n"

    def content(self) -> bytes:
        """Return the bytes to save, with the line ends that the file had."""
        return self.text.replace("\n", self._line_end).encode()

    def set(self, key: KeyPath, value: Any) -> None:
        """Give a key a value, wherever and however the file writes its table."""
        data, assignment = _parse(self.text), _assignment(key, value)
        table, wanted = _table_for(data, key), _table_for(_parse(assignment), key)
        if wanted.items() <= table.items():
            return
        table |= wanted
        if isinstance(value, dict | list):  # The old one may be spread over several sections.
            self.remove(key, only_tables=True)
        for sections in _ways_to_set(split_sections(self.text), key, value):
            with suppress(ValueError):
                if _parse(text := "".join(sections)) == data:
                    self.text = text
                    return
        raise ScenarioError(
            f"{self.path} cannot be edited without changing its layout. Add this "
            f"yourself:\n{assignment}"
        )

    def remove(self, key: KeyPath, only_tables: bool = False) -> None:
        """Remove a key or a table, if it is there. The comments of a removed table stay."""
        sections = split_sections(self.text)
        for place, section in enumerate(sections):
            if _depth(_parse(section), key) < len(key):
                continue
            if len(_header(section)) >= len(key):
                sections[place] = lone_comments(section)
            elif not only_tables:
                document = tomlkit.parse(section)
                del _table_for(document, key)[key[-1]]
                sections[place] = document.as_string()
        self.text = "".join(sections)


def split_sections(text: str) -> list[str]:
    """Cut valid TOML before each table. The first section holds the keys that are in no table."""
    text = f"{text}\n" if text and not text.endswith("\n") else text
    sections, start = [], 0
    for match in _TABLE_START.finditer(text):
        if match["table"]:
            with suppress(tomllib.TOMLDecodeError):  # Then the bracket opens a list inside a list.
                _parse(section := text[start : match.start()])
                sections.append(section)
                start = match.start()
    return [*sections, text[start:]]


def is_item_of(array: str, section: str) -> bool:
    """Check whether a section is one `[[array]]` table."""
    return _header(section) == (array,) and isinstance(_parse(section)[array], list)


def comments_in(section: str) -> list[str]:
    """Return each comment as a line of its own, also those that stood after a value."""
    return [f"{match['comment']}\n" for match in _COMMENT.finditer(section) if match["comment"]]


def lone_comments(section: str) -> str:
    """Return what is to stand in the place of a removed section, so that no comment is lost."""
    return "".join(["\n", *comments]) if (comments := comments_in(section)) else ""


def key_text(key: str) -> str:
    """Write a key, in quotes if it needs them."""
    return tomlkit.key(key).as_string()


def value_text(value: Any) -> str:
    """Write a value on one line."""
    if isinstance(value, dict):
        pairs = ", ".join(f"{key_text(key)} = {value_text(item)}" for key, item in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(value_text, value))}]"
    if not isinstance(value, str):
        return str(tomlkit.item(value).as_string())
    if "\\" in value and "'" not in value and value.isprintable():
        return f"'{value}'"  # A pattern is easier to read without doubled backslashes.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def _ways_to_set(sections: list[str], key: KeyPath, value: Any) -> Iterator[list[str]]:
    """Yield edits that may set a key: in a new table, or else in a section that leads to it.

    TOML lets a table be given only once, and as a header, dotted keys or inline. Which of these
    edits is valid depends on that, so the caller parses each.
    """

    def nearness(place: int) -> tuple[int, bool, int]:
        section = sections[place]
        return _depth(_parse(section), key), not is_item_of("criteria", section), place

    nearest, *_ = places = sorted(range(len(sections)), key=nearness, reverse=True)
    if (table := _assignment(key, value)).startswith("["):
        gap = "\n" if any(sections[: nearest + 1]) else ""
        yield [*sections[: nearest + 1], gap + table, *sections[nearest + 1 :]]
    for place in places:
        if _header(sections[place]) == key[: len(_header(sections[place]))]:
            document = tomlkit.parse(sections[place])
            _table_for(document, key)[key[-1]] = value
            yield [*sections[:place], document.as_string(), *sections[place + 1 :]]


def _assignment(key: KeyPath, value: Any) -> str:
    """Write a document that holds only this key."""
    return tomlkit.dumps(functools.reduce(lambda inner, name: {name: inner}, key[::-1], value))


def _header(section: str) -> KeyPath:
    """Return the path of a section's table, which is empty for the top of the file."""
    line = re.match(r"(?:\s*#.*\n)*\s*(\[.*)?", section)
    path, data = [], _parse(line[1] or "" if line else "")
    while isinstance(data, dict) and data:
        [(name, data)] = data.items()
        path.append(name)
    return tuple(path)


def _depth(data: Any, key: KeyPath) -> int:
    """Count how many leading parts of a key exist."""
    if key and isinstance(data, dict) and key[0] in data:
        return 1 + _depth(data[key[0]], key[1:])
    return 0


def _table_for(document: Any, key: KeyPath) -> Any:
    """Return the table that holds a key, and make it if it is missing."""
    for name in key[:-1]:
        if name not in document:
            document[name] = {}
        document = document[name]
    return document


def _parse(text: str) -> dict[str, Any]:
    """Parse TOML for comparing. Floats stay text, because a NaN does not equal itself."""
    return tomllib.loads(text, parse_float=str)
