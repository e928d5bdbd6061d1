"""A golden and its criteria, sorted by what a model may do with them.

The model may replace the `open` criteria, widen the `ban` on other writes, and correct a guessed
effect. Everything else stays: the user's own criteria, and those generated ones which are about
the recorded conversation rather than the task, such as a dry run's path and the wait for consent.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property

from attrs import frozen

from replaykit._runs.model import Effect, Run
from replaykit.criteria import Calls, CallsAny, Consent, Criterion, NoOtherWrites
from replaykit.criteria._criterion import innermost, is_dry_only, is_pure
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._generate.values.effects import effects_of

_MOST_OPEN = 40


@frozen(kw_only=True)
class Case:
    golden: Run
    """Its tools have an effect only where that is declared. The same goes for the accepted runs."""
    accepted: Sequence[Run] = ()
    generated: Sequence[Criterion]
    own: Sequence[Criterion] = ()
    declared: Mapping[str, Effect]
    """The effects that a person has stated, in the code, the settings or the scenario."""

    @cached_property
    def ban(self) -> NoOtherWrites | None:
        return next((each for each in self.generated if isinstance(each, NoOtherWrites)), None)

    @cached_property
    def open(self) -> dict[str, Criterion]:
        """By the labels under which the model sees them."""
        found = [each for each in self.generated if _is_open(each)]
        if len(found) > _MOST_OPEN:  # So many writes are a bulk job, which the rules handle well.
            found = [each for each in found if not isinstance(each, Calls | CallsAny)]
        return {f"D{number}": each for number, each in enumerate(found[:_MOST_OPEN], 1)}

    @cached_property
    def fixed(self) -> list[Criterion]:
        """The generated criteria that the model is not asked about."""
        asked_about = [self.ban, *self.open.values()]
        return [each for each in self.generated if each not in asked_about]

    @cached_property
    def effects(self) -> dict[str, Effect]:
        """Of each tool that a criterion may name, as the draft has them."""
        effects = effects_of(self.golden)
        for run in self.accepted:
            effects = effects_of(run) | effects
        if self.ban:
            effects.update(dict.fromkeys(self.ban.reads, "read"))
            effects.update(dict.fromkeys(self.ban.writes, "write"))
        return {tool: self.declared.get(tool, effect) for tool, effect in sorted(effects.items())}

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.golden).assuming(self.effects)

    @cached_property
    def command_tools(self) -> frozenset[str]:
        """Their effect is that of each call's command, so none of them is a read as a whole."""
        return Evidence(self.golden).command_tools

    @cached_property
    def correct_runs(self) -> dict[str, Evidence]:
        """By the names that messages give them."""
        runs = {"the golden": Evidence(self.golden)}
        for number, run in enumerate(self.accepted, 1):
            runs[f"accepted run {number}"] = Evidence(run)
        return runs


def _is_open(criterion: Criterion) -> bool:
    if is_dry_only(criterion) or not is_pure(criterion):
        return False
    for part in innermost(criterion):
        if isinstance(part, NoOtherWrites | Consent) or (isinstance(part, Calls) and part.within):
            return False
    return True
