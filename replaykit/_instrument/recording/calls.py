"""One call of a tool, while it is happening.

The log is the call's watch. It gets the arguments already encoded, and encodes each chunk and the
result as they pass, so that nothing that the agent later does to those objects changes the record.
"""

from collections.abc import Callable
from typing import Any, Literal

from attrs import evolve

from replaykit._instrument import clock
from replaykit._instrument.active import Strand, Watch
from replaykit._instrument.harmless import Keeper, harmless
from replaykit._instrument.specs import ToolSpec
from replaykit._runs.model import ToolCall
from replaykit._runs.values.classes import name_of
from replaykit._runs.values.encode import encode
from replaykit._runs.values.tree import Tree, Typed


class CallLog(Watch):
    def __init__(
        self,
        keeper: Keeper,
        caller: Strand,
        tool: ToolSpec,
        opening: ToolCall,
        on_end: Callable[["CallLog", Tree], None],
    ) -> None:
        self.keeper = keeper
        self.tool = tool
        self.is_inner = caller.inside_tool
        """Whether another tool made this call."""
        self.memberships = caller.memberships()
        self.index = -1
        """Its place in the run's calls. An inner call has that of the latest outer one."""
        self.overlaps = 0
        """The index of the turn's earliest call that was still running when this one began."""
        self.ended = False
        self.is_served = False
        # What a local tool calls must be served in a dry run, so that is no inner call.
        inside = self.is_inner or tool.effect != "local"
        super().__init__(Strand(caller.scope, caller.turn, inside, self.memberships))
        self._may_intrude = caller.scope.may_intrude
        self._call = opening
        """It is replaced whole when the call ends, because another thread may be reading it."""
        self._on_end = on_end
        self._chunks: list[Tree] = []
        self._started = clock.now()

    @property
    def arguments(self) -> dict[str, Tree]:
        return self._call.arguments

    def call(self, batch: int = 1) -> ToolCall:
        """The call as it stands now."""
        if self.is_inner or self.is_served or batch != self._call.batch:
            within = self.index if self.is_inner else None
            return evolve(self._call, batch=batch, within=within, served=self.is_served)
        return self._call

    @harmless
    def yielded(self, chunk: Any) -> None:
        if self.keeper.keeps(None):
            self._chunks.append(encode(chunk, budget=self.keeper.budget))

    def returned(self, value: Any) -> Any:
        subclient = self.tool.subclient(value) if self.tool.subclient else None
        self._end(value, None, subclient is not None)
        if subclient is None:
            return value
        if not self._may_intrude:
            self.keeper.spoil(f"{self.tool.name} returned a client, whose calls are not seen")
            return value
        return subclient

    def raised(self, error: BaseException) -> None:
        self._end(None, error, False)

    @harmless
    def _end(self, value: Any, error: BaseException | None, is_client: bool) -> None:
        self.ended = True
        budget = self.keeper.budget
        if is_client:
            outcome = Typed("client", name_of(type(value)), None)
        else:
            outcome = encode(value, budget=budget)
        raised = encode(error, budget=budget) if isinstance(error, Exception) else None
        opening = self._call
        self._call = ToolCall(
            opening.name,
            opening.arguments,
            outcome=self._chunks if "stream" in self.delivery else outcome,
            raised=raised,
            defaults=opening.defaults,
            delivery=self.delivery,
            finished=error is None or raised is not None,
            turn=opening.turn,
            seconds=clock.now() - self._started,
        )
        self._on_end(self, outcome)


def outcome_of(error: BaseException | None) -> Literal["ok", "failed", "cancelled"]:
    """How a call went that ended with *error*."""
    if error is None or (isinstance(error, SystemExit) and error.code in (0, None)):
        return "ok"
    if isinstance(error, Exception | SystemExit | KeyboardInterrupt | BaseExceptionGroup):
        return "failed"
    return "cancelled"
