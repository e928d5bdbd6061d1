"""A recording in progress, and saving it as a scenario's golden.

The tools of a recording really execute, so its turns cannot be had again for free. After each turn
they are written to a *draft* under `.replaykit/`, which `record --from-draft` can save if the
process dies or the save fails.
"""

import io
import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import msgpack
from attrs import evolve

from replaykit._draft.loosen import generate_criteria
from replaykit._draft.rules import effects_of
from replaykit._errors import RecordingError, ScenarioError, UsageError
from replaykit._intercept import guard
from replaykit._intercept.context import Activation, RunContext, Watch
from replaykit._intercept.specs import WORKSPACE, AgentSpec, Args, Kwargs
from replaykit._intercept.wrap import why_unguarded
from replaykit._options import FilePath, Mode
from replaykit._remedies import Remedy
from replaykit._replay.session import refuse_inside_trial
from replaykit._replay.targets import require_workspace_parameter
from replaykit._run.model import Run, ToolCall, all_calls
from replaykit._run.redaction import Redactor
from replaykit._run.stamps import folders_here
from replaykit._run.tree import Tree
from replaykit._session.logs import CallLog
from replaykit._session.session import RecordingSession
from replaykit._session.workspace import WorkspaceCopy
from replaykit._suite.editor import ScenarioEditor, edit_scenario, require_savable
from replaykit._suite.files import MOST_BYTES, read_bytes, write_files, write_synced
from replaykit._suite.project import Project
from replaykit._suite.recordings import pack_run, read_run, unpack_run
from replaykit._suite.scenario import Scenario, ToolSetting
from replaykit._suite.scenario_file import (
    GOLDEN_FILE,
    SAMPLE_FILE,
    SCENARIO_FILE,
    ScenarioFile,
    accepted_files,
    folder_for,
    is_scenario,
    read_scenario,
)
from replaykit._text.names import guess_effect
from replaykit.criteria._files import verify_failure


