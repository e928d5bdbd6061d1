"""The one way in which a request changes a scenario's file, whichever editor it came from."""

from replaykit._assist.spelling import misspellings
from replaykit._authoring.exchange import named_checks, require_named_checks
from replaykit._errors import UsageError
from replaykit._server.cases import Case
from replaykit._server.evals import Evals
from replaykit._store.editing import replace_text
from replaykit._store.scenarios import SCENARIO_FILE, ScenarioFile, scenario_in
from replaykit.criteria._criterion import is_pure


class Misspelt(UsageError):
    """The edit names a tool or an argument that the agent does not seem to have."""


def save_file(evals: Evals, case: Case, file: ScenarioFile, force: bool = False) -> Case:
    """The new text can name only the code that the project names already.

    Args:
        force: Save it even if a tool or an argument seems to be misspelt.
    """
    if not all(is_pure(entry.criterion) for entry in file.entries):
        require_named_checks(file, named_checks(evals.project))
    if file.keys.agent is not None:
        evals.workspace.require_agent(file.keys.agent)
    scenario = scenario_in(case.folder, file)
    agent = scenario.agent or evals.agent
    if not force and (found := misspellings(evals.project, agent, case.scenario, scenario)):
        raise Misspelt("\n".join([*found, "Nothing was saved."]))
    replace_text(case.folder / SCENARIO_FILE, case.text, file.text)
    return evals.workspace.read_case(case.name, case.folder)  # It may be another agent's now.
