"""Read the manual's pages, and run their examples."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from cli.shell import run
from markdown_it import MarkdownIt

CHECKOUT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in CHECKOUT.glob("docs/*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse((CHECKOUT / page).read_text(encoding="utf-8"))


def blocks(page, language):
    return [each.content for each in tokens(page) if each.type == "fence" and each.info == language]


def commands(block):
    """Each command's words, without comments and with its variables filled in."""
    lines = os.path.expandvars(block.replace("\\\n", "")).splitlines()
    return [shlex.split(line, comments=True) for line in lines]


def session(block):
    """Each command of a console block, with the output that is shown for it."""
    return re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE)


def here(block, **options):
    """Run replaykit's commands in this process, which is quicker. Gives what each printed."""
    assert all(words[0] == "replaykit" for words in commands(block))
    return [run("", *words[1:], **options).stdout for words in commands(block)]


def shell(line, code=0, typed=None):
    """Run a line as a user does who has activated this environment."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    # Of the installed pytest plugins, only ours is wanted, and some are slow to load.
    plugins = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "replaykit._pytest"}
    environment = {**os.environ, **plugins, "PATH": path}
    done = subprocess.run(
        line, shell=True, env=environment, input=typed, capture_output=True, text=True
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def execute(block, **names):
    names["__name__"] = "example"
    exec(block, names)
    return names
