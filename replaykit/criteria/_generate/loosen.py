"""Loosen generated criteria just enough for one more run to pass.

The criteria for writes, and those for the dry path, are each seen as a list of routes. A run that
takes a known route with other values widens that route's rules. Any other run adds a route.
"""

from collections.abc import Callable, Iterator, Sequence

from attrs import evolve

from replaykit._runs.model import Run
from replaykit._runs.values.tree import plain
from replaykit.criteria import _sequence as path
from replaykit.criteria._calls import Calls, NoOtherWrites
from replaykit.criteria._criterion import Criterion, check, is_dry_only
from replaykit.criteria._evidence import Evidence, Moment
from replaykit.criteria._generate.arguments import ABSENT, RuleWriter, avoided
from replaykit.criteria._generate.draft import criteria_for, output_criteria, path_criteria
from replaykit.criteria._generate.widen import is_hard, widened_facts, widened_fields
from replaykit.criteria._generate.writes import ban_on_other_writes, calls_for, required_writes
from replaykit.criteria._outcome import NOT_BLANK, Output
from replaykit.criteria._position import Position
from replaykit.criteria._routes import AnyOf

Route = list[Criterion]


def generate_criteria(golden: Run, *accepted: Run) -> list[Criterion]:
    """The criteria that these runs pass, and that a run which does something else should fail."""
    criteria = criteria_for(golden, accepted)
    for run in accepted:
        criteria = loosen(criteria, run)
    return criteria


def loosen(generated: Sequence[Criterion], run: Run) -> list[Criterion]:
    """Criteria that pass *run*, live and dry, and every run that the *generated* ones pass."""
    writer = RuleWriter(run, "dry")
    outputs = [each for each in generated if isinstance(each, Output)]
    paths = [each for each in generated if is_dry_only(each)]
    writes = [each for each in generated if each not in (*outputs, *paths)]
    return [
        *_with_run(writes, writer, _widened_writes, _new_writes),
        *filter(None, (_widened_output(each, writer) for each in outputs)),
        *_with_run(paths, writer, _widened_path, _new_path),
    ]


def _with_run(
    criteria: Route,
    writer: RuleWriter,
    widened: Callable[[Route, RuleWriter], Route],
    new: Callable[[Route, RuleWriter], Route],
) -> Route:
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
    choice = next((each for each in criteria if isinstance(each, AnyOf)), None)
    common = [each for each in criteria if each is not choice]
    return [[*common, *route] for route in choice.routes] if choice else [common]


def _factored(routes: list[Route]) -> Route:
    """What all routes share stays a criterion of its own."""
    common = [each for each in routes[0] if all(each in route for route in routes)]
    rest = [[each for each in route if each not in common] for route in routes]
    return [*common, AnyOf(routes=rest)] if all(rest) else common


def _widened_writes(route: Route, writer: RuleWriter) -> Route:
    evidence = writer.evidence
    spare = _unclaimed(route, evidence)
    wider, rivals = [], set()
    for criterion in route:
        tool = criterion.tool if isinstance(criterion, Calls) else None
        calls = [index for index in spare if evidence.calls[index].name == tool]
        if isinstance(criterion, Calls) and calls and not _passes([criterion], evidence):
            _, index = min((criterion._distance(index, evidence), index) for index in calls)
            spare.remove(index)
            given = evidence.calls[index].plain_args
            rivals |= {
                each.got
                for each in criterion._mismatches(index, evidence)
                if is_hard(criterion.args.get(each.path)) and each.got != "nothing"
            }
            args = widened_fields(
                _with_strays(criterion, given), given, writer, Position.call(index)
            )
            only, settings = (
                None if names is None else tuple(dict.fromkeys([*names, *given]))
                for names in (criterion.only_args, criterion.only_settings)
            )
            criterion = evolve(criterion, args=args, only_args=only, only_settings=settings)
        wider.append(criterion)
    # Two choices would also admit one run's amount with the other run's order.
    return wider if len(rivals) < 2 else route


def _with_strays(criterion: Calls, given: dict[str, object]) -> dict[str, object]:
    """The rules, with the ban on new arguments spelt out for those that are *given*."""
    new = [name for name, value in given.items() if criterion._forbids(name, value)]
    return criterion.args | {name: ABSENT for name in new if name}


def _new_writes(nearest: Route, writer: RuleWriter) -> Route:
    """What the user has deleted from the nearest route is not brought back."""
    evidence = writer.evidence
    bans = [each for each in nearest if isinstance(each, NoOtherWrites)]
    checked = {each.tool for each in nearest if isinstance(each, Calls)}
    unchecked = {tool for ban in bans for tool in ban.allow} - checked
    new = [i for i in _unclaimed(nearest, evidence) if evidence.calls[i].name not in unchecked]
    kept = [each for each in nearest if each not in bans and _passes([each], evidence)]
    return [*kept, *calls_for(writer, new), *(ban_on_other_writes(evidence) for _ in bans[:1])]


def _unclaimed(route: Route, evidence: Evidence) -> list[int]:
    """The writes that no criterion of a route is about."""
    met = [each for each in route if isinstance(each, Calls) and _passes([each], evidence)]
    spare = required_writes(evidence)
    for criterion in met:
        namesakes = [i for i in spare if evidence.calls[i].name == criterion.tool]
        for index in [i for i in namesakes if criterion._fits(i, evidence)][: criterion._fewest]:
            spare.remove(index)
    return spare


def _widened_path(route: Route, writer: RuleWriter) -> Route:
    calls = writer.evidence.calls

    def steps(sequence: path.Sequence) -> Iterator[path.Step]:
        for index, (step, call) in enumerate(zip(sequence.steps, calls, strict=True)):
            yield evolve(
                step, args=widened_fields(step.args, call.plain_args, writer, Position.call(index))
            )

    return [
        evolve(each, steps=tuple(steps(each)))
        if isinstance(each, path.Sequence)
        and [step.tool for step in each.steps] == [call.name for call in calls]
        else each
        for each in route
    ]


def _new_path(nearest: Route, writer: RuleWriter) -> Route:
    kinds = {each.kind for each in nearest}
    if nearest == [path.NoOtherCalls()]:  # A run without calls has no sequence to delete.
        kinds.add(path.Sequence.kind)
    return [each for each in path_criteria(writer) if each.kind in kinds]


def _widened_output(output: Output, writer: RuleWriter) -> Output | None:
    evidence = writer.evidence
    if _passes([output], evidence):
        return output
    turns = evidence.run.turns[: output.turn]
    replies = [plain(turn.reply) for turn in turns if turn.reply is not None]
    position = evidence.reply_position(output.turn)
    own = [fact for each in output_criteria(writer) for fact in each.mentions]
    wider = Output(
        turn=output.turn,
        mentions=widened_facts(list(output.mentions), evidence.replies, own, Moment(evidence)),
        avoids=[] if output.turn else avoided(output.avoids, evidence.replies, evidence),
        fields=widened_fields(output.fields, replies[-1] if replies else None, writer, position),
    )
    fallbacks = [wider] if wider.mentions or wider.avoids or wider.fields else []
    fallbacks += [Output(matches=NOT_BLANK)] if output.mentions else []
    return next((each for each in fallbacks if _passes([each], evidence)), None)
