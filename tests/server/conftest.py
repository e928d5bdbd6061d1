import os
import shutil

import pytest
from server.served_shop import open_shop, serving


@pytest.fixture(scope="session")
def first_day(tmp_path_factory):
    open_shop(folder := tmp_path_factory.mktemp("first-day"))
    return folder


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    """It reads the project anew for each request, so one serves every test."""
    (folder := tmp_path_factory.mktemp("served")).joinpath("pyproject.toml").touch()
    with serving(folder, {**os.environ, "SERVED_KEY": "dummy"}) as served:
        yield folder, served


@pytest.fixture
def served(first_day, shared_server, monkeypatch):
    folder, served = shared_server
    for path in folder.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    shutil.copytree(first_day, folder, dirs_exist_ok=True)
    monkeypatch.chdir(folder)
    served.http.cookies.clear()
    yield served
    for run in served.call("GET /runs")[:1]:
        served.call(f"POST /runs/{run['id']}/stop")
