"""Write the criteria that a careful engineer would have written for a run."""

from collections import Counter
from collections.abc import Iterator

from attrs import evolve

from replaykit._runs.model import Run
from replaykit._runs.tree import plain
from replaykit.criteria._answers import answer_facts
from replaykit.criteria._arguments import RuleWriter
from replaykit.criteria._calls import Calls, NoOtherWrites, counted_writes
from replaykit.criteria._criterion import Criterion
from replaykit.criteria._effects import data_in, is_repeatable
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._outcome import NOT_BLANK, Output
from replaykit.criteria._provenance import Provenance
from replaykit.criteria._sequence import NoOtherCalls, Sequence, Step


def generate_criteria(golden: Run) -> list[Criterion]:
    """The criteria that *golden* passes, and that a run which does something else should fail."""
    provenance = Provenance(Evidence(golden))
    writer = RuleWriter(provenance)
    return [
        *_writes(provenance.evidence, writer),
        *_output(provenance, writer),
        *_path(provenance.evidence, writer),
    ]


def _writes(evidence: Evidence, writer: RuleWriter) -> Iterator[Criterion]:
    tools = dict.fromkeys(evidence.calls[index].name for index in evidence.calls_to(None))
    repeatable = [tool for tool in tools if is_repeatable(tool)]
    counted = counted_writes(evidence, repeatable)
    done = [index for index in counted if index not in evidence.failures]
    required: list[Calls] = []
    for index in done:
        call = evidence.calls[index]
        wanted = Calls(tool=call.name, args=writer.fields(call.plain_args, index))
        if wanted not in required:
            required.append(wanted)
            # Two criteria must not both be satisfied by a single call.
            count = sum(
                evidence.calls[i].name == call.name and wanted._fits(i, evidence) for i in done
            )
            yield evolve(wanted, at_least=count) if count > 1 else wanted
    allow = Counter(evidence.calls[index].name for index in counted)
    yield NoOtherWrites(allow=dict(allow), repeatable=tuple(t for t in repeatable if t in allow))


def _output(provenance: Provenance, writer: RuleWriter) -> Iterator[Criterion]:
    evidence = provenance.evidence
    turns = evidence.run.turns
    structured = False
    for number, turn in enumerate(turns, 1):
        reply = data_in(plain(turn.reply))
        if reply is None or isinstance(reply, str):
            continue
        values = reply if isinstance(reply, dict) and reply else {"": reply}
        if fields := writer.fields(values, evidence.end_of(number) - 0.75):
            structured = True
            yield Output(turn=number if len(turns) > 1 else None, fields=fields)
    if facts := answer_facts(provenance, writer):
        yield Output(mentions=facts)
    elif not structured and evidence.replies.raw.strip(" |\n\t\r"):
        yield Output(matches=NOT_BLANK)


def _path(evidence: Evidence, writer: RuleWriter) -> Iterator[Criterion]:
    batches = Counter((call.turn, call.batch) for call in evidence.calls)
    steps = []
    for index, call in enumerate(evidence.calls):
        if evidence.effect(call.name) == "write" and index not in evidence.failures:
            # Its arguments are checked already. Saying them twice would mean editing them twice.
            args = writer.distinguishing(index, evidence.calls_to(call.name))
        else:
            args = writer.fields(call.plain_args, index)
        batch = call.batch if batches[call.turn, call.batch] > 1 else None
        steps.append(Step(tool=call.name, turn=call.turn, batch=batch, args=args))
    if steps:
        yield Sequence(steps=tuple(steps))
    yield NoOtherCalls(allow=dict(Counter(call.name for call in evidence.calls)))
