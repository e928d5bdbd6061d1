"""Read a model's answer, which may be anything.

Each part is read by itself, so one bad criterion does not lose the rest. What cannot be used
becomes a fault, in words that suit both the model's second question and the user. A criterion is
taken only if it is of a kind that a model may write, names known tools, can be stored, cannot hang,
and passes the correct runs.
"""

import json
import re
import tomllib
from typing import Any

from attrs import define, evolve, field

from replaykit._authoring.refining.case import Case
from replaykit._authoring.refining.excerpt import cut, line
from replaykit._authoring.refining.patterns import may_hang
from replaykit._errors import UsageError, suggestion
from replaykit._runs.model import Effect
from replaykit._store.toml_text import table_text
from replaykit.criteria import AnyOf, Calls, Criterion, NoOtherWrites, Output
from replaykit.criteria._criterion import check, rules_in, tools_in
from replaykit.criteria._generate.values.arguments import RuleWriter
from replaykit.criteria._meaning.versions import LATEST
from replaykit.criteria._rules.values import From, Matches

_KINDS = ("calls", "calls_any", "output", "never_calls", "before", "any_of", "no_other_writes")
_MOST_CRITERIA = 60
_LONGEST_CRITERION = 20_000
_LONGEST_REASON = 200
_ESCAPE = re.compile(r'\\(["\\/u])|\\')


@define
class Proposal:
    """What can be used of an answer, and what was wrong with the rest."""

    criteria: list[Criterion] = field(factory=list)
    reasons: list[tuple[Criterion, str]] = field(factory=list)
    ban: NoOtherWrites | None = None
    """As the model wrote it. It only ever widens the draft's."""
    ban_reason: str = ""
    effects: dict[str, Effect] = field(factory=dict)
    """The guesses that it corrects."""
    harmless: dict[int, str] = field(factory=dict)
    """The guessed writes that it takes for reads, by their index, each with the reason."""
    faults: list[str] = field(factory=list)

    @property
    def is_empty(self) -> bool:
        return not (self.criteria or self.ban or self.effects or self.harmless)


def as_data(answer: Any) -> Any:
    """The answer as plain JSON data. None if it is no such thing."""
    try:
        return _json(answer if isinstance(answer, str) else line(answer))
    except (ValueError, TypeError, RecursionError):
        return None


def read_answer(answer: Any, case: Case) -> Proposal:
    proposal = Proposal()
    if not isinstance(answer, dict) or not isinstance(answer.get("criteria"), list):
        proposal.faults.append("The answer is not an object with a list of criteria.")
        return proposal
    _read_effects(answer, case, proposal)
    for item in _list(answer.get("harmless_calls")):
        _read_harmless(item, case, proposal)
    if len(answer["criteria"]) > _MOST_CRITERIA:
        proposal.faults.append(f"Only the first {_MOST_CRITERIA} criteria were read.")
    for number, item in enumerate(answer["criteria"][:_MOST_CRITERIA], 1):
        try:
            _read_criterion(item, case, proposal)
        except (UsageError, ValueError, TypeError, ArithmeticError, RecursionError) as error:
            proposal.faults.append(f"Criterion {number} cannot be used: {error}")
    if proposal.is_empty and not proposal.faults and case.open:
        proposal.faults.append("The answer has no criteria.")
    return proposal


def _read_effects(answer: dict[str, Any], case: Case, proposal: Proposal) -> None:
    reads, writes = _list(answer.get("reads")), _list(answer.get("writes"))
    runs = (case.golden, *case.accepted)
    inner = {call.name for run in runs for turn in run.turns for call in turn.inner_calls}
    for tool, before in case.effects.items():
        effect: Effect = "write" if tool in writes else "read" if tool in reads else before
        # The model is not shown what tools call, so it cannot say that of those.
        if effect == before or tool in case.command_tools or tool in inner:
            continue
        if tool in case.declared:
            proposal.faults.append(f"{tool} is declared to {before}, which cannot be changed.")
        else:
            proposal.effects[tool] = effect
    for index in case.evidence.done_writes:
        if proposal.effects.get(case.evidence.calls[index].name) == "read":
            proposal.harmless[index] = "the tool only reads"


def _read_harmless(item: Any, case: Case, proposal: Proposal) -> None:
    number = item.get("call") if isinstance(item, dict) else item
    writes = {str(index + 1): index for index in case.evidence.done_writes}
    if (index := writes.get(str(number))) is None:
        return  # It is not taken for a write as it is.
    tool = case.evidence.calls[index].name
    if tool in case.declared:
        proposal.faults.append(f"Call {number} is not harmless: {tool} is declared to write.")
    else:
        proposal.harmless[index] = _reason(item)


