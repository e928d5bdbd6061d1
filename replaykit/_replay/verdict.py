"""From a closed run to its verdict, in one function with no input or output of its own.

`decide` takes three steps. It checks the run against the scenario's criteria. It has the judge
decide what code cannot, unless the trial has failed already. Then it asks `blame.py` whether the
trial says anything about the agent at all, and makes it an error if not. What else a reader should
know goes into the verdict's notes, and what they can do about it into its remedies.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from attrs import evolve, frozen

from replaykit._remedies import Remedy
from replaykit._replay.blame import (
    Gaps,
    Requests,
    UsersPart,
    is_off_script,
    outage,
    outdated_golden,
    real_reads,
)
from replaykit._replay.modes import Policy, Source
from replaykit._replay.sources import Answered
from replaykit._run.model import Run, Turn
from replaykit._run.redaction import PLACEHOLDER
from replaykit._suite.scenario import Scenario
from replaykit._text.facts import listed
from replaykit.criteria import Consent, Criterion, Outcome, Rubric
from replaykit.criteria._criterion import check
from replaykit.criteria._evaluate import evaluate, is_asked_for
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._verdict import END, Check, Fault, Verdict

_MOST_NAMED = 3
_NOTABLE_SPENDING = 3
_OFF_SCRIPT = (
    "The agent ended on a question, and the golden has no more user messages to answer it with."
)
_SERVED_WRITES = (Source.RECORDED_WRITE, Source.MADE_UP)
_REAL_SOURCES = (Source.REAL, Source.LOCAL, Source.INNER_READ)


@frozen(kw_only=True)
class Observed:
    """What a trial saw that its run does not show."""

    policy: Policy
    criteria: Sequence[Criterion] | None
    """The scenario's, with each Python check already called. None if the run did not end."""
    stops: Sequence[Fault]
    """Why the run did not come to its end."""
    answered: Sequence[Answered]
    requests: Requests
    notes: Sequence[str]
    remedies: Sequence[Remedy]


class Judging(Protocol):
    """A trial's judge. Asking it is all the input and output that a verdict needs."""

    def ask(self, prompt: str, schema: dict[str, Any]) -> Any:
        """Answer the question about the outcome."""

    def grade(self, rubric: Rubric) -> Check: ...

    def with_cost(self, check: Check) -> Check:
        """Return the outcome's check with the judge's name and what it cost."""


def decide(scenario: Scenario, run: Run, observed: Observed, judge: Judging | None) -> Verdict:
    """Return the verdict on a run."""
    gaps = Gaps(scenario, run, observed.answered)
    verdict = Verdict(tuple(_checks(scenario, gaps.run_without_them(), observed, judge)))
    notes = list(_notes(scenario, run, observed, gaps, verdict))
    remedies = _merged(observed.remedies)
    if verdict.cause and (tools := gaps.made_up_before(verdict.cause)):
        remedies.append(Remedy("choose answer", (tools[0],)))

    user = UsersPart(scenario, run) if run.is_adaptive and observed.criteria is not None else None
    if user:
        notes += user.notes()
        if user.clears_user(verdict):
            # The agent may have made a message pointless, as by not waiting for consent.
            verdict = Verdict(tuple(map(_skipped_if_uncovered, verdict.checks)))

    errors = {
        "Is answered by its model.": outage(
            run, observed.requests, scenario.basis, verdict.status, bool(observed.stops)
        ),
        "Can be compared with its golden.": outdated_golden(scenario, run, verdict),
        "Gets true answers from its tools.": gaps.error(verdict),
        "Has something that can be checked.": _nothing_checked(scenario, verdict),
        "Has a user who keeps to the recording.": user.error(verdict) if user else None,
    }
    for description, error in errors.items():
        if error:
            notes = [note for note in notes if note.removesuffix(".") not in error.headline]
            checks = Check(description, (error,)), *verdict.checks
            return Verdict(checks, tuple(notes), tuple(remedies))

    is_scripted = observed.criteria is not None and not user
    if is_scripted and observed.policy.mode != "offline" and is_off_script(scenario, run, verdict):
        notes.insert(0, _OFF_SCRIPT)
        remedies.insert(0, Remedy("adapt user"))
    return Verdict(verdict.checks, tuple(notes), tuple(remedies))


