"""A traceback for a reader who wants to know what went wrong before where.

Python prints the exception last, after frames of which the first are always ours. Here it comes
first, and the frames in replaykit are left out. A stored traceback may come from another machine,
so our frames are known by the package's folders, not by where it is installed here.
"""

import re

_FRAME = re.compile(r'^  File "(?P<file>.*)", line \d+.*\n(?:    .*\n)*', re.MULTILINE)
_OUR_FILE = re.compile(r"[/\\]replaykit[/\\](_\w+|criteria|testing)[/\\.]")
_HEADER = "Traceback (most recent call last):\n"


def split_traceback(text: str) -> tuple[str, str]:
    """The exception's own lines, and where it came from. The second may be empty."""
    text = f"{text.rstrip()}\n"
    frames = list(_FRAME.finditer(text))
    if not frames:
        return text.rstrip(), ""
    where, exception = text[: frames[-1].end()], text[frames[-1].end() :]
    where = _FRAME.sub(lambda frame: "" if _OUR_FILE.search(frame["file"]) else frame[0], where)
    return exception.rstrip(), where.removeprefix(_HEADER).rstrip()
