"""A scenario as the page lists and edits it, whether or not its files can be read."""

import hashlib
from contextlib import suppress
from pathlib import Path

from attrs import frozen
from starlette.exceptions import HTTPException

from replaykit._assist.agents import require_named_agent
from replaykit._authoring.exchange import named_checks, require_named_checks
from replaykit._errors import ReplaykitError, UsageError
from replaykit._reports.scenario import Scenario
from replaykit._runs.secrets.redact import Redactor
from replaykit._store.files import parse_toml, read_bytes, read_text, write_files
from replaykit._store.project import Project
from replaykit._store.scenarios import (
    GOLDEN_FILE,
    SAMPLE_FILE,
    SCENARIO_FILE,
    ScenarioFile,
    read_scenario,
)
from replaykit._views.data import Data, scenario_data


@frozen
class Case:
    project: Project
    name: str
    folder: Path
    version: str
    """Changes whenever its file or its golden does."""
    text: str
    scenario: Scenario | None
    problem: str | None

    @classmethod
    def read(cls, project: Project, name: str, folder: Path) -> "Case":
        version, text, scenario, problem = "unreadable", "", None, None
        try:
            version = _version(folder)  # First, so that it is never newer than the text.
            text = read_text(folder / SCENARIO_FILE)
            scenario = read_scenario(folder)
        except ReplaykitError as error:
            problem = Redactor(project.settings.redact).redact(str(error))
        return cls(project, name, folder, version, text, scenario, problem)

    @property
    def id(self) -> str:
        """Its folder's name, which unlike its own is always one segment of a URL."""
        return self.folder.name

    @property
    def agent(self) -> object:
        if self.scenario:
            return self.scenario.agent or self.project.settings.agent
        with suppress(ReplaykitError):
            return parse_toml(self.text, self.folder).get("agent", self.project.settings.agent)
        return None

    @property
    def enabled(self) -> bool:
        """A broken one runs too, as an error, or it would go unnoticed."""
        return not self.scenario or self.scenario.enabled

    @property
    def shown_text(self) -> str:
        return Redactor(self.project.settings.redact).redact(self.text)

    @property
    def has_secret(self) -> bool:
        return self.shown_text != self.text

    def data(self) -> Data:
        facts = scenario_data(self.scenario) if self.scenario else {}
        facts = Redactor(self.project.settings.redact).redact(facts)
        own = {"id": self.id, "name": self.name, "version": self.version, "problem": self.problem}
        return {**facts, **own}

    def require_version(self, version: str | None) -> None:
        if version != self.version:
            raise HTTPException(
                409, f"{self.name} has changed on disk since you loaded it. Load it again."
            )

    def rewrite(self, text: str) -> None:
        """The new text can name only the code that the project names already."""
        if self.has_secret:
            raise UsageError(f"{self.name} holds a secret, which is hidden here. Edit its file.")
        file = ScenarioFile.parse(text, Path(SCENARIO_FILE))
        file.require_inputs(*((self.folder / n).exists() for n in (GOLDEN_FILE, SAMPLE_FILE)))
        require_named_checks(file, named_checks(self.project))
        if file.keys.agent is not None:
            require_named_agent(self.project, file.keys.agent)
        write_files({self.folder / SCENARIO_FILE: text.encode()})


def _version(folder: Path) -> str:
    paths = filter(Path.exists, [folder / SCENARIO_FILE, folder / GOLDEN_FILE])
    return hashlib.sha256(b"".join(map(read_bytes, paths))).hexdigest()[:16]