# Checks


def _checks(
    scenario: Scenario, run: Run, observed: Observed, judge: Judging | None
) -> Iterator[Check]:
    """Yield a check for each criterion. The judge is spared a run that has failed already."""
    mode = observed.policy.mode
    served = {each.tool for each in observed.answered if each.source not in _REAL_SOURCES}
    implied = scenario.implied_criteria(sorted(served))
    if observed.stops:
        yield Check("Runs to its end.", tuple(observed.stops))
    if observed.criteria is None:
        # An earlier mistake may be why it stopped. What cannot be told of half a run is left out.
        checks = evaluate(run, [*implied, *scenario.pure_criteria], mode=mode).checks
        checks = tuple(_of_half_a_run(c, scenario, run) for c in checks if c.status != "error")
        yield from _skip_earlier_turns(checks, scenario, run, observed.policy.from_turn)
        return

    is_spoilt = observed.stops or outage(run, observed.requests, scenario.basis, "pass", False)
    criteria = [*implied, *observed.criteria]
    if is_spoilt:
        judge, criteria = None, [each for each in criteria if not isinstance(each, Outcome)]
    verdict = evaluate(
        run,
        criteria,
        mode=mode,
        golden=scenario.answer_key,
        accepted=[scenario.in_own_terms(each) for each in scenario.accepted],
        ask=judge.ask if judge else None,
    )
    checks = tuple(map(judge.with_cost, verdict.checks)) if judge else verdict.checks
    yield from _skip_earlier_turns(checks, scenario, run, observed.policy.from_turn)
    for rubric in scenario.rubrics:
        if judge is None or not verdict.passed:
            yield Check(rubric.describe(), skipped=True)
            continue
        yield (graded := judge.grade(rubric))
        judge = None if graded.status == "error" else judge


def _nothing_checked(scenario: Scenario, verdict: Verdict) -> Fault | None:
    """Return the error for a pass that no judge looked at, if all the criteria are for a judge."""
    if not verdict.passed or verdict.grades or scenario.golden or not scenario.criteria:
        return None
    for_code = [each for each in scenario.criteria if not isinstance(each, Outcome | Rubric)]
    if not evolve(scenario, criteria=tuple(for_code)).is_smoke_test:
        return None
    why = "only a judge can check this scenario, and there is none. Add another criterion"
    return Fault(f"{why}, or name a judge", status="error", kind="not judged")


def _of_half_a_run(check: Check, scenario: Scenario, run: Run) -> Check:
    """Rank last the faults that cannot be why a trial stopped.

    A call that never came is compared with the nearest one that did, such as the first of two
    refunds. That one may well be right by another criterion.
    """
    faults = []
    for fault in check.faults:
        is_about_a_call = fault.kind == "wrong argument" and fault.position.is_call
        if is_about_a_call and is_asked_for(scenario.criteria, run, fault.position.calls):
            fault = evolve(fault, position=END)
        faults.append(fault)
    return evolve(check, faults=tuple(faults))


def _skip_earlier_turns(
    checks: Sequence[Check], scenario: Scenario, run: Run, from_turn: int
) -> tuple[Check, ...]:
    """Mark the checks that the served turns settle as skipped, since that is the golden's doing."""
    if from_turn == 1:
        return tuple(checks)
    served = evolve(run, turns=run.turns[: from_turn - 1])
    idle = evolve(run, turns=tuple(Turn(turn.message, turn.arguments) for turn in served.turns))
    about_them, met_by_them = set(), set()
    for criterion in scenario.pure_criteria:
        if _is_about_turns_before(criterion, from_turn):
            about_them.add(criterion.describe())
        elif _passes(criterion, served) and not _passes(criterion, idle):
            met_by_them.add(criterion.describe())
    why = f"the turns before turn {from_turn}, which were taken from the golden."
    marked = []
    for each in checks:
        # A later turn can still break what the served ones met, by a second refund say.
        if each.description in about_them or (each.passed and each.description in met_by_them):
            each = Check(each.description, skipped=True, unchecked=(why,))
        marked.append(each)
    return tuple(marked)


