"""Choose the rule for a value, by where it came from.

What the user or a tool gave must stay equal. What a write minted is looked up again in each run.
What the model wrote must keep its key facts, and a stamp must keep its shape. `_VALUE_RULES` lists
these cases in order, and the first that applies to a value gives its rule.
"""

import datetime as dt
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from attrs import frozen

from replaykit._draft.provenance import Provenance, escape, is_random, shape_of
from replaykit._run.model import Run
from replaykit._run.redaction import PLACEHOLDER
from replaykit._run.tree import Plain, leaves, lookup, text_of
from replaykit._text import vocabulary
from replaykit._text.commands import command_language
from replaykit._text.cues import is_english
from replaykit._text.facts import (
    Fact,
    Text,
    as_number,
    data_in,
    dates_in,
    facts_in,
    fold,
    is_empty,
    is_grouped_code,
    times_in,
    unit_at,
)
from replaykit._text.names import is_amount, is_identifier, is_named, name_words
from replaykit.criteria._evidence import Evidence, Moment
from replaykit.criteria._rules import InsteadOf
from replaykit.criteria._syntax import parse_rule
from replaykit.criteria._verdict import Position

RuleData = Any
"""A rule as a scenario file has it."""
ANYTHING = {"anything": True}
ABSENT = {"absent": True}
PRESENT = {"absent": False}
_MOST_FACTS = 8
_MOST_PARTS = 500
"""A value with more is a database or a document that was passed along, not the model's choice."""
_LONGEST_OUTLINE = 80


