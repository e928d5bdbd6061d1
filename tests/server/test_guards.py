import json
import sys
from pathlib import Path

import pytest
from cli.shell import run
from server.served_shop import AGENT, EVALS

CHECK = '\n[[criteria]]\nkind = "python"\nfunction = "{}"\n'


def test_every_route_needs_the_token(served):
    schema = served.request("GET", "/openapi.json").json()
    routes = [(method, path) for path, each in schema["paths"].items() for method in each]
    assert ("post", "/api/agents/{agent_id}/evals/runs/{run_id}/stop") in routes
    for method, path in [*routes, ("get", "/"), ("get", "/?token=é"), ("get", "/openapi.json")]:
        for headers in ({}, {"Authorization": f"Bearer {served.token[:-1]}"}):
            answer = served.http.request(method, path.replace("{agent_id}", AGENT), headers=headers)
            assert answer.status_code == 401
            assert "token" in answer.json()["detail"]


def test_the_link_gives_a_cookie_that_can_read_but_not_change_anything(served):
    welcome = served.http.get(served.link)
    cookie = welcome.headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=strict" in cookie
    page = served.http.get(served.page)
    assert "late-refund" in page.text
    assert served.token not in cookie + welcome.text + page.text
    assert served.http.post(f"{EVALS}/runs", json={}).status_code == 401


@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("Host", "shop.example"),
        ("Host", "127.0.0.1.shop.example"),
        ("Origin", "http://shop.example"),
        ("Origin", "http://127.0.0.1:1"),
        ("Origin", "null"),
    ],
)
def test_another_host_or_origin_is_refused_even_with_the_token(served, header, value):
    assert header in served.call("GET /cases", status=403, headers={header: value})["detail"]


def test_a_large_body_is_refused_also_in_chunks(served):
    body = json.dumps({"name": "big", "message": "x" * 2**20}).encode()
    for content in (body, iter([body[:1000], body[1000:]])):
        headers = {"Content-Type": "application/json"}
        assert served.request("POST", f"{EVALS}/cases", headers, content=content).status_code == 413
    assert not Path("recordings/big").exists()
    large = {"format": 1, "scenarios": [{"name": "big", "scenario": f'message = "{"x " * 2**19}"'}]}
    assert served.call("POST /import", large)["added"] == ["big"]


def test_pages_may_load_nothing_from_elsewhere(served):
    policy = served.request("GET", served.page).headers["content-security-policy"]
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= {
        *policy.split("; ")
    }
    assert "unsafe" not in policy
    assert served.request("GET", "/docs").status_code == 404


def test_no_request_can_name_code_or_a_path(served):
    assert served.call("GET /api/agents") == [{"id": AGENT}]
    assert (
        "names no agent"
        in served.call("POST /api/agents/till:refund/evals/runs", {}, 404)["detail"]
    )
    for field in ("agent", "root", "judge"):
        assert field in served.call("POST /runs", {field: "till:refund"}, 422)["detail"]
    served.call("POST /runs", {"names": ["../recordings/late-refund"]}, 404)
    served.call("GET /cases/%2E%2E", status=404)
    assert Path(served.add("../up", "Say hi")["path"]).parents[1] == Path("recordings").absolute()

    case = served.call("GET /cases/late-refund")
    checks = [case["text"] + CHECK.format(name) for name in ("till:refund", AGENT)]
    for text in (case["text"].replace(AGENT, "till:refund"), *checks):
        edit = {"text": text, "version": case["version"]}
        assert "till:refund" in served.call("PUT /cases/late-refund", edit, 400)["detail"]
    for keys in ('workspace = "."\nverify = "true"\n', 'workspace = ".."\n'):
        edit = {"text": keys + case["text"], "version": case["version"]}
        assert "does not name" in served.call("PUT /cases/late-refund", edit, 400)["detail"]
    assert served.call("GET /cases/late-refund") == case

    def imported(text, status):
        scenarios = [{"name": "new", "scenario": f'message = "Say hello"\n{text}'}]
        return served.call("POST /import", {"format": 1, "scenarios": scenarios}, status)

    for function in ("till:refund", AGENT):
        assert "does not name" in imported(CHECK.format(function), 400)["detail"]
    imported('agent = "till:refund"', 200)
    assert served.call("GET /cases/new")["agent"] == AGENT


@pytest.mark.parametrize(
    ("line", "body", "status", "cause"),
    [
        ("POST /cases", '{"name": "a"}', 400, "needs a message"),
        ("POST /cases", '{"name": "a\\nb", "message": "Hi"}', 400, "one line"),
        ("POST /cases", '{"name": "a", "message": "\\ud800"}', 400, "Unicode"),
        ("POST /cases", '{"name": "a", "payload": {"b": null}}', 400, "null"),
        ("POST /cases", '{"name": "late-refund", "message": "Hi"}', 409, "exists"),
        ("POST /cases", "{", 422, "JSON"),
        ("POST /runs", '{"trials": 0}', 422, "trials"),
        ("POST /runs", '{"mode": "offline", "models": ["a"]}', 400, "Offline"),
        ("POST /runs", '{"names": ["late-refnd"]}', 404, "Did you mean 'late-refund'?"),
        ("POST /import", '{"scenarios": 1}', 400, "not an export"),
        ("POST /improve/undo", "", 400, "nothing to undo"),
        ("POST /runs/none/stop", "", 404, "no run"),
        ("GET /summary?window=1y", "", 422, "window"),
        (f"GET /trials/{10**30}", "", 404, "no trial"),
        ("GET /threads/none", "", 404, "no captured thread"),
    ],
)
def test_bad_input_is_told_its_cause(served, line, body, status, cause):
    method, path = line.split()
    headers = {"Content-Type": "application/json"}
    answer = served.request(method, EVALS + path, headers, content=body)
    assert (answer.status_code, cause in answer.json()["detail"]) == (status, True), answer.text


def test_a_port_that_is_taken_is_named(served):
    assert "--port" in run(f"serve --port {served.port}", code=2).stderr


def test_without_the_extra_serve_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "pip install '.[web]'" in run("serve", code=2).stderr
