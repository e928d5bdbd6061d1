"""What each tool is taken to do, and declaring that."""

from attrs import asdict
from fastapi import Response

from replaykit._assist.effects import CONSEQUENCE, declare_effects
from replaykit._server import bodies
from replaykit._server.api.common import answer, new_router
from replaykit._server.evals import CurrentEvals
from replaykit._server.workspace import editing

router = new_router("tools")


@router.get("/tools")
def list_tools(evals: CurrentEvals) -> Response:
    """Each known tool, with its effect and where that came from."""
    tools, _ = evals.tools()
    return answer(evals.workspace.redactor.redact(list(map(asdict, tools))))


@router.patch("/tools")
def declare_tools(evals: CurrentEvals, body: bodies.Effects) -> Response:
    """Declare effects in `pyproject.toml`. A confirmed read will really execute in safe mode."""
    tools, _ = evals.tools()
    with editing:
        declare_effects(evals.project, body.effects, tools)
    notes = [CONSEQUENCE] if "read" in body.effects.values() else []
    return answer({"declared": list(body.effects), "notes": notes})
