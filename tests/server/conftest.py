import os
import shutil

import pytest
from server.served_shop import EVALS, name_other_agent, open_shop, serving

PATIENCE = 90_000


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
    os.chdir(folder)
    shutil.copy(first_day / "pyproject.toml", folder)
    for address in (EVALS, name_other_agent()):
        for run in served.call(f"GET {address}/runs")[:1]:
            served.call(f"POST {address}/runs/{run['id']}/stop")
        for chat in served.call(f"GET {address}/chats"):
            if chat["state"] not in ("ended", "failed"):
                served.call(f"DELETE {address}/chats/{chat['id']}")


# Not for the session: while Playwright is open, no other test could start an event loop.
@pytest.fixture(scope="module")
def browser():
    from server.browsing import expect, playwright

    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=PATIENCE)
    flags = ["--disable-quic", "--disable-background-networking"]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def page(browser, served):
    """It fails the test if the script raises, or if the page's policy has to block anything."""
    with browser.new_context() as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line))
        page.goto(served.link, wait_until="commit")
        page.wait_for_url(served.page)
        yield page
    assert faults == []
