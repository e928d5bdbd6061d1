"""Re-enact logged runs through wrapped tools, and check that each records and replays.

    python tests/benchmarks/reenact.py ../shared/corpus [--sample N]

Each run must pass a dry replay that serves the logged results and executes no tool. With an id or
an amount changed in one of its writes, it must fail and name that argument.
"""

import argparse
import asyncio
import gzip
import itertools
import json
import random
import re
import sys
import tempfile
import warnings
from collections import Counter
from contextvars import ContextVar
from pathlib import Path

import replaykit

# Kept apart from the library's own guess, which is among the things checked.
WRITE = re.compile(
    r"(^|[._])(add|append|cancel|create|delete|exchange|forward|invite|modify|post|reserve"
    r"|return|schedule|send|share|update)_"
)
ID_OR_AMOUNT = re.compile(r"(^|_)ids?$|^amount$")
LOGGED = ContextVar("logged")


class Reenactment:
    """An agent that does what a logged one did, over tools that answer as the logged ones did."""

    def __init__(self, messages):
        self.run = replaykit.Run.from_messages(messages)
        self.executed = 0
        self.answers = []
        self.change = None
        self.tools = replaykit.wrap({call.name: self._body for call in self.run.tool_calls})

    async def _body(self, /, **arguments):
        self.executed += 1
        if error := LOGGED.get().error:
            raise replaykit.ToolError(error)
        return LOGGED.get().result

    async def call(self, logged):
        LOGGED.set(logged)
        changed = self.change[1] if self.change and self.change[0] is logged else {}
        try:
            answer = await self.tools[logged.name](**logged.args | changed)
        except replaykit.ToolError as error:
            answer = str(error)
        self.answers.append(answer)

    async def record(self, root):
        with replaykit.record("run", root=root):
            agent = Agent(self)
            for turn in self.run.turns:
                await agent.answer(turn.message or "")

    def replay(self, root):
        self.executed, self.answers = 0, []
        [trial] = replaykit.replay(root=root, agent=Agent(self).answer, mode="dry").trials
        return trial.verdict


class Agent:
    def __init__(self, play):
        self.play = play
        self.turn = 0

    @replaykit.agent
    async def answer(self, message: str):
        turn = self.play.run.turns[self.turn]
        self.turn += 1
        for _, batch in itertools.groupby(turn.tool_calls, lambda call: call.batch):
            await asyncio.gather(*map(self.play.call, batch))
        return turn.output or ""


def changed(value):
    """Another value of the same shape, or None if there is none."""
    if isinstance(value, list):
        return [first, *value[1:]] if value and (first := changed(value[0])) else None
    if isinstance(value, str):
        other = re.sub(r"\d(?=\D*$)", lambda digit: str((int(digit[0]) + 1) % 10), value)
        return None if other == value else other
    return value + 1 if type(value) in (int, float) else None


def changes(run):
    return [
        (call, {name: changed(value)})
        for call in run.tool_calls
        for name, value in call.args.items()
        if WRITE.search(call.name) and ID_OR_AMOUNT.search(name) and changed(value) is not None
    ]


def is_served_as(logged, served):
    """Whether they are equal, but for what was taken for a secret."""
    if logged == served or not isinstance(logged, str) or not isinstance(served, str):
        return logged == served
    pattern = ".+".join(map(re.escape, re.split(r"<secret:\d+>|\b99[\d -]*\d", served)))
    return bool(re.fullmatch(pattern, logged))


def check(messages, seed, root):
    """Yield each step's name and, if it went wrong, how."""
    play = Reenactment(messages)
    try:
        asyncio.run(play.record(root))
    except replaykit.ReplaykitError as error:
        yield "recorded", str(error)
        return
    yield "recorded", None
    answers = play.answers
    verdict = play.replay(root)
    yield "passed dry", None if verdict.passed else verdict.explanation
    served = len(play.answers) == len(answers) and all(map(is_served_as, answers, play.answers))
    yield "served as logged", None if served else "another result was served"
    executed = play.executed
    if candidates := changes(play.run):
        play.change = call, change = random.Random(seed).choice(candidates)
        verdict = play.replay(root)
        executed += play.executed
        about = f"{call.name}{change}: {verdict.explanation}"
        yield "failed when changed", None if verdict.status == "fail" else about
        named = re.search(rf"^  {next(iter(change))}\b.* got ", verdict.explanation, re.MULTILINE)
        yield "named the argument", None if named else about
    yield "executed nothing", f"{executed} tools executed" if executed else None


def logged_runs(corpus):
    for path in sorted(corpus.glob("*.jsonl.gz")):
        with gzip.open(path, "rt", encoding="utf-8") as lines:
            for task in map(json.loads, lines):
                for run in task["runs"]:
                    yield f"{path.name.partition('.')[0]} {task['task']} {run['id']}", run


def reenact(corpus, sample=None):
    """How often each step was tried, and the misses as (step, run, cause)."""
    runs = list(logged_runs(corpus))
    tried, misses = Counter(), []
    for label, run in random.Random(0).sample(runs, sample) if sample else runs:
        with tempfile.TemporaryDirectory() as root:
            for step, cause in check(run["messages"], label, root):
                tried[step] += 1
                misses += [(step, label, cause)] if cause else []
    return tried, misses


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--sample", type=int, help="check this many runs, chosen with a fixed seed")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "The event loop")
    tried, misses = reenact(options.corpus, options.sample)
    for step, label, cause in misses:
        print(f"MISS {step}: {label}: {cause}")
    missed = Counter(step for step, _, _ in misses)
    for step, count in tried.items():
        print(f"{step:20} {count - missed[step]:6} of {count}")
    if not tried:
        print(f"There are no runs in {options.corpus}.")
    return 1 if misses or not tried else 0


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*these criteria are weak")
    sys.exit(main())
