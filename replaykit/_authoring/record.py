"""`replaykit.record`: make a scenario from a conversation.

Either the caller calls the agent inside the block, or we do, one message at a time, in a `Chat`.
The terminal and the Evals page chat too. In both cases the tools really execute, and all that
happens is written to a draft.
"""

import io
import json
import sysconfig
import traceback
import typing
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from replaykit._authoring.cautions import (
    cautions,
    invented_values,
    missed_calls,
    refused_in_replays,
)
from replaykit._authoring.draft import DraftSession
from replaykit._authoring.refine import refine_recorded
from replaykit._errors import (
    BlindSpotWarning,
    RecordingError,
    ReplaykitWarning,
    UsageError,
    suggestion,
)
from replaykit._intercept.specs import WORKSPACE
from replaykit._options import FilePath
from replaykit._remedies import Remedy
from replaykit._replay.advice import blind_spots
from replaykit._replay.conversation import Conversation, InputsDoNotFit, describe
from replaykit._replay.event_loop import AgentTask, SharedLoop
from replaykit._replay.inputs import Composer
from replaykit._replay.targets import Agent, Target, find_target
from replaykit._run.encode import UploadName
from replaykit._run.model import Run, Turn
from replaykit._suite.files import read_text
from replaykit._suite.project import Project, Root
from replaykit._suite.scenario import Scenario

_BINARY = (typing.BinaryIO, typing.IO, io.BufferedReader, io.BytesIO)
_TEXT = (typing.TextIO, io.TextIOWrapper, io.StringIO)


@contextmanager
def record(
    name: str,
    *,
    root: Root = None,
    force: bool = False,
    agent: Agent | None = None,
    refine: bool | None = None,
    workspace: FilePath | None = None,
    verify: str | None = None,
) -> Iterator["Recording"]:
    """Record each call to an agent inside the block as a turn, and save them as a scenario.

    The tools really execute. The scenario is saved if the block ends without an exception, and is
    then the `scenario` of the object that `with` gives.

    Args:
        name: What to call the scenario.
        root: The folder of scenarios. By default, `recordings` in the project.
        force: Replace the golden of an existing scenario. The user's own criteria stay.
        agent: A framework's agent, a function or an import path, to talk to with `say`.
        refine: Have the judge's model write down what counts. By default, the `refine` setting.
        workspace: A folder. The agent works in a copy, and the files that it changes are checked.
        verify: A shell command that must succeed in that copy after the last turn.
    """
    project = Project.find(root)
    draft = DraftSession(name, project, force)
    draft.copy_workspace(workspace, verify)
    chat = None if agent is None else Chat(draft, find_target(agent, project))
    recording = Recording(draft, chat)
    with chat.opened() if chat else draft.listening():
        yield recording
    recording.scenario = draft.save_recorded()
    if project.settings.refine if refine is None else refine:
        recording.scenario, refined = refine_recorded(project, recording.scenario)
        if refined.notes:
            text = "\n  ".join([f"On refining {name}:", *refined.notes])
            warnings.warn(text, ReplaykitWarning, stacklevel=3)
    scenario = recording.scenario
    unseen = [f"{name}: {spot}" for spot in blind_spots(scenario.basis)]
    unseen += refused_in_replays(scenario, project.settings.allow_unwrapped)
    unseen += missed_calls(name, draft.missed)
    for caution in dict.fromkeys([*cautions(scenario), *invented_values(scenario), *unseen]):
        category = BlindSpotWarning if caution in unseen else ReplaykitWarning
        warnings.warn(caution, category, stacklevel=3)


class Recording:
    """A conversation that is being recorded."""

    def __init__(self, draft: DraftSession, chat: "Chat | None") -> None:
        self.scenario: Scenario | None = None
        """The scenario, once it has been saved."""
        self._draft = draft
        self._chat = chat

    @property
    def run(self) -> Run:
        """What has been recorded so far."""
        return self._draft.run()

    @property
    def workspace(self) -> Path:
        """The copy of the workspace, to pass to an agent that you call yourself."""
        if self._draft.working_folder is None:
            raise UsageError("To have a workspace, name it: replaykit.record(name, workspace=...).")
        return self._draft.working_folder

    def say(self, message: str) -> Any:
        """Take a turn with the agent that `record` was given, and return its reply."""
        if self._chat is None:
            raise UsageError(
                "To send a message, name the agent: replaykit.record(name, agent=...)."
            )
        return self._chat.say(message).output


# A chat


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


