"""A month in the life of 30 scenarios. Each change takes at most two commands to settle."""

import re
from pathlib import Path

from cli.shell import run
from docs.manual import blocks, session
from suite.helpdesk import PROMPT, open_desk

import replaykit

MANUAL = dict(pair for each in blocks("docs/suites.md", "console") for pair in session(each))


def fails(command):
    """Gives what it printed, and the one command that it advises."""
    output = run(command, code=1).stdout
    [advice] = re.findall(
        r"(?:is intended|new answers|stale goldens again): replaykit (.*)", output
    )
    return output, advice


def causes(output):
    return re.findall(r"^FAIL  (.*)", output, re.MULTILINE)


def criteria():
    return [file.read_text() for file in sorted(Path("recordings").glob("*/scenario.toml"))]


def test_each_change_takes_at_most_two_commands():
    with open_desk(refunds=18, questions=12) as desk:
        first_criteria = criteria()

        # A word of the prompt changes, so offline mode has no answer to any request.
        desk.prompt = PROMPT.replace("brief", "kind")
        output, advice = fails("replay --mode offline")
        assert causes(output) == [
            "the request to the model is not the recorded one  (30 scenarios)"
        ]
        assert "- Be brief.\n    + Be kind." in output
        assert run(advice).stdout.startswith(MANUAL["replaykit record --again '*'"])
        assert (desk.executed, criteria()) == ([], first_criteria)
        assert "Be kind." in Path("recordings/refund-07/golden.txt").read_text()
        run("replay --mode offline")

        # The agent takes to one more look-up, which dry mode cannot answer.
        desk.prompt += " Read the policy."
        output, advice = fails("replay --mode dry")
        assert causes(output) == ["get_policy: a call that has no recorded answer  (18 scenarios)"]
        assert "+ get_policy()" in run(advice).stdout
        assert desk.executed == ["get_policy"] * 18
        run("replay --mode dry")

        # The back end renames a field. Replays still pass, on the recorded answers.
        desk.total_field = "price"
        output, advice = fails("check --reads fresh")
        assert output.count("STALE") == 30
        assert MANUAL["replaykit check refund-01 --reads fresh"].partition("\n")[2] in output
        assert "Changed in 30: the shape of get_order's result" in run(advice).stdout
        assert "price" in replaykit.load("status-03").golden.tool_calls[0].result
        run("check --reads fresh")

        # Two causes at once: one is a bug, and the other is intended.
        good_prompt = desk.prompt
        desk.prompt += " Pay in cents. Give no figures."
        output, advice = fails("replay --mode safe")
        shown = blocks("docs/suites.md", "console")[0]
        assert len(causes(output)) == 2
        assert (causes(output), advice) == (
            causes(shown),
            shown.rpartition("replaykit ")[2].strip(),
        )
        run(advice, "--force")  # The figure was the only fact of those replies.
        assert not run("replay --mode safe --last-failed", code=1).stdout.count("status-")
        desk.prompt = f"{good_prompt} Give no figures."
        run("replay --mode safe")
        assert "refund_order" not in desk.executed
