"""Take the images out of what the judge is to read, so that it can be shown them.

As Base64 text, one screenshot is hundreds of thousands of tokens in which a model sees nothing.
Each image is replaced by a label such as `<image 1>`, and follows the prompt under that label.
"""

import base64
import binascii
import re
from collections.abc import Iterable

from attrs import frozen

from replaykit._runs.values.tree import Plain, Tree, nodes, plain

_MOST_IMAGES = 20
_MOST_BYTES = 3_750_000
"""Anthropic takes 5 MB of Base64."""
_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
}
_TYPE_KEYS = ("mimeType", "mime_type", "media_type", "mediaType")
_BASE64 = re.compile(
    r"(?:data:(?P<type>[\w.+/-]+);base64,)?"
    r"(?P<data>(?:[A-Za-z0-9+/]{76}\r?\n)+[A-Za-z0-9+/]*={0,2}|[A-Za-z0-9+/]{48,}={0,2})"
)
_LONG_TEXT = 2000
_MOST_LETTERS = 40
"""Base64 uses all of its alphabet. A long number, a hash or a gene does not."""


@frozen
class Image:
    label: str
    media_type: str
    base64: str


class Images:
    """The images of one question, each once. *trees* hold those that were given as bytes."""

    def __init__(self, trees: Iterable[Tree]) -> None:
        self.left_out: set[bytes] = set()
        """Those that were too large, or too many."""
        self._shown: dict[bytes, Image] = {}
        self._bytes: dict[str, bytes] = {}
        for tree in trees:
            for _, node in nodes(tree):
                if isinstance(node, bytes) and _media_type(node):
                    self._bytes[plain(node)] = node

    @property
    def shown(self) -> list[Image]:
        return list(self._shown.values())

    def labelled(self, data: Plain, declared_type: str | None = None) -> Plain:
        """The data with a label in place of each image."""
        if isinstance(data, list):
            return [self.labelled(item) for item in data]
        if isinstance(data, dict):
            declared_type = next((str(data[key]) for key in _TYPE_KEYS if key in data), None)
            return {key: self.labelled(item, declared_type) for key, item in data.items()}
        if not isinstance(data, str):
            return data
        if content := self._bytes.get(data):
            return self._label(content, _media_type(content) or "")
        return _BASE64.sub(lambda match: self._replacement(match, declared_type), data)

    def _replacement(self, match: re.Match[str], declared_type: str | None) -> str:
        try:
            content = base64.b64decode(match["data"])
        except binascii.Error:
            return match[0]
        if media_type := _media_type(content):
            return self._label(content, media_type)
        if len(match["data"]) < _LONG_TEXT or len(set(match["data"])) < _MOST_LETTERS:
            return match[0]
        declared_type = match["type"] or declared_type
        if declared_type in _SIGNATURES:
            return self._label(content, declared_type)
        return str(plain(content))  # A document or a sound, as it is shown when given as bytes.

    def _label(self, content: bytes, media_type: str) -> str:
        if content not in self._shown:
            if len(content) > _MOST_BYTES or len(self._shown) == _MOST_IMAGES:
                self.left_out.add(content)
                return f"<an image of {len(content)} bytes, not shown>"
            label = f"<image {len(self._shown) + 1}>"
            self._shown[content] = Image(label, media_type, base64.b64encode(content).decode())
        return self._shown[content].label


def _media_type(content: bytes) -> str | None:
    for media_type, signature in _SIGNATURES.items():
        if signature.match(content):
            return media_type
    return None
