"""Turning a template into an answer.

Our templates are known as `evals/NAME`, beside those that draw runs, diffs and reports for
notebooks, whose macros they use. All of them escape whatever text they are given.
"""

import datetime as dt
import functools
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import ChoiceLoader, Environment, PackageLoader, PrefixLoader

from replaykit._assist.improve import CAUTION
from replaykit._run.model import Run, Turn
from replaykit._run.text import split_traceback
from replaykit._run.tree import Plain, Typed, nodes, plain
from replaykit._server.evals import Evals
from replaykit._server.jobs import REAL_TOOLS
from replaykit._suite.history import Result
from replaykit._suite.report import Report
from replaykit._suite.trial import Trial
from replaykit._views.data import json_text
from replaykit._views.html import environment, other_inputs
from replaykit._views.terminal import judge_line

POLICY = (
    f"default-src 'none'; style-src 'self' '{environment().globals['stylesheet_hash']}'; "
    "script-src 'self'; connect-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'"
)
_TITLES = {401: "Open the page by its link", 404: "Not found", 500: "Something went wrong"}
_LONGEST_GIST = 300
_WORST_FIRST = ("fail", "error", "pass")


def render(template: str, status_code: int = 200, /, **values: Any) -> Response:
    """Return one of our templates as a response."""
    return HTMLResponse(_templates().get_template(f"evals/{template}").render(values), status_code)


def render_page(template: str, request: Request, evals: Evals, **values: Any) -> Response:
    """Return one of an agent's pages. In it, `link(page=2)` is its address with that changed."""

    def link(**changes: object) -> str:
        query = {**request.query_params, "page": "", **changes}
        return f"?{urlencode({key: value for key, value in query.items() if value})}"

    base = address_of(evals.agent)
    agents = {agent: address_of(agent) for agent in evals.view.agents}
    shared = {"agent": evals.agent, "agents": agents, "base": base, "api": f"/api{base}"}
    return render(template, link=link, **shared, **values)


def error_response(
    request: Request,
    status: int,
    text: str,
    headers: Mapping[str, str] | None = None,
    can_force: bool = False,
    details: str = "",
) -> Response:
    """Return an error as a page for a browser, and as JSON for anyone else."""
    if "text/html" in request.headers.get("accept", ""):
        title = _TITLES.get(status, "That did not work")
        response = render("message.html", status, title=title, text=text, details=details)
    else:
        data = {"detail": text, "can_force": True} if can_force else {"detail": text}
        response = Response(json_text(data), status, media_type="application/json")
    response.headers.update(headers or {})
    return response


def address_of(agent: str) -> str:
    """Return the path of an agent's first page."""
    return f"/agents/{quote(agent, safe=':')}/evals"


def worst_first(report: Report) -> list[Trial]:
    return sorted(report.trials, key=lambda trial: _WORST_FIRST.index(trial.verdict.status))


def _worst_results_first(results: list[Result]) -> list[Result]:
    return sorted(results, key=lambda result: _WORST_FIRST.index(result.status))


def _results(report: Report) -> list[Result]:
    return [Result(t.verdict.status, t.id or 0, t.message) for t in report.trials]


def _gist(trial: Trial) -> str:
    """Return why a trial did not pass or, if it did, its first line. It has no remedy."""
    text = str(trial.verdict.cause or trial.verdict.explanation.partition("\n")[0])
    return split_traceback(text)[0][:_LONGEST_GIST].replace("\n  ", " · ")


def _users_inputs(turn: Turn, run: Run) -> dict[str, Plain]:
    """Return what the user gave beside the message: a file by its name, and no history or id."""
    shown: dict[str, Plain] = {}
    for name, given in other_inputs(turn).items():
        parts = [part for _, part in nodes((turn.arguments or {}).get(name))]
        if files := [each for each in parts if isinstance(each, Typed) and each.kind == "upload"]:
            shown[name] = ", ".join(PurePath(str(plain(each))).name for each in files)
        elif name not in (run.history, *run.refreshed):
            shown[name] = given
    return shown


def _local_time(moment: str) -> str:
    return f"{dt.datetime.fromisoformat(moment).astimezone():%b %d, %H:%M}"


@functools.cache
def _templates() -> Environment:
    """Return the Jinja environment: that of the notebook's views, with our templates added."""
    shared = environment()
    own = PrefixLoader({"evals": PackageLoader(__package__)})
    templates = shared.overlay(loader=ChoiceLoader([own, *filter(None, [shared.loader])]))
    # An overlay shares these tables with the notebook's templates until it is given its own.
    templates.globals = {
        **shared.globals,
        "policy": POLICY,
        "caution": CAUTION,
        "real_tools": REAL_TOOLS,
        "judge_line": judge_line,
    }
    templates.filters = {
        **shared.filters,
        "local_time": _local_time,
        "gist": _gist,
        "users_inputs": _users_inputs,
        "by_model": lambda report: report.by(lambda trial: trial.requested_model),
        "worst_trials_first": worst_first,
        "worst_results_first": _worst_results_first,
        "results": _results,
    }
    return templates
