"""The process of one chat. After its task, each command is a message, or null for the end."""

import base64
import tempfile
from pathlib import Path
from typing import Any

from attrs import evolve

from replaykit._authoring.draft import DraftSession
from replaykit._authoring.record import AgentRaised, Chat, Upload, file_parameters, other_parameters
from replaykit._errors import ReplaykitError
from replaykit._replay.targets import find_target
from replaykit._run.model import Run, ToolCall, Turn
from replaykit._server.channel import Channel, import_limit
from replaykit._suite.project import Project
from replaykit._suite.recordings import pack_run


class _Worker:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._tell = channel.tell

    def work(self, agent: str, root: str, draft_name: str) -> None:
        project = Project.find(root)
        draft = DraftSession(draft_name, project, force=False)
        draft.on_call = self._tell_call
        with import_limit(project):
            chat = Chat(draft, find_target(agent, project))
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as uploads, chat.opened():
            self._tell(
                "opened",
                parameters=other_parameters(chat.target),
                file_parameters=file_parameters(chat.target),
            )
            while (message := self._channel.next_command()) is not None:
                try:
                    _take_turn(chat, Path(uploads), **message)
                except AgentRaised:
                    break
                except ReplaykitError as error:
                    self._tell("refused", text=str(error))
                else:
                    self._tell_run("turn", draft)
        # Once more, because work that the agent left running has been waited for by now.
        self._tell_run("closed", draft)

    def _tell_call(self, call: ToolCall) -> None:
        alone = Run((Turn(tool_calls=(evolve(call, turn=1, batch=1),)),))
        self._tell("call", packed=_as_text(alone))

    def _tell_run(self, event: str, draft: DraftSession) -> None:
        self._tell(event, packed=_as_text(draft.run()), spoilt=draft.spoilt)


def _take_turn(
    chat: Chat, uploads: Path, message: str | None, payload: Any, files: list[dict[str, str]]
) -> None:
    if payload is not None:
        chat.set_payload(payload)
    chat.attach([_stored(uploads, **file) for file in files])
    chat.say(message)


def _stored(uploads: Path, name: str, content: str, parameter: str | None) -> Upload:
    """Each file has a folder of its own, so that it can keep its name."""
    path = Path(tempfile.mkdtemp(dir=uploads), name)
    path.write_bytes(base64.b64decode(content))
    return Upload(path, parameter)


def _as_text(run: Run) -> str:
    return base64.b64encode(pack_run(run)).decode()


if __name__ == "__main__":
    _channel = Channel()
    _channel.serve(_Worker(_channel).work)
