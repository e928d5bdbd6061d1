"""Choose the rule for a value, by where it came from."""

import re
from typing import Any

from replaykit._runs.model import Run
from replaykit._runs.paths import leaves
from replaykit._runs.redact import PLACEHOLDER
from replaykit._runs.tree import Plain, text_of
from replaykit.criteria._effects import name_words
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._facts import Fact, facts_in
from replaykit.criteria._notation import as_number
from replaykit.criteria._provenance import Provenance
from replaykit.criteria._text import UNSPACED, Text, is_empty, same
from replaykit.criteria._volatile import invented_moment, is_random, shape_of

RuleData = Any
ANYTHING = {"anything": True}
ABSENT = {"absent": True}
_MOST_FACTS = 8
_MOST_NAMES = 3
_SHORT_MESSAGE = 12
_REMARKS = re.compile(
    "caption|comment|description|details|explanation|memo|notes?|rationale|reasoning|summary|thought"
)
_PROSE_NAMES = re.compile(
    f"{_REMARKS.pattern}|answer|body|content|message|msg|prompt|query|question|subject|text|title"
)


class RuleWriter:
    """Writes the rules for the values of one run."""

    def __init__(self, run: Run, mode: str = "live") -> None:
        self.evidence = Evidence(run, mode)
        self.provenance = Provenance(self.evidence)

    def fields(self, values: dict[str, Plain], position: float, path: str = "") -> dict[str, Any]:
        """Rules by path for the arguments, or the reply, at *position*."""
        rules: dict[str, RuleData] = {}
        for name, value in values.items():
            if isinstance(value, dict) and value:
                rules |= self.fields(value, position, f"{path}{name}.")
            elif (rule := self.rule(name, value, position)) != ANYTHING:
                rules[path + name] = rule
        return rules

    def rule(self, name: str, value: Plain, position: float) -> RuleData:
        is_remark = _is_named(name, _REMARKS)
        if is_empty(value):
            return ANYTHING if is_remark else ABSENT
        if isinstance(value, dict):
            return {"fields": self.fields(value, position)}
        if isinstance(value, list):
            items = [self.rule(name, item, position) for item in value]
            if all(map(is_email, value)):
                return {"includes": [each for n, each in enumerate(items) if each not in items[:n]]}
            is_set = len(items) > 1 and all(isinstance(item, str | dict) for item in value)
            return {"any_order": items} if is_set else items
        if isinstance(value, bool):
            return value
        if reference := self.reference(name, value, position):
            return reference
        if isinstance(value, str) and self._is_prose(name, value, position):
            facts = self.key_facts(value, position, is_remark)
            return {"mentions": facts} if facts else ANYTHING if is_remark else {"absent": False}
        if isinstance(value, str) and (day := invented_moment(value, self.provenance, position)):
            return {"mentions": [day]}
        return self._exact(name, value, position)

    def reference(self, name: str, value: Plain, position: float) -> RuleData | None:
        """The rule that finds a value which will be different in the next run."""
        if refreshed := self.provenance.refreshed.get(text_of(value)):
            return refreshed
        if not _could_be_id(name, value):
            return None
        minted = self.provenance.minted(value, position)
        if minted is None:
            return None
        index, place = minted
        call = self.evidence.calls[index]
        if self.evidence.effect(call.name) != "read":
            return {"from": call.name, **place, **self._selector(index)}
        if is_random(value) or PLACEHOLDER.fullmatch(text_of(value)):
            # A quote's id is new each time, and a customer's is not. From here they look the same.
            where = self.fields(call.plain_args, index)
            found = {"from": call.name, **place, **({"where": where} if where else {})}
            return {"one_of": [value, found]}
        return None

    def key_facts(self, text: str, position: float, is_remark: bool) -> list[RuleData]:
        """What a text that the model wrote must go on saying."""
        said = Text(text)
        rules = [rule for value, rule in self.provenance.refreshed.items() if _names(said, value)]
        for fact in facts_in(text):
            is_key = self.provenance.is_copied(fact.value, position) or _is_amount(fact)
            if fact.kind == "number" and not _is_amount(fact):
                is_key = not is_remark and len(text.split()) <= _SHORT_MESSAGE
            elif fact.kind in ("date", "time"):
                is_key &= not is_remark
            if is_key and (rule := self.fact(fact, position)) is not None and rule not in rules:
                rules.append(rule)
        return rules[:_MOST_FACTS]

    def fact(self, fact: Fact, position: float) -> RuleData | None:
        """The rule for a fact, or None if it will not be said again."""
        if any(text_of(fact.value) in each for each in self.provenance.refreshed if len(each) > 5):
            return None
        can_be_minted = fact.kind in ("id", "number", "address")
        if can_be_minted and (reference := self.reference("", fact.value, position)):
            return reference
        origin = self.provenance.origin(fact.value, position)
        if fact.kind in ("date", "time") and (origin is None or origin.kind == "write"):
            return None
        volatile = shape_of("", fact.value, self.provenance, position)
        return None if volatile and fact.kind == "id" else fact.value

    def _selector(self, index: int) -> dict[str, Any]:
        """What tells a call from the others to its tool."""
        evidence = self.evidence
        call = evidence.calls[index]
        done = [i for i in evidence.calls_to(call.name) if i not in evidence.failures]
        if done == [index]:
            return {}
        where = self.distinguishing(index, done)
        twins = [i for i in done if same(evidence.calls[i].plain_args, call.plain_args)]
        if where and twins == [index]:
            return {"where": where}
        return {"nth": done.index(index) + 1} if index in done else {}

    def distinguishing(self, index: int, others: list[int]) -> dict[str, RuleData]:
        """The rules for the arguments in which a call differs from any of the others."""
        arguments = self.evidence.calls[index].plain_args
        rest = [self.evidence.calls[other].plain_args for other in others]
        differing = {
            name: value
            for name, value in arguments.items()
            if any(not same(value, each.get(name)) for each in rest)
        }
        rules = self.fields(differing, index)
        return {path: rule for path, rule in rules.items() if rule != {"absent": False}}

    def _is_prose(self, name: str, text: str, position: float) -> bool:
        words = len(text.split()) + len(re.findall(f"[{UNSPACED}]", text)) // 3
        if as_number(text) is not None or re.fullmatch(r"[\d\sTZ:.+-]+", text):
            return False
        origin = self.provenance.origin(text, position)
        if _is_named(name, _PROSE_NAMES) and (words > 1 or text.isalpha()):
            # A word or two may well have been somewhere in a result by chance.
            return not origin or origin.kind == "argument" or (origin.kind != "input" and words < 3)
        is_path = re.fullmatch(r"\S*[/\\].*\.\w+", text)
        return words > 3 and not is_path and not self.provenance.is_copied(text, position)

    def _exact(self, name: str, value: Plain, position: float) -> RuleData:
        moving = self._moving_parts(value, position) if isinstance(value, str) else {}
        if shape := shape_of(name, value, self.provenance, position, list(moving)):
            return {"matches": shape, **({"mentions": list(moving.values())} if moving else {})}
        is_words = isinstance(value, str) and (
            re.fullmatch(r"\S+@\S+|(https?://|www\.)[^/]+/?", value)
            or (any(map(str.isalpha, value)) and " " in value)
            or (value.isalpha() and self.provenance.is_copied(value, position))
        )
        return {"like": value} if is_words else value

    def _moving_parts(self, text: str, position: float) -> dict[str, RuleData]:
        """The fresh inputs and minted ids inside a text such as a file name."""
        said = Text(text)
        parts = {v: rule for v, rule in self.provenance.refreshed.items() if _names(said, v)}
        for source in self.provenance.sources:
            for _, leaf in leaves(source.data) if source.kind == "write" else ():
                candidates = [f.value for f in facts_in(leaf)] if isinstance(leaf, str) else []
                for value in (leaf, *candidates):
                    is_named = source.position < position and _names(said, text_of(value))
                    if is_named and (reference := self.reference("", value, position)):
                        parts.setdefault(text_of(value), reference)
        return parts


def is_identifier(name: str) -> bool:
    return bool({"id", "ids", "ref", "reference", "number", "key"} & set(name_words(name)))


def is_email(value: Plain) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"[^\s@]+@[^\s@]+", value))


def _is_named(name: str, words: re.Pattern[str]) -> bool:
    return any(map(words.fullmatch, name_words(name)[-1:]))


def _names(text: Text, value: str) -> bool:
    """Whether a text mentions a value that is too long to be there by chance."""
    return len(value) > 2 and value in text.raw and text.mentions(value)


def _could_be_id(name: str, value: Plain) -> bool:
    named = is_identifier(name)
    if isinstance(value, str):
        plain_number = as_number(value) is not None
        if plain_number:
            return value.isdigit() and (named or len(value) > 3)
        return " " not in value and (named or any(map(str.isdigit, value)) or is_random(value))
    amount = {"amount", "total", "price", "cents", "quantity"} & set(name_words(name))
    return type(value) is int and not amount and (named or value >= 1000)


def _is_amount(fact: Fact) -> bool:
    return fact.kind == "number" and (isinstance(fact.value, float) or abs(float(fact.value)) > 31)
