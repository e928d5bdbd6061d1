import os
import shutil
import subprocess
import sys
import unicodedata

import msgpack
import pytest

import replaykit

OWN_CRITERION = """
# Legal asked for this.
[[criteria]]
kind = "output"
mentions = ["Paid"]  # with a capital
"""


@replaykit.tool
def pay_out(amount):
    return "ok"


@replaykit.agent
def cashier(message: str):
    pay_out(float(message))
    return "Paid."


def record(name="pay", amount="49.9", **options):
    with replaykit.record(name, **options) as recording:
        cashier(amount)
    return recording.scenario


def edited():
    scenario = record()
    scenario.path.write_text(f"# Ours.\n{scenario.path.read_text()}{OWN_CRITERION}")
    return scenario.path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_recording_again_is_refused_before_any_tool_executes():
    record()
    with pytest.raises(replaykit.RecordingError, match="force=True"), replaykit.record("pay"):
        pytest.fail("the block ran")


def test_force_replaces_the_golden_and_keeps_the_users_criteria_and_comments():
    path = edited()
    scenario = record(amount="12.5", force=True)
    text = path.read_text()
    assert scenario.golden.tool_calls[0].args == {"amount": 12.5}
    assert text.startswith("# Ours.\n")
    assert OWN_CRITERION in text
    assert "49.9" not in text
    replaykit.replay("pay").assert_passed()


def test_force_keeps_a_generated_criterion_that_the_user_changed():
    path = record().path
    path.write_text(path.read_text().replace("49.9", "50.5"))
    record(force=True)
    assert "50.5" in path.read_text()
    assert not replaykit.replay("pay").passed


def test_recording_the_same_conversation_again_leaves_the_scenario_file_alone():
    before = edited().read_text()
    assert record(force=True).path.read_text() == before


def test_a_crash_while_recording_again_leaves_the_old_files():
    folder = edited().parent
    before = contents(folder)
    with pytest.raises(ValueError, match="lots"), replaykit.record("pay", force=True):  # noqa: PT012
        cashier("1.5")
        cashier("lots")
    assert contents(folder) == before


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
@pytest.mark.parametrize("large", ["golden", "scenario"])
def test_a_full_disk_leaves_the_old_files(large):
    path = edited()
    if large == "scenario":
        path.write_text(path.read_text() + "# padding\n" * 1000)
    before = contents(path.parent)
    script = f"""
import os, resource, replaykit
agent = replaykit.agent(lambda message: "ok")
with replaykit.record("pay", force=True):
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
    agent("Hi.")
    agent(os.urandom({10_000 if large == "golden" else 1}).hex())
"""
    done = subprocess.run([sys.executable, "-Bc", script], capture_output=True, text=True)
    assert "cannot be written: File too large" in done.stderr
    assert "replaykit record pay --from-draft --force" in done.stderr
    assert contents(path.parent) == before


def replacing(old, new):
    return lambda data: data.replace(old, new, 1)


