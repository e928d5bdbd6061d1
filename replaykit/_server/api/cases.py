"""Listing, adding, editing and removing scenarios."""

from collections.abc import Sequence
from pathlib import Path

from fastapi import Response

from replaykit._authoring.checking.cautions import cautions
from replaykit._authoring.promote import input_cautions
from replaykit._authoring.writing import add_scenario
from replaykit._reports.scenario import Scenario
from replaykit._server import bodies
from replaykit._server.api.common import answer, new_router
from replaykit._server.cases import Case
from replaykit._server.evals import CurrentEvals, Evals
from replaykit._server.saving import save_file
from replaykit._server.workspace import editing
from replaykit._store.editing import edited, remove_scenario, replace_text
from replaykit._store.scenarios import SCENARIO_FILE, ScenarioFile

router = new_router("cases")


@router.get("/cases")
def list_cases(evals: CurrentEvals) -> Response:
    """The agent's scenarios. One that cannot be read has a `problem`."""
    return answer([case.data() for case in evals.cases()])


@router.post("/cases", status_code=201)
def add_case(evals: CurrentEvals, body: bodies.NewCase) -> Response:
    with editing:
        evals.require_free(body.name)
        add_scenario(evals.project, agent=evals.agent, **body.model_dump())
    return case_answer(evals.case(body.name), 201)


@router.get("/cases/{case_id}")
def get_case(evals: CurrentEvals, case_id: str) -> Response:
    """A scenario, with the `text` of its file and its `version`."""
    return case_answer(evals.case(case_id))


@router.put("/cases/{case_id}")
def edit_case(evals: CurrentEvals, case_id: str, body: bodies.CaseText) -> Response:
    """Replace its file. The answer is 409 if that has changed since `version`."""
    with editing:
        case = evals.case(case_id)
        case.require_version(body.version)
        case.require_no_secret()
        file = ScenarioFile.parse(body.text, Path(SCENARIO_FILE))
        return case_answer(save_file(evals, case, file, body.force))


@router.patch("/cases/{case_id}")
def switch_case(evals: CurrentEvals, case_id: str, body: bodies.CaseSettings) -> Response:
    """Change some of its settings. The rest of its file stays as it is on disk."""
    with editing:
        file = evals.case(case_id).file()
        given = body.model_dump(exclude_none=True)
        changed = {key: value for key, value in given.items() if value != getattr(file.keys, key)}
        if changed:
            replace_text(file.path, file.text, edited(file, changed).text)
    return case_answer(evals.case(case_id))


@router.delete("/cases/{case_id}")
def remove_case(evals: CurrentEvals, case_id: str, version: str) -> Response:
    """Move it to `.replaykit/removed`. The answer is 409 if it has changed since `version`."""
    with editing:
        case = evals.case(case_id)
        case.require_version(version)
        return answer({"name": case.name, "kept_in": remove_scenario(evals.project, case.name)})


def case_answer(case: Case, status: int = 200) -> Response:
    return answer({**case.data(), "text": case.shown_text}, status)


def promotion_answer(evals: Evals, made: Scenario, notes: Sequence[str] = ()) -> Response:
    """A scenario that was just made of a conversation, with what its maker should hear."""
    weaknesses = cautions(made) if made.golden else input_cautions(made)
    return answer({**evals.case(made.name).data(), "notes": [*notes, *weaknesses]}, 201)
