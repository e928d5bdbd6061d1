"""Who speaks for the user in a trial, where no model does. For one that does, see `adaptive_user`.

A `ScriptedUser` says what was recorded or written, word for word and whatever the agent asks. An
`OfflineUser` does so too, unless the agent takes the path of an accepted trial in which a model
played the user. It then says what that model said.
"""

from collections.abc import Callable, Sequence

from attrs import frozen

from replaykit._run.model import Run


@frozen
class Message:
    """What the user says next."""

    covers: tuple[int, ...]
    """The recorded turns that it stands for, counted from 1. Their other inputs go with it."""
    text: str | None = None
    """With none, the one turn that it covers is sent as it was recorded."""


class ScriptedUser:
    """Sends the recorded or written messages in order, whatever the agent replies."""

    def __init__(self, basis: Run) -> None:
        self.covers: list[tuple[int, ...]] = []
        """For each turn so far, the recorded ones that it covers. Empty while it is the script."""
        self._basis = basis

    def next_message(self, turns: int) -> Message | None:
        """Return what to say once the agent has answered so many turns, or None to leave."""
        return Message((turns + 1,)) if turns < len(self._basis.turns) else None


class OfflineUser(ScriptedUser):
    """Sends the messages of whichever recorded run the agent is following.

    *served* returns the recorded run from which the model's last response came.
    """

    def __init__(
        self, runs: Sequence[Run], so_far: Callable[[], Run], served: Callable[[], Run]
    ) -> None:
        super().__init__(runs[0])
        self._runs = runs
        self._so_far = so_far
        self._served = served

    def next_message(self, turns: int) -> Message | None:
        followed = self._followed() if turns else self._basis
        if not followed.is_adaptive:
            self.covers = []
            return super().next_message(turns)
        self.covers = [turn.covers or () for turn in followed.turns[: turns + 1]]
        if turns >= len(followed.turns):
            return None
        return Message(self.covers[turns], followed.turns[turns].message)

    def _followed(self) -> Run:
        """Return the recorded run that has had the same conversation so far.

        If a reply differs, as by a time or an id, it is the run that answered for the model.
        """
        so_far = _said(self._so_far())
        for run in (self._served(), *self._runs):
            if _said(run)[: len(so_far)] == so_far:
                return run
        return self._served()


def _said(run: Run) -> list[object]:
    return [(turn.message, turn.reply) for turn in run.turns]
