"""Record a good conversation with your AI agent, and replay it as a test."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from replaykit._agent import agent
    from replaykit._assist.eval_tools import eval_tools
    from replaykit._assist.improve import improve
    from replaykit._assist.suggest import suggest
    from replaykit._authoring.accept import accept
    from replaykit._authoring.again import record_again
    from replaykit._authoring.importing.files import import_file
    from replaykit._authoring.record import record
    from replaykit._authoring.refining.refine import refine_criteria
    from replaykit._authoring.review import accept_all
    from replaykit._errors import (
        BlindSpotWarning,
        CallRefused,
        RecordingError,
        ReplaykitError,
        ReplaykitWarning,
        ScenarioError,
        ToolError,
        UsageError,
    )
    from replaykit._instrument.agents import current_model
    from replaykit._instrument.tools import tool
    from replaykit._instrument.wrap import wrap
    from replaykit._production.capture import capture
    from replaykit._replay.api import areplay, replay
    from replaykit._reports.report import Report, Trial
    from replaykit._reports.scenario import Scenario
    from replaykit._runs.model import Run
    from replaykit._runs.values.forms import register_type
    from replaykit._store.scenarios import load
    from replaykit.criteria._diff.compare import Diff, diff
    from replaykit.criteria._evaluate import evaluate
    from replaykit.criteria._generate.loosen import generate_criteria
    from replaykit.criteria._verdict import Verdict

__all__ = [
    "BlindSpotWarning",
    "CallRefused",
    "Diff",
    "RecordingError",
    "ReplaykitError",
    "ReplaykitWarning",
    "Report",
    "Run",
    "Scenario",
    "ScenarioError",
    "ToolError",
    "Trial",
    "UsageError",
    "Verdict",
    "accept",
    "accept_all",
    "agent",
    "areplay",
    "capture",
    "current_model",
    "diff",
    "eval_tools",
    "evaluate",
    "generate_criteria",
    "import_file",
    "improve",
    "load",
    "record",
    "record_again",
    "refine_criteria",
    "register_type",
    "replay",
    "suggest",
    "tool",
    "wrap",
]

# Production code imports this package for two decorators, and should not pay for the rest.
_HOMES = {
    "_agent": "agent",
    "_authoring.accept": "accept",
    "_assist.eval_tools": "eval_tools",
    "_assist.improve": "improve",
    "_authoring.importing.files": "import_file",
    "_authoring.review": "accept_all",
    "_authoring.again": "record_again",
    "_authoring.record": "record",
    "_authoring.refining.refine": "refine_criteria",
    "_assist.suggest": "suggest",
    "_errors": "BlindSpotWarning CallRefused RecordingError ReplaykitError ReplaykitWarning "
    "ScenarioError ToolError UsageError",
    "_instrument.agents": "current_model",
    "_production.capture": "capture",
    "_instrument.tools": "tool",
    "_instrument.wrap": "wrap",
    "_replay.api": "areplay replay",
    "_reports.report": "Report Trial",
    "_reports.scenario": "Scenario",
    "_runs.model": "Run",
    "_runs.values.forms": "register_type",
    "_store.scenarios": "load",
    "criteria._diff.compare": "Diff diff",
    "criteria._evaluate": "evaluate",
    "criteria._generate.loosen": "generate_criteria",
    "criteria._verdict": "Verdict",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("criteria", "testing"):
            return importlib.import_module(f"replaykit.{name}")
        for home, names in _HOMES.items():
            if name in names.split():
                globals()[name] = getattr(importlib.import_module(f"replaykit.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'replaykit' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "criteria", "testing"]
