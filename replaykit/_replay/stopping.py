"""A run that can be stopped.

An agent may catch any exception, so raising one is never enough to end its trial. The reason is
noted here first. From then on no tool executes and no model answers, whatever the agent does.
"""

from replaykit._intercept.guard import Guard
from replaykit._session.session import RecordingSession
from replaykit._suite.project import Settings
from replaykit.criteria._verdict import Fault, Mismatch, Position, Status


class TrialOver(BaseException):
    """Ends an agent that goes on after its trial has been stopped, even one that catches all."""


class StoppableSession(RecordingSession):
    """A recording session under a guard, which keeps the first reason why it had to stop."""

    guard: Guard

    def __init__(self, settings: Settings, guard: Guard) -> None:
        super().__init__(settings)
        self.guard = guard
        self.stopped: Fault | None = None
        """Why the trial could not go on."""
        self.watch_unwrapped_io()  # Also in a live trial, for the golden that it may become.
        if guard.withholds_writes:
            self.refuse_unwrapped()

    def refuse_unwrapped(self) -> None:
        """Stop the trial, from now on, at any connection or program that is not allowed."""
        if self.net:
            self.net.start_refusing(lambda why: self.stop(why, "error"))

    def stop(
        self,
        headline: str,
        status: Status,
        position: Position | None = None,
        mismatches: tuple[Mismatch, ...] = (),
    ) -> None:
        position = position or Position.gap(self.call_count)
        self.stop_for(Fault(headline, mismatches, position, status))

    def stop_for(self, fault: Fault) -> None:
        """Stop the trial. Only the first reason counts, and none after the trial's end."""
        with self._lock:
            if not self.stopped and not self.closed:
                self.stopped = fault
