"""How the time of the Evals page's routes grows with the project, and with a report.

    python tests/benchmarks/page.py

One project has 20 scenarios and a report of 10 trials, and the other 2,000 of each. One trial in
ten fails. The figures are the server's CPU time: for the first request of each route, which may
have to fill a cache, and for the best of three more.
"""

import contextlib
import importlib
import shutil
import sys
import tempfile
import time
from pathlib import Path

from attrs import evolve
from starlette.testclient import TestClient

import replaykit
from replaykit._server.app import Server
from replaykit._suite.history import save_report
from replaykit._suite.project import Project
from replaykit._suite.report import Report

AGENT = """\
import replaykit

@replaykit.tool(effect="read")
def look_up(order: str) -> dict:
    return {"order": order, "total": 49.9}

@replaykit.tool(effect="write")
def refund(order: str, amount: float) -> str:
    return "done"

@replaykit.agent
def clerk(message: str) -> str:
    refund("A-1", look_up("A-1")["total"] - FEE)
    return "That is refunded."

FEE = 0
"""
PAGE = "/agents/till:clerk/evals"
ROUTES = [
    *(f"{PAGE}{path}" for path in ("", "?search=refund", "/cases/case-1", "/tools", "/threads")),
    *(f"{PAGE}{path}" for path in ("/reports", "/reports/2", "/trials/1", "/review", "/compare")),
    *(f"/api{PAGE}{path}" for path in ("/summary", "/cases", "/cases/case-1", "/runs")),
    *(f"/api{PAGE}{path}" for path in ("/reports/2", "/trials/1", "/review")),
]


def make_project(scenarios, trials):
    """In the current folder, with two reports that are alike."""
    Path("pyproject.toml").write_text('[tool.replaykit]\nagent = "till:clerk"\n')
    Path("till.py").write_text(AGENT)
    sys.path.insert(0, str(Path.cwd()))
    till = importlib.import_module("till")
    till.FEE = 0
    with replaykit.record("case-0"):
        till.clerk("Refund A-1")
    [passed] = replaykit.replay().trials
    till.FEE = 1
    [failed] = replaykit.replay().trials
    shutil.rmtree(".replaykit")
    for number in range(1, scenarios):
        shutil.copytree("recordings/case-0", f"recordings/case-{number}")
    all_ = [evolve(passed if n % 10 else failed, scenario=f"case-{n}") for n in range(trials)]
    for _ in range(2):
        save_report(Project.find(), Report(tuple(all_)))


@contextlib.contextmanager
def client_for(scenarios, trials):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        make_project(scenarios, trials)
        server = Server(None, 0)
        server.listener.close()
        origin, _, token = server.link.partition("/?token=")
        yield TestClient(server.config.app, origin, headers={"Authorization": f"Bearer {token}"})


def milliseconds(client, route):
    times = []
    for _ in range(4):
        started = time.process_time()
        client.get(route).raise_for_status()
        times.append(time.process_time() - started)
    return 1000 * times[0], 1000 * min(times[1:])


def main():
    columns = []
    for size in ((20, 10), (2000, 2000)):
        with client_for(*size) as client:
            columns.append([milliseconds(client, route) for route in ROUTES])
    print(f"{'Route, in ms':28}{'Small':>8}{'Large':>8}{'Ratio':>8}{'First':>8}")
    for route, (_, small), (first, large) in zip(ROUTES, *columns, strict=True):
        name = route.replace(PAGE, "") or "/"
        print(f"{name:28}{small:8.0f}{large:8.0f}{large / small:8.1f}{first:8.0f}")


if __name__ == "__main__":
    main()