class RuleWriter:
    """Writes the rules for the values of one run."""

    def __init__(self, evidence: Evidence, accepted: Sequence[Run] = ()) -> None:
        self.evidence = evidence
        self.accepted = [Evidence(run) for run in accepted]
        """Further runs that are right. A reply's fact is required only if they state it too."""
        self.provenance = Provenance(evidence)

    @cached_property
    def nested(self) -> "RuleWriter":
        """The writer for the calls that tools made."""
        has_any = len(self.evidence.nested.calls) > len(self.evidence.calls)
        return RuleWriter(self.evidence.nested) if has_any else self

    def fields(self, value: Plain, position: Position) -> dict[str, RuleData]:
        """Return rules by path for the arguments, or the reply, at *position*."""
        parts = [("", "", value)]
        if isinstance(value, dict) and (position.is_call or not is_huge(value)):
            parts = list(_parts(value))
        rules = {}
        for path, name, part in parts:
            # No path leads to an empty key, nor to both of `a.b` and `a: {b}`.
            if (
                lookup(value, path) is part
                and (rule := self.rule(name, part, position)) != ANYTHING
            ):
                rules[path] = rule
        return rules

    def rule(self, name: str, value: Plain, position: Position) -> RuleData:
        """Return the rule for one argument or field."""
        given = _Value(name, value, position, self)
        return next(filter(None, (choose(given) for choose in _VALUE_RULES)), value)

    def outline_of_message(self, turn: int) -> str | None:
        """Return what the user says in a turn, with `…` for what may differ in a replay."""
        message = self.evidence.run.turns[turn - 1].message
        if not message or not message.strip():
            return None
        # A scenario's file cannot hold half of a surrogate pair, as in an emoji that was cut off.
        outline = re.sub("[\ud800-\udfff]", "…", " ".join(message.split()))
        position = self.evidence.reply_position(turn)
        moving = [*self.provenance.refreshed, *(m[0] for m in PLACEHOLDER.finditer(outline))]
        for fact in facts_in(outline[: 2 * _LONGEST_OUTLINE]):
            if is_random(fact.value) or self.reference("", fact.value, position):
                moving.append(text_of(fact.value))
        for value in moving:
            outline = outline.replace(value, "…")
        if len(outline) > _LONGEST_OUTLINE:
            outline = outline[:_LONGEST_OUTLINE].rsplit(" ", 1)[0] + "…"
        return outline

    def relative_day(self, day: str, if_asked: bool = True) -> RuleData | None:
        """Return the rule that counts a day from the run's own, if the user counted it so."""
        asked, today = self.provenance.asked, self.evidence.day
        try:
            days = today and (dt.date.fromisoformat(day) - today).days
        except ValueError:  # It has no year, or its month has no such day.
            return None
        if days is None or asked.mentions(day) or (if_asked and days not in _days_asked_for(asked)):
            return None
        return {"in_days": days, "was": day}

    def reference(self, name: str, value: Plain, position: Position) -> RuleData | None:
        """Return the rule that finds a value in the next run, if it will be different there."""
        if refreshed := self.provenance.refreshed.get(text_of(value)):
            return refreshed
        is_secret = bool(PLACEHOLDER.fullmatch(text_of(value)))
        if not _could_be_id(name, value) and not is_binary(value):
            return None
        may_be_fresh = is_secret or is_random(value) or is_binary(value)
        minted = self.provenance.minted(value, position, by_reads=may_be_fresh)
        if minted is None:
            return None
        index, place = minted
        call = self.evidence.calls[index]
        if is_secret or not self.evidence.only_reads(index):
            # A placeholder's number means nothing in another run, but its place does.
            found = {"from": call.name, **place, **self._selector(index)}
            is_reachable = parse_rule(found, name).holds(value, Moment(self.evidence, position))
            return found if is_reachable else None
        # A quote's id is new each time, and a customer's is not. From here they look the same.
        where = self.fields(call.plain_args, Position.call(index))
        found = {"from": call.name, **place, **({"where": where} if where else {})}
        return {"one_of": [value, found]}

    def mentioning(self, facts: Iterable[Fact], text: str, position: Position) -> RuleData | None:
        """Return the rule for a text that has the first few of its facts, each in its unit."""
        said = Text(text)
        rules = [rule for value, rule in self.provenance.refreshed.items() if _names(said, value)]
        wrong = []
        for fact in facts:
            if len(rules) >= _MOST_FACTS:
                break
            rule = self.fact(fact, position)
            if rule is not None and rule not in rules and said.mentions(fact.value):
                rules.append(rule)
                unit = fact.kind == "number" and unit_at(text, fact.start, fact.end)
                if unit and (other := InsteadOf.parse(f"{fact.value} {unit}")):
                    is_mixed = other.is_in(said, Moment(self.evidence))
                    wrong += [] if is_mixed else [{"instead_of": f"{fact.value} {unit}"}]
        return {"mentions": rules, **({"avoids": wrong} if wrong else {})} if rules else None

    def fact(self, fact: Fact, position: Position) -> RuleData | None:
        """Return the rule for a fact, or None if it will not be said again."""
        if any(text_of(fact.value) in each for each in self.provenance.refreshed if len(each) > 5):
            return None
        can_be_minted = fact.kind in ("id", "number", "address")
        if can_be_minted and (reference := self.reference("", fact.value, position)):
            return reference
        if fact.kind == "date" and (relative := self.relative_day(fact.value)):
            return relative
        origin = self.provenance.origin(fact.value, position)
        is_stamp = fact.kind in ("date", "time") and (origin is None or origin.kind == "write")
        return None if is_stamp else fact.value

    def _selector(self, index: int) -> dict[str, Any]:
        """Return the `where` or `nth` that tells a call from the others to its tool."""
        evidence = self.evidence
        done = (
            i for i in evidence.calls_to(evidence.calls[index].name) if i not in evidence.failures
        )
        twins = [i for i in evidence.twins(index) if i not in evidence.failures]
        if (first := list(itertools.islice(done, 2))) == [index] or index not in twins:
            return {}
        if twins == [index] and (where := self.distinguishing(index)):
            return {"where": where}
        return {"nth": [*first, *done].index(index) + 1}

    def distinguishing(self, index: int) -> dict[str, RuleData]:
        """Return the rules for the arguments in which a call differs from others to its tool."""
        evidence, call = self.evidence, self.evidence.calls[index]
        differing = {
            name: value
            for name, value in call.plain_args.items()
            if len(evidence.calls_with(call.name, name, value)) < len(evidence.calls_to(call.name))
        }
        rules = self.fields(differing, Position.call(index))
        return {path: rule for path, rule in rules.items() if rule != PRESENT}

    def moving_parts(self, text: str, position: Position) -> dict[str, RuleData]:
        """Return the refreshed inputs and minted ids inside a text, each with its rule."""
        said = Text(text)
        parts = {v: rule for v, rule in self.provenance.refreshed.items() if _names(said, v)}
        for value in self.provenance.written_values(said):
            if _names(said, text_of(value)) and (reference := self.reference("", value, position)):
                parts.setdefault(text_of(value), reference)
        return parts


