"""What can be checked of every page without running an agent."""

import re
import tomllib
from pathlib import Path
from urllib.parse import unquote, urlsplit

import attrs
import pytest
from cli.shell import run
from docs.manual import CHECKOUT, PAGES, blocks, tokens

import replaykit
from replaykit._suite.project import Settings


def links(page):
    for token in tokens(page):
        for child in token.children or ():
            if address := child.attrGet("href") or child.attrGet("src"):
                yield urlsplit(address)


def anchors(page):
    """As GitHub makes them."""
    found = tokens(page)
    headings = [found[n + 1].content for n, each in enumerate(found) if each.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in headings}


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    broken = []
    for link in links(page):
        target = (CHECKOUT / page).parent / (unquote(link.path) or Path(page).name)
        if link.scheme:
            continue
        if not target.exists() or (link.fragment and link.fragment not in anchors(target)):
            broken.append(link.geturl())
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) <= {link.path for link in links("README.md")}


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(text, id=f"{page}-{number}")
        for page in PAGES
        for number, text in enumerate(blocks(page, "toml"), 1)
    ],
)
def test_every_toml_block_is_settings_or_a_scenario(text, project):
    data = tomllib.loads(text)
    scenario = project / "recordings/example/scenario.toml"
    scenario.parent.mkdir(parents=True)
    if "tool" in data:
        assert list(data["tool"]) == ["replaykit"]
        (project / "pyproject.toml").write_text(text)
        assert "no scenarios" in run("list").stdout
    else:
        scenario.write_text('message = "Hello."\n' * ("message" not in data) + text)
        loaded = replaykit.load("example")
        assert len(loaded.criteria) == len(data.get("criteria", []))
        assert set(loaded.tools) == set(data.get("tools", {}))


@pytest.mark.parametrize("page", PAGES)
def test_every_flag_that_is_mentioned_exists(page, flags):
    text = (CHECKOUT / page).read_text(encoding="utf-8")
    mentioned = set(re.findall(r"`(--[a-z][a-z-]*)", text))
    assert {flag for flag in mentioned if not flag.startswith("--replaykit-")} <= flags


def test_the_reference_lists_every_command_and_setting():
    text = (CHECKOUT / "docs/reference.md").read_text(encoding="utf-8")
    commands = text.partition("## Commands")[2].partition("\n## ")[0]
    settings = text.partition("## Settings")[2]
    assert [name for name in command_names() if f"`{name}`" not in commands] == []
    assert [name for name in attrs.fields_dict(Settings) if f"`{name}`" not in settings] == []


def test_the_reference_lists_every_flag_and_public_name(flags):
    text = (CHECKOUT / "docs/reference.md").read_text(encoding="utf-8")
    assert flags - set(re.findall(r"--[a-z-]+", text)) == set()
    assert [name for name in replaykit.__all__ if f"`{name}`" not in text] == []


def command_names():
    return re.findall(r"^  (\w+)  ", run("--help").stdout, re.MULTILINE)


@pytest.fixture(scope="module")
def flags():
    helps = [run(f"{name} --help").stdout for name in command_names()]
    return set(re.findall(r"--[a-z-]+", "".join(helps)))
