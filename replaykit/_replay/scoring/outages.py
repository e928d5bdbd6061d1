"""Tell when a trial says nothing about the agent, because its provider let it down.

An agent may raise then, or apologise, or return nothing, so we look at the requests and not at the
agent. An outage does not count if the agent recovered: if a later request in the same turn got
through, whether as a retry or to another model. Nor does it spoil a trial that passed with a reply
that a model wrote, where all that failed was on the side, such as making up a title.
"""

import re
from collections.abc import Sequence

from replaykit._instrument import clock
from replaykit._instrument.providers.refusals import is_providers_fault
from replaykit._instrument.request_log import RequestLog
from replaykit._runs.model import Run, Turn
from replaykit._runs.traffic import ABANDONED
from replaykit._runs.values.tree import plain, text_of
from replaykit.criteria._position import START
from replaykit.criteria._verdict import Fault, Status

Requests = Sequence[Sequence[RequestLog]]
"""Those of each turn."""

# How the SDKs say, before they send anything, that they have no key.
_NO_KEY = re.compile(
    r"Could not resolve (authentication|AWS credentials)|Unable to locate credentials"
    r"|api_key client option must be set|Missing credentials|Missing key inputs"
    r"|No API key was provided|Set the `\w+_API_KEY` environment variable"
)


def outage(
    run: Run, requests: Requests, golden: Run, status: Status, is_stopped: bool
) -> Fault | None:
    """The error that replaces the verdict of a trial which would have that *status*, if any."""
    if status == "error":
        return None
    # Some servers never say why they stopped, and then a whole stream looks like a cut one.
    sees_cuts = all(call.stop_reason or call.error for call in golden.model_calls)
    for number, (turn, logs) in enumerate(zip(run.turns, requests, strict=False), 1):
        sent = [log for log in logs if not (log.served or log.is_refused)]
        what = _missing_key(turn)
        if status == "fail" or not _is_models_reply(turn):
            what = what or _lasting_fault(sent, sees_cuts)
        if status == "fail" and not is_stopped:
            what = what or _given_up_on(sent)
        if what:
            return Fault(f"turn {number}: {what}", position=START, status="error")
    return None


def longest_silence(requests: Requests) -> float:
    """The seconds for which a request that is under way has heard nothing from its provider."""
    waiting = [log for logs in requests for log in logs if log.is_waiting and not log.served]
    return max((clock.now() - log.last_heard for log in waiting), default=0.0)


def _missing_key(turn: Turn) -> str | None:
    match = _NO_KEY.search(turn.error or "")
    return f"the model's client has no key ({match[0]})" if match else None


def _lasting_fault(sent: Sequence[RequestLog], sees_cuts: bool) -> str | None:
    """The last fault of the provider's after which no request of the same kind got through."""
    got_through = set()
    for log in reversed(sent):
        kind = log.in_tool, log.request.generates or log.request.endpoint
        fault = _providers_fault(log, sees_cuts)
        if fault and kind not in got_through:
            return fault
        if log.status and not fault:
            got_through.add(kind)
    return None


def _providers_fault(log: RequestLog, sees_cuts: bool) -> str | None:
    if is_providers_fault(log.status, log.reading.error):
        verb = "broke off its response:" if log.reading.has_begun else "answered"
        return f"the provider {verb} {log.error}"
    if log.reading.error or log.failure == ABANDONED:
        return None
    if log.failure:
        return f"the connection to the provider failed with {log.failure}"
    if log.is_incomplete and (sees_cuts or not log.is_stream):
        return "the provider's response was cut short, or was not a model's"
    return None


def _given_up_on(sent: Sequence[RequestLog]) -> str | None:
    """Whether the agent's own timeout ended the last request that it was waiting for.

    If another answer came meanwhile, it was called off: a guardrail tripped, or two models raced.
    """
    last = max(sent, key=lambda log: log.last_heard, default=None)
    if last is None or last.reading.has_begun:
        return None
    if last.failure == ABANDONED or not last.status:
        return "the provider had not answered when the agent stopped waiting"
    return None


def _is_models_reply(turn: Turn) -> bool:
    reply = text_of(plain(turn.reply))
    for call in turn.model_calls:
        is_answer = call.stop_reason and not (call.error or call.tool_requests or call.in_tool)
        if is_answer and call.text.strip() and call.text.strip() in reply:
            return True
    return False
