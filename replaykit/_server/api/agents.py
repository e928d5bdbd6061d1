"""The agents, and how each is doing."""

from attrs import asdict
from fastapi import Response

from replaykit._authoring.finding import name_agent
from replaykit._server import bodies
from replaykit._server.api.common import EVALS, Limit, answer, new_router
from replaykit._server.evals import CurrentEvals, Window
from replaykit._server.workspace import CurrentWorkspace, editing
from replaykit._views.data import summary_data

router = new_router("summary", prefix="")


@router.get("")
def list_agents(workspace: CurrentWorkspace) -> Response:
    """The agents that the project names, or that have run in it. No other can be an `agent_id`."""
    return answer([{"id": agent} for agent in workspace.agents])


@router.post("", status_code=201)
def add_agent(workspace: CurrentWorkspace, body: bodies.NewAgent) -> Response:
    """Name an agent in `pyproject.toml`. It must be one that the project's own files define."""
    with editing:
        return answer({"id": name_agent(workspace.project, body.id)}, 201)


@router.get(f"{EVALS}/summary")
def get_summary(evals: CurrentEvals, window: Window = "24h", limit: Limit = 20) -> Response:
    """The accuracy of the last whole run, health in production, and recent reports."""
    whole, health = evals.reports(1, only_whole=True), evals.health(window)
    return answer(
        {
            "agent": evals.agent,
            "accuracy": whole[0].accuracy if whole else None,
            "window": window,
            "production": health and asdict(health),
            "reports": list(map(summary_data, evals.reports(limit))),
        }
    )
