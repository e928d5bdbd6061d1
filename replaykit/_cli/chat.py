"""Talk to an agent from the terminal, showing its tool calls as they happen."""

import sys
import sysconfig
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from replaykit._authoring.draft import DraftScope
from replaykit._cli.common import note, say
from replaykit._cli.given import file_arguments, payload_arguments
from replaykit._errors import RecordingError, UsageError
from replaykit._replay.driving.composer import Composer
from replaykit._replay.driving.conversation import Conversation, InputsDoNotFit, describe
from replaykit._replay.driving.lane import Lane, as_raised, without_loop
from replaykit._replay.driving.loop import SharedLoop
from replaykit._replay.driving.targets import Agent, find_target
from replaykit._runs.values.tree import plain, text_of
from replaykit._store.project import Project
from replaykit._views.terminal import call_line, nearby


class Chat:
    def __init__(
        self,
        draft: DraftScope,
        agent: Agent | None,
        project: Project,
        files: Sequence[str] = (),
        payload: str | None = None,
    ) -> None:
        self._draft = draft
        self._target = find_target(agent, project)
        self._composer = Composer(self._target.spec)
        self._files = files
        self._has_input = payload is not None or bool(files)
        self._payload = payload_arguments(payload, self._target)
        draft.on_call = lambda call: say(f"  {call_line(call)}", dim=True)

    def hold(self, messages: Sequence[str]) -> None:
        """Take a turn for each message. With none, ask the user for them."""
        if rescue := self._draft.rescue:
            note(f"An unfinished recording will be replaced by the first turn. {rescue}")
        with ExitStack() as exits:
            files = file_arguments(self._files, self._target, exits)
            exits.enter_context(self._draft.listening())
            without_loop(self._converse(messages, files))

    async def _converse(self, messages: Sequence[str], files: dict[str, Any]) -> None:
        async with Conversation(self._target, self._draft, Lane(SharedLoop())) as conversation:
            try:
                for text in self._texts(messages, {*self._payload, *files}):
                    await self._take_turn(conversation, text, self._payload | files)
                    files = {n: file for n, file in files.items() if self._is_required(n)}
            except KeyboardInterrupt:
                note(f"\n{self._draft.rescue}")
                raise

    def _texts(self, messages: Sequence[str], given: set[str]) -> Iterator[str | None]:
        spec = self._target.spec
        path = spec.message_path or ""
        wants_text = spec.message or (path in spec.signature.named and self._is_required(path))
        if not messages and self._has_input and (not wants_text or path.partition(".")[0] in given):
            yield None
            return
        if not messages and sys.stdin.isatty():
            note(f"Talk to {spec.name}. Its tools really execute. An empty line ends and saves.")
        text = None
        for text in messages or _typed_lines():
            if messages or not sys.stdin.isatty():
                say(f"you> {self._draft.redact(text)}", bold=True)
            yield text
        if text is None:
            raise RecordingError(
                f"{self._draft.name} was not saved: there was no message. "
                "Type one, or use -m or --payload."
            )

    async def _take_turn(
        self, conversation: Conversation, text: str | None, given: dict[str, Any]
    ) -> None:
        inputs = self._composer.inputs(text, given)
        try:
            result = await conversation.take_turn(inputs)
        except InputsDoNotFit:
            raise
        except (Exception, SystemExit) as error:
            number = len(self._draft.run().turns)
            raise RecordingError(
                f"{self._draft.name} was not saved: in turn {number}, the agent raised "
                f"{self._draft.redact(describe(error))}\n"
                f"{_place(as_raised(error))}{self._draft.rescue}".strip()
            ) from error
        self._composer.heard(text, inputs, result, self._draft.unredacted().output)
        say(f"agent> {text_of(plain(self._draft.run().turns[-1].reply))}")

    def _is_required(self, name: str) -> bool:
        parameter = self._target.spec.signature.named[name]
        return parameter.default is parameter.empty


def _place(error: BaseException) -> str:
    """The last line of the user's own code that the error came through."""
    libraries = [Path(sysconfig.get_path(kind)) for kind in ("stdlib", "purelib")]
    libraries.append(Path(__file__).parents[1])
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = Path(frame.filename)
        if file.is_file() and not any(map(file.is_relative_to, libraries)):
            return f"  at {nearby(file)}, line {frame.lineno}, in {frame.name}\n"
    return ""


def _typed_lines() -> Iterator[str]:
    """At a terminal an empty line ends the chat. In piped text it is only an empty line."""
    if not sys.stdin.isatty():
        try:
            for line in sys.stdin.buffer:
                if text := line.decode("utf-8-sig").strip():
                    yield text
        except UnicodeDecodeError:
            raise UsageError("The piped messages are not UTF-8 text. Send them as UTF-8.") from None
        return
    try:
        while text := input("you> ").strip():
            yield text
    except EOFError:
        say()