@frozen
class _Value:
    """An argument or a field that needs a rule."""

    name: str
    data: Plain
    position: Position
    writer: RuleWriter

    @property
    def text(self) -> str:
        """The value if it is a text, and else nothing."""
        return self.data if isinstance(self.data, str) else ""


def _empty(value: _Value) -> RuleData | None:
    """What was left out stays out, unless it is only a note on the side."""
    if not is_empty(value.data):
        return None
    return ANYTHING if is_remark(value.name) else ABSENT


def _huge(value: _Value) -> RuleData | None:
    """A database or a document that was passed along only has to be there."""
    return PRESENT if is_huge(value.data) else None


def _table(value: _Value) -> RuleData | None:
    """A table, even as JSON in a text, has a rule for each field."""
    table = data_in(value.data)
    is_table = isinstance(table, dict) and table
    return {"fields": value.writer.fields(table, value.position)} if is_table else None


def _list(value: _Value) -> RuleData | None:
    """A list keeps its items in their order. Only the recipients of a message are a set."""
    if not isinstance(value.data, list):
        return None
    items = [value.writer.rule(value.name, item, value.position) for item in value.data]
    is_recipients = all(map(is_email, value.data)) and is_named(value.name, _RECIPIENTS)
    return {"includes": items} if is_recipients else items


def _minted(value: _Value) -> RuleData | None:
    """An id that a write returned, or an input that each trial refreshes, is looked up again."""
    return value.writer.reference(value.name, value.data, value.position)


def _bytes(value: _Value) -> RuleData | None:
    """An upload or an encoded text stays the same. A picture that the agent made need not."""
    if not is_binary(value.data):
        return None
    provenance = value.writer.provenance
    is_fixed = value.data in provenance.fixed_bytes
    is_fixed = is_fixed or provenance.is_copied(value.data, value.position)
    return value.data if is_fixed else {"matches": r"^<[1-9]\d* bytes"}


def _query(value: _Value) -> RuleData | None:
    """SQL that only reads may be reworded, but must ask about the same tables and values."""
    is_read = value.position.is_call and value.writer.evidence.only_reads(value.position.calls)
    if not is_read or not value.text or command_language(value.name, value.text) != "sql":
        return None
    found = [Fact("name", "".join(each), 0, 0) for each in _SQL_SUBJECT.findall(value.text)]
    return value.writer.mentioning(found, value.text, value.position) or PRESENT


def _relative_moment(value: _Value) -> RuleData | None:
    """A day such as tomorrow is counted from the run's own. Its hour stays."""
    for match, date in dates_in(value.text[:_LONGEST_DATE]):
        rest = _AFTER_A_DAY.fullmatch(value.text, match.end())
        if match.start() == 0 and rest and (rule := value.writer.relative_day(str(date))):
            if rest["time"]:
                rule["mentions"] = [time for _, time in times_in(rest["time"])]
            if rest["offset"]:
                rule["matches"] = _offsets_around(rest["offset"])
            return rule
    return None


def _made_up_hour(value: _Value) -> RuleData | None:
    """If the user gave a day and nobody gave an hour, only the day stays."""
    moment = re.fullmatch(r"(\d{4}-\d\d-\d\d)[T ]\d\d:\d\d\S*", value.text)
    asked = value.writer.provenance.asked
    if not moment or not asked.mentions(moment[1]) or not is_english(asked.folded):
        return None
    sources = (each for each in value.writer.provenance.sources if each.kind != "argument")
    known = [each.text for each in sources if each.position < value.position]
    if _HOUR_WORDS.search(asked.folded) or any(text.times for text in known):
        return None
    [day] = Text(moment[1]).dates
    knows_year = any(date.year for text in known for date in text.dates)
    return {"mentions": [str(day if knows_year else day._replace(year=None))]}


