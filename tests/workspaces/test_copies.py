"""What is copied, what counts as a change, and how `verify` is run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from cli.shell import run
from replay.trial_helpers import edit, expect

import replaykit
from replaykit import UsageError

SECRET = "sk-ant-api03-" + "Zx81Kq" * 8


@pytest.fixture
def changes(coder, model):
    """Record one shell line, and give the changes by their paths."""

    def record(command):
        model.say(coder.shell(command))
        return coder.record(verify=None, force=True).golden.workspace.by_path

    return record


def put(name, content):
    path = Path("shop", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def test_caches_and_what_git_ignores_do_not_count(changes):
    Path(".gitignore").write_text("*.tmp\n/shop/out/\n")
    put("src/.gitignore", b"\xef\xbb\xbflocal.*\r\n!\r\n!keep.log\r\n")
    put("build/needed.txt", b"1")
    names = "a.log a.tmp out/a build/b src/local.py src/keep.log local.py __pycache__/a .git/HEAD"
    command = f"cat build/needed.txt > seen; mkdir out __pycache__ .git; touch {names}"
    found = changes(command)
    assert list(found) == ["local.py", "seen", "src/keep.log"]
    assert found["seen"].after == "1"


@pytest.mark.parametrize("repository", [".", "shop"])
def test_a_file_that_git_tracks_counts_although_gitignore_matches_it(
    changes, model, coder, monkeypatch, repository
):
    tracked = ["build/deep/é.py", "expected.log"]
    for name in (*tracked, "build/other"):
        put(name, b"a\n")
    subprocess.run(["git", "init", "-q", repository], check=True)
    subprocess.run(["git", "add", "-f", *tracked], cwd="shop", check=True)
    monkeypatch.setenv("GIT_DIR", str(Path(repository, ".git").absolute()))  # As in a hook.
    assert list(changes("rm -r build; echo b > expected.log")) == tracked
    assert list(changes("touch build/new build/deep/new; rm build/other")) == []
    model.say(coder.shell("rm expected.log"))
    expect("fail", "expected.log was deleted", mode="safe")


def test_a_virtual_environment_of_any_name_is_left_out(changes):
    put("env/pyvenv.cfg", b"")
    found = changes("ls > seen; mkdir new; touch new/pyvenv.cfg")
    assert list(found) == ["seen"]
    assert "env" not in found["seen"].after


def test_a_workspace_that_its_project_ignores_still_counts(changes):
    Path(".gitignore").write_text("shop/\n")
    assert list(changes("touch new.py a.log")) == ["new.py"]


def test_a_run_cannot_hide_a_change_by_editing_gitignore(changes):
    found = changes("mkdir a; echo '*' | tee .gitignore a/.gitignore a/b; rm test_age.py")
    assert list(found) == [".gitignore", "a/.gitignore", "a/b", "test_age.py"]


@pytest.mark.parametrize(
    ("content", "command", "shown"),
    [
        (b"a\r\n", r"printf 'a\n' > f", "-a^M\n+a"),
        (b"a\n", "printf a > f", "No newline"),
        (b"caf\xe9\n", r"printf 'caf\350\n' > f", "-caf\\xe9\n+caf\\xe8"),
        (b"\0\1", r"printf '\0\2' > f", "2 bytes, not shown"),
        ("a\n".encode("utf-16"), "echo >> f", "7 bytes, not shown"),
        (b"a\n" * 600_000, "echo b >> f", "1,200,002 bytes, not shown"),
        (b"a\n", "chmod +x f", "now executable"),
        (b"a\n", "rm f; ln -s ../elsewhere f", "a link to ../elsewhere"),
        (b"a\n", "rm f; mkfifo f", "not a file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_change_to_any_file_shows(changes, model, content, command, shown):
    put("f", content)
    assert shown in changes(command)["f"].patch
    expect("pass", mode="safe")
    model.say()
    expect("fail", "f was not changed", mode="safe")


@pytest.mark.parametrize("name", ["a b.py", "é/日本.py", "[x]*.py", 'a"\n\x1b\\', "caf\udce9"])
def test_a_file_may_have_any_name(changes, model, name):
    put(f"odd/{name}", b"a\n")
    assert len(changes("rm -r odd")) == 1
    expect("pass", mode="safe")
    model.say()
    assert "\x1b" not in run("replay", code=1).output + run("diff fix").output


def test_the_golden_has_only_the_changes_and_none_of_their_secrets(coder, model, changes):
    put("other.txt", b"An untouched file.")
    put("settings.py", f'KEY = "{SECRET}"\nDEBUG = 1\n'.encode())
    [change] = changes("sed -i.log s/=.1/=0/ settings.py").values()
    assert "<secret:1>" in change.patch
    assert "untouched" not in repr(replaykit.load("fix").golden.workspace)
    assert SECRET not in Path("recordings/fix/golden.txt").read_text()
    expect("pass", mode="safe")

    edit("fix", verify="cat settings.py; false")
    trial = expect("fail", "<secret:1>", mode="safe")
    assert SECRET not in str(trial.diff) + trial.diff._repr_html_()


def test_an_edit_elsewhere_in_the_folder_does_not_outdate_the_golden(changes):
    put("long.txt", b"1\n2\n3\n4\n5\n6\n")
    changes("echo 7 >> long.txt")
    put("long.txt", b"0\n1\n2\n3\n4\n5\n6\n")
    expect("pass", mode="safe")


def test_a_link_inside_the_folder_leads_into_the_copy(coder, changes):
    Path("shop/link.md").symlink_to(Path("shop/README.md").absolute())
    assert list(changes("echo more >> link.md")) == ["README.md"]
    assert Path("shop/README.md").read_text() == coder.FILES["README.md"]


def test_a_link_that_leads_out_is_refused_unless_git_ignores_it(coder, model, copies):
    coder.record()
    Path("shop/out.log").symlink_to("../pyproject.toml")
    expect("pass", mode="safe")
    Path("shop/out").symlink_to("..")
    expect("error", "link that leads out of it: out", mode="safe")
    with pytest.raises(UsageError, match="link that leads out"):
        coder.record(force=True)
    assert list(copies.iterdir()) == []


def test_a_huge_folder_is_refused(coder):
    put("huge.bin", b"")
    os.truncate("shop/huge.bin", 10**11)
    with pytest.raises(UsageError, match="50,000 files and 500 MB"):
        coder.record()


def test_the_project_can_be_the_workspace_but_its_recordings_are_not_copied(coder, model):
    model.say(coder.shell("ls -A > list"))
    coder.record(workspace=".", verify=None)
    assert "recordings" not in expect("pass", mode="safe").run.workspace.changes[0].after


def test_mistakes_are_explained(coder, model):
    with pytest.raises(UsageError, match="nowhere is not a folder"):
        coder.record(workspace="nowhere")
    with pytest.raises(UsageError, match="verify needs a workspace"):
        coder.record(workspace=None)
    with pytest.raises(UsageError, match="Give the scenario a workspace"):
        coder.record(workspace=None, verify=None)
    with pytest.raises(UsageError, match="workspace: Path"):
        replaykit.record("fix", workspace="shop", agent=lambda text: text).__enter__()
    with (
        pytest.raises(UsageError, match=r"recording\.workspace"),
        replaykit.record("fix", workspace="shop"),
    ):
        coder.code("Go", Path("shop"))
    assert Path("shop/age.py").read_text() == coder.FILES["age.py"]

    coder.record()
    edit("fix", verify="no-such-program")
    expect("error", "no-such-program", mode="safe")
    shutil.rmtree("shop")
    expect("error", "shop is not a folder", mode="safe")


@pytest.mark.parametrize(("ending", "status"), [("sleep 600", "fail"), ("true", "pass")])
def test_verify_has_a_time_limit_and_leaves_no_child(coder, model, project, ending, status):
    coder.record()
    detached = f"'{sys.executable}' -S -c 'import os, time; os.setsid(); time.sleep(600)'"
    noted = f"echo $! >> {project}/pids"
    edit("fix", verify=f"sleep 600 & {noted}; ({detached} & {noted}); sleep 0.5; {ending}")
    trial = expect(status, mode="safe", timeout=3)
    assert ("verify timed out" in trial.verdict.explanation) == (status == "fail")

    pids = map(int, Path("pids").read_text().split())
    left = [psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)]
    _, alive = psutil.wait_procs(left, timeout=1)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
