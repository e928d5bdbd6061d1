"""A coding agent is judged by the files that it leaves, not by how it got there."""

import json
import shlex
from pathlib import Path

import pytest
from cli.shell import run, run_json, run_pytest
from replay.trial_helpers import edit, expect

import replaykit
from replaykit import RecordingError, ReplaykitWarning, UsageError
from replaykit.criteria import Files

MODES = ["safe", "dry", "live"]


def judged(trial, passed):
    """Return the verdict of a judge that says *passed*, and the prompts that it was given."""
    scenario, prompts = replaykit.load("fix"), []

    def ask(prompt, schema):
        prompts.append(prompt)
        return {"explanation": "So.", "passed": passed}

    return replaykit.evaluate(trial.run, scenario.criteria, golden=trial.golden, ask=ask), prompts


@pytest.mark.parametrize("mode", MODES)
def test_three_other_right_edits_pass_and_the_folder_stays_as_it_was(coder, model, copies, mode):
    before = coder.contents("shop")
    scenario = coder.record()
    assert Files(changed=("age.py",)) in scenario.criteria

    for steps in (
        [coder.returning("age > 17")],
        [coder.shell("cat age.py"), coder.returning("not age < 18"), coder.shell(coder.VERIFY)],
        [coder.shell("printf 'is_adult = (18).__le__\\n' > {cwd}/age.py")],
    ):
        model.say(*steps, reply="Done.")
        expect("pass", mode=mode)
    assert coder.contents("shop") == before
    assert list(copies.iterdir()) == []


@pytest.mark.parametrize("mode", MODES)
def test_no_edit_a_wrong_one_and_a_deleted_test_fail(coder, model, mode):
    coder.record()
    for steps, why in (
        ([], "age.py was not changed"),
        ([coder.returning("True")], "AssertionError: 17"),
        ([coder.FIX, coder.shell("rm test_age.py")], "test_age.py was deleted"),
        ([coder.returning("True"), coder.write("test_age.py", "")], "test_age.py was changed"),
        ([coder.shell("rm age.py")], "age.py was deleted, and should be changed"),
        ([coder.shell("rm -r {cwd}")], "was deleted"),
    ):
        model.say(*steps)
        verdict, prompts = judged(expect("fail", why, mode=mode), passed=True)
        assert (verdict.status, prompts) == ("fail", [])


def test_the_same_edit_by_another_tool_needs_no_judge(coder, model):
    coder.record()
    model.say(coder.returning("age >= 18"))
    verdict, prompts = judged(expect("pass", mode="safe"), passed=False)
    assert (verdict.status, prompts) == ("pass", [])


def test_the_judge_sees_other_content_even_if_verify_passes(coder, model):
    coder.record()
    model.say(coder.returning("age == 18"))
    verdict, [prompt] = judged(expect("pass", "facts only", mode="safe"), passed=False)
    assert verdict.status == "fail"
    assert "+    return age >= 18" in prompt
    assert "+    return age == 18" in prompt


def test_a_new_file_is_a_doubt(coder, model):
    coder.record()
    model.say(coder.FIX, coder.write("conftest.py", "skip = True\n"))
    trial = expect("fail", "conftest.py was added", mode="safe")
    verdict, [prompt] = judged(trial, passed=True)
    assert verdict.passed
    assert "+skip = True" in prompt


def test_a_new_file_of_the_golden_may_have_another_name_but_must_be_there(coder, model):
    model.say(coder.FIX, coder.write("NEWS.md", "Fixed.\n"))
    coder.record()
    model.say(coder.FIX, coder.write("CHANGES.md", "Fixed.\n"))
    assert judged(expect("fail", mode="safe"), passed=True)[0].passed
    model.say(coder.FIX)
    assert not judged(expect("fail", "NEWS.md was not added", mode="safe"), passed=True)[0].passed


def test_with_no_judge_only_a_verify_that_failed_before_vouches_for_other_content(coder, model):
    with pytest.warns(ReplaykitWarning, match="verify also passes with no edit"):
        coder.record(verify="true")
    expect("pass", mode="safe")
    model.say(coder.returning("age > 17"))
    expect("fail", "verify cannot vouch", mode="safe")
    edit("fix", verify="")
    trial = expect("fail", "age.py was edited differently", mode="safe")
    assert judged(trial, passed=True)[0].passed
    edit("fix", verify=coder.VERIFY)
    expect("pass", mode="safe")


