"""An object that passes for another, and lets its attributes be exchanged on the way out."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

Exchange = Callable[[str, Any], Any]


class Proxy:
    __slots__ = ("__exchange", "__exchanged", "__target", "__weakref__")

    def __init__(self, target: Any, exchange: Exchange) -> None:
        object.__setattr__(self, "_Proxy__target", target)
        object.__setattr__(self, "_Proxy__exchange", exchange)
        object.__setattr__(self, "_Proxy__exchanged", {})

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """For `isinstance`, by which frameworks recognise their tools."""
        return self.__target.__class__

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__target, name)
        known, exchanged = self.__exchanged.get(name, (self, None))
        # A bound method is a new object each time, but an equal one.
        if known is not value and not (inspect.ismethod(value) and known == value):
            exchanged = self.__exchange(name, value)
            self.__exchanged[name] = value, exchanged
        return exchanged

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__target, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self.__target, name)

    def __getitem__(self, key: Any) -> Any:
        return self.__exchange(str(key), self.__target[key])

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        target = self.__target
        call = functools.partial(target) if isinstance(target, type) else target.__call__
        return self.__exchange("__call__", call)(*args, **kwargs)

    def __enter__(self) -> Any:
        return self.__entered("__enter__", self.__target.__enter__())

    async def __aenter__(self) -> Any:
        return self.__entered("__aenter__", await self.__target.__aenter__())

    def __entered(self, name: str, value: Any) -> Any:
        return self if value is self.__target else self.__exchange(name, value)

    def __exit__(self, *exc_info: Any) -> Any:
        return self.__target.__exit__(*exc_info)

    async def __aexit__(self, *exc_info: Any) -> Any:
        return await self.__target.__aexit__(*exc_info)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.__target[key] = value

    def __contains__(self, item: Any) -> bool:
        return item in self.__target

    def __iter__(self) -> Any:
        return iter(self.__target)

    def __len__(self) -> int:
        return len(self.__target)

    def __bool__(self) -> bool:
        return bool(self.__target)

    def __eq__(self, other: Any) -> Any:
        return self.__target == (other.__target if type(other) is Proxy else other)

    def __hash__(self) -> int:
        return hash(self.__target)

    def __dir__(self) -> list[str]:
        return dir(self.__target)

    def __repr__(self) -> str:
        return repr(self.__target)

    def __str__(self) -> str:
        return str(self.__target)

    # Left to the target, a copy would come out unwrapped, and execute in a dry run.

    def __copy__(self) -> "Proxy":
        import copy

        return Proxy(copy.copy(self.__target), self.__exchange)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Proxy":
        import copy

        return Proxy(copy.deepcopy(self.__target, memo), self.__exchange)

    def __reduce_ex__(self, protocol: Any) -> Any:
        raise TypeError("A wrapped client cannot be pickled. Wrap it where it is to be used.")
