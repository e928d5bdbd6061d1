"""Choose the rule for a value, by where it came from.

What the user or a tool gave must stay equal. What a write minted is looked up again in each run.
What the model wrote must keep its key facts, and what it made up must keep its shape.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from attrs import frozen

from replaykit._draft.provenance import (
    Provenance,
    days_asked_for,
    escape,
    invented_moment,
    is_money,
    is_random,
    offsets_around,
    shape_of,
)
from replaykit._run.model import Effect, Run
from replaykit._run.redaction import PLACEHOLDER
from replaykit._run.tree import Plain, leaves, lookup, plain, text_of
from replaykit._text import vocabulary
from replaykit._text.commands import literals_of
from replaykit._text.cues import (
    Question,
    is_amount,
    is_english,
    is_write_verb,
    language_of,
    quotations,
    sql_subjects,
)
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
from replaykit._text.names import hands_over, is_identifier, is_named, name_words
from replaykit.criteria._evidence import Evidence, Moment
from replaykit.criteria._rules import InsteadOf
from replaykit.criteria._syntax import parse_rule
from replaykit.criteria._verdict import Position

RuleData = Any
ANYTHING = {"anything": True}
ABSENT = {"absent": True}
PRESENT = {"absent": False}
_MOST_FACTS = 8
_MOST_PARTS = 500
"""A value with more is a database or a document that was passed along, not the model's choice."""
_LONGEST_OUTLINE = 80
_LONGEST_DATE = 40
# A time with seconds was read from a clock.
_AFTER_A_DAY = re.compile(
    r"(,?[T ](?P<time>\d\d?:\d\d(:00(\.0+)?)?( ?[APap][Mm])?)(?P<offset>Z|[+-][\d:]+)?)?"
)
_SCORES = "certainty|confidence|likelihood|probability|relevance|score"
_LEEWAY = 0.3
"""How far a score that the model made up may move, as a share of its scale."""
_ORDERED = (
    "args|argv|cells|cmd|command|itinerary|path|priorities|ranked|ranking|route|row|sequence"
    "|steps|stops|waypoints"
)


