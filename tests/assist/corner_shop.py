"""A project whose agent follows the rules in a text file, and a scripted model to work on it."""

import json

AGENT = "corner.agent:clerk"
TOOLS = '''\
from dataclasses import dataclass
from pathlib import Path

import replaykit

PRICES = {"tea": 4, "jam": 7}


def executed(name):
    with Path(LOG).open("a") as log:
        log.write(name + "\\n")


@dataclass
class Receipt:
    number: int
    lines: list[str]


@replaykit.tool(effect="read")
def price(item: str) -> int:
    """What an item costs."""
    executed("price")
    return PRICES[item]


@replaykit.tool(effect="write")
def charge(amount: int) -> Receipt:
    executed("charge")
    return Receipt(881, [])


@replaykit.tool
def get_points(item: str) -> dict:
    """Its name reads, but it is not declared to."""
    executed("get_points")
    return {"points": 3}
'''
CLERK = '''\
import os
from pathlib import Path

import replaykit
from corner import tools

GREETING = "Hello."
print("printed on import")


@replaykit.agent
def clerk(message: str) -> str:
    """Sells groceries."""
    os.write(1, b"printed in a turn")
    verb, item, *_ = message.split()
    rules = Path(__file__).with_name("rules.md").read_text(encoding="latin-1")
    if f"Never sell {item}" in rules or "Sell nothing" in rules:
        return "I decline."
    if verb == "Buy":
        tools.get_points(item)["points"]
        return f"{GREETING} Receipt {tools.charge(tools.price(item)).number}."
    return f"{GREETING} It costs {tools.price(item)}."
'''


class Shop:
    def __init__(self, folder, log):
        self.folder, self.log, self.url = folder, log, None
        self.package = folder / "src" / "corner"
        self.package.mkdir(parents=True)
        (self.package / "__init__.py").touch()
        (self.package / "tools.py").write_text(f"{TOOLS}\n\nLOG = {str(log)!r}\n")
        (self.package / "agent.py").write_text(CLERK)
        (self.package / "rules.md").write_text("Be brief.\n")
        self.configure()

    def configure(self, settings='editable = ["src/corner/*"]'):
        self.settings = settings
        judge = f'judge = {{base_url = "{self.url}", api_key_env = "ASSIST_KEY"}}' * bool(self.url)
        text = f'[tool.replaykit]\nagent = "{AGENT}"\n{judge}\n{settings}\n'
        (self.folder / "pyproject.toml").write_text(text)

    def change(self, name, old, new):
        path = self.package / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def scenario(self, name, message, mentions, more=""):
        path = self.folder / "recordings" / name / "scenario.toml"
        path.parent.mkdir(parents=True)
        criterion = f'[[criteria]]\nkind = "output"\nmentions = "{mentions}"'
        path.write_text(f'message = "{message}"\n{more}\n{criterion}\n')
        return path

    @property
    def executed(self):
        return set(self.log.read_text().split()) if self.log.exists() else set()

    def files(self):
        paths = (path for path in self.folder.rglob("*") if path.is_file())
        return {p: p.read_bytes() for p in paths if not {".replaykit", "__pycache__"} & {*p.parts}}


def says(answer):
    text = answer if isinstance(answer, str) else json.dumps(answer)
    usage = {"input_tokens": 1000, "output_tokens": 100}
    content = [{"type": "text", "text": text}]
    return 200, {"content": content, "stop_reason": "end_turn", "usage": usage}


def edit(name, old, new):
    path = name if "/" in name else f"src/corner/{name}"
    return {"reason": "It should help.", "edits": [{"path": path, "old": old, "new": new}]}


def brief(request):
    return json.loads(request["messages"][0]["content"])
