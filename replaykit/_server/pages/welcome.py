"""Where the link leads: to an agent's scenarios or, with no agent yet, to choosing one."""

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from replaykit._authoring.finding import find_agents
from replaykit._server.rendering import address_of, render
from replaykit._server.workspace import CurrentWorkspace

router = APIRouter()


@router.get("/")
def home(workspace: CurrentWorkspace, agent: str = "") -> Response:
    for each in (agent, workspace.project.settings.agent, *workspace.agents):
        if each and each in workspace.agents:
            return RedirectResponse(address_of(each))
    return welcome_page(workspace)


@router.get("/welcome")
def welcome_page(workspace: CurrentWorkspace) -> Response:
    return render(
        "welcome.html",
        known={agent: address_of(agent) for agent in workspace.agents},
        found=[each for each in find_agents(workspace.project) if each not in workspace.agents],
        problems=[case.problem for case in workspace.cases if case.problem and not case.agent],
    )
