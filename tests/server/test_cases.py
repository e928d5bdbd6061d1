from pathlib import Path

import pytest
from cli.shell import run_json
from server.served_shop import change, name_other_agent

import replaykit

FILE = Path("recordings/late-refund/scenario.toml")
SECRET = "sk-ant-A1b2C3d4E5f6G7h8I9j0"


def names(served):
    return [case["name"] for case in served.call("GET /cases")]


def test_a_case_is_added_edited_switched_off_and_removed(served):
    new = {"name": "Größe / 2", "message": "Say hi", "set": "edge", "tags": ["eu"]}
    case = served.call("POST /cases", new, 201)
    address = f"/cases/{case['id']}"
    text = "# Ours.\n" + case["text"].replace("hi", "bye")
    served.call(f"PUT {address}", {"text": text, "version": case["version"]})
    case = served.call(f"PATCH {address}", {"enabled": False})

    scenario = replaykit.load("Größe / 2")
    assert (scenario.message, scenario.set, scenario.enabled) == ("Say bye", "edge", False)
    assert scenario.path.read_text(encoding="utf-8").startswith("# Ours.")
    removed = served.call(f"DELETE {address}?version={case['version']}")
    assert Path(removed["kept_in"], "scenario.toml").exists()
    assert names(served) == ["late-refund"]


def test_an_edit_made_on_disk_meanwhile_is_not_overwritten(served):
    case = served.call("GET /cases/late-refund")
    FILE.write_text(mine := f"# Mine.\n{case['text']}")
    served.call("PUT /cases/late-refund", {key: case[key] for key in ("text", "version")}, 409)
    served.call(f"DELETE /cases/late-refund?version={case['version']}", status=409)
    assert FILE.read_text() == mine


def test_a_broken_case_is_listed_and_can_be_mended(served):
    sound = FILE.read_text()
    FILE.write_text(f"mdoe = 1\n{sound}")
    [case] = served.call("GET /cases")
    assert "mdoe" in case["problem"]
    for page in (served.page, f"{served.page}/cases/late-refund"):
        assert "mdoe" in served.request("GET", page).text
    served.call("PUT /cases/late-refund", {"text": "[", "version": case["version"]}, 400)
    mended = served.call("PUT /cases/late-refund", {"text": sound, "version": case["version"]})
    assert mended["problem"] is None


def test_a_secret_in_a_file_is_neither_shown_nor_saved_over(served):
    served.add("key", "Say KEY")
    change("recordings/key/scenario.toml", "KEY", SECRET)
    case = served.call("GET /cases/key")
    pages = [served.request("GET", served.page + path).text for path in ("", "/cases/key")]
    assert SECRET not in str([case, pages])
    served.call("PUT /cases/key", {key: case[key] for key in ("text", "version")}, 400)


def test_each_agent_sees_only_its_own_cases(served):
    served.add("other", "Say hi")
    change("recordings/other/scenario.toml", "till:refunds", "desk/help.py:answer")
    assert names(served) == ["late-refund"]
    served.call("GET /cases/other", status=404)
    [case] = served.call("GET /api/agents/desk%2Fhelp.py:answer/evals/cases")
    assert case["name"] == "other"


def test_an_export_is_that_of_the_command_line_and_imports_again(served):
    golden, exported = replaykit.load("late-refund").golden, served.call("GET /export")
    assert served.call("POST /import", exported)["skipped"] == ["late-refund"]
    [case], [listed] = served.call("GET /cases"), run_json("list")
    assert case["name"] == listed["name"]
    served.call(f"DELETE /cases/late-refund?version={case['version']}")
    assert served.call("POST /import", exported)["added"] == ["late-refund"]
    assert replaykit.load("late-refund").golden == golden


