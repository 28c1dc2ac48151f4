"""Containers whose children run side by side."""

from __future__ import annotations

from typing import Any, Self

from .. import nd
from .._core import on_nd
from ..block import HybridBlock
from ..parameter import ParameterDict
from ._containers import HybridSequential, Sequential


class Concurrent(Sequential):
    """Gives its input to every child, and concatenates their outputs along ``axis``."""

    def __init__(self, axis: int = -1, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix=prefix, params=params)
        self.axis = axis

    def _emptied(self) -> Self:
        return type(self)(axis=self.axis, prefix=self._prefix)

    @on_nd
    def forward(self, x: Any) -> Any:
        return nd.concat(*(block(x) for block in self), dim=self.axis)


class HybridConcurrent(HybridSequential):
    """A ``Concurrent`` of HybridBlocks, which ``hybridize`` compiles as one program."""

    def __init__(self, axis: int = -1, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix=prefix, params=params)
        self.axis = axis

    def _emptied(self) -> Self:
        return type(self)(axis=self.axis, prefix=self._prefix)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.concat(*(block(x) for block in self), dim=self.axis)


class Concatenate(Concurrent):
    """Gives its input to every child, and concatenates their outputs along ``axis``. MXNet 1 says ``Concurrent``."""


class HybridConcatenate(HybridConcurrent):
    """A ``Concatenate`` of HybridBlocks, which ``hybridize`` compiles as one program."""


class Identity(HybridBlock):
    """Returns its input: a shortcut among the branches of a ``Concurrent``."""

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix=prefix, params=params)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return x
