"""Write the criteria that a careful engineer would have written for a run.

They come in four groups: the writes that must happen, the ban on all others, what the replies must
say, and the path that a dry run must take. Each rule is chosen by where its value came from.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from replaykit._draft.arguments import RuleWriter
from replaykit._draft.order import consents, orderings
from replaykit._draft.replies import reply_criteria
from replaykit._draft.writes import ban_on_other_writes, calls_for, nested_calls, required_writes
from replaykit._run.model import Run
from replaykit.criteria import _sequence as path
from replaykit.criteria._criterion import Criterion
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._verdict import Position


def criteria_for(golden: Run, accepted: Sequence[Run] = ()) -> list[Criterion]:
    """What *golden* alone passes. The *accepted* runs only guide the choice of facts."""
    writer = RuleWriter.of(golden)
    criteria = [
        *calls_for(writer, required_writes(writer.evidence)),
        *nested_calls(writer),
        *orderings(writer),
        *consents(writer),
        ban_on_other_writes(writer),
        *reply_criteria(writer, [Evidence(run) for run in accepted]),
        *path_criteria(writer),
    ]
    return [each._as_generated() for each in criteria]


def path_criteria(writer: RuleWriter) -> Iterator[Criterion]:
    evidence = writer.evidence
    required = set(required_writes(evidence))
    batches = Counter((call.turn, call.batch) for call in evidence.calls)
    steps = []
    for index, call in enumerate(evidence.calls):
        if index in required and len(evidence.twins(index)) == 1:
            # Its arguments are checked already. Saying them twice would mean editing them twice.
            args = writer.distinguishing(index)
        else:
            args = writer.fields(call.plain_args, Position.call(index))
        batch = call.batch if batches[call.turn, call.batch] > 1 else None
        turn = evidence.recorded_turn(call.turn)
        steps.append(path.Step(tool=call.name, turn=turn, batch=batch, args=args))
    if steps:
        yield path.Sequence(steps=tuple(steps))
    calls = Counter(call.name for call in evidence.calls)
    yield path.NoOtherCalls(allow=dict(calls))