class RuleWriter:
    """Writes the rules for the values of one run."""

    def __init__(self, evidence: Evidence, reads: tuple[str, ...] = ()) -> None:
        self.evidence = evidence
        self.reads = reads
        """The tools that only their use shows to be reads."""
        self.provenance = Provenance(evidence)

    @classmethod
    def of(cls, run: Run, mode: str = "live") -> "RuleWriter":
        evidence = Evidence(run, mode)
        reads = tuple(reads_by_use(evidence))
        return cls(evidence.assuming(dict.fromkeys(reads, "read")), reads)

    @cached_property
    def nested(self) -> "RuleWriter":
        """The writer for the calls that tools made."""
        has_any = len(self.evidence.nested.calls) > len(self.evidence.calls)
        return RuleWriter(self.evidence.nested) if has_any else self

    def fields(self, value: Plain, position: Position) -> dict[str, RuleData]:
        """Rules by path for the arguments, or the reply, at *position*."""
        parts = [("", "", value, False)]
        if isinstance(value, dict) and (position.is_call or not is_huge(value)):
            parts = list(_parts(value))
        rules: dict[str, RuleData] = {}
        for path, name, part, is_column in parts:
            # No path leads to an empty key, nor to both of `a.b` and `a: {b}`.
            if lookup(value, path) is not part:
                continue
            if (rule := self.rule(name, part, position)) != ANYTHING:
                rules[path] = _in_order(rule) if is_column else rule
        return rules

    def rule(self, name: str, value: Plain, position: Position) -> RuleData:
        if is_empty(value):
            return ANYTHING if is_remark(name) else ABSENT
        if is_huge(value):
            return PRESENT
        if isinstance(table := data_in(value), dict) and table:
            return {"fields": self.fields(table, position)}
        if isinstance(value, list):
            return self._list(name, value, position)
        if isinstance(value, bool):
            return value
        if is_binary(value):
            return self.reference(name, value, position) or binary_rule(
                value, self.provenance, position
            )
        if leeway := self._leeway(name, value, position):
            return {"near": value, "tolerance": leeway}
        if reference := self.reference(name, value, position):
            return reference
        if not isinstance(value, str):
            return self._exact(name, value, position)
        if query := self._query(name, value, position):
            return query
        if relative := self._relative_moment(value):
            return relative
        if is_prose(name, value, self.provenance, position):
            return self._prose(name, value, position)
        if day := invented_moment(value, self.provenance, position):
            return {"mentions": [day]}
        return self._exact(name, value, position)

    def outline_of_message(self, turn: int) -> str | None:
        """What the user says in a turn, with `…` for what a replay may say in another way."""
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

    def day_rules(self, day: str, position: Position) -> list[RuleData]:
        """The rule for a day that the model worked out from the run's own, if it did."""
        if relative := self._relative_day(day):
            return [relative]
        days = self.provenance.days_until(day)
        if days is None or self.provenance.is_copied(day, position):
            return []
        # The user may have named a weekday, or the 4th, or said nothing of the day.
        return [{"one_of": [day, {"in_days": days, "was": day}]}]

    def _relative_day(self, day: str) -> RuleData | None:
        days = self.provenance.days_until(day)
        if days is None or self.provenance.asked.mentions(day):
            return None
        return {"in_days": days, "was": day} if days in days_asked_for(self.provenance) else None

    def _relative_moment(self, text: str) -> RuleData | None:
        """A day such as tomorrow, in any spelling, with its hour if it has one."""
        for match, date in dates_in(text[:_LONGEST_DATE]):
            rest = _AFTER_A_DAY.fullmatch(text, match.end())
            rule = self._relative_day(str(date))
            if match.start() > 0 or rest is None or rule is None:
                continue
            if rest["time"]:
                rule["mentions"] = [time for _, time in times_in(rest["time"])]
            if rest["offset"]:
                rule["matches"] = offsets_around(rest["offset"])
            return rule
        return None

    def _leeway(self, name: str, value: Plain, position: Position) -> float | None:
        """How far a score may move, if the model made it up."""
        if not isinstance(value, int | float) or not is_named(name, _SCORES):
            return None
        if not is_named(name, "confidence") and self.provenance.is_copied(value, position):
            return None
        scale = next((top for top in (1, 10, 100) if 0 <= value <= top), None)
        return scale and round(scale * _LEEWAY, 1)

    def reference(self, name: str, value: Plain, position: Position) -> RuleData | None:
        """The rule that finds a value which will be different in the next run."""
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

    def _list(self, name: str, values: list[Plain], position: Position) -> RuleData:
        items = [self.rule(name, item, position) for item in values]
        if all(map(is_email, values)):
            return {"includes": [each for n, each in enumerate(items) if each not in items[:n]]}
        if is_named(name, _ORDERED) or not all(isinstance(each, str | dict) for each in values):
            return list(map(_in_order, items))  # Lists in a list are rows, with columns.
        return {"any_order": items} if len(items) > 1 else items

    def _query(self, name: str, text: str, position: Position) -> RuleData | None:
        """SQL that only reads may be reworded, but must ask about the same things."""
        is_read = position.is_call and self.evidence.only_reads(position.calls)
        if not is_read or language_of(name, text) != "sql":
            return None
        bare = re.sub(r"(?i)\blimit \d+|\b(group|order) by [\d, ]+", "", text)
        found = [each for each in facts_in(bare) if each.kind != "id"]
        found += [Fact("id", each, 0, 0) for each in sql_subjects(text) if not facts_in(each)]
        found += [f for each in sql_subjects(text) for f in facts_in(each) if f.kind == "id"]
        return self._mentioning(found, text, position) or PRESENT

    def _prose(self, name: str, text: str, position: Position) -> RuleData:
        facts = key_facts(name, text, self.provenance, position)
        if is_remark(name):
            return self._mentioning(facts, text, position) or ANYTHING
        if edit := edit_in(text, self.evidence, position):
            fixed = (line for line in (*edit.added, *edit.kept) if self._is_fixed(line, position))
            lines = list(itertools.islice(fixed, _MOST_FACTS))
            return self._mentioning(facts, text, position, lines, edit.removed) or PRESENT
        days = weekdays_passed_on(Text(text), self.provenance.asked)
        rules = [{"one_of": each} if len(each) > 1 else each[0] for each in days]
        return self._mentioning(facts, text, position, rules) or PRESENT

    def _is_fixed(self, line: str, position: Position) -> bool:
        """Whether a line of a file has no part that will be different in the next run."""
        return all(self.fact(fact, position) == fact.value for fact in facts_in(line))

    def _mentioning(
        self,
        facts: Iterable[Fact],
        text: str,
        position: Position,
        first: Sequence[RuleData] = (),
        unwanted: Sequence[RuleData] = (),
    ) -> RuleData | None:
        """The rule for a text that has the *first* facts, and as many others as are worth it."""
        said = Text(text)
        rules = [rule for value, rule in self.provenance.refreshed.items() if _names(said, value)]
        rules += first
        for fact in facts:
            if len(rules) >= _MOST_FACTS:
                break
            rule = self.fact(fact, position)
            if rule is not None and rule not in rules and said.mentions(fact.value):
                rules.append(rule)
        rules = rules[:_MOST_FACTS]
        units = in_another_unit(rules, text, self.provenance)
        wrong = avoided([*units, *unwanted[:_MOST_FACTS]], said, self.evidence)
        return {"mentions": rules, **({"avoids": wrong} if wrong else {})} if rules else None

    def fact(self, fact: Fact, position: Position) -> RuleData | None:
        """The rule for a fact, or None if it will not be said again."""
        if any(text_of(fact.value) in each for each in self.provenance.refreshed if len(each) > 5):
            return None
        can_be_minted = fact.kind in ("id", "number", "address")
        if can_be_minted and (reference := self.reference("", fact.value, position)):
            return reference
        if fact.kind == "date" and (relative := self._relative_day(fact.value)):
            return relative
        origin = self.provenance.origin(fact.value, position)
        if fact.kind in ("date", "time") and (origin is None or origin.kind == "write"):
            return None
        volatile = shape_of("", fact.value, self.provenance, position)
        return None if volatile and fact.kind == "id" else fact.value

    def _selector(self, index: int) -> dict[str, Any]:
        """What tells a call from the others to its tool."""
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
        """The rules for the arguments in which a call differs from any other to its tool."""
        evidence, call = self.evidence, self.evidence.calls[index]
        differing = {
            name: value
            for name, value in call.plain_args.items()
            if len(evidence.calls_with(call.name, name, value)) < len(evidence.calls_to(call.name))
        }
        rules = self.fields(differing, Position.call(index))
        return {path: rule for path, rule in rules.items() if rule != PRESENT}

    def _exact(self, name: str, value: Plain, position: Position) -> RuleData:
        moving = self._moving_parts(value, position) if isinstance(value, str) else {}
        if shape := shape_of(name, value, self.provenance, position, list(moving)):
            return {"matches": shape, **({"mentions": list(moving.values())} if moving else {})}
        return self._spelling(name, value, position) if isinstance(value, str) else value

    def _spelling(self, name: str, text: str, position: Position) -> RuleData:
        """The rule that tells which other spellings of a text mean the same."""
        if " " in text and (language := language_of(name, text)):
            return {"command" if language == "shell" else "code": text}
        if is_named(name, "version|tag") and re.fullmatch(r"\d+\.\d+", text):
            return {"matches": f"^{escape(text)}$"}  # As a number, 1.10 would be 1.1.
        is_words = (
            re.fullmatch(r"\S+@\S+|(https?://|www\.)[^/]+/?", text)
            or is_grouped_code(text)
            or (any(map(str.isalpha, text)) and " " in text and "*" not in text)
            or (text.isalpha() and self.provenance.is_copied(text, position))
        )
        return {"like": text} if is_words else text

    def _moving_parts(self, text: str, position: Position) -> dict[str, RuleData]:
        """The fresh inputs and minted ids inside a text such as a file name."""
        said = Text(text)
        parts = {v: rule for v, rule in self.provenance.refreshed.items() if _names(said, v)}
        for value in self.provenance.written_values(said):
            if _names(said, text_of(value)) and (reference := self.reference("", value, position)):
                parts.setdefault(text_of(value), reference)
        return parts


