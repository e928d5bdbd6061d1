"""Pick the few facts in the replies that answer the question."""

from typing import Any

from replaykit._runs.tree import plain
from replaykit.criteria._arguments import RuleWriter
from replaykit.criteria._facts import facts_in
from replaykit.criteria._provenance import Provenance


def answer_facts(provenance: Provenance, writer: RuleWriter) -> list[Any]:
    evidence = provenance.evidence
    rules: list[Any] = []
    for number, turn in enumerate(evidence.run.turns, 1):
        reply, position = plain(turn.reply), evidence.end_of(number) - 0.75
        for fact in facts_in(reply) if isinstance(reply, str) else ():
            origin = provenance.origin(fact.value, position)
            rule = writer.fact(fact, position)
            if rule is not None and rule not in rules and not (origin and origin.kind == "input"):
                rules.append(rule)
    return rules[:3]
