"""The templates, set up so that recorded text stays text."""

import base64
import functools
import hashlib
import re
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from replaykit._runs.text import adaptive_mark
from replaykit._runs.values.tree import plain
from replaykit._views.causes import Causes, remarks
from replaykit._views.html import report_layout, values
from replaykit._views.html.diff_layout import lay_out
from replaykit._views.tracebacks import split_traceback
from replaykit.criteria._meaning.text import show

# Control characters, and those that reorder or hide text. Joiners stay, for scripts and emoji.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060\u2066-\u2069"
    "\ud800-\udfff\ufeff\U000e0000-\U000e007f]"
)


@functools.cache
def environment() -> Environment:
    """To add templates of your own, take an `overlay` with a `ChoiceLoader`."""
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    css = files(__package__).joinpath("templates/style.css").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(css.encode()).digest()).decode()
    templates.globals.update(
        stylesheet=Markup(css),
        stylesheet_hash=f"sha256-{digest}",
        lay_out=lay_out,
        causes_of=Causes,
        remarks_on=remarks,
        grid_of=report_layout.grid_of,
        worst_first=report_layout.worst_first,
    )
    templates.filters.update(
        plain=plain,
        adaptive_mark=adaptive_mark,
        quoted=show,
        as_prose=values.prose,
        as_data=values.data,
        as_arguments=values.arguments,
        other_inputs=values.other_inputs,
        split_traceback=split_traceback,
        counted=values.counted,
        percent=values.percent,
        dollars=values.dollars,
        duration=values.duration,
    )
    return templates


def _visible(value: object) -> object:
    if isinstance(value, Markup):
        return value
    text = str(value)
    if text.isprintable():
        return text
    return _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))
