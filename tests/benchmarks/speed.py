"""Time replaykit beside its peers, in one run.

    pip install vcrpy agentevals evalview opentelemetry-sdk
    python tests/benchmarks/speed.py [NAME...]

Each side's figure is the best of several rounds, and the rounds alternate.
"""

import asyncio
import contextlib
import contextvars
import functools
import gc
import json
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import replaykit
from replaykit.testing import ScriptedModel, ToolUse

os.environ.update(
    LANGSMITH_TRACING="false", EVALVIEW_TELEMETRY_DISABLED="1", EVALVIEW_DISABLE_UPDATE_CHECK="1"
)
WORDS = ["order", "parcel", "late", "refund", "desk", "lamp", "blue", "sent", "north", "the", "was"]


def prose(seed, size):
    chance = random.Random(seed)
    words = (
        f"{chance.choice(WORDS)}{chance.choice(['', chance.randrange(999)])}" for _ in range(size)
    )
    return " ".join(words)[:size]


def record_of(number):
    """About 1 KB as JSON, and different each time."""
    items = [{"sku": f"S-{number}-{n}", "price": 9.5 + n, "count": n} for n in range(3)]
    return {"id": f"A-{number}", "status": "late", "items": items, "note": prose(number, 820)}


def seconds(work, clock=time.perf_counter):
    started = clock()
    work()
    return clock() - started


def cpu(work, *args):
    def measure():
        started = time.process_time()
        work(*args)
        return time.process_time() - started

    return measure


def best(*sides, rounds=5):
    """Each side returns its own figure."""
    figures = [[afresh(side) for side in sides] for _ in range(rounds)]
    return [min(each) for each in zip(*figures, strict=True)]


def afresh(side):
    """Without this, one side can pay for the other's garbage in every round."""
    gc.collect()
    return side()


def timed(work):
    return functools.partial(seconds, work)


def row(work, ours, peer, theirs, target, unit="s", scale=1):
    ratio = ours / theirs
    aim = f"{target:.3g}{'' if ratio <= target else ', missed'}" if target else "none"
    print(
        f"| {work} | {ours * scale:.3g} {unit} | {peer}: {theirs * scale:.3g} {unit} "
        f"| {ratio:.3g} | {aim} |",
        flush=True,
    )


def idle():
    active = contextvars.ContextVar("active", default=None)

    def add(a, b, c=0):
        return a + b

    @functools.wraps(add)
    def by_hand(*args, **kwargs):
        if active.get() is None:
            return add(*args, **kwargs)
        raise AssertionError

    def calling(fn):
        for _ in range(200_000):
            fn(1, 2, c=3)

    tool = replaykit.tool(add)
    ours, theirs = best(timed(lambda: calling(tool)), timed(lambda: calling(by_hand)), rounds=15)
    row("A wrapped call, idle", ours, "a hand-written wrapper", theirs, 1.5, "ns", 5000)


def recorded():
    """Redaction's share depends on the text, so two harder cases follow the plain one."""
    plain = [record_of(number) for number in range(2000)]
    header = "From: help@shop.example\nRe: A follow-up. See https://shop.example/my_orders?id="
    mail = [each | {"note": (header + each["note"])[:820]} for each in plain]
    secret = [plain[0] | {"password": "open sesame"}, *plain[1:]]
    for work, records, target in [
        ("A recorded call, redacted", plain, 1.25),
        ("The same, with an e-mail as its text", mail, None),
        ("The same, in a run that holds a secret", secret, None),
    ]:
        ours, theirs = recording_beside_spans(records)
        row(work, ours, "an OpenTelemetry span", theirs, target, "µs", 500)


