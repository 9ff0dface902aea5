"""Sends a strategy to another process, even if its class is defined in a notebook, a script or a function."""

import io
import marshal
import pickle
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any, Generic, TypeVar

import attrs

from pm_engine.research.extra import require

T = TypeVar("T")


@attrs.frozen
class Portable(Generic[T]):
    """A value that plain `pickle` can send. What the other process could not import travels whole, with its code."""

    value: T

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[bytes]]:
        main_classes: list[object] = []

        class Pickler(require("cloudpickle").Pickler):  # type: ignore[misc]
            def reducer_override(self, value: object) -> Any:
                if isinstance(value, CodeType):  # cloudpickle would drop its file's name, which an error should give
                    return marshal.loads, (marshal.dumps(value),)
                if isinstance(value, type) and getattr(sys.modules["__main__"], value.__qualname__, None) is value:
                    main_classes.append(value)
                return super().reducer_override(value)

        pickler = Pickler(packed := io.BytesIO())
        pickler.dump(self.value)
        pickler.dump(list(main_classes))
        return _unpacked, (packed.getvalue(),)


def _unpacked(packed: bytes) -> Portable[Any]:
    """The sender's top-level classes become this process's too, since `ctx.state` finds a value's class by its name."""
    unpickler = pickle.Unpickler(io.BytesIO(packed))
    value = unpickler.load()
    for each in unpickler.load():
        if each.__module__ == "__main__":
            setattr(sys.modules["__main__"], each.__qualname__, each)
    return Portable(value)
