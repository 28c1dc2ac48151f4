"""What the core knows of symbols: enough to hand a call over to them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, ParamSpec, Protocol

import numpy as np

from ..context import Context
from ..formats import Node
from ._state import STATE

if TYPE_CHECKING:
    import jax

    from ._array import BaseArray

_P = ParamSpec("_P")


class Exporter(Protocol):
    """A block being written as a graph. ``namespace`` is ``sym``, and ``types`` has each node's output types."""

    ctx: Context | None
    types: dict[Node, list[tuple[tuple[int, ...], np.dtype]]]
    read_shape: bool

    @property
    def namespace(self) -> ModuleType: ...

    def variable(self, parameter: Any) -> Any:
        """The symbol of a parameter."""

    def lift(self, array: BaseArray | jax.Array) -> Symbolic:
        """The symbol of an array that did not come from the inputs."""

    def stand_in(self, node: Node, like: Any, axes_dropped: int) -> None:
        """Give the variable of a loop's body the type of what it stands for."""


class Symbolic:
    """The base of ``sym.Symbol``."""

    __slots__ = ()
    _heads: list[tuple[Node, int]]
    _kind: ClassVar[type[BaseArray]]

    def _as_kind(self, kind: type[BaseArray]) -> Symbolic:
        """The symbol with the same outputs that stands for an array of ``kind``."""
        raise NotImplementedError

    @staticmethod
    def _apply_np(path: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """The symbol for a call of the function of ``np`` at ``path``."""
        raise NotImplementedError

    @staticmethod
    def _apply(path: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """The symbol for a call of the operator at ``path``."""
        raise NotImplementedError


def graph_writer(args: Sequence[Any]) -> Any:
    """What writes a call of ``np`` as nodes: during an export, or if it has symbols, alone or in lists. Else None."""
    if STATE.export is not None:
        return STATE.export.namespace.Symbol._apply_np
    for arg in args:
        for item in arg if isinstance(arg, list | tuple) else (arg,):
            if isinstance(item, Symbolic):
                return item._apply_np
    return None


def exported_as(path: str) -> Callable[[Callable[_P, Any]], Callable[_P, Any]]:
    """Decorate a function that is not a declared operator, so that an export calls ``sym.<path>`` instead."""

    def decorate(function: Callable[_P, Any]) -> Callable[_P, Any]:
        @functools.wraps(function)
        def either(*args: _P.args, **kwargs: _P.kwargs) -> Any:
            chosen = function if STATE.export is None else operator.attrgetter(path)(STATE.export.namespace)
            return chosen(*args, **kwargs)

        return either

    return decorate
