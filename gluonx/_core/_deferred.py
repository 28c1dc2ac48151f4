"""A placeholder for a parameter of unknown shape. The first operator that receives it infers the shape."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..base import MXNetError
from ._array import BaseArray


class DeferredInitializationError(MXNetError):
    """A parameter was used before the first forward pass had settled its shape."""


class Deferred:
    """``shape`` has 0 for each unknown size. ``settle(shape)`` initializes the parameter and gives its array.

    ``kind`` is the array class whose methods it borrows, so that ``weight * 2`` reaches an operator too. ``label()`` is
    how errors refer to it, by default its name in quotes.
    """

    def __init__(
        self,
        name: str,
        shape: tuple[int, ...] | None,
        settle: Callable[[tuple[int, ...]], BaseArray],
        kind: type[BaseArray],
        label: Callable[[], str] | None = None,
    ) -> None:
        self.name = name
        self.label = label or (lambda: f"'{name}'")
        self.declared = shape
        self._settle = settle
        self._kind = kind
        self.array: BaseArray | None = None

    def settle(self, shape: tuple[int, ...]) -> BaseArray:
        """The array, now that its shape is known."""
        if self.array is None:
            self.array = self._settle(shape)
        return self.array

    def unknown(self, use: str) -> DeferredInitializationError:
        """The error for a ``use`` from which the shape cannot be inferred."""
        return DeferredInitializationError(
            f"Parameter {self.label()} has unknown sizes in its shape {self.declared}, and {use} cannot tell them. "
            "Give the whole shape when you create it, or set it in the block's infer_shape(self, *inputs)."
        )

    def __getattr__(self, name: str) -> Any:
        if self.array is not None:
            return getattr(self.array, name)
        method = getattr(self._kind, name)
        if not hasattr(method, "operator_name"):
            raise self.unknown(f"`.{name}`")
        return method.__get__(self)


def _borrowed(name: str) -> Callable[..., object]:
    return lambda self, *others: self.__getattr__(name)(*others)


for _name in ("add", "radd", "sub", "rsub", "mul", "rmul", "truediv", "rtruediv", "pow", "neg", "getitem"):
    setattr(Deferred, f"__{_name}__", _borrowed(f"__{_name}__"))
