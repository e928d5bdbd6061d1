"""What is enforced on a scenario that a model wrote."""

import re
from collections.abc import Mapping
from typing import Any

from replaykit._assist.survey import Survey
from replaykit._reports.scenario import EVERY_TOOL
from replaykit._store.project import Project

# Both are reserved for examples, and reach nobody.
NOBODY = "owner@example.com"
_NO_PHONE = "+1 202 555 0100"
_EMAIL = re.compile(r"""(?:"[^"\n]+"|\w[\w.%+'-]*)[@＠][\w-]+(?:\.[\w-]+)+""")
_PHONE = re.compile(r"(?<![\w+])\+\d(?:[ ()-]{0,2}\d){7,14}\b")


def to_owner(data: Any, project: Project) -> Any:
    """The data with the owner's address in place of every other."""
    if isinstance(data, str):
        return _EMAIL.sub(lambda _: project.settings.owner or NOBODY, _PHONE.sub(_NO_PHONE, data))
    if isinstance(data, dict):
        return {to_owner(key, project): to_owner(item, project) for key, item in data.items()}
    return [to_owner(item, project) for item in data] if isinstance(data, list) else data


def safe_tools(survey: Survey, fakes: Mapping[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """A scenario's `tools`, with all of them faked except those that are declared to read."""
    real = {name: {"use": "real"} for name in survey.reads}
    return {EVERY_TOOL: {"returns": "ok"}, **real, **fakes}
