"""What an agent's code says about it. This needs no recording."""

import functools
import inspect
from pathlib import Path

from attrs import frozen

from replaykit._assist.worker import call_fresh, import_deadline, is_only_here
from replaykit._instrument import registry
from replaykit._replay.driving.importing import guarded_imports
from replaykit._replay.driving.targets import Target, find_target
from replaykit._replay.serving.policy import Policy
from replaykit._reports.scenario import Scenario
from replaykit._store.project import Project


@frozen
class Survey:
    docstring: str
    takes_text: bool
    inputs: dict[str, str]
    """The types of the arguments that it needs beside the text."""
    tools: dict[str, registry.KnownTool]

    @property
    def reads(self) -> list[str]:
        return [
            name for name, each in self.tools.items() if each.info.effect == "read" and each.live
        ]


def survey(agent: str, project: Project) -> Survey:
    """In a process of its own if possible, since this one may know other agents' tools too."""
    job = functools.partial(_survey, agent, project.root)
    return job() if is_only_here(agent) else call_fresh(job, project)


def import_agent(agent: str, root: Path) -> Target:
    """In this process. No tool that writes can execute meanwhile."""
    project = Project.find(root)
    policy = Policy(mode="safe", effects=project.settings.effects)
    guard = policy.guard(Scenario(name=agent, path=root))
    with import_deadline(project.settings.timeout), guarded_imports(guard):
        return find_target(agent, project)


def _survey(agent: str, root: Path) -> Survey:
    target = import_agent(agent, root)
    spec, signature = target.spec, target.spec.signature
    paths = filter(None, [spec.message_path, spec.history, spec.thread])
    filled = {*target.fixtures, *(path.partition(".")[0] for path in paths)}
    inputs = {
        name: inspect.formatannotation(signature.hint(name))
        for name, parameter in signature.named.items()
        if parameter.default is parameter.empty
        and name not in filled
        and not callable(spec.message)
    }
    takes_text = bool(spec.message or spec.message_path)
    return Survey(inspect.getdoc(signature.fn) or "", takes_text, inputs, dict(registry.TOOLS))