def _prose(value: _Value) -> RuleData | None:
    """What the model wrote keeps its key facts. Its wording is for the judge."""
    writer, position = value.writer, value.position
    if not value.text or not is_prose(value.name, value.text, writer.provenance, position):
        return None
    facts = _key_facts(value.name, value.text, writer.provenance, position)
    free = ANYTHING if is_remark(value.name) else PRESENT
    return writer.mentioning(facts, value.text, position) or free


def _stamped(value: _Value) -> RuleData | None:
    """A value with a date stamp, a random part or a minted id in it keeps its shape."""
    writer, position = value.writer, value.position
    moving = writer.moving_parts(value.text, position) if value.text else {}
    shape = shape_of(value.name, value.data, writer.provenance, position, list(moving))
    return shape and {"matches": shape, **({"mentions": list(moving.values())} if moving else {})}


def _command(value: _Value) -> RuleData | None:
    """A command, a line of code or a file stays the same but for its spacing."""
    language = _language_of(value.name, value.text) if re.search(r"\s", value.text) else None
    return language and {"command" if language == "shell" else "code": value.text}


def _version(value: _Value) -> RuleData | None:
    """A version stays as it is spelt. As a number, 1.10 would be 1.1."""
    is_version = is_named(value.name, "version|tag") and re.fullmatch(r"\d+\.\d+", value.text)
    return {"matches": f"^{escape(value.text)}$"} if is_version else None


def _words(value: _Value) -> RuleData | None:
    """A name, an address or a grouped number stays the same but for case and spacing."""
    text = value.text
    is_words = (
        re.fullmatch(r"\S+@\S+|(https?://|www\.)[^/]+/?", text)
        or is_grouped_code(text)
        or (any(map(str.isalpha, text)) and " " in text and "*" not in text)
        or (text.isalpha() and value.writer.provenance.is_copied(text, value.position))
    )
    return {"like": text} if is_words else None


_VALUE_RULES: tuple[Callable[[_Value], RuleData | None], ...] = (
    _empty, _huge, _table, _list, _minted, _bytes, _query, _relative_moment, _made_up_hour,
    _prose, _stamped, _command, _version, _words,
)  # fmt: skip
"""A value to which none of these applies must be equal."""


# What kind of value it is

_RECIPIENTS = "to|b?cc|addresses|attendees|emails|guests|invitees|participants|recipients"
_SQL_SUBJECT = re.compile(r"(?i)\b(?:from|join)\s+([\w.]+)(?![\w.)])|'%?([^'%]+)%?'|[=<>] ?(\d+)")
_EDIT_NAME = re.compile(r"(old|new|replace\w*) (\w+ )?(code|content|lines?|str|string|text|with)")
_CODE = re.compile(r"[=+*<>{}\[]|\w\(| [-/] ")
_CODE_NAMES = "code|expr|expression|filter|formula|pattern|regex|str|string"
_CRON = re.compile(r"(?=.*\*)[\d*/,-]+( [\w*/,?-]+){4,5}")
_LINE_OF_CODE = re.compile(r'(?m)^[ \t]*([\w."-]+ ?=|"?[a-z_][\w.-]*"?: \S+$|[][{}]|\w.*[);{]$)')
_BINARY = re.compile(r"<\d+ bytes, sha256 [0-9a-f]+>")
_LONGEST_DATE = 40
# A time with seconds was read from a clock.
_AFTER_A_DAY = re.compile(
    r"(,?[T ](?P<time>\d\d?:\d\d(:00(\.0+)?)?( ?[APap][Mm])?)(?P<offset>Z|[+-][\d:]+)?)?"
)
_HOUR_WORDS = re.compile(
    r"\b(at \d|(at|from|between|around|by|until|till|before|after) "
    r"(\d\d?(?![\d/.]\d|\d|st|nd|rd|th)|one|two|three|four|five|six|seven|eight|nine|ten|eleven"
    r"|twelve)|noon|midday|midnight|o'clock|\d ?h\b|half past|morning|afternoon|evening)"
)
_NEAR_DAYS = {
    -1: r"\b(yesterday|last night|gestern|ayer|hier|ieri|ontem|gisteren|wczoraj|вчера)\b"
    r"|أمس|昨[日天]|어제",
    0: r"\b(today|tonight|this (morning|afternoon|evening)|heute|hoy|aujourd'hui|oggi|hoje|vandaag"
    r"|dzisiaj|dziś|сегодня|اليوم)\b|今[日天夜晚]|오늘",
    1: r"\b(tomorrow|morgen|mañana|demain|domani|amanhã|jutro|завтра|غدا)\b|明[日天]|내일",
    2: r"\b(after tomorrow|übermorgen|pasado mañana|après-demain|dopodomani|overmorgen)\b"
    r"|明後日|后天",
}
_SPAN_OF_DAYS = re.compile(
    r"\b(?P<count>\d{1,3}|a|one|two|three|four|five|six|seven|eight|nine|ten) "
    r"(days?|tagen?|días|jours|giorni|dias|dagen|(?P<weeks>weeks?|wochen?|semanas?|semaines?))\b"
)


