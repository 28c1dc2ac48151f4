"""The peak memory of a recorded forward pass and its backward pass, from XLA's ``memory_analysis``."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import jax
import numpy as np
from jax.extend import core
from jax.sharding import Mesh

from .._compiler import AXIS, Mask, size_of
from .._core import Kernel, Program, Stages, off_mesh
from .._parallel import WHOLE
from ..context import Context

# An operand to lower for. A type stands for an array on the context's device. Random keys and constants are not placed
# there, so they are given as real arrays: training would otherwise miss JAX's cache, and compile again.
Example: TypeAlias = jax.core.ShapedArray | jax.ShapeDtypeStruct | np.ndarray | jax.Array


class _Bytes(NamedTuple):
    """The memory of one recorded call."""

    outputs: int
    saved: int  # the residuals that are neither operands nor outputs
    forward_temporaries: int
    backward_temporaries: int


def _compile(kernel: Kernel, types: Sequence[Example], tracked: Mask, ctx: Context) -> _Bytes:
    """Compile both passes of a kernel, and measure them."""
    sharding = jax.device_put(np.zeros(()), ctx._device).sharding

    def placed(each: Example) -> Example:
        if not isinstance(each, (jax.core.ShapedArray, jax.ShapeDtypeStruct)):
            return each
        return jax.ShapeDtypeStruct(each.shape, each.dtype, sharding=sharding, weak_type=each.weak_type)

    forward = kernel.recorder(types, tracked).lower(*map(placed, types))
    outputs, _, saved, pullback = forward.out_info
    pool = [*types, *outputs, *saved]
    backward = pullback.run.lower(jax.tree.map(placed, [pool[i] for i in pullback.sources]), list(map(placed, outputs)))
    first, second = (lowered.compile().memory_analysis().temp_size_in_bytes for lowered in (forward, backward))
    return _Bytes(sum(map(size_of, outputs)), sum(map(size_of, jax.tree.leaves(saved))), first, second)


def _staged_peak(stages: Stages, types: Sequence[Example], tracked: Mask, ctx: Context) -> int:
    """What all the stages keep, plus the largest working memory of any one."""
    jaxpr = stages.jaxpr.jaxpr
    given = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*stages.jaxpr.consts, *types], strict=True))
    held, working = 0, 0
    live: set[core.Var] = set()
    known: dict[tuple[Kernel, Mask], _Bytes] = {}
    for piece, kernel, mask in stages.masked(tracked):
        if (kernel, mask) not in known:
            examples = [given.get(var, aval) for var, aval in zip(piece.inputs, piece.jaxpr.in_avals, strict=True)]
            known[kernel, mask] = _compile(kernel, examples, mask, ctx)
        outputs, saved, *temporaries = known[kernel, mask]
        live.update(piece.outputs)
        held += outputs + saved
        cotangents = sum(size_of(var.aval) for var in live)
        working = max(working, max(temporaries) + cotangents)
        live.difference_update(piece.dead)
    return held + working


@off_mesh
def peak_bytes(program: Program, tracked: Mask, ctx: Context) -> int:
    """The peak of a step on ``ctx``. This compiles the step and runs nothing. Training reuses the executables."""
    kernel, types = program.kernel, list(program.jaxpr.in_avals)
    if program.draws:
        types[-1] = np.zeros(2, np.uint32)
    if program.pooled:  # its collectives need a mesh, so measure one device's share on a mesh of one
        mesh = Mesh(np.array([ctx._device]), (AXIS,))
        function = jax.shard_map(kernel.function, mesh=mesh, in_specs=WHOLE, out_specs=WHOLE, check_vma=False)
        kernel = kernel.with_function(function).quick()  # it never runs
    input_gradients = sum(map(size_of, itertools.compress(types[: program.given], tracked)))
    with jax.enable_x64(program.wide):
        if program.stages is not None:
            return input_gradients + _staged_peak(program.stages, types, tracked, ctx)
        outputs, saved, first, second = _compile(kernel, types, tracked, ctx)
    return outputs + saved + max(first, outputs + input_gradients + second)
