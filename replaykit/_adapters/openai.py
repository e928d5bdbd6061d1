"""The openai SDK. It runs no tools, so all that we need of it is the reply in a `Response`."""

from typing import Any

from replaykit._intercept.frameworks import Adapter, is_a
from replaykit._run.tree import MISSING


class OpenAI(Adapter):
    def reply(self, result: Any) -> Any:
        return result.output_text if is_a(result, "openai.Response") else MISSING


ADAPTER = OpenAI()
