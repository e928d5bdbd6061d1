"""The example that opens the manual's page."""

from pathlib import Path

from cli.shell import run
from docs.manual import blocks, shell

from replaykit.testing import ScriptedModel, ToolUse


def test_the_example_records_and_then_fails_a_wrong_edit(monkeypatch):
    edits = ["> 17", ">= 18", "> 1"]

    def answer(request):
        if len(request["messages"]) > 1:
            return "Fixed."
        source = f"def is_adult(age): return age {edits.pop(0)}"
        return ToolUse("shell", {"command": f"echo '{source}' > age.py"})

    Path("coder.py").write_text(blocks("docs/workspaces.md", "python")[0])
    [commands] = blocks("docs/workspaces.md", "sh")
    with ScriptedModel(answer) as model:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key-for-loopback")
        assert "1 passed, 0 failed" in shell(f"set -e\n{commands}")
        assert "verify failed" in shell("replaykit replay", code=1)
    assert "+def is_adult(age): return age > 1\n" in run("diff fix-age").stdout
