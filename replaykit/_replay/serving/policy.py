"""What a trial may execute, and how the rest is served.

| Mode | Reads | Writes |
|---|---|---|
| live | real | real |
| safe | recorded, or else real if they are declared | served |
| dry, offline | served | served |
"""

import os
import tempfile

from attrs import frozen

from replaykit._instrument.guard import Guard
from replaykit._reports.scenario import Scenario, User
from replaykit._store.project import DeclaredEffect, Reads
from replaykit.criteria._evaluate import Mode


@frozen(kw_only=True)
class Policy:
    mode: Mode
    effects: dict[str, DeclaredEffect]
    """Those that the project's settings declare."""
    reads: Reads = "real"
    learn: bool = False
    guard_writes: bool = True
    user: User = "scripted"
    from_turn: int = 1
    """The turns before it are served, model and all."""

    @property
    def is_adaptive(self) -> bool:
        """Whether a model plays the user. Offline, none is asked."""
        return self.user == "adaptive" and self.mode != "offline"

    @property
    def withholds_writes(self) -> bool:
        return self.mode != "live"

    @property
    def follows_the_path(self) -> bool:
        """Whether a call that the golden has no answer for fails the trial."""
        return self.mode in ("dry", "offline")

    @property
    def prefers_real_reads(self) -> bool:
        """Whether a declared read executes even if its answer is recorded."""
        return self.reads == "fresh"

    def may_withhold(self, guard: Guard) -> bool:
        """Whether a trial under that guard counts on some tool not executing."""
        return self.withholds_writes or self.guard_writes or bool(guard.withheld)

    def guard(self, scenario: Scenario) -> Guard:
        """A new one, for one trial or one import."""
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
