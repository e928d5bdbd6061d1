"""What a request may say. No field takes an import path or a file's."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from replaykit._assist.improve import MOST_ROUNDS
from replaykit._reports.scenario import Set
from replaykit.criteria._evaluate import Mode

_Word = Annotated[str, Field(min_length=1, max_length=200)]
_Version = Annotated[str, Field(description="The `version` that the scenario had when loaded.")]
_Names = Annotated[list[str], Field(description="Scenarios. By default, all that are enabled.")]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class NewCase(_Body):
    name: _Word
    message: str | list[str] = Field([], description="A list is one turn each.")
    payload: dict[str, Any] = Field({}, description="The agent's other arguments by name.")
    rubric: str | None = None
    min_rating: int | None = Field(None, ge=1, le=10)
    expected_tools: list[_Word] = []
    set: Set = "happy"
    tags: list[_Word] = []


class CaseText(_Body):
    text: str = Field(description="All of its scenario.toml.")
    version: _Version


class CaseSwitch(_Body):
    enabled: bool


class NewRun(_Body):
    names: _Names = []
    mode: Mode | None = None
    models: list[_Word] = Field([], max_length=20)
    trials: int | None = Field(None, ge=1, le=1000)
    confirmed: bool = Field(False, description="Do not wait, even if writing tools will execute.")
    suggest: bool = Field(False, description="With no scenarios, have a model draft some first.")


class Suggestion(_Body):
    count: int = Field(6, ge=1, le=20)


class Fix(_Body):
    names: _Names = []
    rounds: int = Field(MOST_ROUNDS, ge=1, le=MOST_ROUNDS)
    trials: int = Field(3, ge=2, le=1000)
    apply: bool = Field(False, description="Apply the patch without waiting for confirmation.")


class Acceptance(_Body):
    force: bool = Field(False, description="Go ahead even if that loosens a write.")
    version: _Version | None = None


class Promotion(_Body):
    name: _Word
    bad: bool = Field(False, description="Keep its inputs, but not as a golden.")
    rubric: str | None = Field(None, description="What should have happened. Implies `bad`.")