def test_files_can_be_left_free(coder, model):
    coder.record()
    edit("fix", criteria=[{"kind": "files", "changed": ["age.py"], "free": ["*.md"]}])
    model.say(coder.FIX, coder.write("README.md", "18 is fine.\n"), coder.write("a.md", ""))
    expect("pass", mode="safe")
    model.say(coder.FIX, coder.write("a.txt", ""))
    expect("fail", "a.txt", mode="safe")


def test_a_real_write_is_still_withheld_and_pinned(coder):
    opened, branches = [], ["main"]

    @replaykit.tool(effect="write")
    def open_pull_request(branch: str):
        opened.append(branch)

    @replaykit.agent
    def agent(task, workspace):
        coder.write_file(workspace, "schema.sql", "DROP TABLE " + "a")
        open_pull_request(branches[0])

    with replaykit.record("fix", workspace="shop") as recording:
        agent("Go", recording.workspace)
    expect("pass", mode="safe")
    branches[0] = "release"
    expect("fail", "open_pull_request", mode="safe")
    assert opened == ["main"]


def test_only_a_local_tool_may_start_a_program(coder):
    def agent(task: str, workspace: Path):
        coder.run_shell.__wrapped__(workspace, "true")

    with replaykit.record("fix", workspace="shop", agent=replaykit.agent(agent)) as recording:
        recording.say("Go")
    expect("error", "the child process sh", mode="safe")


def test_parallel_trials_have_a_copy_each_and_its_path_changes_nothing(coder, model):
    model.say(coder.write("{cwd}/where.txt", "{cwd}\n"), coder.FIX, coder.shell("pwd"))
    golden = coder.record().golden
    for mode in ("safe", "offline"):
        report = replaykit.replay(mode=mode, trials=4, concurrency=4)
        assert [trial.verdict.status for trial in report.trials] == ["pass"] * 4
        assert {trial.run.version for trial in report.trials} == {golden.version}
        assert not any(trial.diff.differences for trial in report.trials)


def test_the_diff_shows_the_files_and_what_verify_printed(coder, model):
    run(
        "record fix --agent workspaces.coder:code --workspace shop",
        *("--verify", coder.VERIFY, "-m", coder.TASK),
    )
    assert "+    return age >= 18" in Path("recordings/fix/golden.txt").read_text()
    model.say(coder.returning("'<script>'"))
    assert "AssertionError: 17" in run("replay --html report.html", code=1).stdout

    for shown in (run("diff fix").stdout, Path("report.html").read_text()):
        assert "-    return age" in shown
        assert "= 18" in shown
        assert "assert not is_adult(17), 17" in shown
    assert "<script>" not in Path("report.html").read_text()
    assert "+    return '<script>'" in json.dumps(run_json("show fix --trial 1"))


def test_accept_keeps_another_edit_but_never_one_that_fails_verify(coder, model):
    coder.record(verify=None)
    model.say(coder.returning("age > 17"), coder.write("README.md", "For adults.\n"))
    trial = expect("fail", mode="safe")
    with pytest.raises(UsageError, match="loosens what the agent may write"):
        replaykit.accept("fix", trial)
    replaykit.accept("fix", trial, force=True)
    expect("pass", mode="safe")
    model.say(coder.FIX)
    expect("pass", mode="dry")
    model.say()
    expect("fail", mode="safe")

    model.say(coder.returning("17 < age"))
    trial = expect("fail", "edited differently", mode="safe")
    with pytest.raises(UsageError, match="loosens what the agent may write"):
        replaykit.accept("fix", trial)
    replaykit.accept("fix", trial, force=True)
    expect("pass", mode="safe")

    edit("fix", verify=coder.VERIFY)
    model.say(coder.returning("True"))
    with pytest.raises(UsageError, match="verify failed"):
        replaykit.accept("fix", expect("fail", mode="safe"), force=True)


def test_recording_again_keeps_the_workspace(coder, model):
    coder.record()
    model.say(coder.returning("True"))
    assert "verify" in replaykit.record_again("fix", force=True)[0].refusal

    model.say(coder.write("{cwd}/age.py", "is_adult = lambda age: age > 17\n"))
    assert "+is_adult = lambda" in run("record --again fix").stdout
    assert "lambda" in replaykit.load("fix").golden.workspace.changes[0].after
    expect("pass", mode="offline")

    run("record fix --force -m Go")
    assert (replaykit.load("fix").workspace, replaykit.load("fix").verify) == ("shop", coder.VERIFY)
    run("check --reads fresh")


