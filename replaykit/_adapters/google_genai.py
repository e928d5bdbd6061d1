"""The google-genai SDK. Its tools are plain functions, so all that we need of it is the reply."""

from typing import Any

from replaykit._intercept.frameworks import Adapter, is_a
from replaykit._run.tree import MISSING


class GoogleGenai(Adapter):
    def reply(self, result: Any) -> Any:
        return result.text if is_a(result, "google.genai.GenerateContentResponse") else MISSING


ADAPTER = GoogleGenai()