def _read_criterion(item: Any, case: Case, proposal: Proposal) -> None:
    given = item.get("criterion", item) if isinstance(item, dict) else item
    if isinstance(given, str) and re.fullmatch(r"\W*(D\d+|in_force)\W*", given, re.IGNORECASE):
        label = re.sub(r"\W", "", given).upper()
        if label == "IN_FORCE":
            return
        if label not in case.open:
            raise UsageError(f"the draft has no {label}")
        criterion = case.open[label]
    else:
        criterion = _parsed(_json(given) if isinstance(given, str) else given, case)
        _require_safe(criterion, case)
    if isinstance(criterion, NoOtherWrites):
        proposal.ban, proposal.ban_reason = criterion, _reason(item)
    elif criterion not in proposal.criteria:
        _require_passing(criterion, case)
        proposal.criteria.append(criterion)
        proposal.reasons.append((criterion, _reason(item)))


def _require_passing(criterion: Criterion, case: Case) -> None:
    for name, evidence in case.correct_runs.items():
        if not (result := check(criterion, evidence)).passed:
            raise UsageError(f"{name} fails it: {' '.join(result.explanation.split())}")


def _parsed(table: Any, case: Case) -> Criterion:
    if len(line(table)) > _LONGEST_CRITERION:
        raise UsageError("it is too long")
    criterion = _completed(Criterion.from_dict(_tidied(table)), case)
    # What is checked must be what a scenario's file will give back.
    [stored] = tomllib.loads(table_text(criterion))["criteria"]
    return Criterion.from_dict(stored)


def _tidied(table: Any, is_in_route: bool = False) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise UsageError(f"expected a draft's label or a JSON object, got {cut(table, 80)!r}")
    kinds = _KINDS[:-1] if is_in_route else _KINDS
    if table.get("kind") not in kinds:
        raise UsageError(f"its kind must be one of {', '.join(kinds)}")
    tidy = {}
    for key, value in table.items():
        if key == "routes":
            tidy[key] = [[_tidied(each, True) for each in _list(route)] for route in _list(value)]
        elif value is not None and key not in ("reason", "message"):
            tidy[key] = _mended(value)
    return {**tidy, "meaning": LATEST.number}


def _mended(value: Any) -> Any:
    r"""Without nulls, which TOML lacks, and with the `\b` that JSON took for a backspace."""
    if isinstance(value, str):
        return value.replace("\b", r"\b")
    if isinstance(value, list):
        return [_mended(each) for each in value if each is not None]
    if isinstance(value, dict):
        return {key: _mended(each) for key, each in value.items()}
    return {"absent": True} if value is None else value


def _completed(criterion: Criterion, case: Case) -> Criterion:
    """With what the model is not asked to write: the user's message, and the ban on new options."""
    if isinstance(criterion, AnyOf):
        routes = [[_completed(each, case) for each in route] for route in criterion.routes]
        return evolve(criterion, routes=routes)
    if isinstance(criterion, Output) and criterion.turn:
        if criterion.turn > len(case.golden.turns):
            raise UsageError(f"the golden has no turn {criterion.turn}")
        if len(case.golden.turns) == 1:
            return evolve(criterion, turn=None)
        message = RuleWriter.of(case.golden).outline_of_message(criterion.turn)
        return evolve(criterion, message=message)
    if isinstance(criterion, Calls):
        return _with_known_options(criterion, case)
    return criterion


def _with_known_options(criterion: Calls, case: Case) -> Calls:
    drafts = [c for c in case.open.values() if isinstance(c, Calls) and c.tool == criterion.tool]
    named = [path.partition(".")[0] for path in criterion.args]
    limits: dict[str, Any] = {}
    for key in ("only_args", "only_settings"):
        known = [getattr(draft, key) for draft in drafts]
        if known and None not in known:
            names = [name for each in known for name in each]
            limits[key] = tuple(dict.fromkeys([*names, *named]))
    return evolve(criterion, **limits)


def _require_safe(criterion: Criterion, case: Case) -> None:
    for tool in sorted(tools_in(criterion) - case.effects.keys()):
        raise UsageError(f"there is no tool {tool!r}. {suggestion(tool, case.effects)}")
    trusted = {pattern for each in case.generated for pattern in _patterns(each)}
    for pattern in sorted(_patterns(criterion) - trusted):
        if may_hang(pattern):
            raise UsageError(
                f"the pattern {pattern!r} could take too long. Repeat no group, and use fewer "
                "* and +, or list the facts instead"
            )


def _patterns(criterion: Criterion) -> set[str]:
    rules = [rule for rule in rules_in(criterion) if isinstance(rule, Matches | From)]
    return {rule.pattern for rule in rules if rule.pattern}


def _json(text: str) -> Any:
    """JSON inside a string is easy to get wrong, above all the backslashes of a pattern."""
    text = text.strip().removeprefix("```json").strip("`")
    try:
        return json.loads(text, strict=False)
    except ValueError:
        mended = _ESCAPE.sub(lambda match: match[0] if match[1] else r"\\", text)
        return json.loads(mended, strict=False)


def _list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


def _reason(item: Any) -> str:
    """One line of printable text, since it becomes a comment."""
    reason = item.get("reason") if isinstance(item, dict) else None
    if not isinstance(reason, str):
        return ""
    printable = "".join(each if each.isprintable() else " " for each in reason)
    return " ".join(printable.split())[:_LONGEST_REASON]
