"""How the time to write criteria and to judge grows, when there is ten times as much to look at.

    python tests/benchmarks/judging.py

The target is at most twelve times as long. Each figure is the best of three, in CPU time.
"""

import functools
import gc
import random
import time

import replaykit
from replaykit._draft.strength import measure, unchecked_in
from replaykit._run.model import ToolCall, Turn

TARGET = 12


def run_of(calls, reply="Done."):
    return replaykit.Run((Turn("What is it?", reply=reply, tool_calls=tuple(calls)),))


def drafting(golden):
    """All that `record` has the criteria do."""
    criteria = replaykit.generate_criteria(golden)
    measure(golden, criteria, "live", most_writes=3)
    unchecked_in(golden, criteria)


def csv(size, chance):
    lines = (f"{n},Name{n},{chance.random() * 99:.2f},u{n}@example.com\n" for n in range(size))
    return "".join(lines)


def runaway_writes(size, chance):
    send = ToolCall("send", {"job": "J-1"}, "ok")
    criteria = replaykit.generate_criteria(run_of([send]))
    return functools.partial(replaykit.evaluate, run_of([send] * size), criteria, mode="dry")


def different_writes(size, chance):
    calls = [ToolCall("pay", {"id": f"A-{n}", "amount": n}, "ok") for n in range(size // 10)]
    return functools.partial(drafting, run_of(calls))


def wrong_writes(size, chance):
    def paying(extra):
        amounts = enumerate(range(extra, extra + size // 10))
        return run_of(ToolCall("pay", {"id": f"A-{n}", "amount": a}, "ok") for n, a in amounts)

    return functools.partial(replaykit.evaluate, paying(1), replaykit.generate_criteria(paying(0)))


def csv_argument(size, chance):
    content = csv(size // 10, chance)
    return functools.partial(drafting, run_of([ToolCall("write_file", {"content": content})]))


def csv_reply(size, chance):
    table = csv(size // 10, chance)
    return functools.partial(
        drafting, run_of([ToolCall("get_table", {}, table)], f"Here:\n{table}")
    )


def hex_result(size, chance):
    label = {"id": "L-1", "pdf": chance.randbytes(size * 10).hex()}
    return functools.partial(drafting, run_of([ToolCall("create_label", {"to": "A-1"}, label)]))


def hex_argument(size, chance):
    upload = ToolCall("upload", {"data": chance.randbytes(size * 10).hex()}, "ok")
    return functools.partial(drafting, run_of([upload]))


def cpu(case, size):
    figures = []
    for seed in range(3):
        work = case(size, random.Random(seed))
        gc.collect()
        started = time.process_time()
        work()
        figures.append(time.process_time() - started)
    return min(figures)


def main():
    print("| Work | Small | Ten times as large | Ratio |\n|---|---|---|---|")
    cases = (runaway_writes, different_writes, wrong_writes)
    cases += (csv_argument, csv_reply, hex_result, hex_argument)
    for case in cases:
        small, large = cpu(case, 1000), cpu(case, 10_000)
        ratio = f"{large / small:.1f}{'' if large / small <= TARGET else ', missed'}"
        print(f"| {case.__name__.replace('_', ' ')} | {small:.3f} s | {large:.3f} s | {ratio} |")


if __name__ == "__main__":
    main()
