"""Talk to an agent from the terminal, showing its tool calls as they happen."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from replaykit._assist.agents import find_agents
from replaykit._authoring.draft import DraftSession
from replaykit._authoring.record import AgentRaised, Chat, Upload
from replaykit._cli.common import note, read_payload, say
from replaykit._errors import RecordingError, UsageError
from replaykit._replay.targets import Agent, Target, find_target
from replaykit._run.tree import plain, text_of
from replaykit._suite.files import nearby
from replaykit._suite.project import Project
from replaykit._text.facts import some_of
from replaykit._views.terminal import call_line


def hold_chat(
    draft: DraftSession,
    agent: Agent | None,
    project: Project,
    messages: Sequence[str],
    files: Sequence[str] = (),
    payload: str | None = None,
) -> None:
    """Send each message to the agent, and print its replies. With none, read them from stdin."""
    chat = Chat(draft, _find_agent(agent, project))
    draft.on_call = lambda call: say(f"  {call_line(call)}", dim=True)
    if payload is not None:
        chat.set_payload(read_payload(payload))
    if draft.rescue:
        note(
            "An earlier recording of this name was interrupted. Your first message will replace "
            f"it. {draft.rescue}"
        )
    chat.attach([_upload(given, chat.target) for given in files])
    has_input = payload is not None or bool(files)
    is_complete = has_input and not messages and not chat.needs_text
    with chat.opened():
        try:
            for text in [None] if is_complete else _texts(draft, chat.target, messages):
                say(f"agent> {text_of(plain(chat.say(text).reply))}")
        except AgentRaised as error:
            raise RecordingError(_failure(draft, error)) from error.__cause__
        except KeyboardInterrupt:
            note(f"\n{draft.rescue or ''}")
            raise


def _find_agent(agent: Agent | None, project: Project) -> Target:
    """Import the agent, which by default is the project's only one. An error lists the others."""
    if agent is None and len(found := find_agents(project)) == 1:
        [agent] = found
        note(f"Recording {agent}, the only agent found in this project.")
    try:
        return find_target(agent, project)
    except UsageError as error:
        found = find_agents(project)
        if not found or agent in found:
            raise
        raise UsageError(f"{error}\nAgents in this project: {some_of(found)}") from error


def _upload(given: str, target: Target) -> Upload:
    """Parse the value of `--file`, which is `PATH` or `PARAM=PATH`."""
    name, _, rest = given.partition("=")
    is_named = name in target.spec.signature.named and not Path(given).is_file()
    upload = Upload(Path(rest), name) if is_named else Upload(Path(given))
    if not upload.path.is_file():
        raise UsageError(f"--file: there is no file {upload.path}.")
    return upload


def _texts(draft: DraftSession, target: Target, messages: Sequence[str]) -> Iterator[str]:
    """Yield the user's messages, and print those that the terminal has not already shown."""
    is_typed = not messages and sys.stdin.isatty()
    if is_typed:
        note(
            f"Type your messages to the agent ({target.spec.name}). Its tools really execute. "
            "Enter an empty line to finish and save."
        )
    text = None
    for text in messages or _typed_lines():
        if not is_typed:
            say(f"you> {draft.redact(text)}", bold=True)
        yield text
    if text is None:
        raise RecordingError(
            f"{draft.name} was not saved: there was no message. Type one, or use -m or --payload."
        )


def _failure(draft: DraftSession, error: AgentRaised) -> str:
    """Return the message for an agent that raised: where, and how to keep the earlier turns."""
    lines = [f"{draft.name} was not saved: {error}"]
    if frame := error.place:
        lines.append(f"  at {nearby(Path(frame.filename))}, line {frame.lineno}, in {frame.name}")
    if name := error.wants_fixture:
        lines.append(
            f"If the agent needs its {name}, name a class or function that makes it, under "
            f'[tool.replaykit] in pyproject.toml: provide.{name} = "module:name"'
        )
    return "\n".join([*lines, str(draft.rescue or "")]).strip()


def _typed_lines() -> Iterator[str]:
    """Yield the lines of stdin. An empty line ends a typed chat, and is skipped in piped text."""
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
