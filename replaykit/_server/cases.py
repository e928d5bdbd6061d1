"""A scenario as the page lists and edits it, whether or not its files can be read.

Every request looks at the disk again, because people and git change these files too. What has not
changed is not parsed again, or a page of 150 scenarios could not be redrawn while a run goes on.
"""

import datetime as dt
import hashlib
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from attrs import frozen
from starlette.exceptions import HTTPException

from replaykit._authoring.check import examine, unchecked
from replaykit._authoring.forms import Form, scenario_texts
from replaykit._errors import ReplaykitError, UsageError
from replaykit._run.redaction import Redactor
from replaykit._suite.files import read_bytes, read_text
from replaykit._suite.project import Project
from replaykit._suite.scenario import Scenario
from replaykit._suite.scenario_file import (
    ACCEPTED_FOLDER,
    GOLDEN_FILE,
    SCENARIO_FILE,
    Entry,
    ScenarioFile,
    accepted_files,
    fingerprint,
    read_scenario,
    scenario_in,
)
from replaykit._views.data import Data, scenario_data
from replaykit.criteria._criterion import is_dry_only

_AGENT_LINE = re.compile(r"""^\s*agent\s*=\s*["']([^"'\n]+)["']""", re.MULTILINE)


class _Contents(NamedTuple):
    """As much of a scenario as could be read."""

    version: str = "unreadable"
    text: str = ""
    scenario: Scenario | None = None
    problem: str | None = None


_last_read: dict[Path, tuple[object, _Contents]] = {}
"""By folder. It has no limit, or a suite just over that would be parsed for every request."""


@frozen
class Case:
    """A scenario's folder. It has a `scenario`, or else the `problem` with reading it."""

    project: Project
    redactor: Redactor
    name: str
    folder: Path
    stamp: object
    """A cache key for all of its files."""
    version: str
    """Changes whenever its file or its golden does."""
    text: str
    scenario: Scenario | None
    problem: str | None

    @classmethod
    def read(cls, project: Project, redactor: Redactor, name: str, folder: Path) -> "Case":
        """Return the scenario in *folder*, which is parsed only if it has changed."""
        stamp = project, _folder_stamp(folder)
        last_stamp, contents = _last_read.get(folder, (None, _Contents()))
        if stamp != last_stamp:
            contents = _read_contents(project, folder)
            _last_read[folder] = stamp, contents
        version, text, scenario, problem = contents
        if problem:
            problem = redactor.redact(problem.replace(f"{project.folder}{os.sep}", ""))
        return cls(project, redactor, name, folder, stamp, version, text, scenario, problem)

    @property
    def id(self) -> str:
        """Its folder's name, which unlike its own is always one segment of a URL."""
        return self.folder.name

    @property
    def agent(self) -> str | None:
        """Its agent. A file that cannot be read still belongs to the one that it seems to name."""
        if self.scenario:
            return self.scenario.agent or self.project.settings.agent
        line = _AGENT_LINE.search(self.text)
        return line[1] if line else self.project.settings.agent

    @property
    def enabled(self) -> bool:
        """Whether it runs. A broken one does, as an error, or it would go unnoticed."""
        return not self.scenario or self.scenario.enabled

    @property
    def is_live(self) -> bool:
        """Whether its tools really execute in a plain run. What a model wrote never gets to."""
        scenario = self.scenario
        return bool(scenario and scenario.mode == "live" and scenario.source != "suggested")

    @property
    def message(self) -> str:
        return self.redactor.redact(self.scenario.message) if self.scenario else ""

    @property
    def tags(self) -> tuple[str, ...]:
        return self.redactor.redact(self.scenario.tags) if self.scenario else ()

    @property
    def moved(self) -> str:
        """When its folder last changed, which for a removed scenario is when it was removed."""
        return dt.datetime.fromtimestamp(self.folder.stat().st_ctime, dt.UTC).isoformat()

    @property
    def shown_text(self) -> str:
        """The text of its file, with secrets hidden."""
        return self.redactor.redact(self.text)

    @property
    def has_secret(self) -> bool:
        return self.shown_text != self.text

    def file(self) -> ScenarioFile:
        return ScenarioFile.parse(self.text, self.folder / SCENARIO_FILE)

    def form_texts(self) -> dict[str, str]:
        """Return what each field of its form holds. A broken one has only its file's text."""
        if self.has_secret or not self.scenario:
            return {"text": self.shown_text}
        return scenario_texts(self.file())

    def data(self) -> Data:
        """Return it as the routes describe it."""
        facts = self.redactor.redact(scenario_data(self.scenario)) if self.scenario else {}
        own = {"id": self.id, "name": self.name, "version": self.version, "problem": self.problem}
        return {**facts, **own}

    def require_version(self, version: str | None) -> None:
        """Raise a 409 if its files have changed since the sender saw *version*."""
        if version != self.version:
            raise HTTPException(
                409, f"{self.name} has changed on disk since you loaded it, so nothing was done."
            )

    def require_unchanged(self, changed: Mapping[str, str], seen: Mapping[str, str]) -> None:
        """Raise a 409 if someone else has given one of these fields another text meanwhile."""
        now = self.form_texts()
        if any(now.get(name, "") not in (seen.get(name), text) for name, text in changed.items()):
            raise HTTPException(
                409, f"{self.name} has changed on disk where you changed it, so nothing was saved."
            )

    def require_no_secret(self) -> None:
        """Raise if its file holds a secret, which saving the shown text would destroy."""
        if self.has_secret:
            raise UsageError(f"{self.name} holds a secret, which is hidden here. Edit its file.")