class Upload(NamedTuple):
    """A file to give to the agent."""

    path: Path
    parameter: str | None = None
    """With none, the only one that takes a file."""


class Chat:
    """A conversation with an agent, which is recorded as it goes.

    It makes the agent's fixtures, turns each message into the agent's arguments, and keeps the
    history that the agent expects back.
    """

    def __init__(self, draft: DraftSession, target: Target) -> None:
        self._conversation = Conversation(target, draft, AgentTask(SharedLoop()))
        self.target = self._conversation.target
        self._draft = draft
        self._composer = Composer(target.spec)
        self._exits = ExitStack()
        self._payload: dict[str, Any] = {}
        self._files: dict[str, list[Path]] = {}

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Make the agent's fixtures, and record the turns that are taken in the block."""
        with self._exits, self._draft.listening(), self._conversation:
            yield

    def set_payload(self, data: Any, typed: Mapping[str, str] | None = None) -> None:
        """Set the agent's other arguments, for every turn from now on.

        They come as JSON *data*, or by name as the texts that someone has *typed* into a form.
        """
        self._payload = {} if data is None else _payload_arguments(data, self.target)
        self._payload |= _typed_arguments(typed or {}, self.target)

    def attach(self, uploads: Sequence[Upload]) -> None:
        """Add files for the next turn. Later turns get them only if the agent requires them."""
        self._files |= _files_by_parameter(uploads, self.target)

    @property
    def needs_text(self) -> bool:
        """Whether a turn takes a message, beside the payload and the files."""
        spec, given = self.target.spec, {*self._payload, *self._files}
        path = spec.message_path or ""
        if path.partition(".")[0] in given:
            return False
        if spec.object_path and path in spec.signature.defaults:  # It may be a graph's input.
            return given <= spec.signature.named.keys()
        return bool(spec.message) or (
            path in spec.signature.named and is_required(path, self.target)
        )

    def say(self, text: str | None, uploads: Sequence[Upload] = ()) -> Turn:
        """Take a turn, and return it as it was recorded.

        If the text or the *uploads* do not fit the agent, nothing of them is left for later turns.
        """
        files = self._files | _files_by_parameter(uploads, self.target)
        # They are opened for each turn, as the agent may have read one to its end, or closed it.
        opened = {n: _as_argument(n, paths, self.target, self._exits) for n, paths in files.items()}
        self._composer.forget_unanswered()
        inputs = self._composer.inputs(text, self._payload | opened)
        try:
            result = self._conversation.take_turn(inputs)
        except InputsDoNotFit:
            raise
        except (Exception, SystemExit) as error:
            number, cause = len(self._draft.run().turns), self._draft.redact(describe(error))
            raise AgentRaised(
                f"in turn {number}, the agent raised {cause}",
                _own_frame(error),
                self._missing_fixture(error),
            ) from error
        self._composer.heard(text, inputs, result, self._draft.unredacted().output)
        self._files = {
            name: paths for name, paths in files.items() if is_required(name, self.target)
        }
        return self._draft.redact(self._draft.unredacted().turns[-1])

    def _missing_fixture(self, error: BaseException) -> str | None:
        """Name the parameter whose fixture the agent lacked, if the error points to one.

        Code that expects an object as its context or deps then finds None, or a payload's dict.
        """
        if not self.target.spec.object_path or not isinstance(error, AttributeError):
            return None
        if str(error).startswith(("'NoneType' object", "'dict' object")):
            return next(iter(other_parameters(self.target)), None)
        return None


def _own_frame(error: BaseException) -> traceback.FrameSummary | None:
    """Return the last frame of a traceback that is in the user's own code."""
    libraries = [Path(sysconfig.get_path(kind)) for kind in ("stdlib", "purelib")]
    libraries.append(Path(__file__).parents[1])
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = Path(frame.filename)
        if file.is_file() and not any(map(file.is_relative_to, libraries)):
            return frame
    return None


# Fitting a payload and uploaded files to an agent's parameters
#
# Someone who chats with an agent has JSON data and files, and the agent has typed parameters. These
# functions choose the parameter where that is clear, and give a file in the form that the
# parameter's type asks for: a path, bytes, or an open file.


