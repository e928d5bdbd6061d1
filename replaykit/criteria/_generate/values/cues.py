"""What the names of tools and arguments hint at, for choosing what to check.

No verdict reads these. What they lead to is written into the scenario, so they are free to change.
"""

import re
from typing import Literal

from replaykit.criteria._meaning.commands import command_language
from replaykit.criteria._meaning.effects import is_named, name_words
from replaykit.criteria._meaning.versions import LATEST

_SENDING = {"charge", "forward", "notify", "pay", "refund", "reply", "send", "transfer"}
_AMOUNTS = {
    "amount",
    "cents",
    "cost",
    "fee",
    "price",
    "sum",
    "total",
    "betrag",
    "importe",
    "montant",
}
_TRIALS = ("tests", "pytest", "lint", "linter", "checks")
_CODE_NAMES = "code|expr|expression|filter|formula|pattern|regex|str|string"
_EDIT_SIDES = {"old", "new", "replace", "replacement"}
_EDIT_PARTS = {"code", "content", "line", "lines", "str", "string", "text", "with"}
_LONGEST_EDIT = 300
_CODE = re.compile(r"[=+*<>{}\[]|\w\(| [-/] ")
_CRON = re.compile(r"(?=.*\*)[\d*/,-]+( [\w*/,?-]+){4,5}")
_ENGLISH = re.compile(r"\b(the|and|for|from|it|my|on|please|that|this|to|what|with|you|find)\b")


def is_write_verb(word: str) -> bool:
    return word in LATEST.write_verbs


def is_repeatable(tool: str) -> bool:
    """Whether a tool is named like one whose very same call again leaves things as they were."""
    words = name_words(tool.rpartition(".")[2])
    verbs = [word for word in words if is_write_verb(word)]
    if verbs == ["run"] and words[-1] in _TRIALS:
        return True
    return bool(verbs) and verbs[0] in LATEST.setting_verbs


def is_safeguard(tool: str) -> bool:
    """Whether a tool makes a backup."""
    words = set(name_words(tool))
    return bool(words & {"backup", "snapshot"}) and not words & {"delete", "remove", "restore"}


def sends_out(tool: str) -> bool:
    """Whether a tool sends a message or money, which cannot be taken back."""
    return bool(_SENDING.intersection(name_words(tool.rpartition(".")[2])))


def is_amount(name: str) -> bool:
    """Whether an argument is named like a sum of money."""
    return not _AMOUNTS.isdisjoint(name_words(name))


def is_pause_id(path: str) -> bool:
    """Whether a part of a reply names a call that waits for approval. That is new in each run."""
    words = name_words(path)
    return words[-2:] == ["call", "id"] or ("interrupt" in words and words[-1] == "id")


def language_of(name: str, text: str) -> Literal["sql", "shell", "code"] | None:
    """What an argument is written in, if it is for a machine to read."""
    if language := command_language(name, text):
        return language
    if _is_small_edit(name, text):
        return "code"
    is_line = "\n" not in text.strip() and _CODE.search(text)
    if (is_line and is_named(name, _CODE_NAMES)) or _CRON.fullmatch(text):
        return "code"
    return None


def _is_small_edit(name: str, text: str) -> bool:
    """The old or the new text of a few lines in a file."""
    words = name_words(name)
    is_edit = bool(words) and words[0] in _EDIT_SIDES and words[-1] in _EDIT_PARTS | _EDIT_SIDES
    return is_edit and len(text) <= _LONGEST_EDIT


def sql_subjects(statement: str) -> list[str]:
    """The tables and the texts that a query is about."""
    bare = LATEST.sql_string.sub("", statement)
    tables = re.findall(r"(?i)\b(?:from|join)\s+([\w.]+)(?![\w.)])", bare)
    texts = [each.strip("'% ") for each in LATEST.sql_string.findall(statement)]
    return list(dict.fromkeys(filter(None, [*tables, *texts])))


def is_english(folded: str) -> bool:
    return bool(_ENGLISH.search(folded))


def names_currency(text: str, currency: str) -> bool:
    spellings = LATEST.currencies[currency]
    return bool(re.search(f"(?<![a-z])(?:{spellings})(?![a-z])", text, re.IGNORECASE))