def test_captured_threads_are_counted_and_become_scenarios(served):
    health = served.call("GET /summary?window=7d")["production"]
    assert (health["total"], health["failures"]) == (2, 1)
    failed, good = served.call("GET /threads")
    assert served.call("GET /threads?failed=true") == [failed]
    assert served.call(f"GET /threads/{good['id']}")["run"]["turns"][0]["tool_calls"]

    served.call(f"POST /threads/{good['id']}/promote", {"name": "good"}, 201)
    served.call(f"POST /threads/{good['id']}/promote", {"name": "late-refund"}, 409)
    bad = served.call(f"POST /threads/{failed['id']}/promote", {"name": "bad"}, 201)
    assert replaykit.load("good").golden.tool_calls[1].args["order"].startswith("B-2")
    assert bad["source"] == "written"
    assert [replaykit.load(name).saved_mode for name in ("good", "bad")] == ["safe", "safe"]
    assert "Add a criterion" in bad["notes"][-1]


def save_form(served, name, values, status=None):
    now = served.call(f"GET /cases/{name}/form")
    body = {"values": values, "seen": {field: now.get(field, "") for field in values}}
    return served.call(f"PATCH /cases/{name}/form", body, status)


def test_a_form_keeps_what_it_does_not_show_and_the_types_of_values(served):
    served.add("own", "Say hi")
    file = Path("recordings/own/scenario.toml")
    tools = (
        '[tools.refund]\neffect = "write" # Money.\nsequence = [{ returns = 1 }]\n'
        '[tools.look_up]\nreturns = "12"\n'
    )
    payload = '[payload]\nzip = "007"\ncount = 1\nold = "x"\n'
    file.write_text(f"min_accuracy = 0.5\n{file.read_text()}{payload}{tools}")
    values = {"payload:zip": "123", "payload:count": "2", "payload:old": "", "answer:look_up": "13"}
    save_form(served, "own", values)
    scenario = replaykit.load("own")
    assert (scenario.payload, scenario.min_accuracy) == ({"zip": "123", "count": 2}, 0.5)
    assert (scenario.tools["look_up"].returns, len(scenario.tools["refund"].sequence)) == ("13", 1)

    save_form(served, "own", {"use:refund": "raises", "answer:refund": "Down.", "use:look_up": ""})
    [refund] = replaykit.load("own").tools.values()
    assert (refund.effect, refund.raises, refund.sequence) == ("write", "Down.", None)
    assert "# Money." in file.read_text()


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"tool": "look_upp", "use:": "excluded"}, "Did you mean 'look_up'?"),
        ({"use:": "excluded"}, "has no name"),
        ({"use:refund": "returns"}, "is blank"),
        ({"use:refund": "returns", "answer:refund": '{"a": null}'}, "null"),
        ({"mode": "fast"}, "mode"),
        ({"message:1": "Hi"}, "takes no message"),
        ({"tgas": "a"}, "Did you mean 'tags'?"),
    ],
)
def test_a_form_that_is_filled_in_wrongly_saves_nothing(served, values, cause):
    before = FILE.read_text()
    assert cause in save_form(served, "late-refund", {"tags": "new", **values}, 400)["detail"]
    assert FILE.read_text() == before


def test_a_misspelt_payload_key_is_refused_with_the_nearest(served):
    new = {"name": "warm", "message": "Hi", "payload": {"tonne": "warm"}}
    route = f"POST {name_other_agent()}/cases"
    assert "Did you mean 'tone'?" in served.call(route, new, 400)["detail"]
    served.call(route, {**new, "force": True}, 201)


@pytest.mark.parametrize("name", ["plain", "Größe / 2"])
def test_each_deleted_version_is_restored_under_its_name(served, name):
    for message in ("Say one", "Say two"):
        case = served.add(name, message)
        served.call(f"DELETE /cases/{case['id']}?version={case['version']}")
    for message in ("Say two", "Say one", "Say two"):
        [kept] = [each for each in served.call("GET /removed") if each["message"] == message]
        assert served.call(f"POST /removed/{kept['id']}/restore")["name"] == kept["name"] == name
        assert replaykit.load(name).message == message
    served.call("POST /removed/%2E%2E/restore", status=404)
