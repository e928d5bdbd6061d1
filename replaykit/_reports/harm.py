"""Whether a failed trial may have been right after all, so that `accept` is worth suggesting.

Another wording, or another way through the reads, may be harmless. Another id, amount or recipient
is not, nor is a write that is missing or extra, nor a figure that the agent made up. This only
chooses the advice. It decides no verdict, and the user can still accept any trial.
"""

from functools import cached_property

from attrs import evolve

from replaykit._reports.trial import Trial
from replaykit._runs.values.paths import MISSING, lookup
from replaykit._runs.values.tree import Plain, plain
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._generate.values.prose import is_prose
from replaykit.criteria._generate.values.provenance import Provenance
from replaykit.criteria._meaning.text import Text
from replaykit.criteria._position import Position
from replaykit.criteria._verdict import Fault


class Harm:
    """Weighs the faults of one trial."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._run, self._golden = trial.run, trial.golden

    def may_be_harmless(self, fault: Fault) -> bool:
        if fault.status != "fail" or not self._golden.turns:
            return False
        if self._golden.tool_calls and not self._run.tool_calls:
            return False
        if fault.kind == "wrong reply":
            replies = [plain(turn.reply) for turn in self._run.turns]
            is_in_words = all(each.path == "text" for each in fault.mismatches)
            return is_in_words and not self._has_new_figure(replies)
        if fault.kind == "wrong argument":
            return self._is_reworded_call(fault)
        return fault.kind in ("missing call", "extra call", "wrong order") and self.is_read(fault)

    def is_read(self, fault: Fault) -> bool:
        """Whether the fault is about a tool that writes nothing."""
        return fault.tool is not None and self._evidence.effect(fault.tool) != "write"

    def _is_reworded_call(self, fault: Fault) -> bool:
        """Whether each wrong value is free text, or an argument that the golden did not give."""
        row = next((row for row in self._trial.diff.rows if fault in row.faults), None)
        if row is None or row.golden_index is None:
            return False
        provenance = Provenance(Evidence(self._golden))
        for mismatch in fault.mismatches:
            old, new = lookup(row.golden, mismatch.path), lookup(row.run, mismatch.path)
            if old is MISSING:
                continue
            if not isinstance(old, str) or not isinstance(new, str) or self._has_new_figure(new):
                return False
            name = mismatch.path.rpartition(".")[2]
            if not is_prose(name, old, provenance, Position.call(row.golden_index)):
                return False
        return True

    def _has_new_figure(self, said: Plain) -> bool:
        """Whether it has a number, or an id with one, that the agent was not given."""
        return not Text(said).numbers <= self._given.numbers

    @cached_property
    def _given(self) -> Text:
        run, golden = self._run, self._golden
        return Text(
            [
                run.instructions,
                [turn.plain_input for turn in run.turns],
                [call.plain_result for call in run.tool_calls],
                [call.plain_args for call in golden.tool_calls],
                [plain(turn.reply) for turn in golden.turns],
            ]
        )

    @cached_property
    def _evidence(self) -> Evidence:
        """Both runs' calls, since a tool that runs commands is known by what it was given."""
        run, golden = self._run, self._golden
        both = evolve(run, turns=golden.turns + run.turns, tools=golden.tools | run.tools)
        return Evidence(both)