def _payload_arguments(data: Any, target: Target) -> dict[str, Any]:
    """Turn a payload into arguments by name.

    An object names the arguments. Anything else is the value of the one parameter that is left.
    """
    signature = target.spec.signature
    free = [name for name in _free_parameters(target) if signature.hint(name) is not str]
    required = [name for name in free if is_required(name, target)]
    unknown = []
    if isinstance(data, dict):
        unknown = [key for key in data if not signature.accepts(key)]
        if not unknown and (data or not required):
            return data
    candidates = required or free
    if len(candidates) != 1:
        hint = suggestion(unknown[0] if unknown else "", _free_parameters(target))
        raise UsageError(
            f"The payload must be an object of {target.spec.name}'s parameters. {hint}"
        )
    return {candidates[0]: data}


def _typed_arguments(texts: Mapping[str, str], target: Target) -> dict[str, Any]:
    """Turn texts into arguments. One is read as JSON only if its parameter takes no text."""
    arguments: dict[str, Any] = {}
    for name, text in texts.items():
        _require_parameter(name, other_parameters(target), target)
        arguments[name] = text
        if target.spec.signature.hint(name) not in (str, str | None, Any):
            with suppress(ValueError):
                arguments[name] = json.loads(text)
    return arguments


def _files_by_parameter(uploads: Sequence[Upload], target: Target) -> dict[str, list[Path]]:
    """Choose the parameter for each file."""
    files: dict[str, list[Path]] = {}
    for path, parameter in uploads:
        name = parameter or _only_file_parameter(target)
        _require_parameter(name, file_parameters(target), target)
        if name in files and not _takes_several(name, target):
            raise UsageError(f"{name} takes one file. Give the other to another parameter.")
        files.setdefault(name, []).append(path)
    return files


def _require_parameter(name: str, likely: list[str], target: Target) -> None:
    if name not in target.spec.signature.named:
        hint = suggestion(name, likely)
        raise UsageError(f"{target.spec.name} has no parameter {name!r}. {hint}")


def _as_argument(name: str, paths: list[Path], target: Target, exits: ExitStack) -> Any:
    """Return a parameter's files as it takes them. Open ones stay so until *exits* closes."""
    hints = hint_parts(target.spec.signature.hint(name))
    files = [_as_hinted(path, hints, exits) for path in paths]
    return files if _takes_several(name, target) else files[0]


def _takes_several(name: str, target: Target) -> bool:
    return bool({list, Sequence} & set(hint_parts(target.spec.signature.hint(name))))


def takes_file(name: str, target: Target) -> bool:
    """Check whether a parameter has a file's type."""
    return bool({Path, bytes, *_BINARY, *_TEXT} & set(hint_parts(target.spec.signature.hint(name))))


def file_parameters(target: Target) -> list[str]:
    """Name the parameters that have a file's type or, if none has, all that could take one."""
    free = other_parameters(target)
    return [name for name in free if takes_file(name, target)] or free


def other_parameters(target: Target) -> list[str]:
    """Name the parameters that a payload or a file can fill."""
    return [name for name in _free_parameters(target) if name != target.spec.message_path]


def is_required(name: str, target: Target) -> bool:
    parameter = target.spec.signature.named[name]
    return parameter.default is parameter.empty


def _only_file_parameter(target: Target) -> str:
    candidates = file_parameters(target)
    if len(candidates) != 1:
        raise UsageError(
            f"Which parameter takes the file? {suggestion('', candidates)}",
            Remedy("name file parameter"),
        )
    return candidates[0]


def _as_hinted(path: Path, hints: list[Any], exits: ExitStack) -> Any:
    """Return a file in the form that a parameter's type *hints* ask for."""
    if Path in hints or hints == [Any]:
        return path
    if set(_TEXT) & set(hints) or {typing.IO, str} <= set(hints):
        read_text(path)  # So that another encoding is reported now, and not by the agent.
        return exits.enter_context(path.open(encoding="utf-8-sig"))
    if set(_BINARY) & set(hints):
        return exits.enter_context(path.open("rb"))
    if bytes in hints:
        return path.read_bytes()
    return UploadName(path) if str in hints else path


def hint_parts(hint: Any) -> list[Any]:
    """List the types in a hint: `list[Path] | None` is made of list, Path and None."""
    inner = [part for each in typing.get_args(hint) for part in hint_parts(each)]
    return [typing.get_origin(hint) or hint, *inner]


def _free_parameters(target: Target) -> list[str]:
    """Name the agent's parameters, except for fixtures, the history and the thread."""
    spec = target.spec
    taken = {*target.fixtures, *spec.ignore, spec.history, spec.thread}
    if spec.object_path:  # Only a scenario gives a framework's agent a workspace.
        taken.add(WORKSPACE)
    return [name for name in spec.signature.named if name not in taken]
