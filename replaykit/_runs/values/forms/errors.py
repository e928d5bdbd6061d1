"""Forms for the exceptions that hold more than arguments and attributes that can be copied.

As for any other exception, the content is the message.
"""

import io
from contextlib import suppress
from typing import Any, NoReturn

from replaykit._errors import ReplaykitError
from replaykit._runs.values.classes import attributes_of, blank, with_attributes
from replaykit._runs.values.forms.form import Form, Parts


def _validation_parts(error: Any) -> Parts:
    message = str(error)
    state = {"title": error.title, "errors": error.errors(include_url=False)}
    return message, state | {"hide_input": "input_value=" not in message}


def _validation_error(cls: Any, _: str, state: dict[str, Any]) -> Any:
    lines = [_validation_line(cls, each) for each in state["errors"]]
    return cls.from_exception_data(state["title"], lines, hide_input=state["hide_input"])


def _validation_line(cls: Any, problem: dict[str, Any]) -> dict[str, Any]:
    """pydantic words its own types of error. Any other wording has to be given to it."""
    from pydantic_core import PydanticCustomError

    with suppress(KeyError, TypeError):
        if cls.from_exception_data("", [problem]).errors()[0]["msg"] == problem["msg"]:
            return problem
    custom = PydanticCustomError(problem["type"], problem["msg"], problem.get("ctx"))
    return problem | {"type": custom}


def _urllib_parts(error: Any) -> Parts:
    state = {"url": error.filename, "code": error.code, "msg": error.msg, "hdrs": error.hdrs}
    # A body that is still on the network is the caller's to read.
    is_at_hand = isinstance(error.fp, io.BytesIO) and not error.fp.closed
    return str(error), state | {"body": error.fp.getvalue() if is_at_hand else None}


class _UnrecordedBody(io.RawIOBase):
    def readinto(self, buffer: Any) -> NoReturn:
        raise ReplaykitError(
            "The body of this HTTPError was not recorded, because reading it would have used it "
            "up. Read it inside the tool."
        )


def _urllib_error(cls: type, _: str, state: dict[str, Any]) -> Any:
    from urllib.error import HTTPError

    body: Any = _UnrecordedBody() if state["body"] is None else io.BytesIO(state["body"])
    error = blank(cls)
    HTTPError.__init__(error, state["url"], state["code"], state["msg"], state["hdrs"], body)
    return error


def _urllib3_parts(error: Any) -> Parts:
    """These lie inside requests' errors. The connection is left out, as pickling leaves it."""
    attributes = attributes_of(error)
    handles = [name for name in ("pool", "conn") if name in attributes]
    args = [each for each in error.args if not any(each is attributes[name] for name in handles)]
    return str(error), attributes | dict.fromkeys(handles) | {"args": tuple(args)}


FORMS = {
    "pydantic_core.ValidationError": Form(_validation_parts, _validation_error),
    "urllib.HTTPError": Form(_urllib_parts, _urllib_error, covers_subclasses=True),
    "urllib3.HTTPError": Form(
        _urllib3_parts,
        lambda cls, _, attributes: with_attributes(blank(cls), attributes),
        covers_subclasses=True,
    ),
}