def _is_about_turns_before(criterion: Criterion, from_turn: int) -> bool:
    turn = getattr(criterion, "turn", None)
    if isinstance(criterion, Consent):  # It is about what comes before its turn.
        return criterion.turn <= from_turn
    return turn is not None and turn < from_turn


def _passes(criterion: Criterion, run: Run) -> bool:
    outcome = check(criterion, Evidence(run))
    return outcome.passed and not outcome.skipped


def _skipped_if_uncovered(check: Check) -> Check:
    if check.faults and all(fault.kind == "uncovered turn" for fault in check.faults):
        return Check(
            check.description,
            skipped=True,
            unchecked=("a criterion about a message that the adaptive user never sent.",),
        )
    return check


# Notes and remedies


def _notes(
    scenario: Scenario, run: Run, observed: Observed, gaps: Gaps, verdict: Verdict
) -> Iterator[str]:
    """Yield what to say beside the verdict."""
    yield from [f"{gap}." for gap in gaps.descriptions()[:_MOST_NAMED]]
    yield from list(dict.fromkeys(_makeshifts(run, observed)))[:_MOST_NAMED]
    as_text = sorted({each.tool for each in observed.answered if each.is_text_from_log})
    if as_text and verdict.cause and verdict.cause.kind == "raised":
        yield (
            f"{listed(as_text)} returned text, because that is how the imported log has it. If "
            "the real tool returns data, annotate its return type, such as `-> dict`."
        )
    written = [each.index for each in observed.answered if each.source in _SERVED_WRITES]
    late = [index for index in real_reads(observed.answered, run) if written and index > written[0]]
    if late and not verdict.passed:
        yield (
            f"{listed(sorted({run.tool_calls[index].name for index in late}))} really executed "
            "after a write that did not, so its answer could not show that write. If that misled "
            "the agent, replay in live mode."
        )
    yield from _overspending(run, scenario.golden)
    yield from scenario.secrets.notes
    yield from observed.notes


def _overspending(run: Run, golden: Run | None) -> Iterator[str]:
    """Say if a trial spent several times what its golden did, as a loop or a retry would."""
    if golden is None:
        return
    spending = {
        "tool calls": (len(run.tool_calls), len(golden.tool_calls)),
        "tokens": (run.tokens, golden.tokens),
    }
    for unit, (spent, usual) in spending.items():
        if usual and spent > _NOTABLE_SPENDING * usual:
            times = _NOTABLE_SPENDING
            yield f"It took {spent:,} {unit}, over {times} times the golden's {usual:,}."


def _makeshifts(run: Run, observed: Observed) -> Iterator[str]:
    """Describe the answers that may not be the real tool's, although the agent cannot tell."""
    real = real_reads(observed.answered, run)
    for each in observed.answered:
        if each.source in _SERVED_WRITES and each.is_inner and each.index in real:
            yield (
                f"{run.tool_calls[each.index].name} is declared to read, but called {each.tool}, "
                f"which did not execute. If {each.tool} only reads too, declare it a read."
            )
        if each.source is Source.RECORDED_READ and not each.is_inner:
            call = run.tool_calls[each.index]
            for name, value in call.plain_args.items():
                if isinstance(value, str) and PLACEHOLDER.fullmatch(value):
                    argument = f"{call.name}'s argument {name}"
                    yield (
                        f"{argument} is redacted, so the recorded answer is given whatever its "
                        "value is."
                    )


def _merged(remedies: Sequence[Remedy]) -> list[Remedy]:
    """List each remedy once, with one for all the reads that could be declared."""
    declaring = [each for each in remedies if each.action == "declare reads"]
    tools = tuple(sorted({tool for each in declaring for tool in each.names}))
    others = [each for each in dict.fromkeys(remedies) if each not in declaring]
    return [evolve(declaring[0], names=tools), *others] if declaring else others
