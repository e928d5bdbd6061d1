"""Record a scenario, edit its file, and try it once."""

import asyncio
import inspect

import tomlkit

import replaykit

PYTHON_CHECK = {"kind": "python", "function": "builtins:bool"}
"""It always holds."""
USUAL = object()
MODE = "dry"
"""That of a trial whose test names none."""


def record(agent, *messages, name="story"):
    """Record a turn for each message, whichever kind of function the agent is."""
    with replaykit.record(name) as recording:
        for message in messages or ["Go"]:
            finish(agent(message))
    return recording.scenario.golden


def finish(result):
    """Await a call's result, or list its chunks."""

    async def drain():
        return [chunk async for chunk in result]

    if inspect.isasyncgen(result) or inspect.iscoroutine(result):
        return asyncio.run(drain() if inspect.isasyncgen(result) else result)
    return list(result) if inspect.isgenerator(result) else result


def edit(name="story", **keys):
    """Replace top-level keys of a scenario's file."""
    path = replaykit.load(name).path
    path.write_text(tomlkit.dumps(tomlkit.parse(path.read_text()).unwrap() | keys))


def trial(mode=USUAL, **options):
    mode = MODE if mode is USUAL else mode
    [only] = replaykit.replay(mode=mode, **options).trials
    return only


def expect(status, *words, mode=USUAL, **options):
    """Try the scenario once, and check its verdict."""
    result = trial(mode, **options)
    assert result.verdict.status == status, result.verdict.explanation
    for word in words:
        assert word in result.verdict.explanation, result.verdict.explanation
    return result


def mail_tool(**options):
    """A writing tool, and the list of what it really sent."""
    sent = []

    @replaykit.tool(**options)
    def send_mail(to: str) -> str:
        sent.append(to)
        return f"sent to {to}"

    return send_mail, sent


def names(run):
    return [call.name for call in run.tool_calls]


def first_call(run):
    return next(iter(run.tool_calls))
