"""A coding agent with a file tool and a shell, the folder that it works on, and edits for it."""

import os
import subprocess
import sys
from pathlib import Path

import httpx

import replaykit
from replaykit.testing import ToolUse

TASK = "People who are 18 are refused. Fix that."
VERIFY = f"'{sys.executable}' -S test_age.py"
FILES = {
    "age.py": "def is_adult(age):\n    return age > 18\n",
    "test_age.py": "from age import is_adult\n\nassert is_adult(18)\nassert not is_adult(17), 17\n",
    "README.md": "A shop.\n",
    ".gitignore": "*.log\nbuild/\n",
}


def shell(command):
    return ToolUse("run_shell", {"command": command})


def write(path, text):
    return ToolUse("write_file", {"path": path, "text": text})


def returning(expression):
    return write("age.py", f"def is_adult(age):\n    return {expression}\n")


FIX = shell("sed -i.log 's/> 18/>= 18/' age.py")


@replaykit.tool(effect="local")
def write_file(workspace: Path, path: str, text: str) -> str:
    (workspace / path).write_text(text, encoding="utf-8")
    return f"Wrote {workspace / path}."


@replaykit.tool(effect="local")
def run_shell(workspace: Path, command: str) -> str:
    done = subprocess.run(command, shell=True, cwd=workspace, capture_output=True, text=True)
    return done.stdout + done.stderr


@replaykit.agent
def code(task: str, workspace: Path) -> str:
    tools = {"write_file": write_file, "run_shell": run_shell}
    messages = [{"role": "user", "content": task}]
    body = {
        "model": "claude-haiku-4-5",
        "max_tokens": 100,
        "system": f"You work in {workspace}",
        "tools": [{"name": name, "input_schema": {"type": "object"}} for name in tools],
        "messages": messages,
    }
    with httpx.Client(base_url=os.environ["CODER_URL"], verify=False) as client:
        while True:
            [said] = client.post("/v1/messages", json=body).raise_for_status().json()["content"]
            if said["type"] == "text":
                return said["text"]
            output = tools[said["name"]](workspace, **said["input"])
            result = {"type": "tool_result", "tool_use_id": said["id"], "content": output}
            messages.append({"role": "assistant", "content": [said]})
            messages.append({"role": "user", "content": [result]})


def record(name="fix", verify=VERIFY, workspace="shop", **options):
    with replaykit.record(name, agent=code, workspace=workspace, verify=verify, **options) as rec:
        rec.say(TASK)
    return rec.scenario


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}
