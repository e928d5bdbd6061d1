"""Criteria in `pyproject.toml` hold for every scenario, or for those with a tag."""

from pathlib import Path

import pytest
from cli.shell import run, run_json

import replaykit

NO_PURGE = 'kind = "never_calls"\ntool = "purge_inbox"'


@replaykit.tool(effect="read")
def count_mail() -> int:
    return 3


@replaykit.tool(effect="write")
def purge_inbox(folder: str = "all") -> str:
    return "done"


@replaykit.agent
def postman(message: str) -> str:
    return f"You have {count_mail()} letters."


@replaykit.agent
def tidy_postman(message: str) -> str:
    purge_inbox()
    return f"You have {count_mail()} letters."


def share(*tables):
    text = "".join(f"[[tool.replaykit.criteria]]\n{table}\n" for table in tables)
    Path("pyproject.toml").write_text(text)


def record(name="mail", agent=postman, tags=(), **options):
    with replaykit.record(name, **options) as recording:
        agent("Any mail?")
    path = recording.scenario.path
    if tags:
        path.write_text(f"tags = {list(tags)}\n{path.read_text()}")
    return path


def statuses(**options):
    return {trial.scenario: trial.verdict.status for trial in replaykit.replay(**options).trials}


def test_one_applies_to_recorded_and_written_scenarios():
    record()
    run("add hello -m Hello.")
    assert statuses() == {"hello": "pass", "mail": "pass"}

    share('kind = "output"\navoids = ["letters"]')

    assert statuses() == {"hello": "fail", "mail": "fail"}


@pytest.mark.parametrize(
    ("keys", "tagged"),
    [('tags = ["a", "b"]', "fail"), ('tags = "b"', "fail"), ("enabled = false", "pass")],
)
def test_one_can_be_limited_to_a_tag_or_switched_off(keys, tagged):
    record("plain")
    record("tagged", tags=["b", "c"])
    share(f'kind = "output"\navoids = ["letters"]\n{keys}')

    assert statuses() == {"plain": "pass", "tagged": tagged}


def test_it_is_shown_with_the_scenario_and_never_written_into_its_file():
    share(NO_PURGE)
    path = record()
    record(force=True)
    replaykit.record_again("mail")

    assert "purge_inbox. (from pyproject.toml)" in run("show mail").stdout
    assert "from pyproject.toml" in replaykit.load("mail")._repr_html_()
    *own, shared = run_json("show mail")["criteria"]
    assert (shared["from_project"], shared["generated"]) == (True, False)
    assert not any(each["from_project"] for each in own)
    assert "never_calls" not in path.read_text() + run("export").stdout


def test_a_run_that_fails_it_is_not_accepted_even_by_force():
    share(NO_PURGE)
    before = record().read_text()
    [trial] = replaykit.replay(agent=tidy_postman).trials

    with pytest.raises(replaykit.UsageError, match=r"edit .*pyproject\.toml"):
        replaykit.accept("mail", trial, force=True)
    assert replaykit.load("mail").path.read_text() == before


def test_recording_a_golden_that_fails_it_warns():
    share(NO_PURGE)

    with pytest.warns(replaykit.ReplaykitWarning, match="golden fails a criterion in pyproject"):
        record(agent=tidy_postman)


@pytest.mark.parametrize("mode", ["safe", "dry"])
@pytest.mark.parametrize(
    ("table", "status"),
    [
        ('kind = "never_calls"\ntool = "wire_money"\nargs.to = "x"', "pass"),
        ('kind = "before"\nfirst = "verify_owner"\nthen = "wire_money"', "pass"),
        ('kind = "never_calls"\ntool = "wire_money"\nargs.to = { from = "find_payee" }', "pass"),
        ('kind = "calls"\ntool = "wire_money"', "fail"),
    ],
)
def test_a_tool_that_the_agent_lacks_is_no_error(table, status, mode):
    record()
    share(table)

    assert statuses(mode=mode) == {"mail": status}
    assert run_json("check", code=int(status == "fail"))[0]["status"] == status


def test_a_misspelt_tool_or_tag_is_pointed_out():
    record(tags=["billing"])
    share(NO_PURGE.replace("purge_", "purg_"), f'{NO_PURGE}\ntags = ["biling"]')

    with pytest.warns(replaykit.ReplaykitWarning, match="Did you mean 'purge_inbox'"):
        replaykit.replay()
    said = run("check").stderr
    assert "Did you mean 'purge_inbox'" in said
    assert "Did you mean 'billing'" in said


def test_a_ban_is_not_left_idle_by_a_scenario_that_has_another_name_for_the_tool():
    path = record()
    path.write_text(f'{path.read_text()}\n[tools.empty_inbox]\nrenamed = "purge_inbox"\n')
    share(NO_PURGE)

    [trial] = replaykit.replay().trials

    assert trial.verdict.status == "error"
    assert "pyproject.toml names 'purge_inbox'" in trial.verdict.explanation


def test_an_agents_tools_cannot_take_the_tag_away():
    record(tags=["billing"])
    share(f'{NO_PURGE}\ntags = ["billing"]')
    [edit] = [tool for tool in replaykit.eval_tools() if tool.__name__ == "edit_scenario"]

    assert "error" in edit("mail", tags=[])
    assert edit("mail", tags=["billing", "slow"])["tags"] == ["billing", "slow"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"[tool.replaykit.criteria]\n{NO_PURGE}", "its own"),
        ("[tool.replaykit]\ncriteria = ['polite']", "criterion 1: expected a table"),
        ("[[tool.replaykit.criteria]]\nkind = 'never_call'", "criterion 1.*'never_calls'"),
        (f"[[tool.replaykit.criteria]]\n{NO_PURGE}\ntag = 'a'", "Did you mean 'tags'"),
        (f"[[tool.replaykit.criteria]]\n{NO_PURGE}\nenabled = 'no'", "true or false"),
    ],
)
def test_a_bad_one_is_named(text, cause):
    Path("pyproject.toml").write_text(text)

    with pytest.raises(replaykit.UsageError, match=f"pyproject.toml.*{cause}"):
        replaykit.replay()
