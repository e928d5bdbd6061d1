"""A recording in progress, and saving it as a scenario's golden.

The tools of a recording really execute, so its turns cannot be had again for free. After each turn
they are written to a *draft* under `.replaykit/`, which `record --from-draft` can save if the
process dies or the save fails.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from attrs import evolve

from replaykit._draft.arguments import effects_of
from replaykit._draft.loosen import generate_criteria
from replaykit._errors import RecordingError, ScenarioError
from replaykit._intercept import guard
from replaykit._intercept.context import Activation, RunContext, Watch
from replaykit._intercept.specs import AgentSpec, Args, Kwargs
from replaykit._intercept.wrap import why_unguarded
from replaykit._remedies import Remedy
from replaykit._replay.session import refuse_inside_trial
from replaykit._run.model import Run, ToolCall
from replaykit._run.tree import Tree
from replaykit._session.logs import CallLog
from replaykit._session.session import RecordingSession
from replaykit._suite.editor import ScenarioEditor, edit_scenario, require_savable
from replaykit._suite.files import write_files
from replaykit._suite.project import Project
from replaykit._suite.recordings import pack_run, read_run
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
from replaykit.criteria._evaluate import Mode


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
        self._file_name = _draft_file(project, name)
        self._file = project.state(self._file_name)
        self._force = force
        self._require_free()
        # If the scenario's file is broken, now is the time to hear of it.
        earlier = self._folder / SCENARIO_FILE
        self.earlier_agent = ScenarioFile.read(earlier).keys.agent if earlier.exists() else None

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Record the agents that are called in the block, and then wait for their late work."""
        require_savable(self._project, self._folder)
        try:
            with guard.listening(lambda tool: self.missed.add(tool.name)):
                with Activation(RunContext(self)):
                    yield
                self.finish_work()
        finally:
            self.closed = True

    def open_turn(self, agent: AgentSpec, args: Args, kwargs: Kwargs) -> Watch | None:
        if why := why_unguarded():
            self.meet_unguarded(why, live=True)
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
        if (run := _whole_turns(self.run())).turns and not self.closed and not self.spoilt:
            self._write_draft(run)

    def _write_draft(self, run: Run) -> None:
        with suppress(ScenarioError):  # The disk may have room again when it matters.
            write_files({self._project.make_state(self._file_name): pack_run(run, is_draft=True)})

    @property
    def rescue(self) -> Remedy | None:
        """How to save what is left of a recording that failed, if anything is."""
        action = "save draft over scenario" if self._force else "save draft"
        is_left = self._file.exists()
        return Remedy(action, (self.name,), self._project.unusual_root) if is_left else None

    def save_recorded(self) -> Scenario:
        """Save what this session recorded, unless it is spoilt."""
        if self.spoilt:
            raise RecordingError(f"{self.name} was not saved: {self.redact(self.spoilt)}.")
        return self.save(self.run())

    def save_leftover(self) -> Scenario:
        """Save the draft that an earlier recording of this name left behind."""
        if not self._file.exists():
            raise RecordingError(f"There is no draft of {self.name!r}.")
        return self.save(read_run(self._file))

    def save(self, run: Run, mode: Mode | None = None) -> Scenario:
        """Make *run* the golden. A *mode* is saved with it, to keep it from running live."""
        self._require_whole(run)
        try:
            with edit_scenario(self._folder) as editor:
                if not editor.is_new and not self._force:
                    self._write_draft(run)  # The other had the same draft, and has removed it.
                    self._force = True
                    why = "another recording has just taken that name."
                    raise RecordingError(f"{self.name} was not saved: {why}", self.rescue)
                editor.back_up(self._project)
                _replace_golden(editor, self.name, run, mode)
        except ScenarioError as error:
            raise ScenarioError(str(error), self.rescue) from None
        self.replaced = editor.backup
        self._file.unlink(missing_ok=True)
        return read_scenario(self._folder, self._project)

    def _require_free(self) -> None:
        if is_scenario(self._folder) and not self._force:
            raise RecordingError(f"The scenario {self.name!r} exists.", Remedy("replace scenario"))

    def _require_whole(self, run: Run) -> None:
        """Raise unless the run has turns, and each of them came to its end."""
        if not run.turns:
            raise RecordingError(
                f"{self.name} was not saved: it has no turns. "
                "A turn is a call to a function that has @replaykit.agent."
            )
        if (whole := len(_whole_turns(run).turns)) < len(run.turns):
            why = "raised" if run.turns[whole].error else "was cut short"
            raise RecordingError(f"{self.name} was not saved: turn {whole + 1} {why}.", self.rescue)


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
    effects = effects_of(golden)
    for tool, effect in effects.items():
        if tool not in stated.tools:
            editor.set_effect(tool, effect)
    for tool, setting in stated.tools.items():
        # Our guess about a tool that is no longer used may come to name one that no longer exists.
        if tool not in effects and setting == ToolSetting(effect=guess_effect(tool)):
            editor.set_effect(tool, None)
    editor.set_generated(generate_criteria(golden))


def discard_draft(project: Project, name: str) -> None:
    project.state(_draft_file(project, name)).unlink(missing_ok=True)


def _draft_file(project: Project, name: str) -> str:
    return f"drafts/{folder_for(project, name).name}.msgpack"


def _whole_turns(run: Run) -> Run:
    """Cut a run before its first turn that raised or was cut short."""
    broken = [index for index, turn in enumerate(run.turns) if turn.partial or turn.error]
    return evolve(run, turns=run.turns[: min(broken, default=None)])
