"""The bodies of requests, as pydantic models.

They are strict, so an unknown field or a wrong type is refused. No field takes a file's path, or an
import path that is not checked. A validator's message follows the name of its field.
"""

import base64
from typing import Annotated, Any, Literal, cast, get_type_hints

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, create_model

from replaykit._assist.improve import MOST_ROUNDS
from replaykit._options import OPTIONS, TRIAL_OPTIONS, Mode, ReplayOptions, Set, User


def _require_not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is blank. Fill it in.")
    return text


def _require_file_name(name: str) -> str:
    if name in (".", "..") or {*"/\\:"} & {*name} or not name.isprintable():
        raise ValueError("should be the name of a file, with no folder.")
    if len(name.encode()) > 255:
        raise ValueError("is too long. Rename the file.")
    return name


def _require_base64(text: str) -> str:
    try:
        base64.b64decode(text, validate=True)
    except ValueError:
        raise ValueError("should be the file's bytes in Base64.") from None
    return text


_Text = Annotated[str, AfterValidator(_require_not_blank)]
_Word = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_require_not_blank)]
_Version = Annotated[str, Field(description="The `version` that the scenario had when loaded.")]
_Anyway = Annotated[bool, Field(description="Save it even if a name in it seems misspelt.")]
_Names = Annotated[list[str], Field(description="Scenarios. By default, all that are enabled.")]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class NewAgent(_Body):
    id: _Word = Field(description="The import path of an agent in the project's own files.")


class File(_Body):
    name: Annotated[_Word, AfterValidator(_require_file_name)]
    content: Annotated[
        str, AfterValidator(_require_base64), Field(description="Its bytes, in Base64.")
    ]


class NewCase(_Body):
    name: _Word
    message: str | list[str] = Field([], description="A list is one turn each.")
    payload: dict[str, Any] = Field({}, description="The agent's other arguments by name.")
    rubric: str | None = None
    min_rating: int | None = Field(None, ge=1, le=10)
    expected_tools: list[_Word] = []
    set: Set = "happy"
    tags: list[_Word] = []
    mode: Mode | None = None
    force: _Anyway = False


class CaseForm(_Body):
    values: dict[str, str] = Field(description="The fields that were changed.")
    seen: dict[str, str] = Field(description="What each of those held when it was loaded.")
    force: _Anyway = False


class CaseText(_Body):
    text: str = Field(description="All of its scenario.toml.")
    version: _Version
    force: _Anyway = False


class Switch(_Body):
    enabled: bool


class CriterionValues(_Body):
    values: dict[str, str] = Field({}, description="Texts by pointer. A blank one is removed.")
    force: _Anyway = False


class NewCriterion(CriterionValues):
    kind: _Word


class CaseSettings(_Body):
    """A change to a scenario's settings. What is left out stays as it is."""

    enabled: bool | None = None
    mode: Mode | None = None
    user: User | None = None
    set: Set | None = None
    tags: list[_Word] | None = None


def _field_for(name: str) -> tuple[Any, Any]:
    """Return the type and the field with which a request gives an option of a replay."""
    option = OPTIONS[name]
    if option.kind == "names":
        return list[_Word], Field([], max_length=20, description=option.help)
    if option.kind == "count":
        return int | None, Field(None, ge=1, le=1000, description=option.help)
    return get_type_hints(ReplayOptions)[name] | None, Field(None, description=option.help)


_TrialOptions: Any = create_model(
    "TrialOptions",
    __base__=_Body,
    **cast(Any, {name: _field_for(name) for name in TRIAL_OPTIONS}),
)


class NewRun(_TrialOptions):  # type: ignore[misc]
    names: _Names = Field([])
    confirmed: bool = Field(False, description="Do not wait, even if writing tools will execute.")
    suggest: bool = Field(False, description="With no scenarios, have a model draft some first.")


class Renewal(_Body):
    live: bool = Field(False, description="Execute every tool, once the run is confirmed.")
    force: bool = Field(False, description="Take the new run even if it fails the criteria.")


class Effects(_Body):
    effects: dict[str, Literal["read", "write"]] = Field(description="By tool.", min_length=1)


class Suggestion(_Body):
    count: int = Field(6, ge=1, le=20)


class Fix(_Body):
    names: _Names = []
    rounds: int = Field(MOST_ROUNDS, ge=1, le=MOST_ROUNDS)
    trials: int = Field(3, ge=2, le=1000)
    run_code: bool = Field(False, description="Try the model's edits to Python files too.")
    apply: bool = Field(False, description="Apply the patch without waiting for confirmation.")


class Undo(_Body):
    fix: int | None = Field(None, description="Its number. By default, the last that is in force.")


class Acceptance(_Body):
    force: bool = Field(
        False, description="Go ahead even if that loosens a write or drops a reply's last fact."
    )
    version: _Version | None = None


class Promotion(_Body):
    """A wish to make a scenario of a chat or a captured thread."""

    name: _Word
    bad: bool | None = Field(None, description="Keep its inputs, but not as a golden.")
    rubric: str | None = Field(None, description="What should happen. By default, implies `bad`.")

    @property
    def is_bad(self) -> bool:
        return bool(self.rubric) if self.bad is None else self.bad


class Attachment(File):
    parameter: _Word | None = Field(None, description="By default, the one that takes a file.")


class Message(_Body):
    message: _Text | None = None
    payload: Any = Field(None, description="The agent's other arguments, from this turn on.")
    inputs: dict[str, str] | None = Field(None, description="The same, as texts by name.")
    files: list[Attachment] = []