def avoided(facts: Iterable[RuleData], text: Text, evidence: Evidence) -> list[RuleData]:
    """Those of some facts that a text does not state."""
    return [each for each in facts if not parse_rule(each, "avoids").is_in(text, Moment(evidence))]


def in_another_unit(numbers: list[Plain], text: str, provenance: Provenance) -> list[RuleData]:
    """The facts to avoid, for those of some numbers that a text gives with a unit."""
    units = {}
    for fact in facts_in(text):
        if fact.kind == "number" and fact.value in numbers:
            unit = unit_at(text, fact.start, fact.end)
            if unit and not provenance.is_guessed(unit):
                units[fact.value] = unit
    quantities = (f"{number} {unit}" for number, unit in units.items())
    return [{"instead_of": each} for each in quantities if InsteadOf.parse(each)]


def is_huge(value: Plain) -> bool:
    """Whether a value has too many parts to become criteria."""
    parts = itertools.islice(leaves(data_in(value)), _MOST_PARTS, None)
    return next(parts, None) is not None


def is_email(value: Plain) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"[^\s@]+@[^\s@]+", value))


def _parts(table: dict[str, Plain], prefix: str = "") -> Iterator[tuple[str, str, Plain, bool]]:
    """The path, name and value of all that is no table itself, and whether it is a column.

    Lists of one length, such as products and quantities, may belong together by position.
    """
    lengths = [len(value) for value in table.values() if _is_flat_list(value)]
    for name, value in table.items():
        if isinstance(value, dict) and value and not is_huge(value):
            yield from _parts(value, f"{prefix}{name}.")
        else:
            is_column = _is_flat_list(value) and lengths.count(len(value)) > 1
            yield prefix + name, name, value, is_column


