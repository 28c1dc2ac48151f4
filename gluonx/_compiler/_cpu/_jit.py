"""A ``jit`` that applies the CPU rewrite when it is outermost, and not when it is called from other JAX code."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping
from typing import TypeVar

import jax

from .._placed import PlacedJit
from ._evaluate import rewritten
from ._layout import is_permuted, plain

R = TypeVar("R")

# Before JAX 0.12, XLA's CPU compiler drops optimization barriers, then merges a recomputation with the forward pass.
DROPS_BARRIERS = jax.__version_info__ < (0, 12)


def _unless_set(**options: int) -> dict[str, str | int]:
    return {name: value for name, value in options.items() if name not in os.environ.get("XLA_FLAGS", "")}


# A third less compile time, and the code runs as fast.
BASIC_OPTIONS = _unless_set(xla_backend_optimization_level=1)
# The older emitters, which JAX 0.12 lacks, compile in half the time. They do not vectorize a loop that works in place.
QUICK_OPTIONS = _unless_set(xla_cpu_use_fusion_emitters=False) if DROPS_BARRIERS else {}
CPU_OPTIONS = BASIC_OPTIONS | {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}
if DROPS_BARRIERS:
    # The first pass is the one that drops them. The second compiles a small loop as one kernel, and aborts the process
    # if the loop contains a barrier.
    CPU_OPTIONS["xla_disable_hlo_passes"] = "cse_barrier_expander,small-while-loop-hoisting"


class CpuJit(PlacedJit[R]):
    """Like ``jax.jit(rewritten(function, any_layout), compiler_options=options)``.

    Without ``options`` there is no rewrite. With ``is_quick`` it compiles sooner, into code that may be slower.

    Under another transformation it is ``jax.jit(function)``.
    """

    def __init__(
        self,
        function: Callable[..., R],
        options: Mapping[str, object] | None,
        any_layout: int | None,
        is_quick: bool = False,
    ) -> None:
        @functools.wraps(function)
        def as_written(*arguments: object) -> R:
            return function(*jax.tree.map(plain, arguments, is_leaf=is_permuted))

        outermost = function if options is None else rewritten(function, any_layout)
        chosen = {**(options or BASIC_OPTIONS), **(QUICK_OPTIONS if is_quick else {})}
        super().__init__(outermost, function if options is None else as_written, chosen)