class DraftSession(RecordingSession):
    """The session of one recording. Making it raises if the name is taken and not forced."""

    def __init__(self, name: str, project: Project, force: bool) -> None:
        refuse_inside_trial("record")
        super().__init__(project.settings)
        self.watch_unwrapped_io()
        self.name = name
        self.missed: set[str] = set()
        """The wrapped tools that ran meanwhile on a thread that is no part of the recording."""
        self.on_call: Callable[[ToolCall], None] | None = None
        self.replaced: Path | None = None
        """Where the scenario's old files are kept, once a save has replaced them."""
        self._project = project
        self._folder = folder_for(project, name)
        self._file = _DraftFile(project, name)
        self._force = force
        self._require_free()
        # If the scenario's file is broken, now is the time to hear of it.
        earlier = self._folder / SCENARIO_FILE
        self._earlier = ScenarioFile.read(earlier).keys if earlier.exists() else None
        self.earlier_agent = self._earlier.agent if self._earlier else None

    def copy_workspace(self, folder: FilePath | None, verify: str | None) -> None:
        """Have the agent work in a copy of a folder. The defaults are the replaced scenario's."""
        stated = None if folder is None else _from_project(Path(folder), self._project)
        if earlier := self._earlier:
            stated = stated or earlier.workspace
            verify = earlier.verify if verify is None else verify
        if stated:
            self.work_in(WorkspaceCopy(stated, verify or None, self._project))
        elif verify:
            raise UsageError("verify needs a workspace to run in.")

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Record the agents that are called in the block, and then wait for their late work."""
        require_savable(self._project, self._folder)
        try:
            with self.workspace or nullcontext():
                with guard.listening(lambda tool: self.missed.add(tool.name)):
                    with Activation(RunContext(self)):
                        yield
                    self.finish_work()
                if self.workspace:
                    self.workspace.inspect(self.settings.timeout)
        finally:
            self.closed = True

    def open_turn(self, agent: AgentSpec, args: Args, kwargs: Kwargs) -> Watch | None:
        if why := why_unguarded():
            self.meet_unguarded(why, live=True)
        if self.working_folder:
            require_workspace_parameter(agent)
            if str(agent.signature.given(args, kwargs).get(WORKSPACE)) != str(self.working_folder):
                raise UsageError(f"Call {agent.name} with the copy: workspace=recording.workspace.")
        return super().open_turn(agent, args, kwargs)

    def meet_unguarded(self, why: str, live: bool) -> None:
        """Spoil the recording, because some tool calls would escape it."""
        if not self.closed:
            self.spoil(why.removesuffix("."))  # First, because the agent may swallow the error.
            raise RecordingError(f"{self.name} was not recorded: {why}")

    def call_ended(self, log: CallLog, outcome: Tree) -> None:
        if self.on_call and not log.is_inner:
            self.on_call(self.redact(log.call()))

    def turn_ended(self) -> None:
        with self._lock:
            run = _whole_turns(self.unredacted())
            # The draft of a run with a workspace waits for `save`, when its edits are known.
            if run.turns and not self.spoilt and not self.closed and not self.workspace:
                self._file.write(run, self.redactor)
            else:
                self.run()  # What is shown next may repeat a secret of this turn's requests.

    @property
    def rescue(self) -> Remedy | None:
        """How to save what is left of a recording that failed, if anything is."""
        action = "save draft over scenario" if self._force else "save draft"
        if self.workspace and self.workspace.outcome:
            action = "save edits over scenario" if self._force else "save edits"
        is_left = self._file.path.exists()
        return Remedy(action, (self.name,), self._project.unusual_root) if is_left else None

    def save_recorded(self) -> Scenario:
        """Save what this session recorded, unless it is spoilt."""
        if self.spoilt:
            raise RecordingError(f"{self.name} was not saved: {self.redact(self.spoilt)}.")
        return self.save(self.run())

    def save_leftover(self, folder: FilePath | None, verify: str | None) -> Scenario:
        """Save the draft that an earlier recording of this name left behind, redacted again.

        A draft with edits needs its workspace *folder* and a *verify* command again. The copy that
        had those edits is gone, so the command first runs in a replay.
        """
        if not self._file.path.exists():
            raise RecordingError(
                f"There is no draft of {self.name!r}: no interrupted recording of that name was "
                "found."
            )
        run = self.redact(self._file.read())
        if run.workspace is None:
            if folder or verify:
                raise UsageError(f"The draft of {self.name!r} was not recorded in a workspace.")
            return self.save(run)
        if folder is None or verify is None:
            raise UsageError(
                f"The draft of {self.name!r} was recorded in a workspace. Give that folder and the "
                'command again, with --workspace and --verify ("" for none).'
            )
        self.copy_workspace(folder, verify)
        with self.workspace or nullcontext():
            return self.save(evolve(run, workspace=evolve(run.workspace, verification=None)))

    def save(self, run: Run, mode: Mode | None = None) -> Scenario:
        """Make *run* the golden. A *mode* is saved with it, to keep it from running live."""
        copies = [("workspace", str(self.working_folder))] if self.working_folder else []
        run = evolve(run, folders=run.folders or (*folders_here(self._project.folder), *copies))
        if run.workspace and run.turns and _whole_turns(run) == run:
            self._file.write(run, self.redactor)
        self._require_whole(run)
        try:
            with edit_scenario(self._folder) as editor:
                if not editor.is_new and not self._force:
                    # The other had the same draft, and has removed it.
                    self._file.write(run, self.redactor)
                    self._force = True
                    why = "another recording has just taken that name."
                    raise RecordingError(f"{self.name} was not saved: {why}", self.rescue)
                editor.back_up(self._project)
                _replace_golden(editor, self.name, run, mode)
                editor.set_keys(verify=None)  # A file that has this alone is not valid.
                editor.set_keys(workspace=self.workspace and self.workspace.folder)
                editor.set_keys(verify=self.workspace and self.workspace.verify)
        except ScenarioError as error:
            raise ScenarioError(str(error), self.rescue) from None
        self.replaced = editor.backup
        self._file.path.unlink(missing_ok=True)
        return read_scenario(self._folder, self._project)

    def _require_free(self) -> None:
        if is_scenario(self._folder) and not self._force:
            raise RecordingError(
                f"The scenario {self.name!r} already exists.", Remedy("replace scenario")
            )

    def _require_whole(self, run: Run) -> None:
        """Raise unless the run has turns, each of them came to its end, and `verify` passed."""
        if not run.turns:
            raise RecordingError(
                f"{self.name} was not saved: it has no turns. "
                "A turn is a call to a function that has @replaykit.agent."
            )
        if (whole := len(_whole_turns(run).turns)) < len(run.turns):
            why = "raised" if run.turns[whole].error else "was cut short"
            raise RecordingError(f"{self.name} was not saved: turn {whole + 1} {why}.", self.rescue)
        if run.workspace and (verified := run.workspace.verification) and not verified.passed:
            why = verify_failure(verified)
            raise RecordingError(f"{self.name} was not saved: {why}", self.rescue)


def _from_project(folder: Path, project: Project) -> str:
    """Return the path of a folder as a scenario states it, so that it holds in any checkout."""
    return Path(os.path.relpath(folder, project.folder)).as_posix()


def _replace_golden(editor: ScenarioEditor, name: str, run: Run, mode: Mode | None) -> None:
    """Make *run* the golden, draft its criteria, and drop the runs that belong to the old one."""
    stated = editor.file.keys
    # The effects and names that the user has corrected hold for the new golden too.
    scenario = Scenario(name=name, path=editor.folder, tools=stated.tools, golden=run)
    golden = scenario.in_own_terms(run)
    editor.put_run(GOLDEN_FILE, golden)
    for path in (*accepted_files(editor.folder), editor.folder / SAMPLE_FILE):
        editor.remove_run(path)

    if editor.is_new:
        editor.set_name(name)
    editor.set_keys(agent=golden.agent or stated.agent, message=None, payload=None, source=None)
    if mode and stated.mode in (None, "live"):
        editor.set_keys(mode=mode)
    # The file lists only the tools that were called, since an agent may be offered hundreds.
    called = {call.name for call in all_calls(golden)}
    effects = {tool: effect for tool, effect in effects_of(golden).items() if tool in called}
    for tool, effect in effects.items():
        if tool not in stated.tools:
            editor.set_effect(tool, effect)
    for tool, setting in stated.tools.items():
        # Our guess about a tool that is no longer used may come to name one that no longer exists.
        if tool not in effects and setting == ToolSetting(effect=guess_effect(tool)):
            editor.set_effect(tool, None)
    editor.set_generated(generate_criteria(golden))


def discard_draft(project: Project, name: str) -> None:
    _DraftFile(project, name).path.unlink(missing_ok=True)


class _DraftFile:
    """The file of a draft, to which each turn is added without writing the others again.

    It is a series of packed runs, or *pieces*. Each has one turn, the parts of requests that were
    new by then, and the run's other fields. It follows its turn's index, and so takes the place of
    any earlier piece for that turn. An interrupted write leaves the earlier pieces whole.
    """

    def __init__(self, project: Project, name: str) -> None:
        self._project = project
        self._name = f"drafts/{folder_for(project, name).name}.msgpack"
        self.path = project.state(self._name)
        self._written = Run()
        """What the file holds, before redaction."""
        self._secret_count = 0
        """How many secrets had been learned by then."""
        self._state: object = None
        """The file's stamp then, and the redactor that numbered them."""

    def write(self, run: Run, redactor: Redactor) -> None:
        """Bring the file up to date with a run. A failure is passed over: there may be room later.

        All of it is written anew if someone else has changed it, if secrets have been renumbered,
        or if it holds one that has only now been recognised.
        """
        pieces = _new_pieces(run, self._written)
        redactor.learn(list(pieces.values()))
        is_sound = self._state == (self._stamp(), redactor) and not redactor.occur_in(
            redactor.secrets[self._secret_count :], self._written
        )
        if not is_sound:
            pieces = _new_pieces(run, Run())
            redactor.learn(list(pieces.values()))
        with suppress(ScenarioError, OSError):
            data = b"".join(
                msgpack.packb(index) + pack_run(redactor.hide(piece), is_draft=True)
                for index, piece in pieces.items()
            )
            if is_sound:
                write_synced(self.path, data, append=True)
            else:
                write_files({self._project.make_state(self._name): data})
            self._written, self._secret_count = run, len(redactor.secrets)
            self._state = self._stamp(), redactor

    def read(self) -> Run:
        """Return the run that the pieces make up. An earlier release's draft is one whole piece."""
        run, index = Run(), 0
        for item in _packed_items(read_bytes(self.path)):
            if isinstance(item, int):
                index = item
                continue
            piece = unpack_run(item, self.path)
            turns = [turn._as_number(n) for n, turn in enumerate(piece.turns, index + 1)]
            run = evolve(
                piece,
                turns=(*run.turns[:index], *turns, *run.turns[index + 1 :]),
                request_parts=run.request_parts + piece.request_parts,
                request_links=run.request_links + piece.request_links,
            )
        return run if run.turns else read_run(self.path)  # That says what is wrong with it.

    def _stamp(self) -> object:
        """Return something that differs whenever the file has been changed."""
        with suppress(OSError):
            status = self.path.stat()
            return status.st_ino, status.st_size, status.st_mtime_ns
        return None


