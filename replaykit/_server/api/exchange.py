"""Taking scenarios out of the project, and bringing them in."""

import base64
from typing import Annotated, Any

from attrs import asdict
from fastapi import Body, Response

from replaykit._authoring.exchange import export_scenarios, import_scenarios
from replaykit._authoring.importing.files import import_bytes
from replaykit._errors import UsageError
from replaykit._server import bodies
from replaykit._server.api.common import answer, new_router
from replaykit._server.evals import CurrentEvals
from replaykit._server.sizes import takes_files
from replaykit._server.workspace import editing

router = new_router("import and export")


@router.get("/export")
def export_cases(evals: CurrentEvals) -> Response:
    """Those that cannot be read are named in `left_out`, each with its cause."""
    names = [case.name for case in evals.cases() if case.scenario]
    left_out = {case.name: case.problem for case in evals.cases() if case.problem}
    if not names:
        causes = "".join(f"\n{problem}" for problem in left_out.values())
        raise UsageError(f"{evals.agent} has no scenarios to export.{causes}")
    document = export_scenarios(evals.project, names)
    return answer({**document, "left_out": left_out} if left_out else document)


@router.post("/import")
@takes_files
def import_cases(evals: CurrentEvals, body: Annotated[dict[str, Any], Body()]) -> Response:
    """Add an export's scenarios as this agent's, except those that it already has."""
    with editing:
        return answer(asdict(import_scenarios(evals.project, body, "The import", evals.agent)))


@router.post("/import/file")
@takes_files
def import_file(evals: CurrentEvals, body: bodies.File) -> Response:
    """Make scenarios of a log, a trace, a CSV of cases or an export. Nothing is executed."""
    content = base64.b64decode(body.content)
    with editing:
        return answer(asdict(import_bytes(evals.project, body.name, content, evals.agent)))