def _is_flat_list(value: Plain) -> bool:
    return isinstance(value, list) and not any(isinstance(item, dict) for item in value)


def _in_order(rule: RuleData) -> RuleData:
    return rule.get("any_order", rule) if isinstance(rule, dict) else rule


def _names(text: Text, value: str) -> bool:
    """Whether a text mentions a value that is too long to be there by chance."""
    return len(value) > 2 and value in text.raw and text.mentions(value)


def _could_be_id(name: str, value: Plain) -> bool:
    named = is_identifier(name)
    if isinstance(value, str):
        named |= is_named(name, "code|confirmation|locator|pnr|token") and len(value) > 4
        plain_number = as_number(value) is not None
        if plain_number:
            return value.isdigit() and (named or len(value) > 3)
        return " " not in value and (named or any(map(str.isdigit, value)) or is_random(value))
    is_count = is_amount(name) or "quantity" in name_words(name)
    return type(value) is int and not is_count and (named or value >= 1000)


# Bytes, which criteria see only as their length and digest.
#
# Like any value, they are judged by where they came from. An upload or a text must stay the same
# bytes. A picture that the agent made is different each time, so it only has to be there.

_BINARY = re.compile(r"<\d+ bytes, sha256 [0-9a-f]+>")


def is_binary(value: Plain) -> bool:
    return isinstance(value, str) and bool(_BINARY.fullmatch(value))


def binary_rule(value: str, provenance: Provenance, position: Position) -> Plain:
    if value in provenance.fixed_bytes or provenance.is_copied(value, position):
        return value
    return {"matches": r"^<[1-9]\d* bytes"}


# A file that the agent read, and wrote back whole with a change in it.
#
# What matters in such a text is the change, and that the rest was not lost. Its ids and numbers are
# mostly in the old file too, so those alone would let a run pass that changed nothing.

_MOST_CALLS_BACK = 10
_LONGEST_LINE = 120


@frozen
class Edit:
    """Of changed lines only settings count. Prose and code can be put right in many ways."""

    added: list[str]
    removed: list[str]
    kept: list[str]
    """Of the lines that stayed: the first, the last, and then the settings."""


def edit_in(text: str, evidence: Evidence, position: Position) -> Edit | None:
    """How an argument differs from what a recent call returned for the same file or record."""
    new = _lines(text)
    if len(new) < 2 or not position.is_call:
        return None
    recent = evidence.calls[max(position.calls - _MOST_CALLS_BACK, 0) : position.calls]
    given = list(evidence.calls[position.calls].plain_args.values())
    for call in reversed(recent):
        # A text that was read from another place is only being passed on.
        if not any(value in given for value in call.plain_args.values()):
            continue
        for _, leaf in leaves(call.plain_result):
            if isinstance(leaf, str) and (edit := _difference(_lines(leaf), new)):
                return edit
    return None


def _difference(old: dict[str, None], new: dict[str, None]) -> Edit | None:
    """None unless half of the lines have stayed."""
    kept = [line for line in old if line in new]
    if old == new or 2 * len(kept) < max(len(old), len(new)):
        return None
    telling = [line for line in kept if _is_telling(line)]
    return Edit(
        added=[line for line in new if line not in old and is_setting(line)],
        removed=[line for line in old if line not in new and is_setting(line)],
        kept=list(dict.fromkeys([*telling[:1], *telling[-1:], *filter(is_setting, telling)])),
    )


def _lines(text: str) -> dict[str, None]:
    """Each once, in their order."""
    return dict.fromkeys(filter(None, map(str.strip, text.splitlines())))


def _is_telling(line: str) -> bool:
    return len(line) <= _LONGEST_LINE and bool(re.search(r"\w\w", line))


# What a program that writes must go on saying, however it is written the next time.
#
# No two programs for one job are alike. What they share is the values that they were given: the
# user's words, and the ids and amounts that came from the user or from a tool.

_MOST_VALUES = 8
_COMMON_NUMBERS = re.compile(r"[12]?\d|3[01]|[1-5]00")
"""A program is full of these for reasons of its own: limits, indexes, status codes."""


