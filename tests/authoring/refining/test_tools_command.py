"""`replaykit tools`: where each effect comes from, and how a person's word is stored."""

import tomllib
from pathlib import Path

import pytest
from cli.shell import record, run, run_json

import replaykit
from replaykit._assist import effects
from replaykit._suite.project import Project

SHOP = """
import replaykit

executed = []

@replaykit.tool
def get_parcel(number):
    executed.append(number)
    return {"number": number, "weight": 3}

@replaykit.tool
def parcel_eta(number): ...

@replaykit.tool(effect="write")
def get_label(number): ...

@replaykit.tool(effect="read")
def list_depots(): ...

@replaykit.tool
def ask_warehouse(sql): ...

@replaykit.agent
def courier(message: str):
    return f"It weighs {get_parcel(message)['weight']} kg."

@replaykit.agent
def curious(message: str):
    get_parcel("P-2")
    return courier.__wrapped__(message)
"""
PYPROJECT = Path("pyproject.toml")


@pytest.fixture
def imported_here(monkeypatch):
    """Only the recordings and the settings are looked at, which spares a process."""
    monkeypatch.setattr(effects, "named_agents", lambda project: set())


def declared():
    return tomllib.loads(PYPROJECT.read_text("utf-8"))["tool"]["replaykit"]["effects"]


def test_each_tool_is_listed_with_its_source_and_a_confirmed_read_executes_in_safe_mode():
    Path("parcels.py").write_text(SHOP)
    PYPROJECT.write_text('[tool.replaykit]\nagent = "parcels:courier"\n')
    rows = run_json("tools --write parcel_eta")
    assert [(r["name"], r["effect"], r["source"], r["runs_commands"]) for r in rows] == [
        ("ask_warehouse", "write", "guess", True),
        ("get_label", "write", "code", False),
        ("get_parcel", "read", "guess", False),
        ("list_depots", "read", "code", False),
        ("parcel_eta", "write", "settings", False),
    ]

    run("record weight -m P-1")
    import parcels

    run("replay --mode safe --agent parcels:curious", code=2)
    assert parcels.executed == ["P-1"]
    asked = run("tools --confirm", input="y\n")
    assert "really execute in safe mode" in asked.stderr
    assert asked.stderr.count("Does it only read?") == 1
    assert declared() == {"parcel_eta": "write", "get_parcel": "read"}
    run("replay --mode safe --agent parcels:curious")
    assert parcels.executed == ["P-1", "P-2"]


@pytest.mark.parametrize(
    ("answers", "wanted"),
    [
        ("\n\n", {}),
        ("", {}),
        ("n\nw\n", {"pay_invoice": "write"}),
        ("maybe\nYes\n", {"get_invoice": "read"}),
    ],
    ids=["the default", "no input", "a write", "an unclear answer"],
)
def test_only_a_clear_answer_declares_anything(imported_here, answers, wanted):
    record()
    before = replaykit.load("pay").path.read_text()
    run("tools --confirm", input=answers)
    assert Project.find().settings.effects == wanted
    assert replaykit.load("pay").path.read_text() == before


def test_a_correction_in_a_scenario_is_shown_and_is_no_declaration(imported_here):
    record()
    path = replaykit.load("pay").path
    path.write_text(path.read_text().replace('effect = "read"', 'effect = "write"'))
    [found] = [each for each in effects.known_tools(Project.find()) if each.name == "get_invoice"]
    assert (found.effect, found.source, found.is_guess) == ("write", "scenario", True)


def test_an_agent_that_cannot_be_imported_leaves_the_recorded_tools():
    record()
    listed = run("tools --agent nowhere:agent")
    assert "listed from its recordings" in listed.stderr
    assert "pay_invoice  write   guessed" in listed.stdout


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--write pay_invoice --read get_invoce", "Did you mean 'get_invoice'?"),
        ("--read get_invoice --write get_invoice", "both"),
    ],
)
def test_a_bad_flag_changes_nothing(imported_here, flags, said):
    record()
    assert said in run(f"tools {flags}", code=2).stderr
    assert PYPROJECT.read_text() == ""


