"""Text that the model wrote: how to tell it from a value, and which of its facts are key."""

import re
from collections.abc import Iterator

from replaykit.criteria._generate.values.cues import is_english, language_of
from replaykit.criteria._generate.values.names import is_money
from replaykit.criteria._generate.values.provenance import Provenance
from replaykit.criteria._meaning.effects import is_named
from replaykit.criteria._meaning.facts import Fact, facts_in
from replaykit.criteria._meaning.notation import as_number
from replaykit.criteria._meaning.text import Text, fold, is_grouped_code
from replaykit.criteria._meaning.versions import LATEST
from replaykit.criteria._position import Position

_REMARKS = "caption|comment|description|details|explanation|memo|notes?|rationale|reasoning|thought"
_MESSAGES = "answer|body|content|message|msg|prompt|query|question|subject|summary|text|title"
_PLACES_AND_QUERIES = "address|destination|keywords|location|q|query|search"
_LIST_ITEM = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+(.+?)\s*$", re.MULTILINE)
_SETTING = re.compile(r'[a-z_][\w.-]*:( \S+)?|[\w.-]+ ?= ?\S+|"[\w.-]+": \S+')
_SHORT, _LONG = 12, 60
_MOST_ITEMS = 4


def is_remark(name: str) -> bool:
    """Whether an argument is a note on the side, which may as well be left out."""
    return is_named(name, _REMARKS)


def is_setting(line: str) -> bool:
    """Whether a line of a file gives a key its value."""
    return bool(_SETTING.fullmatch(line)) and not line.endswith(":")


def is_prose(name: str, text: str, provenance: Provenance, position: Position) -> bool:
    if as_number(text) is not None or re.fullmatch(r"[\d\sTZ:.+-]*", text):
        return False
    if _is_value(name, text):
        return False
    if is_named(name, "reason") and _is_own_reason(text, provenance, position):
        return True
    words, origin = _words(text), provenance.origin(text, position)
    source = origin.kind if origin and origin.kind != "argument" else None
    if not is_named(name, f"{_REMARKS}|{_MESSAGES}") or (words == 1 and not text.isalpha()):
        return words > 3 and not source and not re.fullmatch(r"\S*[/\\].*\.\w+", text)
    if source == "input":
        return not _is_dictated(text, provenance)
    # A word or two may be in a result by chance, and a list may be copied in another layout.
    return not source or words < 3 or bool(_LIST_ITEM.search(text))


def key_facts(name: str, text: str, provenance: Provenance, position: Position) -> Iterator[Fact]:
    """What another wording must go on saying."""
    words = _words(text)
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if len(lines) > 1 and all(map(_SETTING.fullmatch, lines)):
        # A file of settings. Their ids, which may be fresh ones, are found below.
        fixed = [each for each in lines if all(f.kind == "number" for f in facts_in(each))]
        yield from (Fact("name", each, 0, 0) for each in fixed if is_setting(each))
    items = [
        Fact("name", match[1], *match.span(1))
        for match in _LIST_ITEM.finditer(text)
        if _words(match[1]) < 6 and provenance.is_copied(match[1], position)
    ]
    yield from items[:_MOST_ITEMS]
    # In a note, a list or a long text, it is up to the writer which details go in.
    is_selective = is_remark(name) or bool(items) or words > _LONG
    if words <= _SHORT and not is_selective and is_named(name, _PLACES_AND_QUERIES):
        yield from _given_names(text, provenance)
    for fact in facts_in(text):
        is_copied = provenance.is_copied(fact.value, position)
        if fact.kind == "id" or is_money(fact, text):
            is_key = is_copied or fact.kind == "number"
        elif fact.kind == "number":
            is_large = isinstance(fact.value, float) or abs(float(fact.value)) > 31
            is_key = not is_selective and (is_large or words <= _SHORT)
        else:
            is_key = is_copied and not is_selective
        if is_key:
            yield fact


def _is_value(name: str, text: str) -> bool:
    """Whether there is no wording to it, however many words it has."""
    if language_of(name, text) or is_grouped_code(text):
        return True
    if is_named(name, "answer|content") and text.isalpha() and _words(text) == 1:
        return True
    if is_named(name, f"{_REMARKS}|{_MESSAGES}") or _words(text) > _SHORT:
        return False
    moments = [fact for fact in facts_in(text) if fact.kind in ("date", "time")]
    return bool(moments) and _words(text) - sum(_words(text[f.start : f.end]) for f in moments) < 2


def _is_own_reason(text: str, provenance: Provenance, position: Position) -> bool:
    """In a call, a short reason may be one of a fixed few, such as `no longer needed`.

    Those are written like a code, or the agent has been told them. Its own reads like a sentence.
    """
    if not position.is_call:
        return " " in text
    if text[0].islower() or text.isupper() or re.search(r"_|[a-z][A-Z]", text):
        return False
    run, origin = provenance.evidence.run, provenance.origin(text, position)
    is_from_a_tool = origin is not None and origin.kind in ("read", "write")
    told = [run.instructions, [info.description for info in run.tools.values()]]
    told += [[tool.description, tool.schema] for tool in run.offered]
    return not (is_from_a_tool or Text(told).mentions(text) or _is_dictated(text, provenance))


def _given_names(text: str, provenance: Provenance) -> Iterator[Fact]:
    """The words that the user wrote with a capital in mid-sentence. In German, any noun is."""
    given = re.findall(r"(?<=[\w,] )[A-Z][^\W\d_]{2,}\b", provenance.asked.raw)
    dates = " ".join(text[fact.start : fact.end] for fact in facts_in(text))
    for match in re.finditer(r"\w+", text) if is_english(provenance.asked.folded) else ():
        if match[0].capitalize() in given and match[0] not in dates:
            yield Fact("name", match[0], *match.span())


def _is_dictated(text: str, provenance: Provenance) -> bool:
    """Whether the user gave these very words, rather than the model picking them up."""
    if any(fold(text) == fold(value) for value in provenance.given):
        return True
    opening = r"""(["'“‘«「:：]|\b(be|called|description|named|saying|subject|titled?)) ?"""
    return bool(re.search(opening + re.escape(fold(text)), provenance.asked.folded))


def _words(text: str) -> int:
    return len(text.split()) + len(re.findall(f"[{LATEST.unspaced}]", text)) // 3
