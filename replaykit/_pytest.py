"""The pytest plugin: each scenario as a test, and the `replay` fixture.

A test runs its trials, and attaches them to pytest's own report of it. That carries them from an
xdist worker to the main process, which saves all of them as one report in the history.

Every pytest run loads this file, so the rest of replaykit is imported on use. For the same reason
it must load in any release of pytest. It works from 7.0, and in older ones it does nothing.
"""

from __future__ import annotations

import functools
import glob
import os
import re
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import chdir, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from replaykit._options import MODES, OPTIONS, TRIAL_OPTIONS

if TYPE_CHECKING:
    from replaykit._suite.project import Project
    from replaykit._suite.report import Report

_SCENARIO, _GOLDEN = "scenario.toml", "golden.msgpack"
_NAMES_AN_AGENT = re.compile(r"""^agent *= *["'][\w./]+:[\w.<>]+["']""", re.MULTILINE)
_UNSENT = "replaykit_unsent"
"""The attribute with a test's replays, until its next report carries them to the main process."""


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add a `--replaykit-` flag for each option about how a trial runs."""
    add = parser.getgroup("replaykit").addoption
    for name in TRIAL_OPTIONS:
        option = OPTIONS[name]
        flag = option.flag_for(name)
        common: dict[str, Any] = {"dest": f"replaykit_{name}", "default": None, "help": option.help}
        if option.kind in ("flag", "switch"):
            add(f"--replaykit-{flag}", action="store_true", **common)
        else:
            add(
                f"--replaykit-{flag}",
                action="append" if option.kind == "names" else "store",
                type=int if option.kind == "count" else str,
                choices=option.choices or None,
                metavar=option.metavar,
                **common,
            )
        if option.kind == "switch":
            add(
                f"--replaykit-no-{flag}",
                action="store_false",
                **common | {"help": "Turn that off."},
            )


def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_SessionReport(config), "replaykit-totals")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """Collect a scenario, if the user has named it or its folder."""
    is_main_file = file_path.name == _SCENARIO or (
        file_path.name == _GOLDEN and not file_path.with_name(_SCENARIO).exists()
    )
    config = parent.config
    if (
        is_main_file
        and _is_named(file_path, config)
        and _holds_scenarios(file_path.parents[1], config)
    ):
        return ScenarioFile.from_parent(parent, path=file_path)
    return None


if int(pytest.__version__.partition(".")[0]) < 7:
    del pytest_collect_file  # It would refuse a hook with these parameters, and stop every run.


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """Attach a test's replays to its report, which pytest sends to the main process."""
    outcome = yield
    if unsent := vars(item).pop(_UNSENT, None):
        outcome.get_result().replaykit = unsent


@pytest.fixture
def replay(request: pytest.FixtureRequest) -> Callable[..., Report]:
    """Run `replaykit.replay` with the --replaykit flags. A failure fails the test.

    With `check=False` it does not, and the test can look at the report itself.
    """

    def run(*names: str, check: bool = True, **options: Any) -> Report:
        __tracebackhide__ = True
        report, failure = _replay(request.node, names, options)
        if check and failure:
            pytest.fail(failure, pytrace=False)
        return report

    return run


class ScenarioFile(pytest.File):
    """The collector for one scenario."""

    def collect(self) -> Iterator[pytest.Item]:
        """Make a test for each model. The golden is not read yet, as the test may be deselected."""
        from replaykit._errors import ReplaykitError
        from replaykit._suite import scenario_file

        try:
            keys = scenario_file.ScenarioFile.read(self.path.with_name(_SCENARIO)).keys
        except ReplaykitError:  # Its replay will say why, and the others still run.
            keys = None
        name = scenario_file.name_in(self.path.parent)
        for model in dict.fromkeys(self.config.getoption("replaykit_models") or [None]):
            label = f"{name}[{model}]" if model else name
            item = ScenarioTest.from_parent(self, name=label, scenario=name, model=model)
            if keys:
                item.extra_keyword_matches |= {keys.set, *keys.tags}
            if keys and not keys.enabled:
                item.add_marker(pytest.mark.skip(reason=f"{name} is disabled"))
            yield item


