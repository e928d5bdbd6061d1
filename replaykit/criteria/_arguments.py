"""Choose the rule for a value, by where it came from."""

import re
from typing import Any

from replaykit._runs.paths import leaves
from replaykit._runs.redact import PLACEHOLDER
from replaykit._runs.tree import Plain, text_of
from replaykit.criteria._effects import name_words
from replaykit.criteria._facts import Fact, facts_in
from replaykit.criteria._notation import as_number
from replaykit.criteria._provenance import Provenance
from replaykit.criteria._text import UNSPACED, Text, is_empty, same
from replaykit.criteria._volatile import is_random, shape_of

RuleData = Any
ANYTHING = {"anything": True}
_MOST_FACTS = 8
_PROSE_NAMES = frozenset(
    [
        "answer",
        "body",
        "caption",
        "comment",
        "content",
        "description",
        "details",
        "explanation",
        "memo",
        "message",
        "msg",
        "note",
        "notes",
        "prompt",
        "query",
        "question",
        "rationale",
        "reasoning",
        "subject",
        "summary",
        "text",
        "thought",
        "title",
    ]
)


class RuleWriter:
    def __init__(self, provenance: Provenance) -> None:
        self._provenance = provenance
        self._evidence = provenance.evidence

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
        if is_empty(value):
            return {"absent": True}
        if isinstance(value, dict):
            return {"fields": self.fields(value, position)}
        if isinstance(value, list):
            items = [self.rule(name, item, position) for item in value]
            is_set = len(items) > 1 and all(isinstance(item, str | dict) for item in value)
            return {"any_order": items} if is_set else items
        if isinstance(value, bool):
            return value
        if reference := self.reference(name, value, position):
            return reference
        if isinstance(value, str) and self._is_prose(name, value, position):
            facts = self.key_facts(value, position)
            return {"mentions": facts} if facts else {"absent": False}
        return self._exact(name, value, position)

    def reference(self, name: str, value: Plain, position: float) -> RuleData | None:
        """The rule that finds a value which will be different in the next run."""
        if refreshed := self._provenance.refreshed.get(text_of(value)):
            return refreshed
        if not _could_be_id(name, value):
            return None
        minted = self._provenance.minted(value, position)
        if minted is None:
            return None
        index, place = minted
        call = self._evidence.calls[index]
        if self._evidence.effect(call.name) != "read":
            return {"from": call.name, **place, **self._selector(index)}
        if is_random(value) or PLACEHOLDER.fullmatch(text_of(value)):
            # A quote's id is new each time, and a customer's is not. From here they look the same.
            where = self.fields(call.plain_args, index)
            found = {"from": call.name, **place, **({"where": where} if where else {})}
            return {"one_of": [value, found]}
        return None

    def key_facts(self, text: str, position: float) -> list[RuleData]:
        """What a text that the model wrote must go on saying."""
        said = Text(text)
        rules = [rule for value, rule in self._provenance.refreshed.items() if _names(said, value)]
        for fact in facts_in(text):
            is_key = self._provenance.is_copied(fact.value, position) or _is_amount(fact)
            if is_key and (rule := self.fact(fact, position)) is not None and rule not in rules:
                rules.append(rule)
        return rules[:_MOST_FACTS]

    def fact(self, fact: Fact, position: float) -> RuleData | None:
        """The rule for a fact, or None if it will not be said again."""
        if any(text_of(fact.value) in each for each in self._provenance.refreshed if len(each) > 5):
            return None
        can_be_minted = fact.kind in ("id", "number", "address")
        if can_be_minted and (reference := self.reference("", fact.value, position)):
            return reference
        origin = self._provenance.origin(fact.value, position)
        if fact.kind in ("date", "time") and (origin is None or origin.kind == "write"):
            return None
        volatile = shape_of("", fact.value, self._provenance, position)
        return None if volatile and fact.kind == "id" else fact.value

    def _selector(self, index: int) -> dict[str, Any]:
        """What tells a call from the others to its tool."""
        evidence = self._evidence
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
        arguments = self._evidence.calls[index].plain_args
        rest = [self._evidence.calls[other].plain_args for other in others]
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
        if self._provenance.is_copied(text, position):
            return False
        if _PROSE_NAMES.intersection(name_words(name)[-1:]):
            return words > 1 or text.isalpha()
        return words > 3 and not re.search(r"[/\\]\S+\.\w+$", text)

    def _exact(self, name: str, value: Plain, position: float) -> RuleData:
        moving = self._moving_parts(value, position) if isinstance(value, str) else {}
        if shape := shape_of(name, value, self._provenance, position, list(moving)):
            return {"matches": shape, **({"mentions": list(moving.values())} if moving else {})}
        is_words = isinstance(value, str) and (
            re.fullmatch(r"\S+@\S+|(https?://|www\.)[^/]+/?", value)
            or (any(map(str.isalpha, value)) and " " in value)
            or (value.isalpha() and self._provenance.is_copied(value, position))
        )
        return {"like": value} if is_words else value

    def _moving_parts(self, text: str, position: float) -> dict[str, RuleData]:
        """The fresh inputs and minted ids inside a text such as a file name."""
        said = Text(text)
        parts = {v: rule for v, rule in self._provenance.refreshed.items() if _names(said, v)}
        for source in self._provenance.sources:
            for _, leaf in leaves(source.data) if source.kind == "write" else ():
                candidates = [f.value for f in facts_in(leaf)] if isinstance(leaf, str) else []
                for value in (leaf, *candidates):
                    is_named = source.position < position and _names(said, text_of(value))
                    if is_named and (reference := self.reference("", value, position)):
                        parts.setdefault(text_of(value), reference)
        return parts


def _names(text: Text, value: str) -> bool:
    """Whether a text mentions a value that is too long to be there by chance."""
    return len(value) > 2 and value in text.raw and text.mentions(value)


def _could_be_id(name: str, value: Plain) -> bool:
    named = bool({"id", "ids", "ref", "reference", "number", "key"} & set(name_words(name)))
    if isinstance(value, str):
        plain_number = as_number(value) is not None
        if plain_number:
            return value.isdigit() and (named or len(value) > 3)
        return " " not in value and (named or any(map(str.isdigit, value)) or is_random(value))
    amount = {"amount", "total", "price", "cents", "quantity"} & set(name_words(name))
    return type(value) is int and not amount and (named or value >= 1000)


def _is_amount(fact: Fact) -> bool:
    return fact.kind == "number" and (isinstance(fact.value, float) or abs(float(fact.value)) > 31)
