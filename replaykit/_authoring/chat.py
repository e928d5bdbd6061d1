"""A conversation with an agent that is recorded as it goes, one message at a time.

The terminal and the Evals page both chat through this. It makes the agent's fixtures, turns each
message into the agent's arguments, and keeps the history that the agent expects back. The tools
really execute, and all that happens is written to a draft.
"""

import sysconfig
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from replaykit._authoring.arguments import (
    Upload,
    file_arguments,
    is_required,
    other_parameters,
    payload_arguments,
)
from replaykit._authoring.draft import DraftScope
from replaykit._errors import RecordingError
from replaykit._replay.driving.composer import Composer
from replaykit._replay.driving.conversation import Conversation, InputsDoNotFit, describe
from replaykit._replay.driving.loop import SharedLoop
from replaykit._replay.driving.targets import Target
from replaykit._replay.driving.task import AgentTask
from replaykit._runs.model import Turn


class AgentRaised(RecordingError):
    """The conversation cannot go on. The turn that raised is the draft's last."""

    def __init__(
        self, text: str, place: traceback.FrameSummary | None, wants_fixture: str | None
    ) -> None:
        super().__init__(text)
        self.place = place
        """The last line of the user's own code that the exception came through."""
        self.wants_fixture = wants_fixture
        """What a framework's agent also takes, if the lack of it may be why it raised."""


class Chat:
    def __init__(self, draft: DraftScope, target: Target) -> None:
        self.target = target
        self._draft = draft
        self._composer = Composer(target.spec)
        self._conversation = Conversation(target, draft, AgentTask(SharedLoop()))
        self._exits = ExitStack()
        self._payload: dict[str, Any] = {}
        self._files: dict[str, Any] = {}

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Inside the block, the agent's fixtures exist and the draft listens."""
        with self._exits, self._draft.listening(), self._conversation:
            yield

    def set_payload(self, data: Any) -> None:
        """The agent's other arguments, for every turn from now on."""
        self._payload = payload_arguments(data, self.target)

    def attach(self, uploads: Sequence[Upload]) -> None:
        """Files for the next turn. Later turns get them only if the agent cannot do without."""
        self._files |= file_arguments(uploads, self.target, self._exits)

    @property
    def needs_text(self) -> bool:
        """Whether a turn takes a message, beside the payload and the files."""
        spec, given = self.target.spec, {*self._payload, *self._files}
        path = spec.message_path or ""
        if path.partition(".")[0] in given:
            return False
        return bool(spec.message) or (
            path in spec.signature.named and is_required(path, self.target)
        )

    def say(self, text: str | None) -> Turn:
        """Take a turn, and give it as it was recorded."""
        if not self._draft.run().turns:  # A message that did not fit is no part of the history.
            self._composer = Composer(self.target.spec)
        inputs = self._composer.inputs(text, self._payload | self._files)
        try:
            result = self._conversation.take_turn(inputs)
        except InputsDoNotFit:
            raise
        except (Exception, SystemExit) as error:
            number, cause = len(self._draft.run().turns), self._draft.redact(describe(error))
            raise AgentRaised(
                f"in turn {number}, the agent raised {cause}",
                _own_frame(error),
                self._wanted(error),
            ) from error
        self._composer.heard(text, inputs, result, self._draft.unredacted().output)
        self._files = {n: file for n, file in self._files.items() if is_required(n, self.target)}
        return self._draft.run().turns[-1]

    def _wanted(self, error: BaseException) -> str | None:
        """Code that expects an object as its context or deps finds None, or a payload's dict."""
        if not self.target.spec.object_path or not isinstance(error, AttributeError):
            return None
        if str(error).startswith(("'NoneType' object", "'dict' object")):
            return next(iter(other_parameters(self.target)), None)
        return None


def _own_frame(error: BaseException) -> traceback.FrameSummary | None:
    libraries = [Path(sysconfig.get_path(kind)) for kind in ("stdlib", "purelib")]
    libraries.append(Path(__file__).parents[1])
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = Path(frame.filename)
        if file.is_file() and not any(map(file.is_relative_to, libraries)):
            return frame
    return None
