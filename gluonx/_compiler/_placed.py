"""A ``jit`` that runs on its operands' device, even if it uses only their shapes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

import jax
from jax.extend import core
from jax.interpreters import mlir

from ._jaxprs import jax_evaluator, jax_interpreter

R = TypeVar("R")

# It gives its first operand, and makes the others count as used. With `keep_unused` instead, a cache in JAX 0.12 refers
# to its own weak key, and so keeps the executable alive.
_tie = core.Primitive("tie")
_tie.def_impl(lambda result, *_: result)
_tie.def_abstract_eval(lambda result, *_: result)
mlir.register_lowering(_tie, lambda context, result, *_: [result])


def _using_all(function: Callable[..., R]) -> Callable[..., R]:
    @functools.wraps(function)
    def run(*arguments: object) -> R:
        results, structure = jax.tree.flatten(function(*arguments))
        if results:
            results[0] = _tie.bind(results[0], *jax.tree.leaves(arguments))
        return jax.tree.unflatten(structure, results)

    return run


class PlacedJit(Generic[R]):
    """``outermost``, compiled with ``options``. Under another transformation it is ``jax.jit(nested)``.

    JAX takes compiler options only for an outermost ``jit``, and only that is sure not to be differentiated.
    """

    def __init__(
        self, outermost: Callable[..., R], nested: Callable[..., R], options: Mapping[str, Any] | None = None
    ) -> None:
        self._outermost = jax.jit(_using_all(outermost), compiler_options=dict(options or {}))
        self._nested = jax.jit(nested, keep_unused=True)
        self.lower, self.eval_shape = self._outermost.lower, self._nested.eval_shape

    def __call__(self, *arguments: object) -> R:
        return (self._outermost if _is_outermost() else self._nested)(*arguments)


def _is_outermost() -> bool:
    trace = jax_interpreter()
    # The tape has an interpreter of its own, which runs each primitive at once and says so with `is_eager`.
    return trace is jax_evaluator() or getattr(trace, "is_eager", False)
