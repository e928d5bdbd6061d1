"""Every change that we make to a class or a function of the whole process.

Each is made once and for good, when it is first needed, and does nothing outside a run. Switching
patches on and off would race between trials. `replace_once` is the only way to make one, and it
refuses any that `REASONS` does not list.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]

REASONS = {
    # threads.py, from the first call of an agent
    "Thread.start": "A thread loses the active run, so a dry trial could not serve its calls.",
    "ThreadPoolExecutor.submit": "So does a pool's job, whose worker may be older than the run.",
    # threads.py, from the first recording, trial or capture
    "BaseEventLoop.create_task": "Tasks that start together may call in any order, and may linger.",
    "BaseEventLoop.run_forever": "Work started after this wait is not started together with it.",
    "Loop.create_task": "As for asyncio's own loop, in uvloop.",
    "Loop.run_forever": "As for asyncio's own loop, in uvloop.",
    "Future.result": "Nor is work that is started after a wait on a pool's job.",
    "Thread.join": "The same, for a wait on a thread.",
    # processes.py, from the first recording or replay
    "Popen.__init__": "A child with an environment of its own must still get the trial's guard.",
    "Loop.subprocess_exec": "The same, for uvloop, which starts processes without Popen.",
    "Loop.subprocess_shell": "The same, for its shells.",
    "os.system": "A shell must get the guard of the run that starts it, and of no other.",
    "BaseProcess.start": "A fork server's environment is older than the trial.",
    "ProcessPoolExecutor.submit": "A worker may be older than the trial, or outlive it.",
    # http.py and the files that it names, from the first recording, trial or capture
    "sys.meta_path": "A finder there patches these libraries when the program imports them.",
    "Client.send": "The SDKs' requests to models are recorded, checked and served here.",
    "AsyncClient.send": "The same, for async clients.",
    "HTTPTransport.handle_request": "An unwrapped request may reuse a connection, unaudited.",
    "AsyncHTTPTransport.handle_async_request": "The same, for async clients.",
    "ClientSession._request": "The same, for aiohttp, which Google's async client uses.",
    "URLLib3Session.send": "The same, for boto3.",
    "SigV4Auth.add_auth": "A request to AWS that a trial has changed must be signed again.",
    "CrtSigV4Auth.add_auth": "The same, where awscrt is installed.",
    # audit.py, from the first recording or trial
    "sys.addaudithook": "Connections and child processes outside wrapped tools must be noticed.",
    # keys.py, from the first offline replay
    "Anthropic._validate_headers": "A client that was made with no key must work offline.",
    "AsyncAnthropic._validate_headers": "The same, for the async client.",
    # _production/capture.py, from the first capture
    "os._exit": "Forked workers end this way, which would lose the runs that are not yet written.",
    # adapters/claude_agent_sdk.py, from the first options that are wrapped
    "SubprocessCLITransport.connect": "A child that has our hooks is no unwrapped program.",
    # adapters/langchain.py, from the first graph that is wrapped
    "BaseChatModel.generate": "A graph binds its tools out of our sight, so we hide them here.",
    "BaseChatModel.agenerate": "The same, for async calls.",
    "BaseChatModel.stream": "The same, for streams.",
    "BaseChatModel.astream": "The same, for async streams.",
}

_lock = threading.Lock()
_replaced: set[tuple[Any, str]] = set()


def replace_once(owner: Any, name: str, replacement: Function) -> None:
    """Replace a method, or a module's function, with one that is given the original first."""
    assert f"{owner.__name__}.{name}" in REASONS, "Every patch is listed with its reason."
    with _lock:
        if (owner, name) in _replaced:
            return
        _replaced.add((owner, name))
        original = getattr(owner, name)

        @functools.wraps(original)
        def method(*args: Any, **kwargs: Any) -> Any:
            return replacement(original, *args, **kwargs)

        setattr(owner, name, method)