def called(name, description="", **arguments):
    call = {"id": "a", "function": {"name": name, "arguments": arguments}}
    messages = [
        {"role": "user", "content": "Look."},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": "[]"},
    ]
    tools = [{"type": "function", "function": {"name": name, "description": description}}]
    golden = replaykit.Run.from_messages({"messages": messages, "tools": tools})
    return effects.tools_called_in(golden, Project.find())


@pytest.mark.parametrize(
    "known",
    [
        lambda: called("run_sql", text="SELECT 1"),
        lambda: called("search_tables", query="SELECT name FROM customers"),
        lambda: called("bash", line="ls"),
        lambda: called("python_repl", code="print(1)"),
        lambda: called("evaluate_code", source="1 + 1"),
        lambda: called("get_output", command="ls"),
        lambda: called("http_request", method="GET", url="/orders"),
        lambda: called("calculator", "Evaluates a Python expression.", expression="2 * 3"),
    ],
)
def test_a_tool_that_runs_commands_is_never_offered_or_taken_as_a_read(known, no_tools):
    [tool] = known()
    assert not tool.is_to_be_asked
    with pytest.raises(replaykit.UsageError, match="runs the commands, code or actions"):
        effects.declare_effects(Project.find(), {tool.name: "read"}, [tool])
    assert PYPROJECT.read_text() == ""


def test_a_look_up_is_not_mistaken_for_one(no_tools):
    assert called("query_shipments", customer="C-1")[0].is_to_be_asked
    assert called("get_coupon", "Finds a coupon by its code.", code="SPRING")[0].is_to_be_asked


def test_a_write_that_the_code_declares_cannot_be_made_a_read():
    tool = effects.ToolEffect(name="get_label", effect="write", source="code")
    with pytest.raises(replaykit.UsageError, match="in its code"):
        effects.declare_effects(Project.find(), {"get_label": "read"}, [tool])


NEW = '"crm.find" = "read"\n'
TABLE = f"[tool.replaykit.effects]\n{NEW}"
RUFF = "# Lint.\n[tool.ruff]\nline-length   = 99  # Wide.\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (RUFF, f"{RUFF}\n{TABLE}"),
        (
            f"[tool.replaykit]\ntrials = 3  # Enough.\n\n{RUFF}",
            f"[tool.replaykit]\ntrials = 3  # Enough.\n\n{TABLE}\n{RUFF}",
        ),
        (
            f"[tool.replaykit.effects]\n'crm.find'  = \"write\"  # Unsure.\n\n{RUFF}",
            f"[tool.replaykit.effects]\n'crm.find'  = \"read\"  # Unsure.\n\n{RUFF}",
        ),
        (
            f"[tool.replaykit]\ntrials = 3\n\n{RUFF}\n[tool.replaykit.effects]\npay = 'write'\n",
            f"[tool.replaykit]\ntrials = 3\n\n{RUFF}\n[tool.replaykit.effects]\npay = 'write'\n"
            + NEW,
        ),
        (
            "[tool.replaykit]\neffects.pay = 'write'\n",
            f"[tool.replaykit]\neffects.pay = 'write'\neffects.{NEW}",
        ),
        (
            "[tool.replaykit]\neffects = {pay = 'write'}  # Ours.\n",
            '[tool.replaykit]\neffects = {pay = \'write\',"crm.find" = "read"}  # Ours.\n',
        ),
    ],
    ids=["no settings", "no effects", "a correction", "apart", "dotted", "inline"],
)
def test_the_file_keeps_its_comments_and_layout(before, after, line_end):
    PYPROJECT.write_text(before, newline=line_end)
    known = [effects.ToolEffect(name="crm.find", effect="read", source="guess")]
    effects.declare_effects(Project.find(), {"crm.find": "read"}, known)
    assert PYPROJECT.read_bytes().decode() == after.replace("\n", line_end)


@pytest.mark.parametrize(
    "before", ["", "tool.replaykit.trials = 3", "[tool]\nreplaykit = { trials = 3 }\n", None]
)
def test_any_other_layout_or_no_file_gets_the_effect_too(before):
    PYPROJECT.unlink() if before is None else PYPROJECT.write_text(before)
    trials = Project.find().settings.trials
    known = [effects.ToolEffect(name="pay", effect="write", source="guess")]
    effects.declare_effects(Project.find(), {"pay": "write"}, known)
    assert (declared(), Project.find().settings.trials) == ({"pay": "write"}, trials)
