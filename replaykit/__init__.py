"""Record a good conversation with your AI agent, and replay it as a test."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from replaykit._agent import agent
    from replaykit._assist.eval_tools import eval_tools
    from replaykit._assist.improve import improve
    from replaykit._assist.suggest import suggest
    from replaykit._authoring.accept import accept, accept_all
    from replaykit._authoring.again import record_again
    from replaykit._authoring.importing import import_file
    from replaykit._authoring.record import record
    from replaykit._authoring.refine import refine_criteria
    from replaykit._draft.loosen import generate_criteria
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
    from replaykit._intercept.agents import current_model
    from replaykit._intercept.tools import tool
    from replaykit._intercept.wrap import wrap
    from replaykit._production.capture import capture
    from replaykit._replay.runner import areplay, replay
    from replaykit._run.forms import register_type
    from replaykit._run.model import Run
    from replaykit._suite.report import Report
    from replaykit._suite.scenario import Scenario
    from replaykit._suite.scenario_file import load
    from replaykit._suite.trial import Trial
    from replaykit.criteria._diff import Diff, diff
    from replaykit.criteria._evaluate import evaluate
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
    "_assist.eval_tools": "eval_tools",
    "_assist.improve": "improve",
    "_assist.suggest": "suggest",
    "_authoring.accept": "accept accept_all",
    "_authoring.again": "record_again",
    "_authoring.importing": "import_file",
    "_authoring.record": "record",
    "_authoring.refine": "refine_criteria",
    "_draft.loosen": "generate_criteria",
    "_errors": "BlindSpotWarning CallRefused RecordingError ReplaykitError ReplaykitWarning "
    "ScenarioError ToolError UsageError",
    "_intercept.agents": "current_model",
    "_intercept.tools": "tool",
    "_intercept.wrap": "wrap",
    "_production.capture": "capture",
    "_replay.runner": "areplay replay",
    "_run.forms": "register_type",
    "_run.model": "Run",
    "_suite.report": "Report",
    "_suite.scenario": "Scenario",
    "_suite.scenario_file": "load",
    "_suite.trial": "Trial",
    "criteria._diff": "Diff diff",
    "criteria._evaluate": "evaluate",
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