def _new_pieces(run: Run, written: Run) -> dict[int, Run]:
    """Return a piece for each turn that is not as it was *written*, by the turn's index."""
    parts = run.request_parts[len(written.request_parts) :]
    links = run.request_links[len(written.request_links) :]
    pieces = {}
    for index, (turn, old) in enumerate(itertools.zip_longest(run.turns, written.turns)):
        is_changed = turn is not old and turn != old
        if turn and (is_changed or index == len(run.turns) - 1):
            pieces[index] = evolve(
                run, turns=(turn._as_number(1),), request_parts=parts, request_links=links
            )
            parts = links = ()
    return pieces


def _packed_items(data: bytes) -> Iterator[int | bytes]:
    """Yield a draft's indexes and its packed pieces, up to any that is cut short or damaged."""
    unpacker, start = msgpack.Unpacker(io.BytesIO(data), max_buffer_size=MOST_BYTES), 0
    with suppress(ValueError, msgpack.UnpackException):
        for item in unpacker:
            yield item if isinstance(item, int) else data[start : unpacker.tell()]
            start = unpacker.tell()


def _whole_turns(run: Run) -> Run:
    """Cut a run before its first turn that raised or was cut short."""
    broken = [index for index, turn in enumerate(run.turns) if turn.partial or turn.error]
    return evolve(run, turns=run.turns[: min(broken, default=None)])
