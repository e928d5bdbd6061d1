"""See a trial as its golden was seen when that was recorded.

A golden may be older than today's rules. It may hold a token that would now be hidden, or the mere
name of a class whose content would now be stored, and its criteria expect just that. So a trial is
compared with those secrets left in and those contents left out. The secrets are hidden afterwards,
before anything of the trial is stored, shown or sent.
"""

from typing import Any, TypeVar

from attrs import evolve, frozen

from replaykit._run.encode import NO_DATA_CLASS
from replaykit._run.model import Run, ToolCall
from replaykit._run.redaction import Exposed, Redaction, Redactor
from replaykit._run.stand_ins import is_numbered, stand_ins_in
from replaykit._run.tree import Tree, text_of, typed_nodes, without_contents
from replaykit._suite.scenario import Scenario

T = TypeVar("T")


@frozen
class GoldenTerms:
    exposed: Exposed
    unread: frozenset[str]
    """The classes of which the golden holds nothing but the name."""
    notes: tuple[str, ...]
    """Which of the golden's arguments cannot be compared, because they are hidden."""

    @classmethod
    def of(cls, scenario: Scenario, redaction: Redaction) -> "GoldenTerms":
        runs = [scenario.basis, *scenario.accepted]
        stored: list[Any] = [scenario.golden, scenario.sample, *scenario.accepted]
        if scenario.golden is None:
            stored += [criterion.to_dict() for criterion in scenario.pure_criteria]
        unread = set()
        for node in typed_nodes([_compared_values(run) for run in runs]):
            if node.kind == "opaque" and node.data is None and node.state == NO_DATA_CLASS:
                unread.add(node.cls)
        exposed = Redactor(redaction).exposed_in(stored)
        own = _agents_own(scenario.basis, exposed.stand_ins)
        hidden = dict.fromkeys(where for digits, where in own.items() if is_numbered(digits))
        notes = tuple(f"{where} is redacted, so it was not compared." for where in hidden)
        return cls(evolve(exposed, agents_own=frozenset(own)), frozenset(unread), notes)

    def without_unread(self, value: T) -> T:
        """A run or a call without the contents that the golden lacks. Anything else is kept."""
        if not self.unread:
            return value
        if isinstance(value, ToolCall):
            arguments, outcome = self._emptied([value.arguments, value.outcome])
            return evolve(value, arguments=arguments, outcome=outcome)
        if isinstance(value, Run):
            turns = []
            for turn in value.turns:
                calls = tuple(map(self.without_unread, turn.tool_calls))
                turns.append(evolve(turn, tool_calls=calls, reply=self._emptied(turn.reply)))
            return evolve(value, turns=tuple(turns))
        return value

    def _emptied(self, tree: Tree) -> Tree:
        return without_contents(tree, self.unread, NO_DATA_CLASS)


def _agents_own(run: Run, stand_ins: frozenset[str]) -> dict[str, str]:
    """Return the stand-ins that the agent passed to a tool before it was given them, and where."""
    own: dict[str, str] = {}
    given: set[str] = set()
    for turn in run.turns if stand_ins else ():
        given |= stand_ins_in(text_of(turn.plain_input))
        for call in turn.tool_calls:
            for name, value in call.plain_args.items():
                for digits in sorted((stand_ins_in(text_of(value)) & stand_ins) - given):
                    own.setdefault(digits, f"{call.name}'s argument {name}")
            given |= stand_ins_in(text_of(call.plain_result))
    return own


def _compared_values(run: Run) -> list[Tree]:
    """Results are not among them: no criterion asks for a result's class by name."""
    return [call.arguments for call in run.tool_calls] + [turn.reply for turn in run.turns]
