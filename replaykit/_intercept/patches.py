"""Every change that we make to a class or a function of the whole process.

Each is made once and for good, when it is first needed, and does nothing outside a run. Switching
patches on and off would race between trials. `replace_once` is the only way to make one, and it
refuses any that `REASONS` does not list.

A library is patched when the program imports it, and we never import it ourselves: boto3 and
aiohttp are slow to import, and are often installed only for some other package's sake. A program
may also import them in the middle of a run, so a finder in `sys.meta_path` waits for them. wrapt's
post-import hooks would not do: they are lost for good when a test runner resets `sys.meta_path`,
and they fire on a module that another thread has only half imported.
"""

import functools
import importlib
import sys
import threading
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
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
    # _llm, from the first recording, trial or capture
    "sys.meta_path": "A finder there patches these libraries when the program imports them.",
    "Client.send": "The SDKs' requests to models are recorded, checked and served here.",
    "AsyncClient.send": "The same, for async clients.",
    "HTTPTransport.handle_request": "An unwrapped request may reuse a connection, unaudited.",
    "AsyncHTTPTransport.handle_async_request": "The same, for async clients.",
    "ClientSession._request": "The same, for aiohttp, which Google's async client uses.",
    "URLLib3Session.send": "The same, for boto3.",
    "SigV4Auth.add_auth": "A request to AWS that a trial has changed must be signed again.",
    "CrtSigV4Auth.add_auth": "The same, where awscrt is installed.",
    # unwrapped.py, from the first recording or trial
    "sys.addaudithook": "Connections and child processes outside wrapped tools must be noticed.",
    # _llm, from the first offline replay
    "Anthropic._validate_headers": "A client that was made with no key must work offline.",
    "AsyncAnthropic._validate_headers": "The same, for the async client.",
    # _production/capture.py, from the first capture
    "os._exit": "Forked workers end this way, which would lose the runs that are not yet written.",
    # _adapters/claude_agent_sdk.py, from the first options that are wrapped
    "SubprocessCLITransport.connect": "A child that has our hooks is no unwrapped program.",
    "SubprocessCLITransport.read_messages": "Only its output shows a tool that no hook saw.",
    # _adapters/langchain.py, from the first graph that is wrapped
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


# Patching on import.

Patch = Callable[[ModuleType], None]

_PATCHED: set[tuple[ModuleType, Patch]] = set()


def when_imported(name: str, patch: Patch) -> None:
    """Call *patch* with the module: now if it has been imported, and else as soon as it is."""
    _FINDER.patches.setdefault(name, set()).add(patch)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    module = sys.modules.get(name)
    if module and (module, patch) not in _PATCHED:
        patch(importlib.import_module(name))  # This waits if another thread is still importing it.
        _PATCHED.add((module, patch))


class _Finder:
    """Lets the other finders find a module that is to be patched, and wraps its loader."""

    def __init__(self) -> None:
        self.patches: dict[str, set[Patch]] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.patches:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec and spec.loader:
                loader: Any = _Loader(spec, self.patches[name])
                spec.loader = loader
                return spec
        return None


class _Loader:
    """Stands in for a module's loader until the module is executed."""

    def __init__(self, spec: ModuleSpec, patches: set[Patch]) -> None:
        self._spec = spec
        self._loader: Any = spec.loader
        self._patches = patches

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        for patch in list(self._patches):
            patch(module)


_FINDER = _Finder()
