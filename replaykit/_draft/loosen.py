"""Loosen generated criteria just enough for one more run to pass.

A *route* is a list of criteria that describes one right way to do the task. A scenario starts with
one route for its writes, and one for the path that dry mode checks. If the new run takes a known
route with other values, that route's rules are widened. Any other run adds a route, which is
drafted from the run and from the *nearest* route, the one that it comes closest to passing.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from attrs import evolve

from replaykit._draft.arguments import ABSENT, ANYTHING, PRESENT, RuleData, RuleWriter
from replaykit._draft.replies import reply_criteria
from replaykit._draft.rules import (
    ban_on_other_writes,
    calls_for,
    criteria_for,
    each_nested_write,
    keys_in,
    path_criteria,
    required_writes,
    same_files,
)
from replaykit._run.model import Run
from replaykit._run.tree import MISSING, Plain, lookup
from replaykit._text.facts import Text, as_number, facts_in, is_empty, spoken
from replaykit.criteria import Outcome, _sequence
from replaykit.criteria._calls import Calls, CallsAny, NoOtherWrites
from replaykit.criteria._criterion import Criterion, check, is_dry_only
from replaykit.criteria._evidence import Evidence, Moment, value_at
from replaykit.criteria._files import Files
from replaykit.criteria._syntax import parse_rule
from replaykit.criteria._verdict import Position
from replaykit.criteria._whole_run import NOT_BLANK, AnyOf, Output

Route = list[Criterion]


def generate_criteria(golden: Run, *accepted: Run) -> list[Criterion]:
    """Draft the criteria that `record` would save. This needs no model and no file.

    Writes are pinned, reads are free, and a reply must give its answer. Give the list to
    `evaluate`, or first to `refine_criteria`.

    Args:
        golden: A run that is right.
        accepted: Further runs that are right. The criteria are loosened to pass them too.
    """
    criteria = criteria_for(golden, accepted)
    for run in accepted:
        criteria = loosen(criteria, run)
    return criteria


def loosen(generated: Sequence[Criterion], run: Run) -> list[Criterion]:
    """Return criteria that pass *run*, live and dry, and every run that the *generated* pass."""
    writer = RuleWriter(Evidence(run, "dry"))
    outputs = [each for each in generated if isinstance(each, Output)]
    paths = [each for each in generated if is_dry_only(each)]
    looks = [each for each in generated if isinstance(each, CallsAny) and not each.writes]
    judged = [each for each in generated if isinstance(each, Outcome)]
    writes = [each for each in generated if each not in (*outputs, *paths, *looks, *judged)]
    loosened = [
        *_with_run(writes, writer, _widened_writes, _new_writes),
        *filter(None, (_widened_output(each, writer) for each in outputs)),
        *(each for each in looks if _passes([each], writer.evidence)),
        *judged,
        *_with_run(paths, writer, _widened_path, _new_path),
    ]
    return [each._as_generated() for each in loosened]


def _with_run(
    criteria: Route,
    writer: RuleWriter,
    widened: Callable[[Route, RuleWriter], Route],
    new: Callable[[Route, RuleWriter], Route],
) -> Route:
    """Make some criteria pass the writer's run, with a *widened* route or else a *new* one."""
    if _passes(criteria, writer.evidence):
        return criteria
    routes = _routes(criteria)
    for number, route in enumerate(routes):
        if _passes(wider := widened(route, writer), writer.evidence):
            return _factored([*routes[:number], wider, *routes[number + 1 :]])
    nearest = max(routes, key=lambda route: sum(_passes([c], writer.evidence) for c in route))
    return _factored([*routes, new(nearest, writer)])


def _passes(criteria: Route, evidence: Evidence) -> bool:
    return all(check(each, evidence).passed for each in criteria)


def _routes(criteria: Route) -> list[Route]:
    """Spell criteria out as whole routes, one for each of their `AnyOf`'s."""
    choice = next((each for each in criteria if isinstance(each, AnyOf)), None)
    common = [each for each in criteria if each is not choice]
    return [[*common, *route] for route in choice.routes] if choice else [common]


def _factored(routes: list[Route]) -> Route:
    """Turn routes back into criteria: those that all share, and an `AnyOf` for the rest."""
    common = [each for each in routes[0] if all(each in route for route in routes)]
    rest = [[each for each in route if each not in common] for route in routes]
    return [*common, AnyOf(routes=rest)] if all(rest) else common