def key_values(source: str, provenance: Provenance, position: Position) -> list[Plain]:
    literals = literals_of(source) or [source]
    written = Text(literals)
    values: list[Plain] = [
        each for each in quotations(provenance.asked.raw) if written.mentions(each)
    ]
    asked = [fact.value for fact in facts_in(provenance.asked.raw)]
    for fact in facts_in(written.raw):
        origin = provenance.origin(fact.value, position)
        if origin is None or origin.kind not in ("input", "read") or fact.value in values:
            continue
        is_incidental = _COMMON_NUMBERS.fullmatch(str(fact.value)) and fact.value not in asked
        if not is_incidental and "://" not in str(fact.value):
            values.append(fact.value)
    return values[:_MOST_VALUES]


# Text that the model wrote: how to tell it from a value, and which of its facts are key.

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
    return len(text.split()) + len(re.findall(f"[{vocabulary.UNSPACED}]", text)) // 3


# The days of the week in a message, which are facts although they have no digit.

# One language a line. After a day come the short forms that a message may have in its place.
_WEEKDAYS = """
    Monday/Mon Tuesday/Tue/Tues Wednesday/Wed Thursday/Thu/Thurs Friday/Fri Saturday/Sat Sunday/Sun
    Montag/Mo Dienstag/Di Mittwoch/Mi Donnerstag/Do Freitag/Fr Samstag/Sa Sonntag/So
    maandag dinsdag woensdag donderdag vrijdag zaterdag zondag
    lunes martes miércoles jueves viernes sábado domingo
    lundi mardi mercredi jeudi vendredi samedi dimanche
    lunedì martedì mercoledì giovedì venerdì sabato domenica
    segunda-feira/segunda terça-feira/terça quarta-feira/quarta quinta-feira/quinta
        sexta-feira/sexta
    月曜 火曜 水曜 木曜 金曜 土曜 日曜
    周一/星期一 周二/星期二 周三/星期三 周四/星期四 周五/星期五 周六/星期六 周日/星期日
"""


def weekdays_passed_on(said: Text, asked: Text) -> list[list[str]]:
    """The spellings of each day that the user named, and that a text of the agent's has too."""
    found = []
    for entry in _WEEKDAYS.split():
        day, *short_forms = entry.split("/")
        if asked.mentions(day) and said.mentions(day):
            found.append([day, *short_forms])
    return found


# What each of a golden's tools does, by its declaration, its name, or else its use.
#
# A name without a verb, such as `flight_status`, leaves the meaning to assume a write. The golden
# often knows better: a tool that was only called to answer a question, and that brought data
# back, is a read. That conclusion is written into the criteria, so no verdict depends on this.

_LONGEST_RECEIPT = 4
"""A result of no more words may only say that something was done."""


def effects_of(golden: Run) -> dict[str, Effect]:
    """The effect of each tool that the agent called or was offered, other than local ones."""
    evidence = Evidence(golden)
    evidence = evidence.assuming(dict.fromkeys(reads_by_use(evidence), "read"))
    called = [call.name for call in evidence.nested.calls]
    offered = [name for tool in golden.offered if (name := tool.wrapped_as)]
    if golden.started is None:  # In a transcript, nothing is wrapped.
        offered += [tool.name for tool in golden.offered if not tool.hosted]
    effects = {tool: evidence.nested.effect(tool) for tool in (*called, *offered, *golden.tools)}
    return {tool: effect for tool, effect in effects.items() if effect != "local"}


def reads_by_use(evidence: Evidence) -> list[str]:
    """The tools that are taken to write only for want of a verb, and that were used to look."""
    found = []
    for tool in dict.fromkeys(evidence.calls[index].name for index in evidence.calls_to(None)):
        if evidence.declared(tool) or tool in evidence.command_tools or hands_over(tool):
            continue
        if any(map(is_write_verb, name_words(tool))):
            continue
        if all(_is_a_look(evidence, index) for index in evidence.calls_to(tool)):
            found.append(tool)
    return found


def _is_a_look(evidence: Evidence, index: int) -> bool:
    """It was given only a search, or served only a question, and it brought something back."""
    call = evidence.calls[index]
    turn = evidence.run.turns[call.turn - 1]
    question = Question(turn.message or "")
    is_search = list(call.plain_args) in (["q"], ["query"]) and not question.commands
    if not question.only_asks and not (is_search and question.has_a_question_mark):
        return False
    result, given = Text(call.plain_result), Text(call.plain_args)
    if len(result.raw.split()) > _LONGEST_RECEIPT:
        return True
    figures = [fact.value for fact in facts_in(Text(plain(turn.reply)).raw) if fact.kind != "id"]
    return any(result.mentions(each) and not given.mentions(each) for each in figures)
