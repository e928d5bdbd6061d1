"""Patch a library when the program imports it, and never import it ourselves.

boto3 and aiohttp are slow to import and are often installed only for some other package's sake. A
program may also import them late, in the middle of a run. So a finder at the front of
`sys.meta_path` waits for those modules, and lets the other finders do the finding.
"""

import importlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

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
