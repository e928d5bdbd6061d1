"""Follow the README's "Use it on your agent" in a shell, as it is written."""

import re

from docs.manual import CHECKOUT, blocks, here, shell


def test_an_agent_is_recorded_broken_and_accepted(project, monkeypatch):
    (project / "pyproject.toml").unlink()
    (folder := project / "Zoë's shop").mkdir()
    monkeypatch.chdir(folder)
    [source] = blocks("README.md", "python")
    [failure] = blocks("README.md", "text")
    _, _, first, then = blocks("README.md", "sh")
    record, replay = first.splitlines()
    diff, accept, pytest = then.splitlines()

    (folder / "shop.py").write_text(source)
    shell(record)
    assert (folder / "recordings/late-refund/scenario.toml").is_file()

    (folder / "shop.py").write_text(source.replace("49.9)", "499.0)"))
    assert shell(replay, code=1).startswith(failure)
    assert "49.9 → 499.0" in here(diff)[0]
    here(accept)
    assert "1 passed in" in shell(pytest)


def test_its_figures_are_the_measured_ones():
    readme = (CHECKOUT / "README.md").read_text(encoding="utf-8")
    measured = (CHECKOUT / "docs/figures.md").read_text(encoding="utf-8")
    headline = readme.partition("## How far to trust it")[2].partition("\n## ")[0]
    figures = re.findall(r"\d+\.\d+%?", headline)
    assert figures
    assert [each for each in figures if each not in measured] == []
