"""Criteria about a run as a whole, which name no tool.

`Output` checks what the agent said, and `Budget` what it spent. `Python` and `Rubric` are the
user's own checks, in code and in words. `AnyOf` holds several routes, each a list of criteria, of
which one must hold: `accept` adds a route for a run that reached its end in another way.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, Literal, Self

from attrs import evolve, frozen

from replaykit._errors import UsageError
from replaykit._run.classes import name_of
from replaykit._run.model import Run, Turn
from replaykit._run.tree import Plain
from replaykit._text.facts import Text, final_answer, listed, show, spoken
from replaykit.criteria._criterion import Criterion, applies, check, key, never_said, require_counts
from replaykit.criteria._evidence import Evidence, Moment
from replaykit.criteria._rules import (
    Fields,
    Matches,
    Mentions,
    Reference,
    Rule,
    is_redacted,
    named_values,
    uncompared,
)
from replaykit.criteria._sequence import Sequence
from replaykit.criteria._syntax import as_facts, parse_facts, parse_fields, parse_pattern
from replaykit.criteria._verdict import Check, Fault, Mismatch, Verdict

NOT_BLANK = r"\S"


@frozen(kw_only=True)
class Output(Criterion):
    """What the replies say: all of them together, or that of one turn.

    For example, `Output(mentions=[49.9], avoids=["voucher"])`.
    """

    kind = "output"
    turn: int | None = key(
        "The turn whose reply is meant, counted from 1. With none, all are.", None
    )
    mentions: Any = key(
        "Facts that must be stated. A number or a date counts in any spelling.",
        (),
        converter=as_facts,
    )
    avoids: Any = key("Facts that must not be stated.", (), converter=as_facts)
    matches: str | None = key("A regular expression that a reply contains a match for.", None)
    fields: dict[str, Any] = key(
        "Rules by path for a structured reply: the last one, unless a turn is given.", factory=dict
    )
    answer: Any = key(
        "Facts that the final answer of that reply states. A passing mention is not enough.",
        (),
        converter=as_facts,
    )
    message: str | None = key(
        "What the user says in `turn`, with `…` for any text. If they never do, this is skipped.",
        None,
    )

    def __attrs_post_init__(self) -> None:
        require_counts(self, 1, "turn")
        if self.message is not None and self.turn is None:
            raise UsageError("message needs turn, the number of the turn in which the user says it")
        self._rules()  # A bad rule is reported now, not in the middle of a trial.

    @cached_property
    def _facts(self) -> tuple[Mentions, Mentions]:
        wanted = Mentions(parse_facts(self.mentions, "mentions"))
        return wanted, Mentions(parse_facts(self.avoids, "avoids"), wanted=False)

    @cached_property
    def _answer(self) -> Mentions:
        return Mentions(parse_facts(self.answer, "answer"))

    @cached_property
    def _fields(self) -> Fields:
        return parse_fields(self.fields, "fields")

    @cached_property
    def _pattern(self) -> Matches:
        return Matches(parse_pattern(self.matches or "", "matches"))

    def _rules(self) -> Iterable[Rule]:
        return *self._facts, self._answer, self._fields, self._pattern

    def _turns(self) -> Iterable[int | None]:
        # A reply that was never given has avoided everything, so that check is only skipped.
        requires_something = self.mentions or self.answer or self.matches or self.fields
        return (self.turn,) if requires_something else ()

    def describe(self) -> str:
        wanted, avoided = self._facts
        fields, avoidances = self._fields.split_avoided()
        claims = []
        if wanted.rules:
            claims.append(f"mentions {listed([fact.describe() for fact in wanted.rules])}")
        if self.answer:
            answer = listed([fact.describe() for fact in self._answer.rules])
            claims.append(f"gives {answer} as its final answer")
        if self.matches:
            claims.append(
                "is not blank" if self.matches == NOT_BLANK else f"matches /{self.matches}/"
            )
        if fields.by_path:
            claims.append(f"has {fields.clauses()}")
        sentences = [f"The {self._subject} {'; it '.join(claims)}."] if claims else []
        for fact in avoided.rules:
            sentences.append(fact.avoidance("it" if sentences else f"the {self._subject}"))
        return " ".join([*sentences, *avoidances]) or f"The {self._subject} may be anything."

    @property
    def _subject(self) -> str:
        return f"reply in turn {self.turn}" if self.turn else "output"

    def _turn_in(self, evidence: Evidence) -> int | None:
        """Return the turn of the last reply that it is about, or None if it is about all."""
        return self.turn and max(evidence.turns_for(self.turn, self.message), default=None)

    def _replying(self, evidence: Evidence) -> list[Turn]:
        """Return the turns whose replies it is about."""
        turns = evidence.run.turns
        if self.turn and (own := evidence.turns_for(self.turn, self.message)):
            turns = turns[own.start - 1 : own.stop - 1]
        return [turn for turn in turns if turn.reply is not None]

    def _check(self, evidence: Evidence) -> Check:
        if self.turn and self._turn_in(evidence) is None:
            return self._skipped(never_said(self.message, f"the {self._subject}"))
        return super()._check(evidence)

    def _unchecked(self, evidence: Evidence) -> Iterator[str]:
        for last in self._replying(evidence)[-1:]:
            for path, _, why in uncompared(self._fields, last.reply):
                yield f"in the {self._subject}, {path or 'all'} {why}, so it was not compared."
        if any(map(is_redacted, named_values([*self._facts, self._answer]))):
            yield f"a fact in the {self._subject} is redacted, so it was not compared."

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        turn = self._turn_in(evidence)
        replies = [spoken(each) for each in self._replying(evidence)]
        last = replies[-1] if replies else None
        said = Text(replies) if turn else evidence.replies
        moment = Moment(evidence, evidence.reply_position(turn))
        claims = [("text", facts, said) for facts in self._facts]
        if self.answer:
            answer = final_answer(Text(last).raw)
            claims.append(("answer", self._answer, Text(answer)))
        found: list[Mismatch] = []
        at_stake: list[Plain] = []
        for part, facts, text in claims:
            if broken := facts.broken(text, moment):
                found.append(Mismatch(part, facts.expected(text.raw, moment), show(text.raw)))
                at_stake += named_values(broken)
                for reference in (each for each in broken if isinstance(each, Reference)):
                    at_stake += reference.values(moment)
        texts = (Text(reply).raw for reply in replies)
        if self.matches and not any(self._pattern.holds(each, moment) for each in texts):
            found.append(Mismatch("text", self._pattern.describe(), show(last)))
        found += self._fields.mismatches(last, moment)
        if found:
            yield Fault(
                f"the {self._subject}",
                tuple(found),
                moment.position,
                subject="reply",
                turn=turn,
                kind="wrong reply",
                values=tuple(at_stake),
            )


@frozen(kw_only=True)
class Budget(Criterion):
    """The most that a run may spend."""

    kind = "budget"
    calls: int | None = key("The most tool calls.", None)
    tokens: int | None = key("The most tokens, input and output together.", None)
    seconds: float | None = key("The longest that its turns may take together.", None)
    calls_factor: float | None = key("The most tool calls, as a multiple of the golden's.", None)
    tokens_factor: float | None = key("The most tokens, as a multiple of the golden's.", None)

    def __attrs_post_init__(self) -> None:
        require_counts(self, 0, "calls", "tokens", "seconds", "calls_factor", "tokens_factor")

    @property
    def _limits(self) -> dict[str, float]:
        limits = {"tool calls": self.calls, "tokens": self.tokens, "seconds": self.seconds}
        return {unit: limit for unit, limit in limits.items() if limit is not None}

    @property
    def _factors(self) -> dict[str, float]:
        factors = {"tool calls": self.calls_factor, "tokens": self.tokens_factor}
        return {unit: factor for unit, factor in factors.items() if factor is not None}

    def describe(self) -> str:
        limits = [f"{limit} {unit}" for unit, limit in self._limits.items()]
        limits += [f"{n:g} times the golden's {unit}" for unit, n in self._factors.items()]
        return f"Takes at most {listed(limits)}." if limits else "Has no limit on what it spends."

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        spent = _spending(evidence.run)
        recorded = _spending(evidence.golden) if evidence.golden else {}
        limits = [(unit, limit, str(limit)) for unit, limit in self._limits.items()]
        for unit, factor in self._factors.items():
            if unit in recorded:
                words = f"{factor:g} times the golden's {recorded[unit]}"
                limits.append((unit, round(factor * recorded[unit], 6), words))
            else:
                why = f"it is a multiple of the golden's {unit}, and no golden has that figure"
                yield Fault(f"the budget cannot be checked: {why}", status="error")
        for unit, limit, words in limits:
            if unit not in spent:
                why = "no model call was seen"
                yield Fault(f"the token budget cannot be checked: {why}", status="error")
            elif spent[unit] > limit:
                over = Mismatch(unit, f"at most {words}", str(round(spent[unit], 3)))
                yield Fault("over budget", (over,), kind="over budget")


def _spending(run: Run) -> dict[str, float]:
    """Return what a run spent, by unit. Its tokens are known only if a model call was seen."""
    tokens = {"tokens": run.tokens} if run.model_calls else {}
    return {"tool calls": len(run.tool_calls), "seconds": run.seconds, **tokens}


@frozen(kw_only=True)
class Python(Criterion):
    """A function of the run. It fails by returning False or a reason, or with `assert`."""

    kind = "python"
    pure = False
    function: Any = key("The function or, in a scenario file, its import path.")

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
            yield Fault(
                f"{self._name} is an import path, which only a replay imports. To evaluate, pass "
                "the function itself",
                status="error",
            )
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


RATINGS = range(1, 11)


@frozen(kw_only=True)
class Rubric(Criterion):
    """What a good run is like, in words. It is judged once all other criteria hold."""

    kind = "rubric"
    pure = False
    text: str = key("What a good run is like.")
    min_rating: int | None = key(
        "With one, the judge rates the run from 1 to 10. Otherwise it passes or fails it.", None
    )
    sees: Literal["reply", "transcript"] = key(
        "What the judge gets: the inputs and the final `reply`, or the whole `transcript`.", "reply"
    )

    def __attrs_post_init__(self) -> None:
        if not self.text.strip():
            raise UsageError("a rubric needs a text")
        if self.min_rating is not None and self.min_rating not in RATINGS:
            raise UsageError(f"min_rating must be from 1 to 10, not {self.min_rating}")

    def describe(self) -> str:
        if self.min_rating:
            return f"The judge rates the {self.sees} {self.min_rating} or more: {self.text.strip()}"
        return f"The judge passes the {self.sees}: {self.text.strip()}"

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        yield Fault("a rubric can only be judged by a replay", status="error")


Route = tuple[Criterion, ...]


def _routes(routes: Any) -> tuple[Route, ...]:
    """Read the routes of an `AnyOf`, whose criteria may be objects or tables."""
    lists = isinstance(routes, list | tuple) and all(isinstance(r, list | tuple) for r in routes)
    if not lists or not routes:
        raise UsageError("routes must be a list of routes, each a list of criteria")
    return tuple(tuple(map(_criterion, route)) for route in routes)


def _criterion(given: Any) -> Criterion:
    return given if isinstance(given, Criterion) else Criterion.from_dict(given)


@frozen(kw_only=True)
class AnyOf(Criterion):
    """All the criteria of at least one route hold."""

    kind = "any_of"
    routes: Any = key("The alternatives, each a list of criteria.", converter=_routes)

    def __attrs_post_init__(self) -> None:
        if any(each.kind == "rubric" for each in self._parts()):
            raise UsageError("a rubric cannot be part of a route. Put the choice in its text")

    def describe(self) -> str:
        routes = [" ".join(each.describe() for each in route) for route in self.routes]
        for with_arguments in (False, True):  # As much more as it takes to tell them apart.
            if len(set(routes)) < len(routes):
                routes = [_in_detail(route, with_arguments) for route in self.routes]
        return "Either: " + " Or: ".join(route or "Anything." for route in routes)

    def _as_generated(self) -> Self:
        routes = [[each._as_generated() for each in route] for route in self.routes]
        return evolve(self, routes=routes, generated=True)

    def _parts(self) -> Iterable[Criterion]:
        return [each for route in self.routes for each in route]

    def _rules(self) -> Iterable[Rule]:
        return [rule for each in self._parts() for rule in each._rules()]

    def _tools(self) -> Iterable[str]:
        return [tool for each in self._parts() for tool in each._tools()]

    def _check(self, evidence: Evidence) -> Check:
        nearest = self._nearest(evidence)
        faults = tuple(fault for each in nearest.checks for fault in each.faults)
        return Check(self._description, faults, unchecked=tuple(nearest.unchecked))

    def _faults(self, evidence: Evidence) -> Iterable[Fault]:
        return self._check(evidence).faults

    def _nearest(self, evidence: Evidence) -> Verdict:
        """Return the verdict of the route that holds, or else of that with the fewest faults."""
        verdicts = []
        for route in self.routes:
            checks = [check(each, evidence) for each in route if applies(each, evidence.mode)]
            verdicts.append(Verdict(tuple(checks)))
        # A check that cannot run is never outvoted. Otherwise the nearest route explains best.
        return min(
            verdicts, key=lambda verdict: (verdict.status != "error", _count_faults(verdict))
        )


def _in_detail(route: Route, with_arguments: bool) -> str:
    """Describe a route with the turns, and perhaps the arguments, of its steps."""
    sentences = []
    for each in route:
        if isinstance(each, Sequence):
            sentences.append(each._describe_steps(with_arguments))
        else:
            sentences.append(each.describe())
    return " ".join(sentences)


def _count_faults(verdict: Verdict) -> int:
    return sum(len(each.faults) for each in verdict.checks)
