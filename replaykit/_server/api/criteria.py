"""One criterion at a time, as a sentence and a form.

A criterion's id is a digest of what it says. So an edit needs no version: it finds its criterion
wherever that has moved in the file, and is refused if someone else has changed it.
"""

from fastapi import Response
from starlette.exceptions import HTTPException

from replaykit._assist.effects import effects_in_code
from replaykit._authoring.criterion_form import Form, blank_forms
from replaykit._authoring.refining.scenarios import refine_scenario
from replaykit._judge.models import open_model
from replaykit._server import bodies
from replaykit._server.api.common import answer, new_router
from replaykit._server.cases import Case
from replaykit._server.evals import CurrentEvals
from replaykit._server.notes import noted_warnings
from replaykit._server.saving import save_file
from replaykit._server.tuning import Tuning, criterion_id_of
from replaykit._server.workspace import editing
from replaykit._store.criteria_edits import with_added, with_replaced, with_switched, without
from replaykit._store.scenarios import ScenarioFile
from replaykit._views.data import Data

router = new_router("criteria")


@router.get("/kinds")
def list_kinds(evals: CurrentEvals) -> Response:
    """The kinds of criterion that can be added, each with the `values` that it takes."""
    return answer([{"help": form.help, **_form_data(form)} for form in blank_forms()])


@router.get("/cases/{case_id}/criteria")
def list_criteria(evals: CurrentEvals, case_id: str) -> Response:
    """Its criteria, whether the golden passes them, and what they leave unchecked."""
    return _tuning_answer(_tunable(evals.case(case_id)))


@router.post("/cases/{case_id}/criteria", status_code=201)
def add_criterion(evals: CurrentEvals, case_id: str, body: bodies.NewCriterion) -> Response:
    with editing:
        case = _tunable(evals.case(case_id))
        criterion = Form.blank(body.kind).filled(case.redactor.redact(body.values))
        file = with_added(case.file(), criterion)
        return _tuning_answer(save_file(evals, case, file, body.force), 201)


@router.put("/cases/{case_id}/criteria/{criterion_id}")
def change_criterion(
    evals: CurrentEvals, case_id: str, criterion_id: str, body: bodies.CriterionValues
) -> Response:
    """Change some of its values. From then on it is yours, and is never rewritten."""
    with editing:
        case = _tunable(evals.case(case_id))
        file = case.file()
        number = _number_of(criterion_id, file)
        criterion = Form.of(file.entries[number].criterion).filled(
            case.redactor.redact(body.values)
        )
        changed = with_replaced(file, number, criterion)
        return _tuning_answer(save_file(evals, case, changed, body.force))


@router.patch("/cases/{case_id}/criteria/{criterion_id}")
def switch_criterion(
    evals: CurrentEvals, case_id: str, criterion_id: str, body: bodies.Switch
) -> Response:
    """Switch it on or off. One that is off stays in the file."""
    with editing:
        case = _tunable(evals.case(case_id))
        file = case.file()
        changed = with_switched(file, _number_of(criterion_id, file), body.enabled)
        return _tuning_answer(save_file(evals, case, changed, force=True))


@router.delete("/cases/{case_id}/criteria/{criterion_id}")
def remove_criterion(evals: CurrentEvals, case_id: str, criterion_id: str) -> Response:
    with editing:
        case = _tunable(evals.case(case_id))
        file = case.file()
        return _tuning_answer(save_file(evals, case, without(file, _number_of(criterion_id, file))))


@router.post("/cases/{case_id}/refine")
def refine_case(evals: CurrentEvals, case_id: str) -> Response:
    """Have the judge's model refine the generated criteria. Your own stay."""
    case = _tunable(evals.case(case_id))
    ask = open_model(evals.project.settings).ask
    with noted_warnings() as notes:
        in_code = effects_in_code(evals.agent, evals.project)
    refined = refine_scenario(evals.project, case.name, ask, in_code)
    facts = {
        "name": case.name,
        "refined": refined.is_answered,
        "removed": list(map(str, refined.removed)),
        "added": list(map(str, refined.added)),
    }
    if not refined.is_answered:
        outcome = f"{case.name} was not refined."
    else:
        outcome = (
            f"Refined {case.name}: {len(refined.added)} added, {len(refined.removed)} removed."
        )
    return answer(case.redactor.redact({**facts, "notes": [outcome, *notes, *refined.remarks]}))


def _tunable(case: Case) -> Case:
    case.require_no_secret()
    if case.problem:
        raise HTTPException(400, case.problem)
    return case


def _number_of(criterion_id: str, file: ScenarioFile) -> int:
    for number, entry in enumerate(file.entries):
        if criterion_id_of(entry) == criterion_id:
            return number
    raise HTTPException(409, "That check has been changed or removed since you loaded it.")


def _tuning_answer(case: Case, status: int = 200) -> Response:
    tuning = Tuning.of(case)
    criteria = [
        {
            "id": each.id,
            "description": each.entry.criterion.describe(),
            "enabled": each.entry.enabled,
            "generated": each.entry.is_generated,
            **_form_data(each.form),
        }
        for each in tuning.sentences
    ]
    facts = {"name": case.name, "golden_passes": tuning.golden_passes, "problem": tuning.problem}
    return answer({**facts, "unchecked": tuning.unchecked, "criteria": criteria}, status)


def _form_data(form: Form) -> Data:
    values = {slot.pointer: slot.text for field in form.fields for slot in field.slots}
    return {"kind": form.kind, "values": values}
