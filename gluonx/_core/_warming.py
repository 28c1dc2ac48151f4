"""Putting off a compilation until it pays. XLA takes 30 ms or more for each shape, and many shapes come only once."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import jax
import numpy as np
from jax.extend import core

from .._compiler import Inexact, evaluate, jax_evaluator, jax_interpreter, largest_array
from ._cache import renamed
from ._debugging import is_debugging
from ._forks import is_cut_off
from ._state import STATE
from ._types import Compiled, Shaped

T = TypeVar("T")
# From a program's operands and the types of its results to those results. It may raise ``Inexact``.
StandIn: TypeAlias = Callable[[Sequence[Any], Sequence[Shaped]], list[np.ndarray]]

# A program is hot after so many calls, or when the sizes of their largest arrays add up to so many elements.
HOT_CALLS = 32
HOT_ELEMENTS = 2**24
# XLA compiles a loop for each result, so a program with more than these, such as a long split, takes more calls.
_FEW_RESULTS = 16


class _Traced(NamedTuple):
    jaxpr: core.ClosedJaxpr
    types: list[Shaped]
    structure: Any
    size: float  # of its largest array, or infinite if NumPy cannot run it


class Warming(Generic[T]):
    """A program for one set of shapes. While it is cold, it runs in NumPy if that gives the bits of a CPU's code.

    ``stand_in`` is tried where NumPy alone cannot.
    """

    # As ``__call__`` is a slot, no Python code stands before a hot program.
    __slots__ = ("__call__", "__weakref__", "__dict__")

    def __init__(self, function: Callable[..., T], compiled: Compiled[T]) -> None:
        self.__call__: Callable[..., T] = self._call_cold
        self.lower, self.eval_shape = compiled.lower, compiled.eval_shape
        self.stand_in: StandIn | None = None
        self._function, self._compiled = function, compiled
        self._traced: dict[Hashable, _Traced] = {}
        self._heat = 0.0

    def is_cold(self, *arguments: object) -> bool:
        """Whether a call would try NumPy first."""
        return self._heat < HOT_CALLS and self._plan(arguments) is not None

    def _call_cold(self, *arguments: object) -> T:
        if plan := self._plan(arguments):
            traced, device = plan
            try:
                results = self._on_host(traced, jax.tree.leaves(arguments))
            except (Inexact, MemoryError, jax.errors.JaxRuntimeError):  # compiled code has its own ways to fail
                self._turn_hot()
            else:
                # JAX may adopt the memory that it is given, so that must not be an operand's.
                return traced.structure.unflatten(jax.device_put([np.array(x, order="C") for x in results], device))
        return self._compiled(*arguments)

    def _turn_hot(self) -> None:
        self.__call__, self._heat, self._traced = self._compiled, math.inf, {}

    def _plan(self, arguments: Sequence[object]) -> tuple[_Traced, jax.Device] | None:
        operands, structure = jax.tree.flatten(arguments)
        if jax_interpreter() is not jax_evaluator() or any(isinstance(each, jax.core.Tracer) for each in operands):
            return None
        device = _cpu_of(operands)
        if (
            device is not None
            and self._heat < HOT_CALLS
            and not is_cut_off()
            and not is_debugging()
            and not STATE.is_hot
        ):
            key = (structure, jax.enable_x64.value, *map(jax.typeof, operands))
            traced = self._traced.get(key) or self._traced.setdefault(key, _trace(self._function, arguments))
            if traced.size < HOT_ELEMENTS or self.stand_in:
                return traced, device
        self._turn_hot()
        return None

    def _on_host(self, traced: _Traced, operands: Sequence[Any]) -> list[np.ndarray]:
        try:
            if traced.size >= HOT_ELEMENTS:
                raise Inexact
            # NumPy's way in hangs or aborts on a value for which there was no memory.
            results, size = evaluate(traced.jaxpr, jax.block_until_ready(operands)), traced.size
        except Inexact:
            if self.stand_in is None:
                raise
            results = self.stand_in(operands, traced.types)
            size = results[0].size
        self._heat += max(min(1, _FEW_RESULTS / max(len(results), 1)), HOT_CALLS * size / HOT_ELEMENTS)
        return results


def _trace(function: Callable[..., object], arguments: Sequence[object]) -> _Traced:
    jaxpr, results = jax.make_jaxpr(renamed(function, "cold"), return_shape=True)(*arguments)
    types, structure = jax.tree.flatten(results)
    with contextlib.suppress(Inexact):
        if all(isinstance(each.dtype, np.dtype) for each in (*jaxpr.in_avals, *types)):  # unlike JAX's random keys
            return _Traced(jaxpr, types, structure, largest_array(jaxpr.jaxpr))
    return _Traced(jaxpr, types, structure, math.inf)


def _cpu_of(operands: Sequence[object]) -> jax.Device | None:
    """The device on which compiled code would run, if that is one CPU."""
    arrays = [operand for operand in operands if isinstance(operand, jax.Array)]
    if any(array.sharding.num_devices > 1 or hasattr(array.sharding, "mesh") for array in arrays):
        return None
    device, *others = {array.device for array in arrays if array.committed} or {jax.default_device.value}
    return device if not others and getattr(device, "platform", None) == "cpu" else None
