"""A function compiled for CPU in two ways: rewritten when it runs alone, and as written inside other JAX code."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping
from typing import Any

import jax

from .._jaxprs import jax_evaluator, jax_interpreter
from ._evaluate import rewritten
from ._layout import Permuted, plain

# Before 0.12, XLA's CPU compiler removes the barriers that keep a recomputation apart from the forward pass.
DROPS_BARRIERS = jax.__version_info__ < (0, 12)
CPU_OPTIONS: dict[str, Any] = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}
if "xla_backend_optimization_level" not in os.environ.get("XLA_FLAGS", ""):
    CPU_OPTIONS["xla_backend_optimization_level"] = 1  # it compiles a third sooner, and runs as fast
if DROPS_BARRIERS:
    # The second pass compiles a small loop as one kernel, and aborts the process if that holds a barrier.
    CPU_OPTIONS["xla_disable_hlo_passes"] = "cse_barrier_expander,small-while-loop-hoisting"


class CpuJit:
    """Like ``jax.jit(function)``. Only an outermost ``jit`` takes ``options``, and is sure not to be differentiated."""

    def __init__(self, function: Callable[..., Any], options: Mapping[str, Any], unordered: int | None) -> None:
        @functools.wraps(function)
        def as_written(*arguments: Any) -> Any:
            return function(*jax.tree.map(plain, arguments, is_leaf=lambda value: isinstance(value, Permuted)))

        self._alone = jax.jit(rewritten(function, unordered), compiler_options=dict(options))
        self._nested = jax.jit(as_written)
        self.lower, self.eval_shape = self._alone.lower, self._nested.eval_shape

    def __call__(self, *arguments: Any) -> Any:
        return (self._alone if _is_outermost() else self._nested)(*arguments)


def _is_outermost() -> bool:
    trace = jax_interpreter()
    return trace is jax_evaluator() or getattr(trace, "is_eager", False)  # as the tape's interpreter is