def recording_beside_spans(records):
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    def get_order(number, region, full):
        return records[number]

    def ours():
        tool, taken = replaykit.tool(get_order), []

        def work():
            for number in range(len(records)):
                tool(number, "north", full=True)
            assert len(recording.run.tool_calls) == len(records)  # `run` is redacted.

        with contextlib.suppress(EOFError), replaykit.record("calls") as recording:
            replaykit.agent(lambda message: taken.append(seconds(work, time.process_time)))("Go")
            raise EOFError
        return taken[0]

    def theirs():
        provider = TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(InMemorySpanExporter()))
        tracer = provider.get_tracer("benchmark")
        for number in range(len(records)):
            with tracer.start_as_current_span("execute_tool get_order") as span:
                arguments = {"number": number, "region": "north", "full": True}
                span.set_attribute("gen_ai.tool.call.arguments", json.dumps(arguments))
                span.set_attribute("gen_ai.tool.call.result", json.dumps(get_order(**arguments)))

    return best(ours, lambda: seconds(theirs, time.process_time), rounds=15)


def reading_agent(steps):
    """A model's script, and a function that makes the agent. Each request repeats all before it."""

    pages = [prose(page, 2048) for page in range(steps)]

    def script(request):
        step = len(request["messages"]) // 2
        return ToolUse("read_page", {"page": step}) if step < steps else "That is all."

    @replaykit.tool
    def read_page(page: int):
        return pages[page]

    def agent_for(client):
        @replaykit.agent
        def reader(message: str):
            messages = [{"role": "user", "content": message}]
            tools = [{"name": "read_page", "input_schema": {"type": "object"}}]
            while True:
                [block] = client.messages.create(
                    model="scripted", max_tokens=99, tools=tools, messages=messages
                ).content
                if block.type == "text":
                    return block.text
                result = {"type": "tool_result", "tool_use_id": block.id}
                messages.append({"role": "assistant", "content": [block.to_dict()]})
                messages.append(
                    {"role": "user", "content": [result | {"content": read_page(**block.input)}]}
                )

        return reader

    return script, agent_for


def conversation():
    import anthropic
    import vcr

    script, agent_for = reading_agent(200)

    def with_cassette(mode):
        with vcr.use_cassette("cassette.yaml", record_mode=mode):
            assert reader("Read it all.") == "That is all."

    with ScriptedModel(script) as model:
        reader = agent_for(anthropic.Anthropic(base_url=model.url, api_key="unused"))
        with_cassette("all")
        with replaykit.record("long") as recording:
            reader("Read it all.")
    stored = sum(path.stat().st_size for path in recording.scenario.path.parent.iterdir())
    cassette = Path("cassette.yaml").stat().st_size
    row("200 steps, on disk", stored, "vcrpy", cassette, 1 / 200, "MB", 1e-6)
    ours, theirs = best(
        timed(lambda: replaykit.replay("long", mode="offline").assert_passed()),
        timed(lambda: with_cassette("none")),
        rounds=3,
    )
    row("200 steps, offline", ours, "vcrpy", theirs, 1)


def traffic():
    """CPU time for 80 calls. The model has a process of its own, so that its share is left out."""
    import anthropic
    import vcr

    script, agent_for = reading_agent(80)
    ours, theirs = multiprocessing.Pipe()

    def serve():
        with ScriptedModel(script) as model:
            theirs.send(model.url)
            theirs.recv()

    server = multiprocessing.get_context("fork").Process(target=serve, daemon=True)
    server.start()
    reader = agent_for(anthropic.Anthropic(base_url=ours.recv(), api_key="unused"))

    def alone():
        assert reader("Read it all.") == "That is all."

    def with_cassette(mode):
        if mode == "all":
            Path("cassette.yaml").unlink(missing_ok=True)
        with vcr.use_cassette("cassette.yaml", record_mode=mode):
            alone()

    def recording():
        with replaykit.record("long", force=True):
            alone()

    def replaying():
        replaykit.replay("long", mode="offline").assert_passed()

    sides = [
        alone,
        recording,
        lambda: with_cassette("all"),
        replaying,
        lambda: with_cassette("none"),
    ]
    own, recorded, taped, replayed, played = best(*map(cpu, sides), rounds=7)
    ours.send(None)
    server.join()
    row("Recording 80 calls", recorded, "vcrpy", taped, 1)
    row("Replaying them offline", replayed, "vcrpy", played, None)
    row(f"The same, above the agent's own {own:.3g} s", replayed - own, "vcrpy", played - own, 0.5)


