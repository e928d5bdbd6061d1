"""A chat with the agent, from which a scenario can be made.

The worker sends the whole run after each turn, and the scenario is made of that here. So the
finished turns can still be saved after the agent has raised, or its process has crashed.
"""

import base64

from attrs import evolve
from starlette.exceptions import HTTPException

from replaykit._runs.model import Run, ToolCall
from replaykit._server.processes.child import Child, Children
from replaykit._store.project import Project
from replaykit._store.recordings import unpack_run
from replaykit._views.data import Data, run_data

REAL_TOOLS = (
    "The agent's tools really execute in a chat. A refund is paid, and an e-mail is sent, "
    "just as for a customer."
)
_MOST_OPEN = 5


class ChatProcess(Child):
    def __init__(self, project: Project, agent: str) -> None:
        super().__init__(project, agent)
        self.state = "starting"
        """Then `ready` and `busy` in turn, and in the end `ended` or `failed`."""
        self.run = Run()
        """The turns that have ended."""
        self.asked: str | None = None
        """The message that has no answer yet."""
        self.calls: list[ToolCall] = []
        """The calls that the turn under way has made."""
        self.refusal: str | None = None
        """Why the last message could not be given to the agent."""
        self.spoilt: str | None = None
        """Why the recording cannot be trusted."""
        self.saved_as: str | None = None
        self.draft_name = f"chat-{self.id}"
        self._spawn("chat_worker", {"draft_name": self.draft_name})

    @property
    def is_open(self) -> bool:
        return self.state in ("starting", "ready", "busy")

    @property
    def went_wrong(self) -> bool:
        """Whether a turn raised or was cut short, so that it cannot be a golden."""
        return any(turn.error or turn.partial for turn in self.run.turns)

    def say(self, message: Data) -> None:
        with self._lock:
            if self.state == "busy":
                raise HTTPException(409, "The agent has not answered the last message yet.")
            if not self.is_open or self._is_dismissed:
                raise HTTPException(409, "This chat has ended. Start another.")
            self.state, self.refusal, self.calls = "busy", None, []
            self.asked = self._redactor.redact(message["message"] or "")
            self.events.append(("message", {"text": self.asked}))
            self._command(message)

    def finish(self) -> None:
        """End the conversation in good order, and wait for the last word on what happened in it."""
        with self._lock:
            if self.state == "busy":
                raise HTTPException(409, "The agent is still answering. Wait for it to finish.")
            if self.is_open and not self._is_dismissed:
                self.state = "ended"
                self._command(None)
        if not self.ended.wait(self._project.settings.timeout):
            self.stop()
            self.ended.wait()

    def data(self) -> Data:
        opened = next(iter(self.told("opened")), {})
        return {
            "id": self.id,
            "state": self.state,
            "error": self.error,
            "refusal": self.refusal,
            "notices": [REAL_TOOLS, *(each["text"] for each in self.told("notice"))],
            "parameters": opened.get("parameters", []),
            "file_parameters": opened.get("file_parameters", []),
            "saved_as": self.saved_as,
            "run": run_data(self.run),
        }

    def _hear(self, event: str, data: Data) -> None:
        if event == "call":
            alone = _unpacked(data)
            self.calls += alone.tool_calls
            self.events.append((event, run_data(alone)["turns"][0]["tool_calls"][0]))
        elif event in ("turn", "closed"):
            self._take_run(_unpacked(data), data["spoilt"])
            if event == "turn":
                self.state = "ready"
        else:
            data = self._redactor.redact(data)
            if event == "opened" and self.state == "starting":
                self.state = "ready"
            if event == "refused":
                self.state, self.refusal = "ready", data["text"]
            self.events.append((event, data))

    def _take_run(self, run: Run, spoilt: str | None) -> None:
        known = len(self.run.turns)
        # Under the name that the page has for the agent, which may be an alias.
        self.run, self.spoilt = evolve(run, agent=self.agent), self._redactor.redact(spoilt)
        self.asked, self.calls = None, []
        self.events += [("turn", turn) for turn in run_data(run)["turns"][known:]]

    def _conclude(self, outcome: str) -> None:
        self.state = "failed" if outcome == "failed" or self.went_wrong else "ended"


class Chats(Children[ChatProcess]):
    def start(self, project: Project, agent: str) -> ChatProcess:
        """Each chat holds a process, so the oldest idle ones are ended. They can still be saved."""
        with self._lock:
            self._require_open()
            idle = [chat for chat in self.of(agent) if chat.state == "ready"]
            for chat in idle[_MOST_OPEN - 1 :]:
                chat.stop()
            return self._add(ChatProcess(project, agent))


def _unpacked(data: Data) -> Run:
    return unpack_run(base64.b64decode(data["packed"]), "A chat")