class ScenarioTest(pytest.Item):
    """The test that replays one scenario with one model."""

    def __init__(self, *, scenario: str, model: str | None, **keywords: Any) -> None:
        super().__init__(**keywords)
        self._scenario = scenario
        self._models = [model] if model else []
        self._failure = ""

    def setup(self) -> None:
        """Run the trials. An errored trial has to fail here for pytest to report an error."""
        from replaykit._errors import ReplaykitError
        from replaykit._run.text import inert

        if self.config.getoption("setuponly", False):
            return
        try:
            report, self._failure = self._replay()
            has_verdict = not report.counts["error"] and not report.stopped
        except ReplaykitError as error:
            has_verdict, self._failure = False, inert(str(error))
        if not has_verdict:
            pytest.fail(self._failure, pytrace=False)

    def runtest(self) -> None:
        if self._failure:
            pytest.fail(self._failure, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name

    def _replay(self) -> tuple[Report, str]:
        root = self.path.parents[1]
        with chdir(_project_folder(root) or self.config.invocation_params.dir):
            return _replay(self, [self._scenario], {"root": root, "models": self._models})


class _SessionReport:
    """Gathers the replays of all tests, from all xdist workers, into one report per project."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._started = time.monotonic()
        self._replays: list[dict[str, Any]] = []
        self._stopped: str | None = None
        self._has_warned = False
        self._lines: list[str] = []

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._warn_of_live_run(item.nodeid for item in session.items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._warn_of_live_run(ids)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, error: object) -> None:
        self._stopped = "stopped: a worker crashed" if error else self._stopped

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._replays += getattr(report, "replaykit", ())

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if exitstatus == pytest.ExitCode.INTERRUPTED or session.shouldfail:
            self._stopped = "interrupted"
        for place in dict.fromkeys((each["folder"], each["root"]) for each in self._replays):
            replays = [each for each in self._replays if (each["folder"], each["root"]) == place]
            self._lines += dict.fromkeys(line for each in replays for line in each["notices"])
            self._lines.append(self._save(replays, *(self._config.rootpath / p for p in place)))

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._lines:
            from replaykit._run.text import inert

            terminalreporter.section("replaykit")
            terminalreporter.line(inert("\n".join(self._lines)))

    def _warn_of_live_run(self, ids: Iterable[str]) -> None:
        """Say once, before any test runs, that the tools will really execute, if they will."""
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        is_live = self._config.getoption("replaykit_mode") == "live"
        will_run = not self._config.getoption("collectonly") and not self._has_warned
        if terminal and is_live and will_run and any(f"{_SCENARIO}::" in id for id in ids):
            self._has_warned = True
            terminal.write_line("replaykit: this is a live run, so the tools really execute.")

    def _save(self, replays: list[dict[str, Any]], folder: Path, root: Path) -> str:
        """Save one project's trials as a report, and return the summary to print."""
        from replaykit._errors import ReplaykitError
        from replaykit._replay.reporting import assemble_report
        from replaykit._suite.history import save_report, trials_from_text
        from replaykit._suite.project import Project
        from replaykit._views.causes import overview

        trials = [trial for each in replays for trial in trials_from_text(each["trials"])]
        stopped = next(filter(None, (each["stopped"] for each in replays)), self._stopped)
        seconds = time.monotonic() - self._started
        with chdir(folder):
            project = Project.find(root)
            report = assemble_report(project, trials, seconds=seconds, stopped=stopped)
            summary = f"Trials: {report.summary}; accuracy {report.accuracy:.2f}."
            if not trials:
                return summary
            try:
                report = save_report(project, report)
            except ReplaykitError as error:
                return f"{summary} This run is not in the history. {error}"
        return "\n\n".join([*overview(report, project), f"{summary} This is report {report.id}."])


def _replay(item: pytest.Item, names: Sequence[str], options: dict[str, Any]) -> tuple[Report, str]:
    """Run a replay for a test. Return its report, and the text of its failure or else nothing."""
    from replaykit._replay.runner import Replay
    from replaykit._suite.history import trials_to_text
    from replaykit._views.causes import failure_text

    planned = Replay(names, **_with_flags(options, item.config))
    notices, project = list(planned.notices()), planned.options.project
    report = planned.run(keep=False)
    sent = {"trials": trials_to_text(report.trials), "stopped": report.stopped, "notices": notices}
    vars(item).setdefault(_UNSENT, []).append(sent | _project_paths(project, item.config))
    return report, "" if report.passed else failure_text(project, report)


def _with_flags(options: dict[str, Any], config: pytest.Config) -> dict[str, Any]:
    """Merge pytest's flags with a test's options, which win. Of two modes, the safer one wins."""
    flags = {name: config.getoption(f"replaykit_{name}") for name in TRIAL_OPTIONS}
    mode = flags["mode"]
    merged = flags | {name: value for name, value in options.items() if value is not None}
    if mode and merged["mode"] in MODES:
        merged["mode"] = max(mode, merged["mode"], key=MODES.index)
    return merged


def _project_paths(project: Project, config: pytest.Config) -> dict[str, str]:
    """Return a project's folders, relative if possible, as a worker may be on another machine."""
    base, paths = config.rootpath, {"folder": project.folder, "root": project.root}
    return {k: str(p.relative_to(base) if p.is_relative_to(base) else p) for k, p in paths.items()}


def _is_named(file: Path, config: pytest.Config) -> bool:
    """Check whether the user named this file, its scenario, or the folder of scenarios.

    A scenario can execute real tools, so it must not run just because pytest walked past it.
    """
    return not _named_paths(config).isdisjoint([file, *file.parents[:2]])


@functools.lru_cache(maxsize=1)
def _named_paths(config: pytest.Config) -> set[Path]:
    """Return the paths that the command line or `testpaths` names."""
    is_typed = bool(config.getoption("file_or_dir"))
    if not is_typed and not set(config.args) <= _test_paths(config):
        return set()  # With nothing named, pytest takes the current folder for its argument.
    base = config.invocation_params.dir
    return {Path(os.path.abspath(base / each.partition("::")[0])) for each in config.args}


def _test_paths(config: pytest.Config) -> set[str]:
    """Return the paths that the `testpaths` setting matches."""
    patterns = config.getini("testpaths")
    return {path for pattern in patterns for path in glob.glob(pattern, recursive=True)}


@functools.lru_cache(maxsize=1)
def _holds_scenarios(root: Path, config: pytest.Config) -> bool:
    """Check whether a folder holds our scenarios, since other tools have files of the same name.

    It is asked for each scenario in turn, so the answer is kept for the pytest run with that
    *config*.
    """
    if any(root.glob(f"*/{_GOLDEN}")) or root == _configured_root(root):
        return True
    return any(_NAMES_AN_AGENT.search(_read_or_empty(file)) for file in root.glob(f"*/{_SCENARIO}"))


def _configured_root(inside: Path) -> Path | None:
    """Return the folder of scenarios of the project around a path, if it has our settings."""
    import tomllib

    with suppress(ValueError, LookupError, TypeError, AttributeError):
        if folder := _project_folder(inside):
            settings = tomllib.loads(_read_or_empty(folder / "pyproject.toml"))["tool"]["replaykit"]
            return Path(os.path.abspath(folder / settings.get("root", "recordings")))
    return None


def _project_folder(inside: Path) -> Path | None:
    """Return the nearest folder at or above a path that has a `pyproject.toml`."""
    return next((f for f in (inside, *inside.parents) if (f / "pyproject.toml").is_file()), None)


def _read_or_empty(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""
