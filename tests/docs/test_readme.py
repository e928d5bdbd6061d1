"""Follow the README's "Use it on your agent" in a shell, as it is written."""

import re

import pytest
from docs.manual import CHECKOUT, blocks, shell


def test_an_agent_is_recorded_broken_and_accepted(project, monkeypatch):
    (project / "pyproject.toml").unlink()
    (folder := project / "Zoë's shop").mkdir()
    monkeypatch.chdir(folder)
    [source] = blocks("README.md", "python")
    [failure] = blocks("README.md", "text")
    _, _, record, replay, review, gate = blocks("README.md", "sh")

    (folder / "shop.py").write_text(source)
    shell(record, typed="Refund $49.90 for order A-1.\n\n")
    assert (folder / "recordings/late-refund/scenario.toml").is_file()
    save_baseline, gate = gate.splitlines()
    shell(save_baseline)

    (folder / "shop.py").write_text(source.replace("49.9)", "499.0)"))
    assert shell(replay, code=1).startswith(failure)
    shell(gate, code=1)
    shell(review, typed="a\ny\n")
    shell(gate)


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_common_path_has_three_commands_and_three_flags(page):
    text = (CHECKOUT / page).read_text(encoding="utf-8")
    used = re.findall(r"^(?:\$ |- run: )?replaykit (record|[a-z]+$|[a-z]+ (?=-))(.*)", text, re.M)
    assert {command.strip() for command, _ in used} == {"record", "replay", "review"}
    assert len({flag for _, rest in used for flag in re.findall(r" (-[\w-]+)", rest)}) <= 3
    assert "tool.replaykit" not in text


def test_its_figures_are_the_measured_ones():
    readme = (CHECKOUT / "README.md").read_text(encoding="utf-8")
    measured = (CHECKOUT / "docs/figures.md").read_text(encoding="utf-8")
    headline = readme.partition("## How far to trust it")[2].partition("\n## ")[0]
    figures = re.findall(r"\d+\.\d+%?", headline)
    assert figures
    assert [each for each in figures if each not in measured] == []
