"""What a trial may execute, and where the other answers come from.

A *source* is something that may answer a tool call: the scenario's fake, the recording, the real
tool. A mode is a list of sources for reads, another for writes, and a word on whether the model is
real. The first source that has an answer gives it, and `sources.py` has the code of each. Options
such as `reads` and `learn` only reorder a list.

No list can make a write execute. Each source that lets a tool run asks the trial's `Guard` first,
and that depends on the mode's name and on the tools' declarations alone.
"""

import os
import tempfile
from enum import Enum

from attrs import evolve, frozen

from replaykit._intercept.guard import Guard
from replaykit._options import Mode, Reads, User
from replaykit._suite.project import DeclaredEffect
from replaykit._suite.scenario import Scenario


class Source(Enum):
    """Where the answer to one tool call came from."""

    SCENARIO = "the scenario excludes or fakes the tool"
    LOCAL = "the real tool, which is declared to touch nothing outside the trial"
    INNER_READ = "the real tool, because a real read has called it"
    EARLIER_TURN = "the golden's call, in a turn before the first one that is tested"
    REAL = "the real tool"
    RECORDED_READ = "a recorded call with the same arguments, at the same point among the writes"
    LEARNED = "a real answer that an earlier replay stored"
    REWORDED = "a recorded search in other words"
    UNAVAILABLE = "an error that says that there is no answer"
    RECORDED_WRITE = "the recorded call with the same arguments, or else the nearest success"
    MADE_UP = "a bland value of the tool's return type"
    RECORDED_PATH = "the next recorded call to the tool"
    REFUSED = "an error that ends the trial"


@frozen
class Sources:
    """The sources of one mode, in the order in which they are asked."""

    reads: tuple[Source, ...]
    writes: tuple[Source, ...]
    has_real_model: bool = True

    def preferring_real_reads(self, over: Source) -> "Sources":
        """Return these with the real tool moved before another source of reads."""
        reads: list[Source] = [each for each in self.reads if each is not Source.REAL]
        reads.insert(reads.index(over), Source.REAL)
        return evolve(self, reads=tuple(reads))


_LIVE = Source.SCENARIO, Source.REAL, Source.RECORDED_PATH, Source.REFUSED
_PATH = Source.SCENARIO, Source.LOCAL, Source.RECORDED_PATH, Source.REFUSED
_SAFE_READS = (
    Source.SCENARIO,
    Source.LOCAL,
    Source.INNER_READ,
    Source.EARLIER_TURN,
    # The world has moved on since the golden, whose refund has been paid. So this comes first.
    Source.RECORDED_READ,
    Source.LEARNED,
    Source.REAL,
    Source.REWORDED,
    Source.UNAVAILABLE,
)
_SAFE_WRITES = Source.SCENARIO, Source.LOCAL, Source.RECORDED_WRITE, Source.MADE_UP

SOURCES: dict[Mode, Sources] = {
    "live": Sources(reads=_LIVE, writes=_LIVE),
    "safe": Sources(reads=_SAFE_READS, writes=_SAFE_WRITES),
    "dry": Sources(reads=_PATH, writes=_PATH),
    "offline": Sources(reads=_PATH, writes=_PATH, has_real_model=False),
}


@frozen(kw_only=True)
class Policy:
    """The mode of one scenario's trials, with the options that bear on it."""

    mode: Mode
    effects: dict[str, DeclaredEffect]
    """Those that the project's settings declare."""
    reads: Reads = "real"
    learn: bool = False
    guard_writes: bool = True
    has_judge: bool = False
    """Whether a judge is likely to be found, which could excuse a write that code doubts."""
    user: User = "scripted"
    from_turn: int = 1
    """The turns before it are served, model and all."""

    @property
    def sources(self) -> Sources:
        sources = SOURCES[self.mode]
        if self.mode == "safe" and self.reads == "fresh":
            return sources.preferring_real_reads(over=Source.RECORDED_READ)
        if self.mode == "safe" and self.learn:
            return sources.preferring_real_reads(over=Source.LEARNED)
        return sources

    @property
    def is_adaptive(self) -> bool:
        """Whether a model plays the user. Offline, none is asked."""
        return self.user == "adaptive" and self.sources.has_real_model

    @property
    def withholds_writes(self) -> bool:
        return self.mode != "live"

    @property
    def follows_the_path(self) -> bool:
        """Whether a call that the golden has no answer for fails the trial."""
        return self.mode in ("dry", "offline")

    def may_withhold(self, guard: Guard) -> bool:
        """Check whether a trial under that guard counts on some tool not executing."""
        return self.withholds_writes or self.guard_writes or bool(guard.withheld)

    def guard(self, scenario: Scenario) -> Guard:
        """Make a new guard, for one trial or for one import of the agent."""
        withheld, permitted = [], []
        for name, setting in scenario.tools.items():
            if setting.is_withheld:
                withheld.append(scenario.current_name(name))
            elif setting.use == "real":
                permitted.append(scenario.current_name(name))
        return Guard(
            refusals_file=os.path.join(tempfile.gettempdir(), f"replaykit-{os.urandom(16).hex()}"),
            withholds_writes=self.withholds_writes,
            runs_reads=self.reads != "recorded" and not self.follows_the_path,
            effects=self.effects,
            withheld=withheld,
            permitted=permitted,
        )
