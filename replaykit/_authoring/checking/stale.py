"""Find what in a scenario's folder is out of date.

A recording is served for as long as it is kept, so dry and offline replays can go on passing after
the real tools have changed. Here each recorded call is held to its tool as that is today: to the
signature of the function, and to the schema that the model was given in the last replay.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from replaykit._errors import ScenarioError
from replaykit._instrument import registry
from replaykit._instrument.specs import UNBOUND
from replaykit._reports.scenario import Scenario
from replaykit._reports.shapes import json_type
from replaykit._runs.model import Run, ToolCall, ToolInfo
from replaykit._runs.secrets.redact import PLACEHOLDER, Redactor
from replaykit._runs.values.tree import Plain, Typed
from replaykit._store.files import write_files
from replaykit._store.history.reports import last_trial
from replaykit._store.project import Project
from replaykit._store.readable import readable_text, text_path, text_state
from replaykit._store.recordings import is_same_run
from replaykit._store.scenarios import GOLDEN_FILE, LEARNED_FILE, SAMPLE_FILE, accepted_files
from replaykit.criteria._meaning.text import show


def stale_calls(project: Project, scenario: Scenario) -> list[str]:
    """How the golden's calls no longer fit their tools. Ask once the agent has been imported."""
    golden = scenario.basis
    offered = {t.wrapped_as: t.schema for t in golden.offered if isinstance(t.schema, dict)}
    agent = scenario.agent or project.settings.agent or ""
    found = []
    for call in golden.tool_calls:
        name = scenario.current_name(call.name)
        # A call that was wrong even then, or that was read from a log, proves no change.
        is_comparable = not call.error and call.delivery != "transcript"
        if is_comparable and UNBOUND not in call.arguments and name in registry.TOOLS:
            known = set(_call_misfits(call, offered.get(call.name, {})))
            described = golden.tools.get(call.name, ToolInfo()).description
            # Of several that may be this agent's, the better fit counts.
            misfits = [
                [each for each in _call_misfits(call, schema) if each not in known]
                for schema in _own_schemas(name, described, agent)
            ]
            found += [f"{name} {each}" for each in min(misfits, key=len, default=[])]
    try:
        trial = last_trial(project, scenario.name)
    except ScenarioError:  # A damaged history is no fault of the scenario's.
        trial = None
    if trial and trial.run.offered and is_same_run(trial.golden, golden):
        found += _request_misfits(golden, trial.run)
    return list(dict.fromkeys(found))


def text_states(project: Project, scenario: Scenario) -> dict[Path, str]:
    """For each recording's text file, whether it is `current`, `stale` or `missing`."""
    states: dict[Path, str] = {}
    for path, run in _recordings(scenario).items():
        state = text_state(path, run)
        if state == "stale":  # It may have been written with a secret taken out.
            state = text_state(path, Redactor(project.settings.redact).redact(run))
        states[text_path(path)] = state
    return states


def write_texts(project: Project, scenario: Scenario) -> list[Path]:
    """Write those that are stale or missing, without any secret that an old recording holds."""
    states = text_states(project, scenario)
    files = {}
    for path, run in _recordings(scenario).items():
        if states[text_path(path)] != "current":
            redacted = Redactor(project.settings.redact).redact(run)
            files[text_path(path)] = readable_text(redacted).encode()
    write_files(files)
    return list(files)


def _recordings(scenario: Scenario) -> dict[Path, Run]:
    folder = scenario.path.parent
    runs = {folder / GOLDEN_FILE: scenario.golden, folder / SAMPLE_FILE: scenario.sample}
    runs[folder / LEARNED_FILE] = scenario.learned
    runs |= dict(zip(accepted_files(folder), scenario.accepted, strict=False))
    return {path: run for path, run in runs.items() if run is not None}


def _own_schemas(name: str, described: str, agent: str) -> Iterator[Mapping[str, Any]]:
    """The schemas of the tools of that name that may be this agent's.

    Its own may be wrapped only once it runs, and then all that we know is another agent's. So
    among several agents, a tool must be in this one's package or be described as it was recorded.
    """
    is_alone = len(registry.AGENTS) <= 1
    for (module, description), schema in registry.TOOLS[name].schemas.items():
        if is_alone or description == described or _package(module) == _package(agent):
            yield schema


def _package(path: str) -> str:
    return path.partition(":")[0].partition(".")[0]


def _call_misfits(call: ToolCall, schema: Mapping[str, Any]) -> Iterator[str]:
    arguments = {}
    for name, value in call.plain_args.items():
        if name in call.defaults and name not in schema.get("required", ()):
            continue  # The agent did not give it, so it may go.
        # The type of a value that JSON does not have, such as a Decimal, cannot be told.
        arguments[name] = None if isinstance(call.arguments.get(name), Typed) else value
    return _misfits(arguments, schema)


def _request_misfits(golden: Run, latest: Run) -> Iterator[str]:
    """Only a misfit that is new counts: a model does not always keep to its schema."""
    then = {tool.name: tool.schema for tool in golden.offered}
    now = {tool.name: tool.schema for tool in latest.offered}
    for model_call in golden.model_calls:
        for asked in model_call.tool_requests:
            old, new = then.get(asked.name), now.get(asked.name)
            if isinstance(old, dict) and isinstance(new, dict) and isinstance(asked.args, dict):
                known = set(_misfits(asked.args, old))
                misfits = [each for each in _misfits(asked.args, new) if each not in known]
                yield from (f"{asked.name} {each}" for each in misfits)


def _misfits(arguments: dict[str, Plain], schema: Mapping[str, Any]) -> Iterator[str]:
    properties = schema.get("properties")
    if not isinstance(properties, Mapping):
        return
    for name in schema.get("required") or ():
        if name not in arguments:
            yield f"now needs the argument {name}"
    for name, value in arguments.items():
        if name not in properties:
            if not schema.get("additionalProperties"):
                yield f"no longer takes the argument {name}"
        elif isinstance(properties[name], Mapping) and not _fits(value, properties[name]):
            yield f"no longer takes {show(value)} as {name}"


def _fits(value: Plain, schema: Mapping[str, Any]) -> bool:
    if value is None or (isinstance(value, str) and PLACEHOLDER.search(value)):
        return True
    if isinstance(choices := schema.get("enum"), list) and value not in choices:
        return False
    stated = schema.get("type") or json_type(value)
    types = stated if isinstance(stated, list) else [stated]
    return json_type(value) in ["number" if each == "integer" else each for each in types]