def _widened_writes(route: Route, writer: RuleWriter) -> Route:
    """Widen each unmet criterion of a route to the nearest write that no other is about."""
    evidence = writer.evidence
    spare = _writes_without_criterion(route, evidence)
    wider, rivals = [], set()
    for criterion in route:
        tool = criterion.tool if isinstance(criterion, Calls) and not criterion.within else None
        calls = [index for index in spare if evidence.calls[index].name == tool]
        if isinstance(criterion, Calls) and calls and not _passes([criterion], evidence):
            _, index = min((criterion._distance(index, evidence), index) for index in calls)
            spare.remove(index)
            for mismatch in criterion._mismatches(index, evidence):
                if _is_hard(criterion.args.get(mismatch.path)) and mismatch.got != "nothing":
                    rivals.add(mismatch.got)
            criterion = _widened_call(criterion, writer, index)
        wider.append(criterion)
    # Two choices would also admit one run's amount with the other run's order.
    return wider if len(rivals) < 2 else route


def _widened_call(criterion: Calls, writer: RuleWriter, index: int) -> Calls:
    """Return a criterion that admits one more call. A new argument may then be that, or absent."""
    given = writer.evidence.calls[index].plain_args
    new = {each.path: ABSENT for each in criterion._strays(index, writer.evidence) if each.path}

    def with_given(names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return None if names is None else tuple(dict.fromkeys([*names, *keys_in(given)]))

    return evolve(
        criterion,
        args=_widened_fields(criterion.args | new, given, writer, Position.call(index)),
        only_args=with_given(criterion.only_args),
        only_settings=with_given(criterion.only_settings),
    )


def _new_writes(nearest: Route, writer: RuleWriter) -> Route:
    """Draft a new route for the run's writes, keeping what it passes of the nearest route.

    If the nearest route allows a tool but has no criterion for its calls, the user deleted that
    criterion, so the new route gets none either.
    """
    evidence = writer.evidence
    bans = [each for each in nearest if isinstance(each, NoOtherWrites)]
    checked = {
        tool for each in nearest if isinstance(each, Calls | CallsAny) for tool in each._tools()
    }
    unchecked = {tool for ban in bans for tool in ban.allow} - checked
    new = [
        i
        for i in _writes_without_criterion(nearest, evidence)
        if evidence.calls[i].name not in unchecked
    ]
    kept = [each for each in nearest if each not in bans and _passes([each], evidence)]
    route = [*kept, *calls_for(writer, new), *each_nested_write(writer)]
    route += ban_on_other_writes(writer) if bans else []
    route += same_files(writer) if any(isinstance(each, Files) for each in nearest) else []
    return [each for number, each in enumerate(route) if each not in route[:number]]


def _writes_without_criterion(route: Route, evidence: Evidence) -> list[int]:
    """Return the writes that no criterion of a route is about."""
    own = [each for each in route if isinstance(each, Calls) and not each.within]
    met = [each for each in own if _passes([each], evidence)]
    spare = required_writes(evidence)
    for criterion in met:
        namesakes = [i for i in spare if evidence.calls[i].name == criterion.tool]
        for index in [i for i in namesakes if criterion._fits(i, evidence)][: criterion._fewest]:
            spare.remove(index)
    return spare


def _widened_path(route: Route, writer: RuleWriter) -> Route:
    """Widen a sequence's arguments, if the run calls the same tools in the same order."""
    calls = writer.evidence.calls

    def steps(sequence: _sequence.Sequence) -> Iterator[_sequence.Step]:
        for index, (step, call) in enumerate(zip(sequence.steps, calls, strict=True)):
            yield evolve(
                step, args=_widened_fields(step.args, call.plain_args, writer, Position.call(index))
            )

    tools = [call.name for call in calls]
    wider: Route = []
    for each in route:
        if isinstance(each, _sequence.Sequence) and [step.tool for step in each.steps] == tools:
            each = evolve(each, steps=tuple(steps(each)))
        wider.append(each)
    return wider


def _new_path(nearest: Route, writer: RuleWriter) -> Route:
    """Draft a route for the run's path, without the kinds that the user deleted."""
    kinds = {each.kind for each in nearest}
    # A run without calls has no sequence to delete.
    if nearest == [_sequence.NoOtherCalls()]:
        kinds.add(_sequence.Sequence.kind)
    return [each for each in path_criteria(writer) if each.kind in kinds]


def _widened_output(output: Output, writer: RuleWriter) -> Output | None:
    """Return as much of a reply's check as the run passes, or None if nothing is left."""
    evidence = writer.evidence
    if _passes([output], evidence):
        return output
    turn = output._turn_in(evidence)
    replies = [spoken(each) for each in output._replying(evidence)]
    last = replies[-1] if replies else None
    said, position = Text(replies), evidence.reply_position(turn)
    own = []
    for each in reply_criteria(writer):
        if isinstance(each, Output):
            own += [*each.mentions, *each.answer]
    facts = [*output.mentions, *output.answer]
    wider = evolve(
        output,
        mentions=_widened_facts(facts, said, own, Moment(evidence, position)),
        answer=(),
        avoids=_avoided(output.avoids, said, evidence),
        matches=None,
        fields=_widened_fields(output.fields, last, writer, position),
    )
    fallbacks = [wider] if wider.mentions or wider.avoids or wider.fields else []
    if facts and not output.message:
        fallbacks.append(Output(matches=NOT_BLANK))
    return next((each for each in fallbacks if _passes([each], evidence)), None)


# Making a rule admit one more value, and as little else as can be
#
# A *hard* rule pins an amount, an id or a recipient. It becomes a choice between the two values,
# and never free. A rule for prose loses the facts that the new text does not state.


def _widened_fields(
    rules: dict[str, RuleData], values: Plain, writer: RuleWriter, position: Position
) -> dict[str, RuleData]:
    """Return rules by path that also hold for *values*, which are at *position* in the run."""
    moment = Moment(writer.evidence, position)
    result = {}
    for path, rule in rules.items():
        value = None if (found := value_at(values, path)) is MISSING else found
        if not parse_rule(rule, path).holds(value, moment):
            own = writer.rule(path.rpartition(".")[2], value, position)
            rule = _widened(rule, own, value, moment)
        if rule != ANYTHING:
            result[path] = rule
    return result


def _widened_facts(facts: list[Any], text: Text, own: list[Any], moment: Moment) -> list[Any]:
    """Keep the facts that *text* states. An amount or id may be the one that it has instead."""
    spare = [fact for fact in own if not any(fact in _choices(each) for each in facts)]
    kept = []
    for fact in facts:
        if parse_rule(fact, "mentions").is_in(text, moment):
            kept.append(fact)
        elif kind := _hard_kind(_choices(fact)[0]):
            for successor in [each for each in spare if _hard_kind(each) == kind][:1]:
                spare.remove(successor)
                kept.append(_either(fact, successor))
    return kept


def _either(first: RuleData, second: RuleData) -> RuleData:
    """Return the rule that holds where one of two rules does."""
    # By their text, because in Python 0 equals False, and to a rule it does not.
    choices = {repr(each): each for each in (*_choices(first), *_choices(second))}
    return {"one_of": list(choices.values())}


def _is_hard(rule: RuleData) -> bool:
    """Check whether a rule pins an amount, an id or a recipient."""
    return any(_hard_kind(choice) for choice in _choices(rule))


def _widened(rule: RuleData, own: RuleData, value: Plain, moment: Moment) -> RuleData:
    """Return a rule that also admits *value*, whose *own* rule is what it would be drafted with."""
    if rule == PRESENT:
        return ANYTHING
    if _is_prose(rule) and not is_empty(value):
        facts = _widened_facts(rule["mentions"], Text(value), _operand(own, "mentions"), moment)
        wrong = _avoided(_operand(rule, "avoids"), Text(value), moment.evidence)
        return {"mentions": facts, **({"avoids": wrong} if wrong else {})} if facts else PRESENT
    common = [each for each in _operand(rule, "includes") if each in _operand(own, "includes")]
    if common:
        others = []
        for each in (*_members(rule), *_members(own)):
            if each not in common and each not in others:
                others.append(each)
        return {"includes": common, "optional": others}
    # An amount, an id or a recipient never becomes free, whatever the other run made of it.
    if own in (ANYTHING, PRESENT) or (_is_prose(own) and _is_hard(rule)):
        own = ABSENT if is_empty(value) else {"equals": value}
    return _either(rule, own)


def _avoided(facts: Iterable[RuleData], text: Text, evidence: Evidence) -> list[RuleData]:
    """Return those of some facts that a text does not state."""
    return [each for each in facts if not parse_rule(each, "avoids").is_in(text, Moment(evidence))]


def _members(rule: RuleData) -> list[Any]:
    return _operand(rule, "includes") + _operand(rule, "optional")


def _is_prose(rule: RuleData) -> bool:
    return isinstance(rule, dict) and rule.keys() - {"avoids"} == {"mentions"}


def _operand(rule: RuleData, operator: str) -> list[Any]:
    """Return the list that a rule gives to one operator, or an empty one."""
    return list(rule.get(operator, ())) if isinstance(rule, dict) else []


def _choices(rule: RuleData) -> list[RuleData]:
    return list(rule["one_of"]) if isinstance(rule, dict) and "one_of" in rule else [rule]


def _hard_kind(rule: RuleData) -> str | None:
    """Return `id`, `number` or `address` if a rule pins one."""
    if lookup(rule, "from") is not MISSING:
        return "id"
    value = rule.get("like") if isinstance(rule, dict) else rule
    if as_number(value) is not None:
        return "number"
    facts = facts_in(value) if isinstance(value, str) and " " not in value else []
    return next((fact.kind for fact in facts if fact.kind in ("id", "address")), None)