def transcript(numbers):
    messages = [{"role": "user", "content": "Go"}]
    for place, number in enumerate(numbers):
        function = {"name": f"get_{number % 7}", "arguments": json.dumps({"id": number, "n": "x"})}
        call = {"id": str(place), "type": "function", "function": function}
        messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": str(place), "content": "ok"})
    return messages


def edited(count):
    """Of the calls, 5% are changed: a third each dropped, added and altered."""
    chance, numbers = random.Random(0), list(range(count))
    for edit in range(count // 20):
        place = chance.randrange(len(numbers))
        numbers[place : place + (edit % 3 != 1)] = [count + edit] * (edit % 3 != 0)
    return numbers


def align():
    from agentevals.trajectory.match import create_trajectory_match_evaluator

    golden, changed = transcript(range(2000)), transcript(edited(2000))
    strict = create_trajectory_match_evaluator(trajectory_match_mode="strict")

    def ours():
        runs = [replaykit.Run.from_messages(each) for each in (golden, changed)]
        return seconds(lambda: replaykit.diff(*runs).differences)

    ours, theirs = best(ours, timed(lambda: strict(outputs=changed, reference_outputs=golden)))
    row("Aligning 2,000 calls", ours, "agentevals, strict", theirs, 0.2, "ms", 1000)


def trials():
    @replaykit.agent
    async def sleeper(message: str):
        await asyncio.sleep(0.1)
        return "Done."

    with replaykit.record("sleep"):
        asyncio.run(sleeper("Go"))
    awaited = functools.partial(replaykit.replay, "sleep", trials=200, concurrency=50)
    [ours] = best(timed(lambda: awaited().assert_passed()), rounds=7)
    row("200 trials of 100 ms, 50 at once", ours, "the ideal", 0.4, 1.5)

    def plain(message: str):
        time.sleep(0.1)
        return "Done."

    threaded = functools.partial(replaykit.replay, agent=plain, trials=200, concurrency=50)
    [ours] = best(timed(lambda: threaded().assert_passed()), rounds=7)
    row("The same, with an agent that is not async", ours, "the ideal", 0.4, 1.5)


def start():
    def running(program, *arguments):
        command = [Path(sys.executable).with_name(program), *arguments]
        return timed(lambda: subprocess.run(command, check=True, capture_output=True))

    importing = "import replaykit; replaykit.tool, replaykit.agent, replaykit.wrap"
    ours, theirs = best(running("python", "-c", importing), running("python", "-c", "import vcr"))
    row("`import replaykit`, with its decorators", ours, "`import vcr`", theirs, 1)
    ours, theirs = best(running("replaykit", "--help"), running("evalview", "--help"))
    row("`replaykit --help`", ours, "`evalview --help`", theirs, 1 / 3)


def scale():
    @replaykit.tool
    def get_order(number: int):
        return {"id": f"A-{number}", "total": number + 0.5}

    @replaykit.tool
    def refund(order: str, amount: float):
        return "ok"

    @replaykit.agent
    def refunder(message: str):
        for number in range(int(message)):
            refund(*get_order(number).values())
        return "Done."

    def work(calls=1, scenarios=1, trials=1):
        with tempfile.TemporaryDirectory() as root:
            for number in range(scenarios):
                with replaykit.record(f"s{number}", root=root):
                    refunder(str(calls))
            replaykit.replay(root=root, mode="dry", trials=trials).assert_passed()

    def peak(**sizes):
        tracemalloc.start()
        work(**sizes)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    for what, count in {"calls": 100, "scenarios": 20, "trials": 100}.items():
        sizes = [{what: 10 * count}, {what: count}]
        more, fewer = best(*(timed(functools.partial(work, **size)) for size in sizes), rounds=3)
        row(f"Ten times the {what}: time", more, "a tenth", fewer, 12)
        more, fewer = (peak(**size) for size in sizes)
        row(f"Ten times the {what}: memory", more, "a tenth", fewer, 12, "MB", 1e-6)


if __name__ == "__main__":
    warnings.simplefilter("ignore", replaykit.ReplaykitWarning)
    print("| Work | replaykit | Beside | Ratio | Target |\n|---|---|---|---|---|")
    for benchmark in (idle, recorded, conversation, traffic, align, trials, start, scale):
        if benchmark.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                benchmark()
