"""`replaykit.refine_criteria`: ask a model for better criteria, and once more if they have faults.

Whatever the model does, the result passes the golden, and the user hears of each way in which it
asks less than the draft.
"""

import copy
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from attrs import evolve

from replaykit._authoring.refining.answers import as_data, read_answer
from replaykit._authoring.refining.case import Case
from replaykit._authoring.refining.checks import Refinement, checked, mutations_caught_by_draft
from replaykit._authoring.refining.prompt import SCHEMA, first_prompt, second_prompt
from replaykit._errors import ReplaykitWarning, UsageError
from replaykit._instrument.specs import declared_effect
from replaykit._judge.models import open_model
from replaykit._runs.model import Effect, Run
from replaykit._runs.secrets.redact import Redactor
from replaykit._store.project import Project, Settings
from replaykit.criteria import Criterion, NoOtherWrites
from replaykit.criteria._generate.loosen import generate_criteria

Ask = Callable[[str, dict[str, Any]], Any]
"""Takes a prompt and a JSON Schema, and gives the model's answer as JSON data."""


def refine_criteria(
    golden: Run, draft: Iterable[Criterion], ask: Ask | None = None
) -> list[Criterion]:
    """Have a model turn a golden's draft into criteria that any correct run of its task passes.

    The model is asked at most twice. Criteria that `generate_criteria(golden)` does not give are
    your own, and always stay. A `ReplaykitWarning` says what is no longer required, which calls the
    model takes for reads, and what was wrong with its answer. With no usable one, the draft stays.

    Args:
        golden: A run that is right.
        draft: Usually `generate_criteria(golden)`.
        ask: A function of a prompt and a JSON Schema that returns the answer as JSON data.
            By default, the judge's model is asked.

    Raises:
        UsageError: There is no *ask*, and the judge has no key.
    """
    criteria = list(draft)
    if not isinstance(golden, Run) or not all(isinstance(each, Criterion) for each in criteria):
        raise UsageError("refine_criteria takes a Run, and a list of criteria for it.")
    settings = Project.find().settings
    ours = generate_criteria(golden)
    case = Case(
        golden=golden,
        generated=[each for each in criteria if each in ours],
        own=[each for each in criteria if each not in ours],
        declared=declared_in(golden, settings),
    )
    refinement = refine(case, ask or open_model(settings).ask, settings)
    removed = [each for each in case.generated if each not in refinement.criteria]
    remarks = [*refinement.notes, *dropped(removed)]
    if remarks:
        text = Redactor(settings.redact).redact("\n  ".join(["On refining:", *remarks]))
        warnings.warn(text, ReplaykitWarning, stacklevel=2)
    if not refinement.is_answered:
        return criteria
    return [*(each for each in refinement.criteria if each not in case.own), *case.own]


def declared_in(golden: Run, settings: Settings) -> dict[str, Effect]:
    """The effects that were declared when it was recorded, or are in the settings now."""
    declared = {}
    for name in (*golden.tools, *settings.effects):
        recorded = golden.tools[name].effect if name in golden.tools else None
        if effect := declared_effect(name, recorded, settings.effects):
            declared[name] = effect
    return declared


def refine(case: Case, ask: Ask, settings: Settings) -> Refinement:
    """The better of up to two answers. Its notes include the faults that remain."""
    redactor = Redactor(settings.redact)
    mutations = mutations_caught_by_draft(case)
    prompt = first = first_prompt(case, redactor)
    best = None
    for _ in range(2):
        try:
            answer = as_data(ask(prompt, copy.deepcopy(SCHEMA)))
        except Exception as error:
            fault = f"The model gave no answer: {str(error) or type(error).__name__}"
            unanswered = Refinement(
                criteria=list(case.generated), faults=[fault], is_answered=False
            )
            best = best or unanswered
            break
        result = checked(read_answer(answer, case), case, mutations)
        if best is None or _rank(result) <= _rank(best):
            best = result
        if not result.faults:
            break
        prompt = second_prompt(first, answer, result.faults, redactor)
    assert best is not None
    ending = [] if best.is_answered else ["The criteria stay as they were."]
    faults = [
        f"In the model's answer: {each}" if best.is_answered else each for each in best.faults
    ]
    return evolve(
        best,
        notes=redactor.redact([*faults, *best.notes, *ending]),
        reasons=[(criterion, redactor.redact(why)) for criterion, why in best.reasons if why],
    )


def _rank(refinement: Refinement) -> tuple[bool, int]:
    return not refinement.is_answered, len(refinement.faults)


def dropped(removed: Iterable[Criterion]) -> list[str]:
    """A sentence for each, as mutations cannot show every loss. The notes cover the ban."""
    return [f"Replaced or dropped: {c}" for c in removed if not isinstance(c, NoOtherWrites)]