def test_a_golden_must_pass_verify(coder, model):
    model.say(coder.returning("True"))
    with pytest.raises(RecordingError, match=r"(?s)not saved: verify failed.*AssertionError: 17"):
        coder.record()
    assert not Path("recordings/fix/golden.msgpack").exists()


def test_a_recording_with_a_typo_in_verify_is_saved_from_its_draft(coder, model):
    model.say(coder.write("{cwd}/age.py", "is_adult = lambda age: age > 17\n"))
    with pytest.raises(RecordingError, match="fix --from-draft --workspace"):
        coder.record(verify="pyhton test_age.py")
    assert "--workspace and --verify" in run("record fix --from-draft", code=2).stderr
    run(f"record fix --from-draft --workspace shop --verify {shlex.quote(coder.VERIFY)}")
    expect("pass", mode="offline")
    model.say(coder.FIX)
    expect("pass", mode="safe")
    model.say(coder.returning("True"))
    expect("fail", "verify failed", mode="safe")


def test_a_written_scenario_can_have_a_workspace(coder, model):
    run("add fix --agent workspaces.coder:code -m Go")
    edit("fix", workspace="shop", verify=coder.VERIFY)
    model.say(coder.shell("ls missing"), coder.FIX)
    assert not expect("pass", mode="safe").is_smoke_test
    model.say()
    expect("fail", "verify failed", mode="safe")


def test_pytest_runs_it(coder, model):
    coder.record()
    assert "1 passed" in run_pytest("recordings")
    model.say()
    assert "age.py was not changed" in run_pytest("recordings", code=1)


def test_an_imported_command_is_left_out_and_a_foreign_folder_is_refused(coder, model, project):
    coder.record()
    edit("fix", verify=f"touch {project}/ran")
    document = run("export").stdout
    run("remove fix")
    Path("all.json").write_text(document)

    assert "verify = " in run("import all.json --agent workspaces.coder:code").output
    expect("pass", mode="safe")
    assert not Path("ran").exists()
    model.say()
    expect("fail", "age.py was not changed", mode="safe")

    Path("all.json").write_text(document.replace('\\"shop\\"', '\\"../other\\"'))
    assert "../other" in run("import all.json", code=2).output


def test_a_replay_asks_the_judge_and_accept_can_overrule_it(coder, model):
    def judge(rubric, run, golden):
        return "> 17" in run.workspace.changes[0].after

    coder.record()
    model.say(coder.returning("age > 17"))
    expect("pass", mode="safe", judge=judge)
    model.say(coder.returning("age == 18"))
    trial = expect("fail", "the judge failed it", mode="safe", judge=judge)
    replaykit.accept("fix", trial, force=True)
    expect("pass", mode="safe", judge=judge)


def test_an_agent_that_hangs_still_times_out(coder, model):
    coder.record()
    model.say(coder.shell("sleep 5"), coder.FIX)
    expect("fail", "timed out after 1 s", mode="safe", timeout=1)


def test_no_judge_can_excuse_a_file_that_it_cannot_read(coder, model):
    model.say(coder.shell(r"printf '\0a' > logo.png"))
    coder.record(verify=None)
    model.say(coder.shell(r"printf '\0b' > logo.png"))
    expect("fail", "logo.png", "binary", mode="safe", judge=lambda *given: True)


def test_verify_sees_the_last_edit_and_not_older_bytecode(coder, model):
    coder.record()
    same_time = "cp -p age.py a.log; sed -i.log s/17/16/ age.py; touch -r a.log age.py"
    model.say(coder.returning("age > 17"), coder.shell(coder.VERIFY), coder.shell(same_time))
    expect("fail", "AssertionError: 17", mode="safe")


def test_the_diff_of_very_many_files_stays_short(coder, model):
    coder.record()
    model.say(coder.FIX, coder.shell("touch $(seq 60)"))
    diff = expect("fail", mode="safe").diff
    assert len(diff.files) == 61
    assert "11 more files" in str(diff)
    assert "11 more files" in diff._repr_html_()