def is_huge(value: Plain) -> bool:
    """Check whether a value has too many parts to become criteria."""
    parts = itertools.islice(leaves(data_in(value)), _MOST_PARTS, None)
    return next(parts, None) is not None


def is_email(value: Plain) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"[^\s@]+@[^\s@]+", value))


def is_binary(value: Plain) -> bool:
    """Check whether a value stands for bytes, which criteria see as their length and digest."""
    return isinstance(value, str) and bool(_BINARY.fullmatch(value))


def is_money(fact: Fact, text: str) -> bool:
    """Check whether a number in a text has cents or a currency."""
    has_cents = re.search(r"[.,]\d\d$", text[fact.start : fact.end])
    has_currency = unit_at(text, fact.start, fact.end) in vocabulary.CURRENCIES
    return fact.kind == "number" and bool(has_cents or has_currency)


def _language_of(name: str, text: str) -> str | None:
    """Return `sql`, `shell` or `code` if an argument is for a machine to read."""
    lines = len(text.strip().splitlines())
    is_edit = _EDIT_NAME.fullmatch(" ".join(name_words(name)))
    is_line = lines == 1 and is_named(name, _CODE_NAMES) and _CODE.search(text)
    is_file = lines > 1 and 2 * len(_LINE_OF_CODE.findall(text)) >= lines
    is_code = is_edit or is_line or is_file or _CRON.fullmatch(text)
    return command_language(name, text) or ("code" if is_code else None)


def _could_be_id(name: str, value: Plain) -> bool:
    """Check whether a value looks like an id, or is named like one."""
    named = is_identifier(name)
    if isinstance(value, str):
        named |= is_named(name, "code|confirmation|locator|pnr|token") and len(value) > 4
        plain_number = as_number(value) is not None
        if plain_number:
            return value.isdigit() and (named or len(value) > 3)
        return " " not in value and (named or any(map(str.isdigit, value)) or is_random(value))
    is_count = is_amount(name) or "quantity" in name_words(name)
    return type(value) is int and not is_count and (named or value >= 1000)


def _parts(table: dict[str, Plain], prefix: str = "") -> Iterator[tuple[str, str, Plain]]:
    """Yield the path, the name and the value of all in a table that is no table itself."""
    for name, value in table.items():
        if isinstance(value, dict) and value and not is_huge(value):
            yield from _parts(value, f"{prefix}{name}.")
        else:
            yield prefix + name, name, value


def _names(text: Text, value: str) -> bool:
    """Check whether a text mentions a value that is too long to be there by chance."""
    return len(value) > 2 and value in text.raw and text.mentions(value)


def _days_asked_for(asked: Text) -> set[int]:
    """Return the days that the user counts from their own, as 1 for `tomorrow`."""
    days = {count for count, words in _NEAR_DAYS.items() if re.search(words, asked.folded)}
    for match in _SPAN_OF_DAYS.finditer(asked.folded):
        count = int(min(Text(match["count"]).numbers, default=1)) * (7 if match["weeks"] else 1)
        days |= {count, -count}
    return days


