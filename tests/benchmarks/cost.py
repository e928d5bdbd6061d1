"""Measure what large values and capture cost, in CPU time, beside a peer in the same run.

    python tests/benchmarks/cost.py [growth] [large] [long] [capture]

Each side's figure is the best of several rounds, and the rounds alternate.
"""

import asyncio
import base64
import contextlib
import functools
import json
import multiprocessing
import random
import sys
import tempfile
import warnings
import zlib
from pathlib import Path

from click.testing import CliRunner
from speed import best, cpu, prose, record_of, row

import replaykit


def lines(line, size):
    """About *size* characters of lines that all differ."""
    chance, made, length = random.Random(0), [], 0
    while length < size:
        made.append(line(len(made), chance))
        length += len(made[-1]) + 1
    return "\n".join(made)


def csv_line(number, chance):
    price = chance.random() * 999
    return f"{number},Name{number},{price:.2f},2026-01-{number % 28 + 1:02},u{number}@example.com"


def secret_line(number, chance):
    return f"SERVICE{number}_TOKEN={chance.randbytes(12).hex()}"


TEXTS = {
    "prose": functools.partial(prose, 0),
    "CSV": functools.partial(lines, csv_line),
    "hex": lambda size: random.Random(0).randbytes(size // 2).hex(),
    "base64": lambda size: base64.urlsafe_b64encode(
        random.Random(0).randbytes(size * 3 // 4)
    ).decode(),
    "secrets": functools.partial(lines, secret_line),
}


def record(result=None, argument=None):
    @replaykit.tool
    def get_report():
        return result

    @replaykit.tool
    def write_file(path, content):
        return "ok"

    @replaykit.agent
    def reporter(message: str):
        get_report()
        write_file("report", argument)
        return "Saved. Order A-77 came to $49.90 on 4 March."

    with tempfile.TemporaryDirectory() as root, replaykit.record("report", root=root):
        reporter("Save the report. What did order A-77 cost?")


def growth():
    """The text is a tool's result, and then the argument of a write."""
    record()
    for kind, make in TEXTS.items():
        long, short = make(300_000), make(30_000)
        more, less = best(cpu(record, long, long), cpu(record, short, short), rounds=3)
        row(f"Recording ten times the {kind}", more, "a tenth", less, 12)


def large():
    record()
    results = {kind: TEXTS[kind](5_000_000) for kind in ("prose", "CSV", "hex")}
    results["records"] = [record_of(number) for number in range(5000)]
    results["small rows"] = [
        {"id": f"A-{number}", "status": "late", "total": number / 7} for number in range(80_000)
    ]
    for kind, result in results.items():
        data = (result if isinstance(result, str) else json.dumps(result)).encode()
        ours, theirs = best(cpu(record, result), cpu(zlib.compress, data), rounds=1)
        row(f"Recording a 5 MB result: {kind}", ours, "zlib", theirs, 15)


WORDS = ["".join(random.Random(n).choices("abcdefghijklmnop", k=2 + n % 8)) for n in range(5000)]


@replaykit.tool(effect="read")
def read_file(path: str) -> str:
    """20 KB of lines, different for each path."""
    words = random.Random(path).choices(WORDS, k=4000)
    return "\n".join(" ".join(words[n : n + 10]) for n in range(0, len(words), 10))[:20_000]


@replaykit.agent
def coder(message: str) -> str:
    lines = sum(read_file(f"{message}/part_{n}.py").count("\n") for n in range(10))
    return f"The ten files of {message} have {lines} lines."


def record_turns(count):
    with replaykit.record("long", force=True):
        for turn in range(count):
            coder(f"src/module_{turn}")


def replay_with_page(_):
    from replaykit._cli import main

    result = CliRunner().invoke(main, "replay long --mode safe --html page.html")
    assert result.exit_code == 0, result.output


def spent(work, count):
    """Its CPU time after a warm-up, so that imports flatter no ratio, and the peak in bytes."""
    import resource

    warnings.simplefilter("ignore", replaykit.ReplaykitWarning)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        record_turns(2)
        replay_with_page(2)
    seconds = cpu(work, count)()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak * (1 if sys.platform == "darwin" else 1024)


def long():
    """Each figure is from a process of its own, so that the peak of its memory is its own."""

    def afresh(work, count):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return pool.apply(spent, (work, count))

    rounds = [
        [afresh(work, count) for count in (30, 300) for work in (record_turns, replay_with_page)]
        for _ in range(3)
    ]
    few, few_replayed, many, many_replayed = map(min, zip(*rounds, strict=True))
    row("Recording 300 turns of ten 20 KB results", many[0], "30 turns", few[0], 11)
    row("Its peak memory", many[1], "the limit", 400e6, 1, "MB", 1e-6)
    row("A safe replay of that, with HTML", many_replayed[0], "30 turns", few_replayed[0], 11)
    row("Its peak memory", many_replayed[1], "30 turns", few_replayed[1], None, "MB", 1e-6)
    row("Its page", Path("page.html").stat().st_size, "the limit", 10e6, 1, "MB", 1e-6)


def small_app():
    import fastapi
    import pydantic

    class Question(pydantic.BaseModel):
        text: str
        conversation: str

    @replaykit.tool
    async def get_order(order_id: str):
        return {"id": order_id, "status": "late", "total": 49.9, "items": ["lamp", "desk"]}

    @replaykit.agent(thread="conversation")
    async def support(message: str, conversation: str):
        order = await get_order("A-1")
        return f"Your order is {order['status']}."

    app = fastapi.FastAPI()

    @app.post("/chat")
    async def chat(question: Question):
        return {"reply": await support(question.text, question.conversation)}

    return app


async def ask(app, count):
    """Requests through a real server and a socket would cost more, and so flatter us."""
    import httpx

    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
        for number in range(count):
            question = {"text": "Where is A-1?", "conversation": str(number)}
            assert (await client.post("http://shop.test/chat", json=question)).is_success


def capture():
    """The CPU of the thread that redacts and writes is counted too."""
    app, count = small_app(), 2000

    def uncaptured():
        asyncio.run(ask(app, count))

    def captured():
        with replaykit.capture(sample=0.1) as capturing:
            uncaptured()
        assert not capturing.dropped

    ours, theirs = best(cpu(captured), cpu(uncaptured))
    row("A small FastAPI request, captured at 0.1", ours, "uncaptured", theirs, 1.5, "µs", 500)


if __name__ == "__main__":
    warnings.simplefilter("ignore", replaykit.ReplaykitWarning)
    print("| Work | replaykit | Beside | Ratio | Target |\n|---|---|---|---|---|")
    for benchmark in (growth, large, long, capture):
        if benchmark.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                benchmark()
