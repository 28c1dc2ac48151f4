"""The compiler's figure for the memory of a recorded forward pass and its backward pass."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core
from jax.sharding import Mesh

from .._compiler import AXIS, Mask, size_of
from .._core import Kernel, Program, Stages
from .._parallel import WHOLE
from ..context import Context


def _compile(kernel: Kernel, types: Sequence[Any], tracked: Mask, ctx: Context) -> tuple[int, int, int, int]:
    """The bytes of a call's outputs, of what else it saves, and of its two passes' temporaries."""

    sharding = jax.device_put(np.zeros(()), ctx._device).sharding

    def placed(each: Any) -> Any:
        if isinstance(each, np.ndarray):
            return each
        return jax.ShapeDtypeStruct(each.shape, each.dtype, sharding=sharding, weak_type=each.weak_type)

    forward = kernel.recorder(types, tracked).lower(*map(placed, types))
    outputs, _, saved, pullback = forward.out_info
    pool = [*types, *outputs, *saved]
    backward = pullback.run.lower(jax.tree.map(placed, [pool[i] for i in pullback.sources]), list(map(placed, outputs)))
    first, second = (lowered.compile().memory_analysis().temp_size_in_bytes for lowered in (forward, backward))
    return sum(map(size_of, outputs)), sum(map(size_of, jax.tree.leaves(saved))), first, second


def _staged_peak(stages: Stages, tracked: Mask, ctx: Context) -> int:
    held, working, live, known = 0, 0, set[core.Var](), dict[tuple[Kernel, Mask], tuple[int, int, int, int]]()
    for piece, kernel, mask in stages.masked(tracked):
        if (kernel, mask) not in known:
            known[kernel, mask] = _compile(kernel, [var.aval for var in piece.inputs], mask, ctx)
        outputs, saved, *temporaries = known[kernel, mask]
        live.update(piece.outputs)
        held += outputs + saved
        working = max(working, max(temporaries) + sum(size_of(var.aval) for var in live))  # those have gradients
        live.difference_update(piece.dead)
    return held + working


def peak_bytes(program: Program, tracked: Mask, ctx: Context) -> int:
    """Compile the programs that a call on ``ctx`` would run, which JAX then keeps for that call, and run nothing."""
    kernel, types = program.kernel, list(program.jaxpr.in_avals)
    if program.draws:
        types[-1] = np.zeros(2, np.uint32)
    if program.pooled:  # one device's share of the program
        mesh = Mesh(np.array([ctx._device]), (AXIS,))
        function = jax.shard_map(kernel.function, mesh=mesh, in_specs=WHOLE, out_specs=WHOLE, check_vma=False)
        kernel = kernel.with_function(function)
    input_gradients = sum(map(size_of, itertools.compress(types[: program.given], tracked)))
    with jax.enable_x64(program.wide):
        if program.stages is not None:
            return input_gradients + _staged_peak(program.stages, tracked, ctx)
        outputs, saved, first, second = _compile(kernel, types, tracked, ctx)
    return outputs + saved + max(first, outputs + input_gradients + second)
