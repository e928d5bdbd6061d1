"""Write `scenario.toml`, and change parts of it while the rest stays as the user left it."""

import hashlib
import json
import re
import tomllib
from collections.abc import Iterator
from typing import Any

import tomlkit

from replaykit.criteria._criterion import Criterion

MARK = "generated"
_REASON = "# The model's reason: "
_CRITERION_HEADER = re.compile(r"""^\s*\[\[\s*["']?criteria["']?\s*\]\]""", re.MULTILINE)
_SUBTABLE_HEADER = re.compile(r"\s*\[+\s*criteria\s*\.")
# In a line of TOML: a string, or else a comment.
_STRING_OR_COMMENT = re.compile(
    r"""\"\"\"(?:\\.|[^\\])*?\"\"\"|'''.*?'''|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|(\#[^\n]*)""", re.DOTALL
)


def fingerprint(criterion: Criterion) -> str:
    """Stored with a generated criterion. Once the user changes that, it no longer fits."""
    # An edited criterion goes on standing in for the one that a later version would generate.
    table = {key: value for key, value in criterion.to_dict().items() if key != "meaning"}
    text = json.dumps(table, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def criterion_text(criterion: Criterion) -> str:
    """Its table, marked as generated."""
    return f'{table_text(criterion)}\n{MARK} = "{fingerprint(criterion)}"\n'


def table_text(criterion: Criterion) -> str:
    lines = ["[[criteria]]"]
    for key, value in criterion.to_dict().items():
        if isinstance(value, dict):
            lines += [
                f"{key}.{key_text(path)} = {value_text(rule)}" for path, rule in value.items()
            ]
        else:
            lines.append(
                f"{key} = {_list_text(value) if key in ('steps', 'routes') else value_text(value)}"
            )
    return "\n".join(lines)


def key_text(key: str) -> str:
    return tomlkit.key(key).as_string()


def value_text(value: Any) -> str:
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


def _list_text(items: list[Any], indent: str = "") -> str:
    inner = indent + "  "
    lines = [_list_text(i, inner) if isinstance(i, list) else value_text(i) for i in items]
    return "[\n" + "".join(f"{inner}{line},\n" for line in lines) + f"{indent}]"


def sections(text: str) -> list[str]:
    """The text cut before each table, and before the comments that lead up to it."""
    found = [""]
    for line in text.splitlines(keepends=True):
        opens_table = line.lstrip().startswith("[") and not _SUBTABLE_HEADER.match(line)
        # Inside a multi-line string or list, such a line is no header.
        if opens_table and _is_complete(found[-1]):
            lead = re.search(r"(^[ \t]*#.*\n)*\Z", found[-1], re.MULTILINE)
            cut = lead.start() if lead and len(found) > 1 else len(found[-1])
            found[-1:] = found[-1][:cut], found[-1][cut:]
        found[-1] += line
    return found


def is_criterion(section: str) -> bool:
    return bool(_CRITERION_HEADER.search(section)) and "criteria" in tomllib.loads(section)


def comments(section: str) -> Iterator[str]:
    """The user's. A model's reason is about one criterion, and does not outlive it."""
    for match in _STRING_OR_COMMENT.finditer(section):
        if match[1] and not match[1].startswith(_REASON):
            yield f"{match[1]}\n"


def with_reason(section: str, reason: str) -> str:
    """A criterion's section with a model's reason, which is one line, in place of any earlier."""
    lines = [line for line in section.split("\n") if not line.startswith(_REASON)]
    header = next(number for number, line in enumerate(lines) if _CRITERION_HEADER.match(line))
    lines.insert(header + 1, _REASON + reason)
    return "\n".join(lines)


def joined(parts: list[str]) -> str:
    return "\n\n".join(part.strip("\n") for part in parts if part.strip()) + "\n"


def _is_complete(text: str) -> bool:
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return False
    return True