def _offsets_around(offset: str) -> str:
    """Return a pattern for an offset from UTC, also once the clocks have changed."""
    match = re.fullmatch(r"([+-]\d\d)(:?\d\d)?", offset)
    if match is None:
        return f"{escape(offset)}$"
    hours = "|".join(escape(f"{int(match[1]) + change:+03}") for change in (-1, 0, 1))
    return f"({hours}){match[2] or ''}$"


# Text that the model wrote

_REMARKS = "caption|comment|description|details|explanation|memo|notes?|rationale|reasoning|thought"
_MESSAGES = "answer|body|content|message|msg|prompt|query|question|subject|summary|text|title"
_LIST_ITEM = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+(.+?)\s*$", re.MULTILINE)
_SHORT, _LONG = 12, 60
_MOST_ITEMS = 4
_MOST_LINES = 50


def is_remark(name: str) -> bool:
    """Check whether an argument is a note on the side, which may as well be left out."""
    return is_named(name, _REMARKS)


def is_prose(name: str, text: str, provenance: Provenance, position: Position) -> bool:
    """Check whether the model worded a text itself, so that another run will word it anew."""
    if as_number(text) is not None or re.fullmatch(r"[\d\sTZ:.+-]*", text):
        return False
    if _language_of(name, text) or is_grouped_code(text) or _is_edited(text, provenance, position):
        return False
    words, origin = _word_count(text), provenance.origin(text, position)
    source = origin.kind if origin and origin.kind != "argument" else None
    if not is_named(name, f"{_REMARKS}|{_MESSAGES}") or (words == 1 and not is_remark(name)):
        is_path = re.fullmatch(r"\S*[/\\].*\.\w+", text)
        is_moment = words <= _SHORT and bool(Text(text).dates)
        return words > 3 and not source and not is_path and not is_moment
    if source == "input":  # Two of the user's words are a label to store, such as a job title.
        return not _is_dictated(text, provenance) and (words > 2 or is_named(name, "query"))
    # A word or two may be in a result by chance, and a list may be copied in another layout.
    return not source or words < 3 or bool(_LIST_ITEM.search(text))


def _key_facts(name: str, text: str, provenance: Provenance, position: Position) -> Iterator[Fact]:
    """Yield what another wording of a text must go on saying."""
    words = _word_count(text)
    items = [each for each in _LIST_ITEM.findall(text) if _word_count(each) < 6]
    items = [each for each in items if provenance.is_copied(each, position)][:_MOST_ITEMS]
    # In a note, a list or a long text, it is up to the writer which details go in.
    is_selective = is_remark(name) or bool(items) or words > _LONG
    if words <= _SHORT and not is_selective and is_english(provenance.asked.folded):
        # The names that the user gave, known by a capital in mid-sentence.
        given = re.findall(r"(?<=[\w,] )[A-Z][^\W\d_]{2,}\b(?! \d)", provenance.asked.raw)
        items += [word for word in re.findall(r"\w+", text) if word.capitalize() in given]
    yield from (Fact("name", each, 0, 0) for each in items)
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


def _is_edited(text: str, provenance: Provenance, position: Position) -> bool:
    """Check whether a text is a document that was read and is written back with a change."""
    lines = [line for line in text.splitlines() if line.strip()][:_MOST_LINES]
    kept = [x for x in lines if not _LIST_ITEM.match(x) and provenance.is_copied(x, position)]
    return len(lines) > 2 and 2 * len(kept) > len(lines)


def _is_dictated(text: str, provenance: Provenance) -> bool:
    """Check whether the user gave these very words: as an input, in quotes or after a colon."""
    opening = r"""(^|["'“‘«「:：|]|\b(be|called|description|named|saying|subject|titled?)) ?"""
    return bool(re.search(opening + re.escape(fold(text)), provenance.asked.folded))


def _word_count(text: str) -> int:
    return len(text.split()) + len(re.findall(f"[{vocabulary.UNSPACED}]", text)) // 3