@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        ("golden.msgpack", lambda data: data[:-9], "truncated"),
        ("golden.msgpack", lambda data: b"", "truncated"),
        ("golden.msgpack", lambda data: data[:40] + b"\0\0\0" + data[43:], "damaged"),
        ("golden.msgpack", lambda data: msgpack.packb({"format": 3}), "Upgrade replaykit"),
        ("golden.msgpack", lambda data: b"version https://git-lfs.github.com/", "git lfs pull"),
        ("scenario.toml", lambda data: b"<<<<<<< HEAD\n" + data, "git conflict at line 1"),
        ("scenario.toml", replacing(b"format = 2", b"format = 3\nnew = 1"), "Upgrade replaykit"),
        ("scenario.toml", replacing(b"format =", b"mod = 'dry'\nformat ="), "Did you mean 'mode'"),
        ("scenario.toml", replacing(b"format =", b"name = ''\nformat ="), "name"),
        ("scenario.toml", lambda data: data[: data.index(b"= 2") + 1], "not valid TOML"),
        ("scenario.toml", lambda data: data.decode().encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_broken_file_is_an_error_with_path_and_cause_and_the_others_run(file, damage, cause):
    record("sound")
    path = record("broken").path.with_name(file)
    path.write_bytes(damage(path.read_bytes()))

    with pytest.raises(replaykit.ScenarioError, match=cause):
        replaykit.load("broken")
    verdicts = {trial.scenario: trial.verdict for trial in replaykit.replay().trials}
    assert verdicts["sound"].passed
    assert verdicts["broken"].status == "error"
    assert str(path) in verdicts["broken"].explanation


def test_a_scenario_saved_on_windows_reads_the_same():
    scenario = record()
    scenario.path.write_text(scenario.path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert replaykit.load("pay") == scenario


def test_awkward_names_stay_inside_the_root_without_colliding(project):
    names = ["a/b", "a-b", "A-B", "../up", "..", "/abs", "a\\b", "con", ".hidden", "退款", "a b"]
    names += ["x" * 400, "x" * 401, "𠀀" * 400]
    folders = [record(name, str(number)).path.parent for number, name in enumerate(names)]

    assert {folder.resolve().parent for folder in folders} == {project.resolve() / "recordings"}
    assert len({folder.name.casefold() for folder in folders}) == len(names)
    for number, name in enumerate(names):
        assert replaykit.load(name).golden.turns[0].message == str(number)
    assert {trial.scenario for trial in replaykit.replay(mode="dry").trials} == set(names)


def test_both_spellings_of_an_accent_name_one_scenario():
    record("café")
    assert replaykit.load(unicodedata.normalize("NFD", "café")).name == "café"


@pytest.mark.parametrize("name", ["", " ", "two\nlines", None])
def test_a_name_must_be_a_line_of_text(name):
    with pytest.raises(replaykit.UsageError, match="one line of text"):
        record(name)


def test_a_folder_named_by_hand_is_the_scenario_of_that_name(project):
    folder = project / "recordings" / "Big Payment"
    shutil.move(record().path.parent, folder)
    with pytest.raises(replaykit.RecordingError, match="exists"):
        record("Big Payment")
    assert record("Big Payment", force=True).path.parent == folder


def test_a_long_text_is_stored_once():
    text = os.urandom(50_000).hex()
    echo = replaykit.agent(lambda message: "ok")
    with replaykit.record("long") as recording:
        for _ in range(4):
            echo(text)
    assert recording.scenario.path.with_name("golden.msgpack").stat().st_size < len(text)


def test_settings_are_found_from_a_subfolder_and_arguments_win(project, monkeypatch):
    (project / "pyproject.toml").write_text('[tool.replaykit]\nroot = "qa/runs"\ntrials = 3\n')
    (project / "deep").mkdir()
    monkeypatch.chdir(project / "deep")
    assert record().path == project / "qa/runs/pay/scenario.toml"
    assert record(root="here").path == project / "deep/here/pay/scenario.toml"
    assert len(replaykit.replay().trials) == 3
    assert len(replaykit.replay(trials=2).trials) == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[tool.replaykit]\ntrails = 3", "Did you mean 'trials'"),
        ("[tool.replaykit]\ntrials = '3'", "trials: expected a whole number"),
        ("[tool.replaykit]\nredact = false", "redact: expected a table"),
        ("[tool.replaykit]\nredact.patterns = ['(']", "redact.patterns"),
        ("[tool.replaykit]\nprovide = 'a:b'", "provide: expected a table"),
        ("[tool.replaykit", "not valid TOML"),
        ("[[tool]]", "tool"),
    ],
)
def test_a_bad_setting_is_named(project, text, cause):
    (project / "pyproject.toml").write_text(text)
    with pytest.raises(replaykit.UsageError, match=f"pyproject.toml.*{cause}"):
        record()
