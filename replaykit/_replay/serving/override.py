"""Try a scenario with another model in place of its main one.

Only the requests for the model that did the work are changed, so a guardrail keeps its own. A trial
that passed says nothing about a model that never answered, so afterwards we check that it did.
"""

from replaykit._instrument.providers.request import ModelRequest
from replaykit._runs.model import Run

_ASK = "Have the agent use replaykit.current_model(default)"


class Override:
    def __init__(self, model: str, golden: Run) -> None:
        self.model = model
        self.is_agents_own = False
        """Whether the agent has asked which model to use, and so makes the change itself."""
        self._then = golden.main_call
        self._main = self._then.requested_model if self._then else None
        self._helpers = {call.requested_model for call in golden.model_calls} - {self._main, None}
        self._had_tools = bool(golden.tool_calls)
        self._has_swapped = False

    def applied(self, request: ModelRequest) -> ModelRequest:
        """The request with the other model, if it is for the main one."""
        if self.is_agents_own or not self._is_main(request):
            return request
        self._main, self._has_swapped = request.model, True
        return request.with_model(self.model)

    def failure(self, run: Run, is_complete: bool) -> str | None:
        """Why a run says nothing about the model that it was meant to try."""
        if not is_complete and not (run.model_calls and run.model_calls[-1].error):
            return None  # It ended for a reason of its own.
        if self.is_agents_own and not run.model_calls:
            return None  # Its client is one that we cannot see.
        calls = [call for call in run.model_calls if self._is_meant(call.requested_model)]
        if not calls:
            seen = ", ".join(sorted({str(call.requested_model) for call in run.model_calls}))
            what = f"the agent asked only for {seen}" if seen else "no call to a model was seen"
            return f"{what}. {_ASK}"
        if not (answers := [call.model for call in calls if not call.error]):
            return (
                f"the provider answered {calls[-1].error}\n"
                "  To change providers, have the agent use replaykit.current_model(default)"
            )
        then, now = self._then, run.main_call
        # With no golden to go by, the first model that was asked may have been only a guardrail.
        if not then and now and not self._is_meant(now.requested_model):
            return f"the work was done by {now.requested_model}. {_ASK}"
        is_unchanged = then and set(answers) == {then.model} and self.model != then.requested_model
        if is_unchanged and not _may_answer(self.model, str(answers[0])):
            return f"{answers[0]} answered, as it did in the golden"
        return None

    def _is_main(self, request: ModelRequest) -> bool:
        """The agent may have moved on to another model since the golden was recorded."""
        if request.model in (self._main, self.model):
            return True
        has_tools = any(request.api.offered(request.body))
        is_new = not self._has_swapped and request.model not in self._helpers
        return is_new and (has_tools or not self._had_tools)

    def _is_meant(self, requested: str | None) -> bool:
        """An agent may take the name of a provider off the front, or put one there."""
        return bool(requested) and (
            self.model.endswith(str(requested)) or str(requested).endswith(self.model)
        )


def _may_answer(requested: str, answered: str) -> bool:
    """Whether one id is the other, but for a provider in front or a version behind."""
    stem = requested.rpartition("/")[2].rpartition(":")[2].removesuffix("-latest")
    _, found, rest = answered.partition(stem or requested)
    return bool(found) and not any(map(str.isalpha, rest))
