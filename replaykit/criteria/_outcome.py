"""Criteria that name no tool: what the agent said, what it spent, and the user's own checks."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from attrs import field, frozen

from replaykit._errors import UsageError
from replaykit._runs.values.classes import name_of
from replaykit._runs.values.tree import Plain, plain
from replaykit.criteria._criterion import Criterion, require_counts
from replaykit.criteria._evidence import Evidence, Moment
from replaykit.criteria._meaning.text import Text, listed, show
from replaykit.criteria._rules import Fields, Matches, Mentions, Reference, Rule, named_values
from replaykit.criteria._syntax import parse_facts, parse_fields, parse_pattern
from replaykit.criteria._verdict import Fault, Mismatch

NOT_BLANK = r"\S"


def _as_tuple(facts: Any) -> tuple[Any, ...]:
    return tuple(facts) if isinstance(facts, list | tuple) else (facts,)


@frozen(kw_only=True)
class Output(Criterion):
    """What the replies say: all of them together, or that of one turn."""

    kind = "output"
    turn: int | None = None
    mentions: Any = field(default=(), converter=_as_tuple)
    avoids: Any = field(default=(), converter=_as_tuple)
    matches: str | None = None
    fields: dict[str, Any] = field(factory=dict)
    """Rules by path for a structured reply: the last one, unless a turn is given."""

    def __attrs_post_init__(self) -> None:
        require_counts(self, 1, "turn")
        self._rules()

    @cached_property
    def _facts(self) -> tuple[Mentions, Mentions]:
        wanted = Mentions(parse_facts(self.mentions, "mentions"))
        return wanted, Mentions(parse_facts(self.avoids, "avoids"), wanted=False)

    @cached_property
    def _fields(self) -> Fields:
        return parse_fields(self.fields, "fields")

    @cached_property
    def _pattern(self) -> Matches:
        return Matches(parse_pattern(self.matches or "", "matches"))

    def _rules(self) -> Iterable[Rule]:
        return *self._facts, self._fields, self._pattern

    def describe(self) -> str:
        claims = [
            facts.describe().removeprefix("text that ") for facts in self._facts if facts.rules
        ]
        if self.matches:
            claims.append(
                "is not blank" if self.matches == NOT_BLANK else f"matches /{self.matches}/"
            )
        if self.fields:
            claims.append(f"has {self._fields.clauses()}")
        return f"The {self._subject} {'; it '.join(claims) or 'is free'}."

    @property
    def _subject(self) -> str:
        return f"reply in turn {self.turn}" if self.turn else "output"

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        turns = evidence.run.turns[self.turn - 1 : self.turn] if self.turn else evidence.run.turns
        replies = [plain(turn.reply) for turn in turns if turn.reply is not None]
        last = replies[-1] if replies else None
        text = Text(replies, evidence.words) if self.turn else evidence.replies
        moment = Moment(evidence, evidence.reply_position(self.turn))
        found: list[Mismatch] = []
        at_stake: list[Plain] = []
        for facts in self._facts:
            if broken := facts.broken(text, moment):
                found.append(Mismatch("text", facts.expected(text.raw, moment), show(text.raw)))
                at_stake += named_values(broken)
                for reference in (each for each in broken if isinstance(each, Reference)):
                    at_stake += reference.values(moment)
        texts = (Text(reply, evidence.words).raw for reply in replies)
        if self.matches and not any(self._pattern.holds(each, moment) for each in texts):
            found.append(Mismatch("text", self._pattern.describe(), show(last)))
        found += self._fields.mismatches(last, moment)
        if found:
            yield Fault(
                f"the {self._subject}",
                tuple(found),
                moment.position,
                subject="reply",
                turn=self.turn,
                kind="wrong reply",
                values=tuple(at_stake),
            )


@frozen(kw_only=True)
class Budget(Criterion):
    """The most that a run may spend."""

    kind = "budget"
    calls: int | None = None
    tokens: int | None = None
    seconds: float | None = None

    def __attrs_post_init__(self) -> None:
        require_counts(self, 0, "calls", "tokens", "seconds")

    @property
    def _limits(self) -> dict[str, float]:
        limits = {"tool calls": self.calls, "tokens": self.tokens, "seconds": self.seconds}
        return {unit: limit for unit, limit in limits.items() if limit is not None}

    def describe(self) -> str:
        limits = listed([f"{limit} {unit}" for unit, limit in self._limits.items()])
        return f"Takes at most {limits}." if limits else "Takes what it needs."

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        run = evidence.run
        if self.tokens is not None and not run.model_calls:
            yield Fault(
                "the token budget cannot be checked: no model call was seen", status="error"
            )
        spent = {"tool calls": len(run.tool_calls), "tokens": run.tokens, "seconds": run.seconds}
        for unit, limit in self._limits.items():
            if spent[unit] > limit:
                over = Mismatch(unit, f"at most {limit}", str(round(spent[unit], 3)))
                yield Fault("over budget", (over,), kind="over budget")


@frozen(kw_only=True)
class Python(Criterion):
    """A function of the run. It fails by returning False or a reason, or with `assert`."""

    kind = "python"
    pure = False
    function: Any
    """The function or, in a scenario file, its import path."""

    def __attrs_post_init__(self) -> None:
        is_path = isinstance(self.function, str) and ":" in self.function
        if not is_path and not callable(self.function):
            raise UsageError(f'function must look like "module:name", not {self.function!r}')

    @property
    def _name(self) -> str:
        named = hasattr(self.function, "__qualname__")
        return name_of(self.function) if named else str(self.function)

    def describe(self) -> str:
        return f"Passes {self._name}."

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        if not callable(self.function):
            yield Fault(f"{self._name} can only be imported by a replay", status="error")
            return
        try:
            outcome = self.function(evidence.run)
        except AssertionError as error:
            outcome = str(error) or False
        except Exception as error:
            yield Fault(f"{self._name} raised {type(error).__name__}: {error}", status="error")
            return
        if outcome is False or isinstance(outcome, str):
            yield Fault(f"{self._name} failed{f': {outcome}' if outcome else ''}")
        elif outcome is not None and outcome is not True:
            wrong = f"{self._name} returned a {type(outcome).__name__}, not True, False or a reason"
            yield Fault(wrong, status="error")
