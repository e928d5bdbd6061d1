"""Time the work on a suite of 20 scenarios and on one of 2,000, in CPU time within one run.

    python tests/benchmarks/suites.py [WORD...]

With words, only the rows that have one of them are timed. Work on one scenario should cost the same
in both suites, and work on all of them 100 times as much. Each suite has a history of three whole
replays, in the last of which every trial failed.
"""

import contextlib
import io
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

from replaykit._cli import main

SIZES = (20, 2000)
AGENT = """
import replaykit

@replaykit.tool(effect="read")
def get_order(order_id: str) -> dict:
    return {"id": order_id, "total": 49.9}

@replaykit.tool(effect="write")
def refund(order_id: str, amount: float) -> str:
    return "done"

def refunding(message, share):
    order = get_order(message)
    refund(order["id"], order["total"] * share)
    return "I have refunded $49.90."

@replaykit.agent
def support(message: str) -> str:
    return refunding(message, 1)

@replaykit.agent
def stingy(message: str) -> str:
    return refunding(message, 0.5)
"""
# Twenty tests run in either suite, and the median is taken. Collecting them is not counted.
ONE_TEST = """
import statistics, time, pytest

class Clock:
    spent = []

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self):
        started = time.process_time()
        yield
        self.spent.append(time.process_time() - started)

assert pytest.main(["-q", *(f"recordings/s{n}" for n in range(20))], [Clock()]) == 0
print(statistics.median(Clock.spent))
"""


def command(line, code=0):
    """Run a command in this process, so that starting Python does not hide its cost."""
    started = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        try:
            main(line.split())
        except SystemExit as end:
            if end.code != code:
                raise AssertionError(f"{line} exited with {end.code}") from None
    return time.process_time() - started


def one_pytest_test():
    done = subprocess.run([sys.executable, "-c", ONE_TEST], capture_output=True, check=True)
    return float(done.stdout.split()[-1])


def import_all():
    command("export -o all.json")
    return command(f"import all.json --root {tempfile.mkdtemp(dir='.')}")


def import_one():
    Path("case.csv").write_text(f"message\nA-{time.monotonic_ns()}\n")
    return command("import case.csv")


# Each has how often it is tried, and a target for its ratio. Those that change a suite come last.
WORK = [
    ("`show` of one", lambda: command("show s7"), 5, None),
    ("`check` of one", lambda: command("check s7"), 5, None),
    ("`export` of one", lambda: command("export s7"), 5, None),
    ("`history`", lambda: command("history"), 3, None),
    ("`history` of a report", lambda: command("history 3"), 1, None),
    ("`list`", lambda: command("list"), 2, None),
    ("`check` of all", lambda: command("check"), 1, None),
    ("`export` of all", lambda: command("export"), 1, None),
    ("`import` of all", import_all, 1, None),
    ("`accept` of one", lambda: command("accept s7 --force"), 3, None),
    ("`accept` of all", lambda: command("accept --all --force"), 1, None),
    ("One pytest test", one_pytest_test, 2, 1.5),
    ("`replay` of one, and saving its report", lambda: command("replay s7"), 5, None),
    ("`replay` of all, and saving the report", lambda: command("replay"), 1, None),
    ("`import` of one case", import_one, 2, None),
]


def make_suite(folder, size):
    folder.mkdir()
    with contextlib.chdir(folder):
        Path("pyproject.toml").touch()
        Path("shop.py").write_text(AGENT)
        command("record s0 --agent shop:support -m A-17")
        for number in range(1, size):
            shutil.copytree("recordings/s0", f"recordings/s{number}")
        for line, code in [("replay", 0), ("replay", 0), ("replay --agent shop:stingy", 1)]:
            command(line, code)


def in_suite(folder, work):
    with contextlib.chdir(folder):
        return work()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Work | 20 scenarios | 2,000 | Ratio | Target |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as base:
        suites = [Path(base, str(size)) for size in SIZES]
        for folder, size in zip(suites, SIZES, strict=True):
            make_suite(folder, size)
        for name, work, rounds, target in WORK:
            if len(sys.argv) == 1 or any(word in name for word in sys.argv[1:]):
                figures = [[in_suite(each, work) for each in suites] for _ in range(rounds)]
                small, large = (min(each) * 1000 for each in zip(*figures, strict=True))
                aim = f"{target}{', missed' * (large / small > target)}" if target else "none"
                cells = [name, f"{small:,.0f} ms", f"{large:,.0f} ms", f"{large / small:.1f}", aim]
                print(f"| {' | '.join(cells)} |", flush=True)