def stamp_of(path: Path | os.DirEntry[str]) -> object:
    """Return a cache key that changes whenever a file does, or None if there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return path.name, status.st_mtime_ns, status.st_ctime_ns, status.st_size


def _folder_stamp(folder: Path) -> tuple[object, ...]:
    """Return a cache key that changes whenever one of a scenario's files does.

    The file that people edit is taken in full, since two edits can fall into one tick of the clock.
    """
    stamp: list[object] = []
    with suppress(ReplaykitError, OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name == SCENARIO_FILE:
                stamp.append(read_bytes(folder / SCENARIO_FILE))
            elif entry.name == ACCEPTED_FOLDER:
                stamp += map(stamp_of, accepted_files(folder))
            elif entry.name.endswith(".msgpack"):
                stamp.append(stamp_of(entry))
    return tuple(stamp)


def _read_contents(project: Project, folder: Path) -> _Contents:
    found = _Contents()
    try:
        # The version comes first, so that it is never newer than the text.
        found = found._replace(version=_version(folder))
        found = found._replace(text=read_text(folder / SCENARIO_FILE))
        return found._replace(scenario=read_scenario(folder, project))
    except ReplaykitError as error:
        return found._replace(problem=error.for_page())


def _version(folder: Path) -> str:
    """Return a digest of a scenario's file and its golden."""
    paths = filter(Path.exists, [folder / SCENARIO_FILE, folder / GOLDEN_FILE])
    return hashlib.sha256(b"".join(map(read_bytes, paths))).hexdigest()[:16]


# Criteria.


@frozen
class Sentence:
    """One criterion, as the page shows and edits it."""

    entry: Entry

    @property
    def id(self) -> str:
        return criterion_id_of(self.entry)

    @property
    def form(self) -> Form:
        return Form.of(self.entry.criterion)

    @property
    def is_about_path(self) -> bool:
        """Whether only dry and offline trials are held to it."""
        return is_dry_only(self.entry.criterion)


@frozen
class CriteriaView:
    """A scenario's criteria, with whether its golden passes them and what they leave unchecked."""

    sentences: list[Sentence]
    golden_passes: bool | None
    """None for a written scenario, which has no golden."""
    problem: str
    unchecked: list[str]

    @classmethod
    def of(cls, case: Case) -> "CriteriaView":
        file = case.file()
        scenario = case.scenario or scenario_in(case.folder, file, case.project)
        checkup = examine(scenario)
        survivors = checkup.strength.survivors if checkup.strength else ()
        return cls(
            sentences=list(map(Sentence, file.entries)),
            golden_passes=checkup.status == "pass" if scenario.golden else None,
            problem=checkup.problem,
            unchecked=[
                *map(str, unchecked(scenario)),
                *(f"A run would pass in which {each.description}." for each in survivors),
            ],
        )


def criterion_id_of(entry: Entry) -> str:
    """Return a digest of what a criterion says.

    A switch changes it too, so that two copies of one criterion can both be switched.
    """
    return f"{fingerprint(entry.criterion)}{'' if entry.enabled else '-off'}"
